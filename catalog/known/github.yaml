description: Read repositories, issues and pull requests through GitHub's hosted server.
options:
  token: {description: A personal access token, type: secret}
server:
  url: https://api.githubcopilot.com/mcp/readonly
  headers: {Authorization: "Bearer {{token}}"}
  labels: [private, untrusted]
  read_only: ["*"]
stores:
  - {uri: "https://github.com", type: github, sources: [Source code, Issues, Pull requests]}
note: GitHub hosts it, so no version is pinned. This endpoint offers only tools that read.
