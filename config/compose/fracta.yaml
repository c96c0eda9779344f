listen: 0.0.0.0:8080
public_url: http://127.0.0.1:8080
http: {allow_plain: true, trusted_proxies: [172.30.80.0/24]}
stores: {state: "${env:FRACTA_STATE_URL}", graph: "${env:FRACTA_GRAPH_URL}"}

agents:
  workspace: directory
  root: /workspace/agents
  # clone: {url: https://git.example.com/team/app.git}
