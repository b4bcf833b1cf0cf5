"""The trust file's people and policy."""

import pytest

from bundle_format.toml_files import Mistakes
from fixtures.builder import shapes
from fixtures.builder.job import Job
from fixtures.builder.signing import Key
from owp_verify import UsageError
from owp_verify.options import read_requirements
from owp_verify.replay.policy import Policy
from owp_verify.trust.trust_file import parse_trust_file
from tests.support.owp_history_tables import KEYS, assert_finding, judge

ALICE, LAPTOP, BOB, CI = map(Key, ("alice", "laptop", "bob", "ci"))
TIP = "ab" * 20
POLICY = '[policy]\nchecks = ["make test"]\n'


def person(name, *keys, more=""):
    return f'[[people]]\nname = "{name}"\nkeys = {[key.text for key in keys]}\n{more}\n'


def entry(key, *lines):
    return "\n".join(["[[keys]]", f'key = "{key.id}"', *lines, ""])


def parsed(text, files=None, protected=()):
    def read(path):
        if path not in (files or {}):
            raise UsageError(f"the commit has no {path}")
        return files[path]

    return parse_trust_file(text.encode(), "trust.toml", read, protected)


def mistakes(text, **options):
    with pytest.raises(Mistakes) as raised:
        parsed(text, **options)
    return [line.removeprefix("trust.toml: ") for line in raised.value.lines]


def test_every_member_of_the_policy_is_filled():
    trust = parsed(
        '[policy]\nchecks = ["make test", ["ruff", "check"]]\nacceptances = 2\nrecorded = true\n'
        'unconfined = true\nretest = true\nexempt = ["./docs/", ".github"]\n'
        + person("Alice", ALICE)
        + person("CI", CI, more='roles = [" Verifier"]')
        + entry(LAPTOP, 'role = "acceptor"', 'name = " alice"')
        + entry(BOB, 'role = "acceptor"')
    )
    assert trust.policy == Policy(
        checks=(("sh", "-c", "make test"), ("ruff", "check")),
        acceptances=2,
        independent=True,
        recorded=True,
        unconfined=True,
        retest=True,
        exempt=("docs", ".github"),
        protected=(".github/owp", ".github/workflows", ".github/actions", ".gitlab-ci.yml"),
        people={ALICE.id: "Alice", LAPTOP.id: "Alice", CI.id: "CI"},
        maintainers=frozenset({ALICE.id}),
        acceptors=frozenset({ALICE.id, LAPTOP.id, BOB.id}),
        verifiers=frozenset({CI.id}),
    )
    assert trust.policy.exempts(".github/README.md")
    assert not trust.policy.exempts(".github/workflows/ci.yml")


def test_independence_counts_people_and_not_keys_or_services():
    alone = person("Alice", ALICE, LAPTOP)
    policy = parsed(POLICY + alone).policy
    assert (policy.independent, policy.acceptances, policy.verifiers) == (False, 1, None)
    assert not (policy.recorded or policy.unconfined or policy.retest or policy.exempt)
    with_ci = parsed(POLICY + alone + person("CI", CI, more='roles = ["verifier"]'))
    assert not with_ci.policy.independent
    assert parsed(POLICY + alone + person("Bob", BOB, more=f'left = "{TIP}"')).policy.independent
    stated = parsed(POLICY + "independent = false\n" + alone + person("Bob", BOB))
    assert not stated.policy.independent


def test_revoked_and_expired_keys_do_not_count(tmp_path):
    text = (
        POLICY
        + person("Alice", ALICE, LAPTOP)
        + entry(LAPTOP, "revoked_at = 2030-01-01", 'name = "Stolen in May"')
        + entry(BOB, 'role = "acceptor"', "valid_from = 2026-01-01", "valid_until = 2026-06-30")
        + entry(CI, 'role = "verifier"', "revoked_at = 2026-01-01")
    )
    (path := tmp_path / "trust.toml").write_text("at = 2026-06-30\n" + text)
    for at, counts in [(None, True), ("2026-07-01", False), ("2025-12-31", False)]:
        policy = read_requirements(trust=path, at=at, keys=[f"acceptor={CI.id}"]).trust.policy
        assert policy.acceptors == ({ALICE.id, BOB.id} if counts else {ALICE.id})
        assert (policy.maintainers, policy.verifiers) == ({ALICE.id}, frozenset())
        assert policy.person(LAPTOP.id) == "Alice"
    given = read_requirements(trust=path, keys=[CI.id, BOB.id]).trust
    assert given.as_of("2026-02-01T00:00:00Z").policy.maintainers == {ALICE.id}


