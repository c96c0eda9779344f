# From the top of the repository: docker build -f config/docker/agent.Dockerfile -t fracta-agent .
# Build on it to add the compilers and tools that your agents' work needs.
FROM node:22-trixie-slim AS node

FROM python:3.12-slim-trixie
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx \
    && apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap curl git libstdc++6 openssh-client ripgrep socat \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home fracta
RUN npm install --global @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 opencode-ai@1.19.5 \
    && npm cache clean --force

USER 10001:10001
ENV HOME=/home/fracta
