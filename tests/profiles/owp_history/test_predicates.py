"""A recorded predicate result is evaluated again, from an input that replay expects."""

import pytest

from fixtures.builder.job import Job
from fixtures.builder.work_order import predicate
from tests.support.owp_history_tables import OTHER, OTHER_COMMIT, Breach, Sound, patched, says

ONLY_PATHS = {"order": {"invariants": []}}
QUOTA = predicate("quota_remaining", ["owp.repo_read"], metric="tool_calls", amount=1)
WITH_QUOTA = {"order": {"preconditions": [QUOTA]}}
RESOLVED = "resolved_entries.0.resolved_relative_path"
CLOSED, FALSE, MISSHAPEN = "gives FAIL_CLOSED", "gives PREDICATE_FALSE", "its input cannot have"
OTHER_PATH = {"requested_paths": ["src/a"], "resolved_entries.0.requested_path": "src/a"}
UNRESOLVED = {"resolution_manifest_digest": None, RESOLVED: None}


def wrong(message, changes, story=Job.tested):
    return Breach(f"predicate-wrong: {message}", changes, story)


def denied_for(error, edits):
    """A Sidecar that could not resolve the path says so, and denies the read."""
    recorded = {"predicate_results.0.passed": False, "predicate_results.0.error_code": error}
    changes = ONLY_PATHS | {"read.path_allowed": edits, "read": recorded}
    return Sound(
        f"{error} and denied", changes, lambda j: j.start().read(denied="CAPABILITY_DENIED")
    )


ROWS = [
    wrong("exactly the predicates", {"read": {"predicate_results": []}}),
    wrong("exactly the predicates", {"read": {"predicate_results": lambda both: both[::-1]}}),
    wrong("exactly the predicates", {"tests": {"predicate_results": []}}),
    wrong("digests that are not", {"read": {"predicate_results.0.arguments_digest": OTHER}}),
    wrong("digests that are not", {"read": {"predicate_results.0.input_digest": OTHER}}),
    wrong("as None; replay gives passed", {"read": {"predicate_results.0.passed": False}}),
    wrong("replay gives passed", {"read": {"predicate_results.0.error_code": "FAIL_CLOSED"}}),
    wrong(CLOSED, {"read.path_allowed": OTHER_PATH}),
    wrong(CLOSED, {"read.path_allowed": {RESOLVED: None}}),
    wrong(FALSE, {"read.path_allowed": UNRESOLVED}),
    wrong(FALSE, {"read.path_allowed": {RESOLVED: "docs/a"}}),
    wrong(MISSHAPEN, {"read.path_allowed": {"resolution_manifest_digest": None}}),
    wrong(MISSHAPEN, {"read.path_allowed": {"resolved_entries": []}}),
    wrong(
        MISSHAPEN,
        {
            "patch.path_allowed": dict.fromkeys(
                ("requested_paths", "resolved_entries"), lambda all: all[::-1]
            )
        },
    ),
    wrong(
        MISSHAPEN,
        ONLY_PATHS
        | {
            "read": {
                "predicate_results.0.name": "tool_allowed",
                "predicate_results.0.input": {"actual_tool_name": "owp.repo_read"},
            }
        },
    ),
    denied_for("FAIL_CLOSED", OTHER_PATH),
    denied_for("FAIL_CLOSED", {RESOLVED: None}),
    denied_for("PREDICATE_FALSE", UNRESOLVED),
    wrong(CLOSED, {"read.tool_allowed": {"actual_tool_name": "owp.run_tests"}}),
    *(
        wrong(CLOSED, WITH_QUOTA | {"read.quota_remaining": {name: value}})
        for name, value in (
            ("grant_id", OTHER),
            ("metric", "repair_rounds"),
            ("amount", 2),
            ("grant_remaining_before", 99),
            ("ledger_prefix_digest", OTHER),
        )
    ),
    *(
        wrong(CLOSED, {"tests.tests_passed": {name: value}})
        for name, value in (
            ("command_digest", OTHER),
            ("expected_exit_code", 1),
            ("container_image_digest", f"sha256:{OTHER}"),
            ("fixed_test_source_digest", OTHER),
            ("source_commit", OTHER_COMMIT),
            ("candidate_commit", OTHER_COMMIT),
            ("workspace_manifest_digest", OTHER),
        )
    ),
    wrong(FALSE, {"tests.tests_passed": {"actual_exit_code": 1}}),
    wrong(CLOSED, {"tests.tests_passed": {"actual_exit_code": None, "test_evidence_digest": None}}),
    wrong(MISSHAPEN, {"tests.tests_passed": {"test_evidence_digest": None}}),
    wrong(
        MISSHAPEN,
        {"tests.tests_passed": {"actual_exit_code": 0, "test_evidence_digest": OTHER}},
        lambda job: patched(job).tests(failed="TIMEOUT"),
    ),
    Sound(
        "a run that timed out",
        story=lambda job: patched(job).tests(failed="TIMEOUT").tests().finish(),
    ),
    Sound(
        "the ordered exit code is 5",
        {"order": {"test_profiles.1.expected_exit_code": 5}},
        lambda job: patched(job).tests(5).finish(),
    ),
]


@pytest.mark.parametrize("row", ROWS, ids=says)
def test_predicate_rule(row):
    row.check()
