#!/bin/sh
# Usage: run.sh OUT. Records an MCP client's calls through the proxy.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: run.sh OUT}"
cd "$1"
export OWP_JOB="$PWD/job" OWP_KEYS="$PWD/keys"

sh "$here/../sample-repo.sh" repo
owp-bundle keygen keys
owp-bundle order repo --objective "Fix the greeting" --check "python3 -B check.py" \
    --write src -o work-order.toml
owp-bundle start work-order.toml

(cd repo && python3 "$here/client.py" owp-bundle proxy -- python3 "$here/server.py")

owp-bundle check
owp-bundle close
owp-bundle accept -o bundle.owp.tar
cp keys/trust.toml trust.toml
owp-verify bundle.owp.tar --trust trust.toml
