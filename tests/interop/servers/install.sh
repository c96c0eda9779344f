#!/usr/bin/env bash
# Installs the catalog's real servers that the interop tests start, each in its own environment under .tools/servers.
set -euo pipefail
cd "$(dirname "$0")/../../.."

XDG_CACHE_HOME="$(realpath .tools)/servers/cache" .venv/bin/python tests/interop/servers/install.py
