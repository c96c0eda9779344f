description: SPL searches on the logs in Splunk, through its MCP Server app.
options:
  url: {description: "The management URL, such as https://splunk.example.com:8089", type: url}
  token: {description: A token issued by the app, type: secret}
server:
  url: "{{url}}/services/mcp"
  headers: {Authorization: "Bearer {{token}}"}
  labels: [private]
  read_only: ["splunk_get_*", splunk_run_query]
stores:
  - {uri: "{{url}}", type: splunk, sources: [Splunk indexes]}
note: >-
  Splunk serves it, so the version is the app's. splunk_run_query is as read-only as the app's list of
  allowed commands. The tool names come from published material.
