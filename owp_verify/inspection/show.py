"""What a bundle says, as lines of text. No signature or rule is checked."""

from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from bundle_format.bundle import Bundle
from bundle_format.errors import UsageError
from bundle_format.manifest import Part
from bundle_format.signatures.signing import key_id
from bundle_format.values import from_base64url
from bundle_format.wire import open_order, open_v2
from bundle_format.wire.readproof import STATEMENT_ROLE
from owp_verify.credentials import mask
from owp_verify.credentials.masking import clipped
from owp_verify.disputes.records import (
    Decided,
    Dialect,
    Withdrawn,
    dialect_of,
    meaning_of,
    rounds_of,
)
from owp_verify.inspection.embedded import embedded_documents
from owp_verify.inspection.entries import Entry, entries, own_results, result_words
from owp_verify.replay.candidate import some_of
from owp_verify.replay.roots import covers
from owp_verify.reports.wording import candidate_words
from owp_verify.verdict import Party

UNVERIFIED = "UNVERIFIED: this is what the bundle says of itself; owp-verify checks it."
_MOST_LISTED = 20
_MOST_DECISIONS = 200
_RECORD_ROLES = {"work-order", "receipts", "result", "decision", "withdrawal"}


class Filter(NamedTuple):
    """Patterns that select receipts. A receipt must match one pattern of each non-empty list."""

    actors: list[str]
    tools: list[str]
    paths: list[str]


class AcceptorRecord(NamedTuple):
    """A decision or withdrawal as the bundle has it. Its signature has not been checked."""

    at: str
    result: str  # accepted, rejected or withdrawn
    sentence: str
    record: Any
    raw: bytes


class _Round(NamedTuple):
    heading: str | None  # None in a job of one round
    order: Any  # None if it is missing or unreadable
    segments: list[Part]


def overview(bundle: Bundle) -> Iterator[str]:
    """Summarize a bundle: its work order, history, decisions, parts and any damage."""
    yield row("Bundle", bundle.id)
    yield row("Profile", bundle.manifest.profile)
    if dialect := dialect_of(bundle):
        for one in _rounds(bundle, dialect):
            yield from ("", one.heading) if one.heading else ()
            yield from _order_rows(one.order)
            if one.order or one.segments:
                yield from _history_rows(bundle, dialect, one)
        for result in islice(own_results(bundle, dialect), _MOST_LISTED):
            signed = f"by {result.signer_key_id[:20]} at {result.finished_at}"
            yield row("Result", f"{result_words(result)} on tree {result.tree[:12]}, {signed}")
        yield from (row("Acceptor", each.sentence) for each in acceptor_records(bundle, dialect))
    yield from _document_rows(bundle)
    yield from _part_rows(bundle, by_name=dialect is None)
    yield from damage_rows(bundle)


def listing(bundle: Bundle, wanted: Filter) -> Iterator[str]:
    """List the receipts that match the filter, each call with its outcome."""
    dialect = _required_dialect(bundle)
    counts = Counter[str]()
    for one in _rounds(bundle, dialect):
        yield from [one.heading] if one.heading else ()
        yield from _matching_lines(bundle, dialect, one, wanted, counts)
    yield f"{counts['shown']:,} of {counts['all']:,} receipts"
    yield from damage_rows(bundle)


def _matching_lines(
    bundle: Bundle, dialect: Dialect, one: _Round, wanted: Filter, counts: Counter[str]
) -> Iterator[str]:
    parties = _parties(one.order)
    names = {party.key_id: party.name for party in reversed(parties)}
    roles = {party.name: party.role for party in parties}
    open_calls: set[int] = set()
    for _, entry in entries(bundle, dialect, one.segments):
        counts["all"] += 1
        if entry is None:
            yield f"{'?':>6}  a line that is not a receipt"
            continue
        entry.actor = names.get(entry.actor, entry.actor) or "sidecar"
        if entry.call in open_calls or _matches(entry, roles.get(entry.actor, ""), wanted):
            counts["shown"] += 1
            yield line_of(entry)
            if entry.event == "call" and not entry.denial:
                open_calls.add(entry.sequence)
        if entry.event == "outcome" and entry.call:
            open_calls.discard(entry.call)


def one_receipt(bundle: Bundle, sequence: int) -> Iterator[str]:
    """Each round's receipt with this number as indented JSON, with credentials masked."""
    dialect, is_found = _required_dialect(bundle), False
    for one in _rounds(bundle, dialect):
        for raw, entry in entries(bundle, dialect, one.segments):
            if entry and entry.sequence == sequence:
                yield from [one.heading] if one.heading else ()
                yield from mask(msgspec.json.format(raw)).decode().split("\n")
                is_found = True
                break
    if not is_found:
        raise UsageError(f"the bundle holds no receipt {sequence}; --receipts lists those it has")


def line_of(entry: Entry) -> str:
    """A receipt as one line of a listing."""
    event = f"{entry.event:<{18 if '_' in entry.event else 8}}"  # the names of 0.1 are long
    line = f"{entry.sequence:>6}  {entry.at}  {event}  {entry.actor:<10}  {entry.words()}"
    return line.rstrip()


def row(label: str, text: str) -> str:
    """A line with a label in a column of its own."""
    return f"{label:<11} {text}"


def acceptor_records(bundle: Bundle, dialect: Dialect) -> list[AcceptorRecord]:
    """Read the bundle's decisions and withdrawals, oldest first, skipping unreadable ones."""
    return sorted(_read_acceptor_records(bundle, dialect), key=lambda each: each.at)


def _read_acceptor_records(bundle: Bundle, dialect: Dialect) -> Iterator[AcceptorRecord]:
    for role, kind in (("decision", dialect.decision), ("withdrawal", dialect.withdrawal)):
        for part in bundle.parts(role)[:_MOST_DECISIONS]:
            raw = bundle.read(part) or b""
            match meaning_of(record := kind.try_decode(raw, bundle.limits)):
                case Decided(accepted, receipts, _, at, reason):
                    result = "accepted" if accepted else "rejected"
                    said = f"{result} {receipts:,} receipts"
                case Withdrawn(_, at, reason):
                    result, said = "withdrawn", "withdrew an acceptance"
                case None:
                    continue
            if isinstance(record, open_v2.Decision | open_v2.Withdrawal):  # there can be several
                said = (
                    f"{record.signer_key_id[:20]} {said} of order {record.work_order_digest[:12]}"
                )
            sentence = f"{said} at {at}{': ' * bool(reason)}{clipped(reason, 300)}"
            yield AcceptorRecord(at, result, sentence, record, raw)


def damage_rows(bundle: Bundle, label: str = "Damage") -> Iterator[str]:
    """Finish reading the bundle, and list its missing or altered parts."""
    faults = bundle.finish()
    yield from (row(label, str(fault)) for fault in faults[:_MOST_LISTED])
    if len(faults) > _MOST_LISTED:
        yield row(label, f"and {len(faults) - _MOST_LISTED:,} more")


def _required_dialect(bundle: Bundle) -> Dialect:
    if (dialect := dialect_of(bundle)) is None:
        name = clipped(bundle.manifest.profile, 80)
        raise UsageError(f"a bundle of the profile {name} has no receipts")
    return dialect


def _rounds(bundle: Bundle, dialect: Dialect) -> Iterator[_Round]:
    """Begin reading the bundle, and yield each round with its work order."""
    bundle.skim({part.role for part in bundle.manifest.parts} - _RECORD_ROLES)
    rounds = rounds_of(bundle, dialect)
    for number, (part, segments) in enumerate(rounds, 1):
        raw = bundle.read(part) if part else None
        heading = f"Round {number} of {len(rounds)}" if len(rounds) > 1 else None
        yield _Round(heading, dialect.work_order.try_decode(raw or b"", bundle.limits), segments)


def _parties(order: Any) -> list[Party]:
    if isinstance(order, open_order.WorkOrder):
        return [
            Party(role=party.role, name=party.name, key_id=key_id(from_base64url(party.public_key)))
            for party in order.parties
        ]
    return [
        Party(role=binding.role.lower(), name=binding.subject_id, key_id=binding.key_id)
        for binding in (order.key_bindings if order else ())
    ]


def _order_rows(order: Any) -> Iterator[str]:
    if order is None:
        yield row("Work order", "missing or unreadable")
        return
    is_open = isinstance(order, open_order.WorkOrder)
    roots = order.write_roots if is_open else order.allowed_write_roots
    yield row("Work order", order.digest)
    yield row("Objective", clipped(order.objective, 1000))
    if order.repository:
        yield row("Repository", order.repository)
    yield row("Period", f"{order.issued_at} to {order.deadline}")
    yield row("May write", some_of(roots) or "nothing")
    if isinstance(order, open_v2.WorkOrder):
        if order.target:
            yield row("Target", order.target)
        if order.previous and order.previous.overrides:
            yield row("Overrides", f"{some_of(order.previous.overrides)}, in the round before")
        yield row("Needs", f"{order.acceptances:,} acceptance(s)")
    for index, party in enumerate(_parties(order)):
        yield row("" if index else "Parties", f"{party.role:<10}  {party.name:<10}  {party.key_id}")


def _history_rows(bundle: Bundle, dialect: Dialect, one: _Round) -> Iterator[str]:
    names = {party.key_id: party.name for party in reversed(_parties(one.order))}
    actors, tools, events = Counter[str](), Counter[str](), Counter[str]()
    first = last = candidate = None
    denied = unreadable = 0
    for _, entry in entries(bundle, dialect, one.segments):
        if entry is None:
            unreadable += 1
            continue
        first, last = first or entry, entry
        denied += entry.denial is not None
        events[entry.event] += 1
        actors[names.get(entry.actor, entry.actor)] += 1
        tools[entry.tool] += 1
        if entry.commit or entry.tree:
            candidate = candidate_words(entry.commit, entry.tree)
    period = f", {first.at} to {last.at}" if first and last else ""
    yield row("History", f"{events.total():,} receipts, {denied:,} denied{period}")
    for label, counts in (("Events", events), ("Actors", actors), ("Tools", tools)):
        if listed := [f"{name} {count:,}" for name, count in counts.most_common() if name]:
            yield row(label, some_of(listed, 12))
    if candidate:
        yield row("Candidate", candidate)
    if unreadable:
        yield row("Damage", f"{unreadable} or more lines of the history are not receipts")


def _document_rows(bundle: Bundle) -> Iterator[str]:
    for part in bundle.parts(STATEMENT_ROLE)[:1]:
        try:
            documents = list(embedded_documents(bundle.read(part) or b""))
        except ValueError:
            yield row("Read", "the list of documents is unreadable")
            return
        embedded = sum(document.content is not None for document in documents)
        yield row("Read", f"{len(documents):,} documents, {embedded:,} with their content")
        for document in documents[:_MOST_LISTED]:
            yield row("", f"{document.sha256[:12]}  {document.uri}")


def _part_rows(bundle: Bundle, *, by_name: bool) -> Iterator[str]:
    counts, sizes = Counter[str](), Counter[str]()
    for part in bundle.manifest.parts:
        counts[part.role] += 1
        sizes[part.role] += part.size
    for index, role in enumerate(islice(counts, _MOST_LISTED)):
        yield row("" if index else "Parts", f"{role}: {counts[role]:,} ({sizes[role]:,} bytes)")
    if by_name:
        yield row("Names", some_of([part.name for part in bundle.manifest.parts], _MOST_LISTED))


def _matches(entry: Entry, role: str, wanted: Filter) -> bool:
    return (
        _fits([entry.actor, role], wanted.actors)
        and _fits([entry.tool], wanted.tools)
        and (not wanted.paths or any(_lies_in(path, wanted.paths) for path in entry.paths))
    )


def _fits(names: list[str], patterns: list[str]) -> bool:
    pairs = ((name.lower(), pattern.lower()) for name in names if name for pattern in patterns)
    return not patterns or any(
        name == pattern or fnmatchcase(name, pattern) for name, pattern in pairs
    )


def _lies_in(path: str, patterns: list[str]) -> bool:
    roots = [pattern.removeprefix("./").rstrip("/") or pattern[:1] for pattern in patterns]
    return covers(roots, path) or any(fnmatchcase(path, root) for root in roots)
