#!/usr/bin/env bash
# Installs the independent judges of the API and the audit export: Schemathesis, OCSF's schema and promtool.
set -euo pipefail
cd "$(dirname "$0")/../../.."
uv=.tools/uv/bin/uv
home=.tools/api
packages=(schemathesis==4.32.5 ocsf-json-schema==1.2.0)

if [ "$(cat "$home/.installed" 2>/dev/null)" != "${packages[*]}" ]; then
    "$uv" venv --quiet --clear --python .venv/bin/python "$home/venv"
    "$uv" pip install --quiet --python "$home/venv" "${packages[@]}"
    echo "${packages[*]}" >"$home/.installed"
fi

if command -v promtool >/dev/null; then
    ln -sfn "$(command -v promtool)" "$home/promtool"
elif [ ! -x "$home/promtool" ]; then
    # Unpacked, not installed: the package would also start a server.
    cd "$home"
    apt-get download -qq prometheus || { apt-get update -qq && apt-get download -qq prometheus; }
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x --strip-components 3 ./usr/bin/promtool
    rm prometheus_*.deb
fi
