"""A Sidecar that forges or repeats a claim cannot make another party answer for what follows."""

import pytest

from fixtures.builder.job import Job
from fixtures.builder.open_job import OpenJob, moment
from fixtures.builder.signing import sha
from tests.support.owp_history_tables import judge
from tests.support.rule_tables import judge_open, started

FORGED = {"signed_by": "sidecar"}


def altered(job, member, **changes):
    """The claim in the job's last receipt, changed after it was signed."""
    return {member: job.receipts[-1][member] | changes}


def request_used_thrice():
    job = started().call("Edit")
    again = altered(job, "request")
    return job.call("Edit", **again).call("Edit", **again).finish()


def approved_request_used_twice():
    job = started().approve().call("Deploy", causes=[3])
    return job.call("Deploy", **altered(job, "request")).finish()


def forged_revocation():
    forged = altered(started().revoke(), "revocation", revoked_at=moment(11))
    return started().revoke(**forged).call().finish()


def forged_grant():
    job = OpenJob().add("start")
    return job.delegate(**altered(started(), "grant", tools=["Edit"])).call().finish()


def forged_result():
    return started().check(**altered(started().check(), "result", exit_code=1)).close().decide()


def assert_only_sidecar_named(job, report, code):
    assert code in {finding.code for finding in report.findings}
    named = {key for finding in report.findings for key in (finding.signer, finding.actor)}
    assert named - {None} == {job.keys["sidecar"].id}


@pytest.mark.parametrize(
    ("story", "code"),
    [
        (request_used_thrice, "quota-exceeded"),
        (approved_request_used_twice, "not-authorized"),
        (forged_revocation, "not-authorized"),
        (forged_grant, "not-authorized"),
        (forged_result, "check-failed"),
    ],
)
def test_open_profile(story, code):
    job = story()
    assert_only_sidecar_named(job, judge_open(job), code)


@pytest.mark.parametrize(
    ("story", "code"),
    [
        (
            lambda: Job({"revoke.claim": FORGED}).start().revoke("developer").read(),
            "not-authorized",
        ),
        (
            lambda: (
                Job({"read#2": {"nonce": sha("nonce 3")}})
                .activate()
                .delegate("developer", calls=1)
                .read()
                .read()
            ),
            "quota-exceeded",
        ),
        (lambda: Job({"terminate.claim": FORGED}).start().terminate(), "terminated"),
        (
            lambda: Job({"tests.claim#2": FORGED}, independent=True).tested().compose().tests(1),
            "tests-failed",
        ),
    ],
)
def test_protocol_0_1(story, code):
    job = story()
    assert_only_sidecar_named(job, judge(job), code)


def test_breach_before_the_forgery_stays_the_agents():
    job = started(level="imported").call("Bash", level="imported").imported()
    job.call()
    report = judge_open(job.call(**altered(job, "request", tool="Edit")))
    assert (report.findings[0].code, report.findings[0].actor) == (
        "not-authorized",
        job.keys["agent"].id,
    )


def test_tree_that_a_discredited_sidecar_signs_is_not_the_developers():
    parties = [party for party in OpenJob().parties() if party["name"] != "helper"]
    job = started(parties=parties).deliver({"setup.py": b"\n"}).call()
    job.call(**altered(job, "request")).finish()
    assert_only_sidecar_named(job, judge_open(job), "change-outside-roots")


def test_a_receipt_that_breaks_its_chain_discredits_its_own_breach():
    changes = {"patch": {"sequence": 99}}
    job = Job(changes).start().patch(diff=b"+++ b/ci/run\n")
    assert_only_sidecar_named(job, judge(job), "patch-outside-targets")


def test_a_revocation_that_is_recorded_again_is_not_its_signers_breach():
    job = started().delegate("helper", by="agent", parent="agent")
    first = job.revoke("helper", by="agent", under="agent").receipts[-1]
    again = {name: first[name] for name in ("revocation", "parents", "denial", "remaining")}
    job.revoke("agent").add("revoke", **again)
    assert_only_sidecar_named(job, judge_open(job.finish()), "not-authorized")
