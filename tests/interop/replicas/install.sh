#!/usr/bin/env bash
# Unpacks Debian's nginx. Installing the package would also start a server.
set -euo pipefail
cd "$(dirname "$0")/../../.."
mkdir -p .tools/replicas
cd .tools/replicas

[ -x nginx ] && exit
apt-get download -qq nginx || { apt-get update -qq && apt-get download -qq nginx; }
dpkg-deb --fsys-tarfile nginx_*.deb | tar -x --strip-components 3 ./usr/sbin/nginx
rm nginx_*.deb
