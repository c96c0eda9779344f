#!/usr/bin/env bash
# Installs a Kubernetes control plane, Helm and Compose from conda-forge. None of them is started here.
set -euo pipefail
cd "$(dirname "$0")/../../.."
home=$PWD/.tools/kubernetes
packages=(kubernetes-server=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0 docker-compose=5.5.1)

if ! command -v bwrap >/dev/null; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    $as_root apt-get install -qq -y bubblewrap >/dev/null
fi

[ "$(cat "$home/.installed" 2>/dev/null)" = "${packages[*]}" ] && exit
command -v micromamba >/dev/null || { echo "These tests need micromamba. Install it." >&2; exit 1; }
rm -rf "$home"
micromamba create --yes --quiet --prefix "$home" --override-channels --channel conda-forge "${packages[@]}"
echo "${packages[*]}" >"$home/.installed"
