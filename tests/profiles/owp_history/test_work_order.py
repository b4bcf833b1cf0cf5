import pytest

from fixtures.builder.changes import DROP
from fixtures.builder.work_order import DEADLINE, ISSUED_AT, predicate
from tests.support.owp_history_tables import KEYS, OTHER, Breach, Sound, says

ROOT = "root_grant_template."
SLOTS = "evidence_policy.artifacts"
READ, TESTS = ["owp.repo_read"], ["owp.run_tests"]
QUOTA = predicate("quota_remaining", READ, metric="tool_calls", amount=1)


def invalid(message, edits, label="order", signer="maintainer"):
    return Breach(
        f"work-order-invalid: {message}",
        {label: edits},
        lambda job: job,
        signer=signer,
        where="work order",
    )


def malformed(message, edits):
    changes = {"order.final": edits}
    return Breach(f"record-malformed: {message}", changes, lambda job: job, signer="maintainer")


def backwards(items):
    return items[::-1]


def without(item):
    return lambda items: [other for other in items if other != item]


def plus(*added):
    return lambda items: [*items, *added]


def slot_counts(**counts):
    """Edits that give some purposes another number of slots."""

    def resized(slots):
        first = {slot["purpose"]: slot for slot in slots if slot["ordinal"] == 1}
        return [
            slot | {"name": f"{purpose}{n}", "path": f"{purpose}/{n:02}", "ordinal": n}
            for purpose, slot in first.items()
            for n in range(1, counts.get(purpose, sum(s["purpose"] == purpose for s in slots)) + 1)
        ]

    return {SLOTS: resized}


