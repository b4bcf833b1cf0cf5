#!/bin/sh
# Usage: run.sh OUT. Records a scripted Claude Code session through the hook.
. "$(dirname "$0")/../setup.sh"  # makes the keys, and a repo with a bug

owp-bundle order repo --objective "Fix the greeting" --check "python3 -B check.py" --write src \
  --level signed
owp-bundle start work-order.toml

# The hook gets only the keys that record. The agent must not be able to read the others.
mkdir "$private/agent-keys"
cp "$OWP_KEYS/sidecar.key" "$OWP_KEYS/developer.key" "$private/agent-keys"
owp-bundle hook --keys "$private/agent-keys" --settings > claude-settings.json
# With the real agent: claude --settings ../claude-settings.json
(cd repo && python3 "$here/session.py" ../claude-settings.json)

owp-bundle check
owp-bundle close
owp-bundle accept -o bundle.owp.tar
owp-verify bundle.owp.tar --trust trust.toml --candidate repo
