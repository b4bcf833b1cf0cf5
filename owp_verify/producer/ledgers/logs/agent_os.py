"""Reads an Agent OS worker's job folder as evidence, without parsing its files.

The worker's code and schemas are published, but we could not obtain them. So we know neither its
field names nor how it hashes an event.
"""

import os
from collections.abc import Iterator
from hashlib import sha256

from bundle_format.archive.containers import folder_members
from bundle_format.archive.members import Intake, printable
from bundle_format.errors import UsageError
from owp_verify.producer.ledgers.protocol import EndOfLog, File, Record, Source

SIGNED = False
_MARKS = ("worker_input.json", "ledger.jsonl")
_NOTE = "Its own hash chain was not checked: we could not obtain the code that makes it."


def recognises(source: Source) -> bool:
    """Look for the two files that every job folder has."""
    return all(os.path.isfile(os.path.join(source.location, name)) for name in _MARKS)


def records(source: Source) -> Iterator[Record]:
    """Yield each file. The log's digest is that of their `sha256sum` lines, sorted by path."""
    name = printable(os.path.basename(os.path.abspath(source.location)))
    if not recognises(source):
        raise UsageError(f"{name} is no worker job folder, which has {' and '.join(_MARKS)}")
    intake, listing = Intake(source.limits), sha256()
    files = sorted(folder_members(source.location, intake), key=lambda file: file.name)
    if intake.faults:
        raise intake.faults[0]
    for file in files:
        listing.update(f"{file.digest()}  {file.name}\n".encode())
        yield File(file)
    yield EndOfLog(name, listing.hexdigest(), sum(file.size for file in files), _NOTE)
