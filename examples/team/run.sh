#!/bin/sh
# Usage: run.sh OUT. Takes a change from `init` to an audit, with three people and a bare repository.
set -eu
unset CDPATH GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE SSH_AUTH_SOCK XDG_CONFIG_HOME GIT_CONFIG_GLOBAL
stop() { echo "$0: $1" >&2; exit 2; }
[ $# = 1 ] || stop "name a folder for the results: run.sh OUT"
command -v owp-bundle > /dev/null || stop "put owp-bundle on your PATH first"
[ ! -e "$1/origin.git" ] || stop "$1 holds a repository already; name another folder"
mkdir -p -- "$1"
out=$(cd -- "$1" && pwd)
people=$(mktemp -d)
trap 'rm -rf "$people"' EXIT
export GIT_CONFIG_NOSYSTEM=1

# Runs a command in a person's own clone, with their own home folder.
as() (
  export HOME="$people/$1/home"
  cd "$people/$1/clone"
  printf '\n%s$' "$1" && shift && printf ' %s' "$@" && echo
  "$@" < /dev/null
)

git init -q --bare -b main "$out/origin.git"
for name in lead author reviewer; do
  mkdir -p "$people/$name/home/.ssh"
  ssh-keygen -q -t ed25519 -N '' -C "$name" -f "$people/$name/home/.ssh/id_ed25519"
  cp "$people/$name/home/.ssh/id_ed25519.pub" "$people/$name.pub"
  printf '[user]\nname = %s\nemail = %s@example.invalid\n' "$name" "$name" \
    > "$people/$name/home/.gitconfig"
  git init -q -b main "$people/$name/clone"
  git -C "$people/$name/clone" remote add origin "$out/origin.git"
done

# Once: the lead says who is trusted, and which check counts.
echo 'Helo, world' > "$people/lead/clone/greeting.txt"
as lead owp-bundle init --check 'grep -q Hello greeting.txt' --person lead="$people/lead.pub" \
  --person author="$people/author.pub" --person reviewer="$people/reviewer.pub"
as lead git add .
as lead git commit -qm 'Start the project'
as lead git tag start
as lead git push -q origin main start

# The author orders the work. A one-line script stands in for `claude`, `codex` or `gemini`.
as author git pull -q origin main
as author owp-bundle run 'Fix the greeting' -- sh -c 'echo "Hello, world" > greeting.txt'
as author owp-bundle push

# The reviewer asks for a change. A second round keeps the first one's history.
as reviewer owp-bundle review fix-the-greeting --reject --reason 'End it with a full stop'
as author owp-bundle run 'Add the full stop' -- sh -c 'echo "Hello, world." > greeting.txt'
as author owp-bundle push
as reviewer owp-bundle review fix-the-greeting --yes

# CI runs the gate, here in the bare repository. Then the lead merges with a squash.
(cd "$out/origin.git" && owp-bundle gate --target main --head fix-the-greeting)
as lead git fetch -q origin
as lead git merge -q --squash origin/fix-the-greeting
as lead git commit -qm 'Fix the greeting'
as lead git push -q origin main

# An auditor needs only a clone, and a customer only the bundle and the trust file.
as lead owp-bundle audit start..main
as lead owp-bundle export main -o "$out/bundle.owp.tar"
cp "$people/lead/clone/.github/owp/trust.toml" "$out"
owp-verify "$out/bundle.owp.tar" --trust "$out/trust.toml"
