"""What a job recorded, in a form that a test can compare."""

from bundle_format.wire import open_receipts as wire
from owp_verify import Verdict
from owp_verify.profiles.open.versions import V1


def receipts(made, kind):
    with made.open() as job:
        return [receipt for receipt in job.receipts() if isinstance(receipt, kind)]


def calls(made):
    """Each call's tool, with its denial, its outcome, or None while it has neither."""
    status = {outcome.call: outcome.status for outcome in receipts(made, wire.Finished)}
    return [
        (call.request.tool, call.denial or status.get(call.sequence))
        for call in receipts(made, wire.Called)
    ]


def documents(made):
    return [(read.name, read.sha256, read.denial) for read in receipts(made, wire.DocumentRead)]


def assert_verifies(made):
    report = made.verify()
    assert report.verdict is Verdict.VERIFIED, report.findings


def agent_keys(made):
    """A key folder that the hook accepts: it has only the Sidecar's and the Developer's keys."""
    folder = made.keys.with_name("agent-keys")
    if not folder.exists():
        folder.mkdir()
        for name in ("sidecar.key", "developer.key"):
            (made.keys / name).copy_into(folder)
    return folder


def unknown_in(made):
    """What `calls` gives for an unknown outcome. Version 1 cannot record one."""
    with made.open() as job:
        return None if job.terms.version is V1 else "unknown"
