# Each run.sh begins with this. It leaves the shell in OUT, beside `repo`: a git repository with
# a bug in src/greeting.py, and a check.py that finds it. $here is the example's own folder.
set -eu
unset CDPATH GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
here=$(cd -- "$(dirname -- "$0")" && pwd)
stop() { echo "$0: $1" >&2; exit 2; }
[ $# = 1 ] || stop "name a folder for the results: run.sh OUT"
command -v owp-bundle > /dev/null || stop "put owp-bundle on your PATH first"
[ ! -e "$1/repo" ] || stop "$1 holds a repo already; name another folder"
mkdir -p -- "$1"
cd -- "$1"
mkdir repo repo/src

# The job and the keys are needed only until the bundle is written. One person holds every key
# here; a real team keeps them apart.
private=$(mktemp -d)
trap 'rm -rf "$private"' EXIT
export OWP_JOB="$private/job" OWP_KEYS="$private/keys"
owp-bundle keygen "$OWP_KEYS"
cp "$OWP_KEYS/trust.toml" .

export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
commit() {
  git -C repo add -A
  git -C repo -c user.name=example -c user.email=example@example.invalid commit -q -m "$1"
}

cat > repo/src/greeting.py <<'PYTHON'
def greeting(name):
    return f"Helo, {name}!"
PYTHON
cat > repo/check.py <<'PYTHON'
from src.greeting import greeting

assert greeting("Ada") == "Hello, Ada!", greeting("Ada")
PYTHON
git init -q -b main repo
commit "Add the greeting"
