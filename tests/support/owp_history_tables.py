"""Rows for the rule tables: a history with one change, and the finding that it must give."""

import io
from dataclasses import dataclass, field

import owp_verify
from fixtures.builder import shapes
from fixtures.builder.job import Job
from fixtures.builder.signing import Key, sha
from fixtures.builder.work_order import ROLES
from owp_verify import Kind

KEYS = {role: Key(role) for role in ROLES}
OTHER = sha("something else")
OTHER_COMMIT = "1" * 40
NOBODY = "nobody"  # as the actor of a breach


def judge(content, **options):
    """Verify a job, a bundle's parts or members, or bytes, by default with the Maintainer's key."""
    if isinstance(content, Job):
        content = shapes.parts(content)
    if isinstance(content, list):
        content = shapes.members(content)
    if isinstance(content, dict):
        content = shapes.tar(content)
    options = {"keys": [KEYS["maintainer"].text], "jobs": 1, **options}
    return owp_verify.verify(io.BytesIO(content), **options)


def codes(report):
    return {finding.code for finding in report.findings}


def outcome(report):
    return report.verdict.name, codes(report)


def verdicts(report):
    """The first letters for intact, authorized, tested and accepted."""
    return "".join(verdict[0] for verdict in report.claims.values())


def assert_finding(report, code, says="", *, signer=None, actor=None, where=None):
    found = [f for f in report.findings if f.code == code and says in f.message]
    assert found, [(f.code, f.where, f.message) for f in report.findings]
    blamed = tuple(KEYS[role].id if role else None for role in (signer, actor))
    assert (found[0].signer, found[0].actor) == blamed
    assert where in (None, found[0].where)
    assert report.verdict is not owp_verify.Verdict.VERIFIED


@dataclass
class Sound:
    """A history that keeps every rule, often only just."""

    says: str
    changes: dict = field(default_factory=dict)
    story: object = Job.accepted
    independent: bool = False

    def job(self):
        return self.story(Job(self.changes, independent=self.independent))

    def check(self):
        findings = judge(self.job()).findings
        assert [f for f in findings if f.kind not in (Kind.UNFINISHED, Kind.REJECTED)] == []


@dataclass
class Breach(Sound):
    """`says` is the code, a colon and a piece of the message. The actor defaults to the signer."""

    signer: str | None = "sidecar"
    actor: str | None = None
    where: str | None = None
    alone: bool = False  # no other violation is found

    def check(self):
        code, _, message = self.says.partition(": ")
        report, actor = judge(self.job()), self.actor or self.signer
        actor = None if actor == NOBODY else actor
        assert_finding(report, code, message, signer=self.signer, actor=actor, where=self.where)
        if self.alone:
            assert [f.code for f in report.findings if f.kind is Kind.VIOLATION] == [code]


def says(row):
    return row.says


def patched(job):
    return job.start().read().patch()


def failed(job):
    return patched(job).tests(1)


def requested(job):
    return patched(job).request_proposal()


def proposed(job):
    return requested(job).approve().propose()


def composed(job):
    return job.tested().compose()


def awaiting(job):
    return composed(job).request_acceptance()
