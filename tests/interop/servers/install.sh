#!/usr/bin/env bash
# Installs the real servers that the interop tests start, each in its own environment under .tools/servers.
set -euo pipefail
cd "$(dirname "$0")/../../.."
uv=.tools/uv/bin/uv
mkdir -p .tools/servers/bin

pypi() {
    local home=.tools/servers/$1@$2
    if [ ! -e "$home/.installed" ]; then
        "$uv" venv --quiet --clear --python .venv/bin/python "$home"
        "$uv" pip install --quiet --python "$home" "$1==$2" "${@:3}"
        touch "$home/.installed"
    fi
    ln -sfn "../$1@$2/bin/$1" ".tools/servers/bin/$1"
}

pypi mcp-server-git 2026.10.19
pypi mcp-server-sqlite 2025.4.25 'mcp<2'
pypi mcp-server-motherduck 1.1.0
