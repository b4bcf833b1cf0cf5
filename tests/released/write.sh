#!/bin/sh
# write.sh OUT: write a set of files with the owp-bundle and owp-verify that are on PATH.
# Run it once for a release, and never again for the same folder: the files are to stay as they were.
set -eu
mkdir "$1" /tmp/owp
out=$(cd "$1" && pwd)
trap 'rm -rf /tmp/owp' EXIT
cd /tmp/owp
export OWP_KEYS=keys OWP_PASSPHRASE="not a secret" GIT_CONFIG_GLOBAL=/dev/null
mkdir "$out/bundles" "$out/jobs"

commit() {
    git -C repo add -A
    git -C repo -c user.name=Test -c user.email=test@example.invalid commit -qm "$1"
}
# begin NAME git|plain [OPTION]...: a new workspace, and a job in it
begin() {
    export OWP_JOB="$1"
    kind=$2
    shift 2
    rm -rf repo && mkdir -p repo/src && echo 41 > repo/src/answer
    if [ "$kind" = git ]; then git init -q -b main repo && commit Start; fi
    owp-bundle order repo --objective "Correct the answer" --check "grep 42 src/answer" \
        --write src --deadline 2099-01-31 --force "$@"
    printf '\n[[documents]]\nnames = "wiki/*"\nfresh = true\n' >> work-order.toml
    owp-bundle start work-order.toml
}
work() {
    call=$(owp-bundle ask edit --write repo/src/answer)
    echo 42 > repo/src/answer
    owp-bundle outcome "$call"
    close
}
close() {
    if [ -d repo/.git ]; then commit "Correct the answer"; fi
    owp-bundle check
    owp-bundle close
}
keep_job() { cp -R "$OWP_JOB" "$out/jobs/$1"; }

owp-bundle keygen keys
owp-bundle keygen encrypted-keys acceptor --encrypt
cp -R keys encrypted-keys "$out"

begin accepted git --control src --quota calls=5 --approve deploy
cp work-order.toml "$out"
owp-bundle ask edit --write repo/LICENSE || true
owp-bundle ask deploy --arguments '{"to": "staging"}' || true
owp-bundle read repo/src/answer --name wiki/answer
owp-bundle delegate developer --grant helper --parent developer --quota calls=2
owp-bundle ask look --read repo/src/answer --grant helper
keep_job open
work
keep_job closed
owp-bundle draft -o "$out/bundles/undecided.owp.tar"
owp-bundle accept -o "$out/bundles/accepted.owp.tar"
keep_job decided
owp-bundle redact "$out/bundles/accepted.owp.tar" --role evidence -o "$out/bundles/redacted.owp.tar"
owp-bundle withdraw --reason "It was 41 after all" -o "$out/bundles/withdrawn.owp.tar"

begin rejected git
work
owp-bundle reject --reason "Not needed" -o "$out/bundles/rejected.owp.tar"

begin plain plain --record-content
work
owp-bundle accept -o "$out/bundles/plain-folder.owp.tar"

begin signed git --level signed
work
owp-bundle accept -o "$out/bundles/signed.owp.tar"

begin imported git --level imported --base HEAD
echo 42 > repo/src/answer
printf 'time,tool,path,status\n2026-03-02T09:00:05Z,Write,src/answer,ok\n' > calls.csv
owp-bundle import calls.csv
close
owp-bundle accept -o "$out/bundles/imported.owp.tar"

cat > "$out/trust-with-periods.toml" <<END
at = 2098-01-01

[[keys]]
role = "Maintainer"
name = "Release key"
key = "keys/maintainer.pub"
valid_from = "2020-01-01"
valid_until = 2099-01-31T12:00:00+01:00

[[keys]]
key = "encrypted-keys/acceptor.pub"
revoked_at = 2021-01-01
END
for bundle in "$out"/bundles/*; do
    owp-verify "$bundle" --trust keys/trust.toml --format json > report.json || true
    python3 -c 'import json, sys; r = json.load(sys.stdin); print(sys.argv[1], r["verdict"], r["bundle_id"])' \
        "$(basename "$bundle")" < report.json
done > "$out/verdicts.txt"
