"""The profile for Readproof evidence, which lists the documents that an agent read.

It has no work order, so `intact` is the only claim that it can establish. SPEC 9.
"""

from typing import Any

import msgspec

from bundle_format import strict_json
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError, quoted, shortened
from bundle_format.signatures import dsse
from bundle_format.wire import readproof as wire
from owp_verify.profiles.readproof.envelope import check_envelope
from owp_verify.profiles.readproof.statement import check_statement
from owp_verify.replay.context import Context

ROLES = (wire.ENVELOPE_ROLE, wire.STATEMENT_ROLE)
_EPOCH = "1970-01-01T00:00:00Z"
_CHECKED_NAMES = {
    name
    for kind in (*vars(wire).values(), *vars(dsse).values())
    for name in getattr(kind, "__struct_encode_fields__", ())
}
_FOLDED_NAMES = {name.casefold() for name in _CHECKED_NAMES}


def check(bundle: Bundle, context: Context) -> None:
    """Check the Statement and, if there is one, its envelope."""
    read_statement(bundle, context)


def read_statement(bundle: Bundle, context: Context) -> wire.Statement | None:
    """Check the evidence and return its Statement. Use that only if no fault was found."""
    context.findings.add(
        "readproof-only", "bundle", "lists what was read, and has no work order or history"
    )
    envelope = _only_part(bundle, context, wire.ENVELOPE_ROLE)
    raw = _only_part(bundle, context, wire.STATEMENT_ROLE)
    if not bundle.parts(wire.STATEMENT_ROLE):
        context.findings.add("evidence-missing", "statement", "the manifest lists none")
    if raw is None:
        return None
    header = _decode(raw, wire.Header, "statement", context)
    if (header.type, header.predicate_type) != (dsse.STATEMENT_TYPE, wire.PREDICATE_TYPE):
        found = f"{quoted(header.type)} and {quoted(header.predicate_type)}"
        problem = f"has the types {found}; this release reads {wire.PREDICATE_TYPE}"
        raise FormatError("version-unsupported", "statement", problem)
    statement = _convert(raw, wire.Statement, "statement")
    check_statement(statement, context)
    _describe(statement.predicate, context)
    if envelope is not None:
        at = wire.whole_second(statement.predicate.generated_at) or _EPOCH
        decoded = _decode(envelope, dsse.Envelope, "envelope", context)
        check_envelope(decoded, envelope, raw, at, context)
    elif not bundle.parts(wire.ENVELOPE_ROLE):
        context.findings.note(
            "Who exported it: it is unsigned, and anyone can compute its Merkle root."
        )
    context.findings.note(
        "That the agent read these documents and no others, or how fresh they were then."
    )
    return statement


def _describe(predicate: wire.Predicate, context: Context) -> None:
    """Report when the first document was observed, and when the run was committed."""
    observed = (wire.whole_second(entry.observed_at) for entry in predicate.entries)
    context.history.began_at = min(filter(None, observed), default=None)
    context.history.closed_at = wire.whole_second(predicate.manifest_created_at)


def _only_part(bundle: Bundle, context: Context, role: str) -> bytes | None:
    parts = bundle.parts(role)
    for part in parts[1:]:
        context.findings.add("record-repeated", part.name, f"is a second {role}")
    return bundle.read(parts[0]) if parts else None


def _decode[T](raw: bytes, kind: type[T], where: str, context: Context) -> T:
    strict_json.enforce_limits(raw, where, context.settings.limits)
    short, _ = strict_json.split_off_long_strings(raw)
    _refuse_other_case(strict_json.parse(short, where, context.settings.limits), where)
    return _convert(raw, kind, where)


def _convert[T](raw: bytes, kind: type[T], where: str) -> T:
    try:
        return strict_json.decode(raw, kind)
    except msgspec.DecodeError as error:
        problem = shortened(f"is malformed: {error}", 300)
        raise FormatError("readproof-malformed", where, problem) from None


def _refuse_other_case(document: Any, where: str) -> None:
    """Refuse a member that differs from a checked one only in letter case.

    Readproof's own reader takes `URI` for `uri`, so it would show a value that we never checked.
    """
    level = [document]
    for value in level:
        if isinstance(value, list):
            level += value
        elif isinstance(value, dict):
            for name in sorted(value.keys() - _CHECKED_NAMES):
                if name.casefold() in _FOLDED_NAMES:
                    problem = f"has the member {name!r}, which some readers take for another"
                    raise FormatError("duplicate-key", where, problem)
            level += [
                v for n, v in value.items() if n in _CHECKED_NAMES and isinstance(v, dict | list)
            ]
