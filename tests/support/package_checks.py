"""What the tests of OpenWorkProof's packages share."""

from fixtures.builder.signing import Key
from tests.support.owp_history_tables import judge as judge
from tests.support.rule_tables import notes as notes

KEYS = [Key("maintainer").text]
ZERO = "0" * 64
COMMIT = "c" * 40
EARLY, LATE = "2026-01-05T08:00:00Z", "2026-01-07T00:00:00Z"
TWO = ("verifier", "second-verifier")


def judge_tested(files, **options):
    return judge(files, require=["tested"], **options)


def findings(report):
    """Without the one that every package without grants has."""
    return [finding for finding in report.findings if finding.code != "history-not-packaged"]


def outcome(report):
    return report.verdict.name, {finding.code for finding in findings(report)}


def assert_blames(report, code, text, *roles):
    """The only violations have this code, one has this text, and just these signers broke rules."""
    broken = [finding for finding in report.findings if finding.kind == "violation"]
    assert report.verdict.name == "REFUTED", report.findings
    assert {finding.code for finding in broken} == {code}, report.findings
    assert any(text in finding.message for finding in broken), broken
    assert {finding.signer for finding in broken} == {Key(role).id for role in roles}


def reverse(items):
    return items[::-1]


def twice(items):
    return items * 2
