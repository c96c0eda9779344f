#!/usr/bin/env bash
# Installs the authorization server that the OAuth and OIDC tests start, under .tools/oauth.
set -euo pipefail
cd "$(dirname "$0")/../../.."
version=8.8.1

if [ ! -e ".tools/oauth/.installed-$version" ]; then
    npm install --prefix .tools/oauth --ignore-scripts --no-audit --no-fund --loglevel=error "oidc-provider@$version"
    touch ".tools/oauth/.installed-$version"
fi