def test_a_leaver_counts_only_on_request():
    trust = parsed(
        POLICY
        + person("Alice", ALICE, more=f'left = "{TIP.upper()}"')
        + person("Bob", BOB)
        + entry(LAPTOP, 'role = "acceptor"', 'name = "ALICE"')
    )
    assert trust.leavers == {ALICE.id: TIP, LAPTOP.id: TIP}
    assert trust.policy.acceptors == trust.policy.maintainers == {BOB.id}
    earlier = trust.with_leavers([ALICE.id])
    assert earlier.policy.acceptors == earlier.policy.maintainers == {ALICE.id, BOB.id}
    assert earlier.leavers == {LAPTOP.id: TIP}


@pytest.mark.parametrize("role", ["maintainer", "acceptor"])
def test_a_leavers_signature_does_not_verify(tmp_path, role):
    bundle, path = shapes.bundle(Job().accepted()), tmp_path / "trust.toml"
    for left, verdict in [("", "VERIFIED"), (f'left = "{TIP}"', "UNKNOWN")]:
        path.write_text(
            "".join(
                person(one, KEYS[one], more=f'roles = ["{one}"]\n{left if one == role else ""}')
                for one in ("maintainer", "acceptor")
            )
        )
        report = judge(bundle, keys=[f"{role}={KEYS[role].id}"], trust=path)
        assert report.verdict == verdict
    assert_finding(report, "key-untrusted", "who has left")


def test_key_files_come_from_the_caller_and_are_protected():
    text = POLICY + 'exempt = ["keys"]\n[[people]]\nname = "Alice"\nkeys = ["../keys/a.pub"]\n'
    policy = parsed(text, {"../keys/a.pub": ALICE.pem}, ["team/trust.toml"]).policy
    assert policy.acceptors == {ALICE.id}
    assert policy.protects("team/trust.toml") and not policy.exempts("keys/a.pub")
    assert policy.exempts("keys/README")
    [line] = mistakes(text)
    assert line.startswith("people[1].keys[1] ") and "the commit has no ../keys/a.pub" in line


def test_mistakes_in_single_values_are_listed_together():
    found = mistakes(
        '[policy]\nchecks = [" ", []]\nacceptances = 0\nindependant = true\nrecorded = "yes"\n'
        'exempt = ["*.md", "/docs", "../x", "", ".GitHub/workflows/ci.yml", "team/trust.toml"]\n'
        '[[people]]\nname = " "\nkeys = []\nroles = ["sidecar"]\nleft = 2026-01-01\n',
        protected=["team/trust.toml"],
    )
    assert {line.split()[0] for line in found} == {
        *(f"people[1].{name}" for name in ("name", "keys", "roles[1]", "left")),
        *(f"policy.{name}" for name in ("checks[1]", "checks[2]", "acceptances")),
        *(f"policy.{name}" for name in ("independant", "recorded")),
        *(f"policy.exempt[{number}]" for number in range(1, 7)),
    }
    assert mistakes("[policy]\n" + person("Alice", ALICE))[0].startswith("policy.checks is missing")


def test_mistakes_between_tables():
    found = mistakes(
        POLICY
        + "retest = true\n"
        + person("Alice", ALICE)
        + person("alice ", LAPTOP)
        + person("Bob", ALICE)
        + entry(LAPTOP, 'role = "acceptor"', 'name = "Carol"')
    )
    assert [line.partition(";")[0] for line in found] == [
        "people[2].name is used twice",
        "people[3] has a key that is also listed for Alice",
        "keys[1] has a key that is also listed for Alice",
        "policy.retest needs a Verifier, and the file lists none",
    ]
    with pytest.raises(UsageError, match="lists no key"):
        parsed(POLICY)


def test_without_people_or_a_policy_a_key_may_have_a_name_for_each_role():
    text = "".join(
        entry(ALICE, f'role = "{r}"', f'name = "{r}"') for r in ("maintainer", "acceptor")
    )
    trust = parsed(text)
    assert trust.policy is None and [key.name for key in trust.keys] == ["maintainer", "acceptor"]
    assert "also listed" in mistakes(POLICY + text)[0]