SCOPE = [
    invalid("its tools are not a sorted", {"allowed_tools": []}),
    invalid("its tools are not a sorted", {"allowed_tools": backwards}),
    invalid("its read roots are not", {"allowed_read_roots": []}),
    invalid("its read roots are not", {"allowed_read_roots": backwards}),
    invalid("its read roots are not", {"allowed_read_roots": plus("tests")}),
    invalid("its write roots are not sorted", {"allowed_write_roots": ["tests", "src"]}),
    invalid("write roots reach outside", {"allowed_write_roots": ["src", "src2"]}),
    invalid("deadline is not after", {"deadline": ISSUED_AT}),
    invalid("retention ends", {"retention_until": "2026-01-06T09:59:59Z"}),
    Sound("retention of just an hour", {"order": {"retention_until": "2026-01-06T10:00:00Z"}}),
    invalid("another source archive", {"replay_profile.source_artifact_sha256": OTHER}),
    invalid("replay_profile_digest", {"replay_profile_digest": OTHER}, "order.final"),
    invalid("gate_id", {"approval_gates.0.max_validity_seconds": 1}, "order.final"),
]
PARTIES = [
    invalid(
        "in that order", {"key_bindings.2.role": "Verifier", "key_bindings.3.role": "Developer"}
    ),
    invalid("key id is not that", {"key_bindings.2.key_id": f"ed25519:{OTHER}"}),
    invalid("share a key or a name", {"key_bindings.3.subject_id": "developer"}),
    invalid(
        "share a key or a name",
        {
            "key_bindings.3.key_id": KEYS["developer"].id,
            "key_bindings.3.public_key_b64url": KEYS["developer"].text,
        },
    ),
    invalid("is not its Maintainer", {"issuer_id": "manager"}),
    invalid("is not its Maintainer", {"signed_by": "developer"}, signer="developer"),
    invalid("acceptor_key_ids", {"acceptor_key_ids": plus(KEYS["developer"].id)}),
]
TEMPLATE = [
    invalid("template: its write roots reach", {ROOT + "allowed_read_roots": ["tests"]}),
    invalid("not a delegable grant", {ROOT + "issuer_key_id": KEYS["manager"].id}),
    invalid("not a delegable grant", {ROOT + "subject_key_id": KEYS["developer"].id}),
    invalid("not a delegable grant", {ROOT + "subject_agent_id": "developer"}),
    invalid("not a delegable grant", {ROOT + "may_delegate": False}),
    invalid("its times", {ROOT + "issued_at": "2026-01-05T08:59:59Z"}),
    invalid("its times", {ROOT + "valid_from": "2026-01-05T08:59:59Z"}),
    invalid("its times", {ROOT + "valid_from": DEADLINE}),
    invalid("its times", {ROOT + "expires_at": "2026-01-06T08:59:59Z"}),
    invalid("its tool calls", {ROOT + "quota.tool_calls": 0}),
    invalid("its tool calls", {ROOT + "quota.tool_calls": 201}),
    Sound("all of the ceiling", {"order": {ROOT + "quota.tool_calls": 200}}),
    Sound("one call", {"order": {ROOT + "quota.tool_calls": 1}}, lambda job: job.activate()),
    invalid(
        "its repair rounds", {ROOT + "quota.repair_rounds": 2, "quota_ceiling.repair_rounds": 2}
    ),
    invalid("its repair rounds", {"quota_ceiling.repair_rounds": 0}),
    invalid("not the Manager's and", {ROOT + "allowed_tools": without("owp.start_retry")}),
    invalid("not the Manager's and", {ROOT + "allowed_tools": without("owp.rollback_patch")}),
    invalid("not the Manager's and", {"allowed_tools": without("owp.rollback_patch")}),
    invalid("outside the work order's", {ROOT + "allowed_read_roots": ["docs", "src"]}),
    invalid("outside the work order's", {ROOT + "allowed_write_roots": ["tests"]}),
]
TEST_PROFILES = [
    invalid("its test profiles", {"test_profiles": backwards}, "order.final"),
    invalid("is a shell", {"test_profiles.0.command.argv.0": "/bin/bash"}),
    invalid("no absolute path", {"test_profiles.0.command.argv.0": "python"}),
    invalid("command_digest is not", {"test_profiles.0.command_digest": OTHER}, "order.final"),
    invalid("protocol fixes", {"test_profiles.1.command.argv": plus("--collect-only")}),
    invalid("wrong fixed test", {"test_profiles.1.fixed_test_source_digest": OTHER}),
    invalid("wrong fixed test", {"test_profiles.0.fixed_test_source_digest": OTHER}),
    invalid(
        "wrong fixed test",
        {
            "test_profiles.1.fixed_test_source": None,
            "test_profiles.1.fixed_test_source_digest": None,
        },
        "order.final",
    ),
    Sound(
        "no developer profile",
        {
            "order": {"test_profiles.0": DROP, **slot_counts(developer_test_result=0)},
            "grant#2": {"allowed_tools": without("owp.run_tests")},
        },
        lambda job: job.start().read(),
    ),
]
PREDICATES = [
    Breach(
        "work-order-invalid: not sorted by id",
        {"order": {"preconditions": plus(QUOTA)}, "order.final": {"preconditions": backwards}},
        signer="maintainer",
    ),
    invalid(
        "in two lists",
        {
            "invariants.0": predicate(
                "path_allowed", ["owp.apply_patch", *READ], allowed_roots=["src", "tests"]
            )
        },
    ),
    invalid(
        "id that is not its digest",
        {"preconditions.0.arguments.allowed_roots": ["src"]},
        "order.final",
    ),
    invalid("unsorted", {"preconditions.0.applies_to_tools": backwards}),
    invalid(
        "none of which is allowed",
        {"allowed_tools": without(READ[0]), ROOT + "allowed_tools": without(READ[0])},
    ),
    invalid("path_allowed has tools or", {"preconditions.0.applies_to_tools": TESTS}),
    invalid("path_allowed has tools or", {"preconditions.0.arguments.allowed_roots": backwards}),
    invalid("tool_allowed has tools or", {"invariants.0.arguments.tool_name": TESTS[0]}),
    invalid("tool_allowed has tools or", {"invariants.0.arguments.allowed_tools": TESTS + READ}),
    invalid("tests_passed has tools or", {"postconditions.0.applies_to_tools": READ}),
    invalid("exactly one tests_passed", {"postconditions": []}),
    invalid("exactly one tests_passed", {"postconditions.0.arguments.expected_exit_code": 1}),
    invalid("exactly one tests_passed", {"postconditions.0.arguments.command_digest": OTHER}),
    Sound("a quota predicate", {"order": {"preconditions": plus(QUOTA)}}),
]
EVIDENCE_SLOTS = [
    invalid("evidence dimensions", {"required_evidence_dimensions": without("scope")}),
    invalid("evidence dimensions", {"required_evidence_dimensions": plus("independent_result")}),
    invalid("not in order of purpose", {SLOTS: backwards}),
    invalid("not in order of purpose", {SLOTS + ".0.ordinal": 4}),
    *(
        invalid("too many or too few", slot_counts(**counts))
        for counts in (
            {"patch_input": 0, "patch_result": 0},
            {"patch_input": 5, "patch_result": 5},
            {"patch_result": 2},
            {"patch_denial_audit": 1},
            {"developer_test_result": 0},
            {"developer_test_result": 5},
            {"verifier_result": 0},
            {"verifier_result": 5},
        )
    ),
    invalid("too many or too few", {"test_profiles.0": DROP}),
    invalid("too many or too few", {"independence_policy": "independent_test_source_required"}),
    *(
        Sound(
            f"{count} slots of each purpose",
            {
                "order": slot_counts(
                    patch_input=count,
                    patch_result=count,
                    developer_test_result=count,
                    verifier_result=count,
                )
            },
        )
        for count in (1, 4)
    ),
    invalid("share a name or a path", {SLOTS + ".1.name": "patch-input-1"}),
    invalid("share a name or a path", {SLOTS + ".1.path": "patch-input/01.diff"}),
    invalid("16 MiB", {SLOTS + ".3.max_size_bytes": 8 << 20, SLOTS + ".4.max_size_bytes": 8 << 20}),
    Sound(
        "just 16 MiB",
        {
            "order": {
                SLOTS + ".3.max_size_bytes": 8 << 20,
                SLOTS + ".4.max_size_bytes": (8 << 20) - 11 * 65536,
            }
        },
    ),
    *(
        invalid("a path that it cannot have", {SLOTS + ".0.path": path})
        for path in ("/a", "a/", "a//b", "../a", "a/./b", "a*", "a\\b", "ä", "keys/a", ".pending/a")
    ),
    invalid("fit its purpose", {SLOTS + ".0.media_type": "application/json"}),
    invalid("fit its purpose", {SLOTS + ".0.evidence_dimension": "result"}),
    invalid("fit its purpose", {SLOTS + ".0.max_size_bytes": 65537}),
]
VALUES = [
    malformed("unknown field", {"work_order_digest": OTHER}),
    malformed("unknown field", {"Objective": "a case variant"}),
    malformed("missing required", {"branch": DROP}),
    malformed("255 bytes", {"branch": "é" * 128}),
    malformed("1024 bytes", {"repository": "é" * 513}),
    malformed("4096 bytes", {"objective": "é" * 2049}),
    malformed("256 bytes", {"test_profiles.0.command.argv.1": "x" * 257}),
    malformed("128 bytes", {"key_bindings.2.subject_id": "é" * 65}),
    malformed("tool_calls", {"quota_ceiling.tool_calls": True}),
    malformed("tool_calls", {"quota_ceiling.tool_calls": -1}),
    malformed("work_order_id", {"work_order_id": OTHER.upper()}),
    malformed("work_order_id", {"work_order_id": OTHER + "\n"}),
    *(
        malformed("retention_until", {"retention_until": time})
        for time in (
            "2027-02-29T00:00:00Z",
            "2100-02-29T00:00:00Z",
            "2027-01-01T00:00:60Z",
            "1969-12-31T00:00:00Z",
            "2027-01-01T00:00:00+00:00",
        )
    ),
    Sound("a leap day", {"order": {"retention_until": "2400-02-29T00:00:00Z"}}),
    *(
        malformed("allowed_read_roots", {"allowed_read_roots": [root]})
        for root in (".", "..", "src/..", "/src", "src/", ".git", ".git/hooks", "src\n", "a b")
    ),
    Breach("version-unsupported: '0.9'", {"order": {"protocol_version": "0.9"}}, signer=None),
]
ROWS = SCOPE + PARTIES + TEMPLATE + TEST_PROFILES + PREDICATES + EVIDENCE_SLOTS + VALUES


@pytest.mark.parametrize("row", ROWS, ids=says)
def test_work_order_rule(row):
    row.check()
