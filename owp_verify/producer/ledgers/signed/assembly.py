"""Builds a bundle from a ledger of signed objects.

Every store gives the same bundle. Faults in the history are kept, for the verifier to find.
"""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from bundle_format.archive.members import Intake
from bundle_format.bundle import Bundle
from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS, Limits
from bundle_format.strict_json import canonical_or_verbatim
from owp_verify.options import PathName
from owp_verify.producer.ledgers.protocol import File, Ledger, SignedObject, Source
from owp_verify.producer.ledgers.registry import find_ledger, recognised
from owp_verify.producer.ledgers.scratch import scratch_database
from owp_verify.producer.ledgers.signed.arrangement import CitedFiles, open_history, owp_history
from owp_verify.producer.ledgers.signed.rounds import rounds_history
from owp_verify.producer.ledgers.signed.spool import Spool
from owp_verify.producer.ledgers.urls import is_url, shown
from owp_verify.sources.signed_objects import (
    CHECKPOINT_ROLE,
    OPEN_V1,
    OPEN_V2,
    OWP_HISTORY,
    ObjectHeader,
    read_header,
)

_ARRANGERS = {OWP_HISTORY: owp_history, OPEN_V1: open_history, OPEN_V2: rounds_history}


def is_signed_ledger(
    source: PathName, *, query: str | None = None, ledger_format: str | None = None
) -> bool:
    """Whether the source needs one of our ledger readers. False for what `owp-verify` reads."""
    location = os.fspath(source)
    if query is not None or ledger_format is not None or is_url(location):
        return True
    return recognised(Source(location), signed=True) is not None


@contextmanager
def open_signed_ledger(
    source: PathName,
    *,
    query: str | None = None,
    ledger_format: str | None = None,
    evidence_root: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Iterator[Bundle]:
    """Read a ledger, and yield it as a bundle that is valid until the context ends."""
    location, intake = os.fspath(source), Intake(limits)
    if evidence_root is not None and not os.path.isdir(evidence_root):
        raise UsageError(f"the evidence root {evidence_root!r} is not a folder")
    named = Source(location, query, limits=limits)
    _, ledger = find_ledger(named, ledger_format, signed=True)
    with scratch_database() as sql:
        spool = Spool(sql)
        profile = _fill(spool, ledger, named, intake)
        files = CitedFiles(spool, evidence_root, _home(location), intake)
        yield _ARRANGERS[profile](spool, files, intake)


def _fill(spool: Spool, ledger: Ledger, source: Source, intake: Intake) -> str:
    """Store the ledger's objects and files, and return the history's profile."""
    places: dict[str, str] = {}  # of each profile's first object
    counts, held = Counter[str](), 0
    for record in ledger.records(source):
        if isinstance(record, File):
            intake.count(record.content.name, record.content.size)
            spool.add_file(record.content)
        elif isinstance(record, SignedObject):
            line = canonical_or_verbatim(record.json)
            intake.limits.enforce("record_bytes", len(line), record.where)
            header = read_header(line)
            profile, role = header.kind() or _refuse(record, header)
            if profile not in _ARRANGERS or (profile, role) == (OPEN_V1, "result"):
                _refuse(record, header)
            places.setdefault(profile, record.where)
            is_streamed = role == "receipts" and profile != OWP_HISTORY
            intake.count(record.where, len(line), members=0 if is_streamed else 1)
            held += 0 if is_streamed else len(line)
            intake.limits.enforce("buffer_bytes", held, record.where)
            counts[role] += 1
            spool.add_object(role, _rank(role, header), line)
            if role == CHECKPOINT_ROLE:
                spool.end_segment(header.get("work_order_digest", str, ""))
    if len(places) > 1:
        both = " and ".join(f"{where} is of {profile}" for profile, where in places.items())
        raise UsageError(f"{both}; a bundle holds one history")
    if not counts["work-order"]:
        found = f"{counts.total()} signed object(s), but no work order"
        raise UsageError(f"{shown(source.location)} gives {found}")
    spool.sort()
    return next(iter(places))


def _refuse(record: SignedObject, header: ObjectHeader) -> NoReturn:
    """Stop at an unknown object. Leaving it out could hide a rejection or a withdrawal."""
    what = "no work order, grant, receipt, checkpoint, report, decision or withdrawal"
    raise UsageError(f"{record.where} is {what if header.members else 'no JSON object'}")


def _rank(role: str, header: ObjectHeader) -> int:
    if role in ("receipts", CHECKPOINT_ROLE):
        return header.sequence()
    if role == "reports":  # each covers more of the history than the one before
        return len(header.get("receipt_digests", list, []))
    return int(role == "decision" and header.get("decision", str, "") != "accepted")


def _home(location: str) -> str | None:
    """Return the folder in which cited files are looked for by default."""
    if location.startswith("sqlite:///"):
        location = location.removeprefix("sqlite:///").partition("?")[0]
    if is_url(location):
        return None
    return location if os.path.isdir(location) else os.path.dirname(location) or "."
