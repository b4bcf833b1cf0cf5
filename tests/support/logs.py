"""Importing a log into a fresh job, and reading back what was recorded."""

import json

from bundle_format.wire.open_receipts import Called, Finished
from owp_verify.producer.importing import LogReading, import_log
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
    calls = {receipt.sequence: receipt.request for receipt in receipts if type(receipt) is Called}
    return [
        (call.origin.logged_at, call.tool, call.reads, call.writes, status.get(sequence))
        for sequence, call in calls.items()
    ]
