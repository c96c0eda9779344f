#!/usr/bin/env bash
# Installs the official conformance suite, a Node new enough for it, and the SDK's fixture server.
set -euo pipefail
cd "$(dirname "$0")/../../.."
home=.tools/conformance
[ -e $home/.installed ] && exit
mkdir -p $home

npm install --silent --no-audit --no-fund --prefix $home \
    @modelcontextprotocol/conformance@0.2.0-alpha.12 node@26.10.0
# The fixture ships only in the SDK's source distribution.
.tools/uv/bin/pip download --quiet --quiet --no-deps --no-binary mcp --dest $home mcp==2.4.1
tar -xzf $home/mcp-2.4.1.tar.gz -C $home --strip-components 5 \
    mcp-2.4.1/examples/servers/everything-server/mcp_everything_server/server.py
touch $home/.installed
