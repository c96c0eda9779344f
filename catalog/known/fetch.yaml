description: Fetch a web page as Markdown.
package: {registry: pypi, name: mcp-server-fetch, version: "2026.10.24"}
server:
  labels: [untrusted, sends]
  read_only: []
stores:
  - {uri: "web://", type: web, sources: [Web pages]}
interop: listed
note: >-
  `fetch` reaches any URL that the gateway's machine can, and a URL can carry data out, so it is not
  counted as read-only. Grant it with --tools fetch.
