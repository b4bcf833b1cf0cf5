#!/bin/sh
# Usage: run.sh OUT. Hands one file to a worker, and delivers its correction.
. "$(dirname "$0")/../setup.sh"  # makes the keys, and a repo with a bug

owp-bundle order repo --objective "Fix the greeting" --check "python3 -B check.py" --write src
cat >> work-order.toml <<'TOML'

[[slots]]
name = "source"
roots = ["src"]
max_items = 1
extensions = [".py"]
TOML
owp-bundle start work-order.toml

owp-bundle worker prepare task --goal "Correct the spelling" --context source=repo/src/greeting.py
(cd task && python3 "$here/worker.py")
owp-bundle worker accept task
cp task/output/corrected.py repo/src/greeting.py

owp-bundle check
owp-bundle close
owp-bundle accept -o bundle.owp.tar
owp-verify bundle.owp.tar --trust trust.toml --candidate repo
