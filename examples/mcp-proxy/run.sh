#!/bin/sh
# Usage: run.sh OUT. Records an MCP client's calls through the proxy.
. "$(dirname "$0")/../setup.sh"  # makes the keys, and a repo with a bug

owp-bundle order repo --objective "Fix the greeting" --check "python3 -B check.py" --write src
owp-bundle start work-order.toml

(cd repo && python3 "$here/client.py" owp-bundle proxy -- python3 "$here/server.py")

owp-bundle check
owp-bundle close
owp-bundle accept -o bundle.owp.tar
owp-verify bundle.owp.tar --trust trust.toml --candidate repo
