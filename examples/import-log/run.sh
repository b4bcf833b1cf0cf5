#!/bin/sh
# Usage: run.sh OUT. Records work that is done already, from a made-up Claude Code transcript.
. "$(dirname "$0")/../setup.sh"  # makes the keys, and a repo with a bug

# The repository as the agent left it.
cat > repo/src/greeting.py <<'PYTHON'
def greeting(name):
    return f"Hello, {name}!"
PYTHON
commit "Fix the greeting"

owp-bundle order repo --objective "Fix the greeting" --check "python3 -B check.py" --write src \
  --level imported --base HEAD~1
owp-bundle start work-order.toml

# The agent had the repository at /home/dev/shop. Its sub-agent's file is found unasked.
owp-bundle import "$here/session.jsonl" --root /home/dev/shop

owp-bundle check
owp-bundle close
owp-bundle accept -o bundle.owp.tar
owp-verify bundle.owp.tar --trust trust.toml --candidate repo
