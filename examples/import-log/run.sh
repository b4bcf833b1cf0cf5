#!/usr/bin/env bash
# From a Claude Code transcript and a git repository to OUT/bundle.owp.tar and OUT/trust.toml.
# The transcript is made up. One person holds every key here; a real team keeps them apart.
set -euo pipefail
[ $# = 1 ] || { echo "usage: $0 OUT" >&2; exit 2; }
here="$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)"
mkdir -p -- "$1"
out="$(CDPATH='' cd -- "$1" && pwd)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"

# The repository as the agent found it, and as it left it.
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
commit() {
  git -C repo add -A
  git -C repo -c user.name=example -c user.email=example@example.invalid commit -q -m "$1"
}
git init -q -b main repo
mkdir repo/src
echo 'total() { echo $(($1 - $2)); }' >repo/src/total.sh
echo '. ./src/total.sh && [ "$(total 2 3)" = 5 ]' >repo/test.sh
commit "Add the total"
echo 'total() { echo $(($1 + $2)); }' >repo/src/total.sh
commit "Fix the total"

export OWP_JOB=job OWP_KEYS=keys
owp-bundle keygen keys
owp-bundle order repo --objective "Fix the total" --check "sh test.sh" --write src \
  --level imported --base HEAD~1 -o work-order.toml
owp-bundle start work-order.toml
# The agent had the repository at /home/dev/shop. Its sub-agent's file is found unasked.
owp-bundle import "$here/session.jsonl" --root /home/dev/shop
owp-bundle check
owp-bundle close
owp-bundle accept -o bundle.owp.tar
owp-verify bundle.owp.tar --trust keys/trust.toml --candidate repo
cp bundle.owp.tar keys/trust.toml "$out"
