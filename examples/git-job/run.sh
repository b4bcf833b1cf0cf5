#!/bin/sh
# Usage: run.sh OUT. Records a script's calls, with a quota, a negative control and a denied write.
. "$(dirname "$0")/../setup.sh"  # makes the keys, and a repo with a bug

owp-bundle order repo --objective "Fix the greeting" --check "python3 -B check.py" --write src \
  --control src --quota calls=20
owp-bundle start work-order.toml

# The agent asks before each call. Deleting the failing check is outside its grant.
call=$(owp-bundle ask read --read repo/check.py)
owp-bundle outcome "$call" --result repo/check.py
if owp-bundle ask delete --write repo/check.py; then
  rm repo/check.py
fi

call=$(owp-bundle ask edit --write repo/src/greeting.py)
cat > repo/src/greeting.py <<'PYTHON'
def greeting(name):
    return f"Hello, {name}!"
PYTHON
git -C repo diff > fix.diff
owp-bundle outcome "$call" --evidence fix.diff
commit "Fix the greeting"

owp-bundle check
owp-bundle close
owp-bundle accept -o bundle.owp.tar
owp-verify bundle.owp.tar --trust trust.toml --candidate repo \
  --commit "$(git -C repo rev-parse HEAD)" --replay
