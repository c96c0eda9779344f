# Needs a .env file beside it: see docs/deployment.md.
name: fracta

services:
  proxy:
    image: nginx:stable-alpine
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    networks: [front]
    depends_on:
      gateway: {condition: service_healthy, restart: true}
    restart: unless-stopped

  gateway:
    build:
      context: ../..
      dockerfile: config/docker/gateway.Dockerfile
      args: {BASE: runtimes}
      additional_contexts: {runtimes: "service:runtimes"}
    # A restarted or rebuilt container must know itself as the machine of its agents.
    hostname: gateway
    environment:
      FRACTA_KEY: ${FRACTA_KEY:?Set it in .env to the output of openssl rand -base64 32}
      FRACTA_STATE_URL: redis://:${STORE_PASSWORD:?Set it in .env to the output of openssl rand -hex 24}@state:6379
      FRACTA_GRAPH_URL: redis://:${STORE_PASSWORD}@graph:6379
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
    volumes:
      - workspace:/workspace
      - ./fracta.yaml:/workspace/project/fracta.yaml:ro
    networks: [front, stores]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on: [state, graph]
    stop_grace_period: 30s
    restart: unless-stopped

  # Only built, as the gateway's base.
  runtimes:
    build:
      context: ../..
      dockerfile: config/docker/agent.Dockerfile
    scale: 0

  state:
    image: redis:8
    command: [redis-server, --appendonly, "yes", --requirepass, "${STORE_PASSWORD}"]
    volumes: ["state:/data"]
    networks: [stores]
    restart: unless-stopped

  graph:
    image: falkordb/falkordb-server:v4.22.1
    environment:
      REDIS_ARGS: --appendonly yes --appendfsync always --requirepass ${STORE_PASSWORD}
      FALKORDB_ARGS: TIMEOUT_DEFAULT 120000 TIMEOUT_MAX 120000 QUERY_MEM_CAPACITY 536870912 RESULTSET_SIZE 100001
    volumes: ["graph:/var/lib/falkordb/data"]
    networks: [stores]
    restart: unless-stopped

networks:
  front:
    ipam:
      config: [{subnet: 172.30.80.0/24}]    # `http.trusted_proxies` in fracta.yaml
  stores:
    internal: true

volumes:
  workspace:
  state:
  graph:
