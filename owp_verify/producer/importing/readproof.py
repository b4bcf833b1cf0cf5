"""Records Readproof evidence in a job, as the documents that the agent read."""

import io
import os
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from bundle_format.archive.members import printable
from bundle_format.errors import FormatError, UsageError
from bundle_format.limits import DEFAULT_LIMITS, Limits
from bundle_format.wire import readproof
from bundle_format.wire.open_receipts import Origin
from owp_verify.options import PathName
from owp_verify.producer import secrets
from owp_verify.producer.job import Job
from owp_verify.profiles.readproof import read_statement
from owp_verify.replay.context import Context, Settings
from owp_verify.sources import open_bundle
from owp_verify.verdict import Claim


class Attached(NamedTuple):
    """What was recorded from one file of evidence."""

    reads: int
    undated: list[str]  # documents whose age the work order limits and the evidence does not show
    breaches: list[str]


def attach_readproof(
    job: Job, evidence: PathName, *, grant: str | None = None, limits: Limits = DEFAULT_LIMITS
) -> Attached:
    """Record each entry as an imported read, then the file's digest: all of it or nothing."""
    if job.order.level != "imported":
        raise UsageError(
            "nobody signed these reads when they happened, and the work order admits only "
            f'{job.order.level} actions; it would need level = "imported"'
        )
    limits.enforce("part_bytes", os.path.getsize(evidence), os.fspath(evidence))
    raw = Path(evidence).read_bytes()
    source = secrets.mask_text(printable(Path(evidence).name))
    try:
        run, digest = _checked(raw, source, limits).predicate, sha256(raw).hexdigest()
    except FormatError as fault:
        raise FormatError(fault.code, source, fault.message) from None
    undated: list[str] = []
    breaches: list[str] = []
    with job.batch():
        if any(
            digest.encode() in line and b'"event":"import"' in line for line in job.store.lines()
        ):
            raise UsageError(f"{source} is attached to this job already")
        acting = job.acting_grant(grant)
        for entry, line in zip(run.entries, _lines(raw, run.entries), strict=True):
            answer = job.record_read(
                entry.uri,
                entry.content() or (entry.content_hash.removeprefix("sha256:"), entry.size),
                revision=entry.source_revision or None,
                observed_at=readproof.whole_second(entry.observed_at),
                used_at=_proven_use(job, entry, run),
                grant=acting.id,
                origin=Origin(
                    source=source, line=line, logged_at=_logged_at(entry, run, acting.expires_at)
                ),
            )
            for breach in answer.breaches:
                if breach.code == "read-undated":
                    undated.append(entry.uri)
                else:
                    breaches.append(breach.message)
        job.record_import(
            source, "readproof", digest, len(raw), records_read=len(run.entries), records_skipped=0
        )
    return Attached(len(run.entries), undated, breaches)


def _checked(raw: bytes, source: str, limits: Limits) -> readproof.Statement:
    context = Context(Settings(limits))
    with open_bundle(io.BytesIO(raw), limits) as bundle:
        if bundle.manifest.profile != readproof.PROFILE:
            raise UsageError(f"{source} is not Readproof evidence")
        statement = read_statement(bundle, context)
        for fault in bundle.finish():
            context.findings.add_fault(fault)
    faults = [finding for finding in context.findings.listed if Claim.INTACT in finding.claims]
    if faults or statement is None:
        listed = "; ".join(f"{f.code}: {f.where}: {f.message}" for f in faults[:3])
        raise UsageError(secrets.mask_text(f"{source} was not attached: {listed}"))
    return statement


def _lines(raw: bytes, entries: list[readproof.Entry]) -> Iterator[int]:
    """Yield the line of each entry's digest, or 1 if the file wraps or encodes its entries."""
    line, position = 1, 0
    for entry in entries:
        if position >= 0 and (found := raw.find(entry.content_hash.encode(), position)) >= 0:
            line, position = line + raw.count(b"\n", position, found), found + 1
        else:
            position = -1
        yield line


def _proven_use(job: Job, entry: readproof.Entry, run: readproof.Predicate) -> str | None:
    """Return a time of use that proves the document young enough, if the evidence gives one.

    The evidence shows only that it was used before its run was committed. That can prove it young
    enough. It cannot prove it too old, or fetched for this use.
    """
    rules = job.terms.rules_for(entry.uri)
    ages = [rule.max_age_seconds for rule in rules if rule.max_age_seconds is not None]
    if not ages or any(rule.fresh for rule in rules):
        return None
    oldest = (run.manifest_created_at - entry.observed_at).total_seconds()
    return readproof.whole_second(run.manifest_created_at) if 0 <= oldest <= min(ages) else None


def _logged_at(entry: readproof.Entry, run: readproof.Predicate, expires_at: str) -> str:
    """Return the earliest or the latest time of the read, whichever decides about the grant.

    If the grant ended between the two, the evidence cannot decide, and that is an error.
    """
    earliest = readproof.whole_second(entry.observed_at)
    latest = readproof.whole_second(run.manifest_created_at)
    if latest and latest <= expires_at:
        return latest
    if earliest and earliest > expires_at:
        return earliest
    raise UsageError(
        f"the evidence does not show that {secrets.mask_text(entry.uri)} was read before the grant "
        f"ended at {expires_at}, nor that it was read after; nothing was attached"
    )
