# One shared gateway that ends TLS itself. First: fracta secret set elastic
listen: 0.0.0.0:8443
public_url: https://fracta.example.com:8443
tls: {cert: cert.pem, key: key.pem}

servers:
  elastic:
    url: https://kibana.example.com/api/agent_builder/mcp
    headers: {Authorization: "ApiKey ${secret:elastic}"}
    labels: [private]
  logs:
    catalog: files
    with: {root: ./exports}

roles:
  analyst:
    extends: agent
    allow: ["elastic.*", "logs.*"]
    deny: ["*.delete_*"]
    limits: {calls_per_minute: 600}

pins: {on_change: hold}
