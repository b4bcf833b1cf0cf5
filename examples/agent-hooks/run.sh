#!/bin/sh
# Usage: run.sh OUT. Records a scripted Claude Code session through the hook.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: run.sh OUT}"
cd "$1"
export OWP_JOB="$PWD/job" OWP_KEYS="$PWD/keys"

sh "$here/../sample-repo.sh" repo
owp-bundle keygen keys
owp-bundle order repo --objective "Fix the greeting" --check "python3 -B check.py" \
    --write src --level signed -o work-order.toml
owp-bundle start work-order.toml

owp-bundle hook --settings > claude-settings.json
# With the real agent: claude --settings ../claude-settings.json
(cd repo && python3 "$here/session.py" ../claude-settings.json)

owp-bundle check
owp-bundle close
owp-bundle accept -o bundle.owp.tar
cp keys/trust.toml trust.toml
owp-verify bundle.owp.tar --trust trust.toml
