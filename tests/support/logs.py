"""Importing a log into a fresh job, and reading back what was recorded."""

import json

from bundle_format.wire.open_receipts import CLIENT_DENIED, Called, Finished
from owp_verify.producer.importing import LogReading, import_log
from owp_verify.producer.importing.staging import staged
from owp_verify.producer.ledgers import Source
from tests.support import recording


def new_job(folder, level="imported", base="HEAD", **members):
    return recording.new_job(folder, level=level, base=base, **members)


def json_lines(lines):
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def imported(made, content, *, root=None, dry_run=False, **source):
    path = made.job.with_name("s1.jsonl")
    path.write_bytes(content)
    with made.open() as job:
        return import_log(job, LogReading(Source(str(path), **source), root=root), dry_run=dry_run)


def receipts_of(made):
    with made.open() as job:
        return list(job.receipts())


def calls_in(made):
    """The time, tool, reads, writes and status of each call."""
    receipts = receipts_of(made)
    status = {receipt.call: receipt.status for receipt in receipts if isinstance(receipt, Finished)}
    called = [receipt for receipt in receipts if isinstance(receipt, Called)]
    status |= {call.sequence: "blocked" for call in called if call.denial == CLIENT_DENIED}
    calls = {receipt.sequence: receipt.request for receipt in called}
    return [
        (call.origin.logged_at, call.tool, call.reads, call.writes, status.get(sequence))
        for sequence, call in calls.items()
    ]


def staged_calls(path, root="/srv/shop", **source):
    """What would be signed for a log: each call's tool, paths and outcome, and then the gaps.

    The paths are None where the call may have touched others.
    """
    reading = LogReading(Source(str(path), **source), root=str(root))
    with staged(reading, None, lambda done, total: None) as stage:
        calls = [
            (
                call.tool,
                None if call.may_hide_paths else call.reads + call.writes,
                call.outcome and (call.outcome.status or "unknown"),
            )
            for call, _ in stage.calls()
        ]
        return calls, [gap for log in stage.logs for gap in log.end.gaps]


def saved(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(json_lines(lines))
    return path


def at(second):
    return f"2026-03-02T09:{second // 60:02}:{second % 60:02}Z"
