#!/bin/sh
# From a git repository to a bundle that verifies: a real fix, a real test run, one denied write.
# Usage: run.sh OUT. Leaves OUT/bundle.owp.tar, OUT/trust.toml and the delivered checkout OUT/repo.
set -eu
[ $# -eq 1 ] || { echo "usage: $0 OUT" >&2; exit 2; }
mkdir -p -- "$1"
out=$(CDPATH='' cd -- "$1" && pwd)
[ ! -e "$out/repo" ] || { echo "$out/repo exists; choose another folder" >&2; exit 2; }

# The private keys and the job are needed only until the bundle is written.
private=$(mktemp -d)
trap 'rm -rf "$private"' EXIT
export OWP_KEYS="$private/keys" OWP_JOB="$private/job"
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
commit() {
  git add -A
  git -c user.name=example -c user.email=example@example.invalid commit -q -m "$1"
}

# A repository with a bug: splitting a bill loses cents.
mkdir -p "$out/repo/src" "$out/repo/tests"
cd "$out/repo"
git init -q .
cat > src/bills.py <<'PYTHON'
def split(cents, people):
    return [cents // people] * people
PYTHON
cat > tests/test_bills.py <<'PYTHON'
import unittest

from src.bills import split


class SplitTest(unittest.TestCase):
    def test_no_cent_is_lost(self):
        self.assertEqual(split(1000, 3), [334, 333, 333])
PYTHON
echo __pycache__/ > .gitignore
commit "Split a bill"

owp-bundle keygen "$OWP_KEYS"
owp-bundle order . -o "$out/work-order.toml" --objective "Splitting a bill must lose no cent" \
  --write src --check "python3 -m unittest discover -s tests" --control src --quota calls=20
owp-bundle start "$out/work-order.toml"

# The agent asks before each call. Deleting the failing test is outside its grant.
call=$(owp-bundle ask read --read tests/test_bills.py)
owp-bundle outcome "$call" --result tests/test_bills.py
if owp-bundle ask delete --write tests/test_bills.py; then
  rm tests/test_bills.py
fi

call=$(owp-bundle ask edit --write src/bills.py)
cat > src/bills.py <<'PYTHON'
def split(cents, people):
    share, rest = divmod(cents, people)
    return [share + (person < rest) for person in range(people)]
PYTHON
git diff > "$private/fix.diff"
owp-bundle outcome "$call" --evidence "$private/fix.diff"
commit "Hand out the cents that are left over"

owp-bundle check
owp-bundle close
owp-bundle accept -o "$out/bundle.owp.tar"
cp "$OWP_KEYS/trust.toml" "$out/trust.toml"

# The customer's side needs public keys only.
owp-verify "$out/bundle.owp.tar" --trust "$out/trust.toml" \
  --commit "$(git rev-parse HEAD)" --candidate . --replay
