"""Readproof evidence: what an agent read. It can be intact, and says nothing of the work.

SPEC 9.
"""

from typing import Any

import msgspec

from bundle_format import strict_json
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError
from bundle_format.signatures import dsse
from bundle_format.signatures.signing import SIGNATURE_BYTES, verify_signature
from bundle_format.wire import readproof as wire
from owp_verify.profiles.readproof.statement import check_statement
from owp_verify.replay.context import Context
from owp_verify.replay.records import Keys
from owp_verify.verdict import Party

ROLES = (wire.ENVELOPE_ROLE, wire.STATEMENT_ROLE)
MOST_SIGNATURES = 32  # each is tried with each key, over the whole Statement
_EPOCH = "1970-01-01T00:00:00Z"
_CHECKED_NAMES = {
    name
    for kind in (*vars(wire).values(), *vars(dsse).values())
    for name in getattr(kind, "__struct_encode_fields__", ())
}
_FOLDED_NAMES = {name.casefold() for name in _CHECKED_NAMES}


def check(bundle: Bundle, context: Context) -> None:
    read_statement(bundle, context)


def read_statement(bundle: Bundle, context: Context) -> wire.Statement | None:
    """Check the evidence. What is returned is sound only if `audit` found no fault."""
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
        found = f"{header.type[:80]!r} and {header.predicate_type[:80]!r}"
        problem = f"has the types {found}; this release reads {wire.PREDICATE_TYPE}"
        raise FormatError("version-unsupported", "statement", problem)
    statement = _convert(raw, wire.Statement, "statement")
    check_statement(statement, context)
    if envelope is not None:
        at = wire.whole_second(statement.predicate.generated_at) or _EPOCH
        _check_envelope(_decode(envelope, dsse.Envelope, "envelope", context), raw, at, context)
    elif not bundle.parts(wire.ENVELOPE_ROLE):
        context.findings.note(
            "Who exported it: it is unsigned, and anyone can compute its Merkle root."
        )
    context.findings.note(
        "That the agent read these documents and no others, or how fresh they were then."
    )
    return statement


def _only_part(bundle: Bundle, context: Context, role: str) -> bytes | None:
    parts = bundle.parts(role)
    for part in parts[1:]:
        context.findings.add("record-repeated", part.name, f"is a second {role}")
    return bundle.read(parts[0]) if parts else None


def _decode[T](raw: bytes, kind: type[T], where: str, context: Context) -> T:
    _refuse_other_case(strict_json.parse(raw, where, context.settings.limits), where)
    return _convert(raw, kind, where)


def _convert[T](raw: bytes, kind: type[T], where: str) -> T:
    try:
        return msgspec.json.decode(raw, type=kind)
    except msgspec.DecodeError as error:
        raise FormatError("readproof-malformed", where, f"is misshapen: {error}"[:300]) from None


def _refuse_other_case(document: Any, where: str) -> None:
    """Readproof's own reader takes `URI` for `uri`, so it would see what was never checked."""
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


def _check_envelope(envelope: dsse.Envelope, payload: bytes, at: str, context: Context) -> None:
    """An envelope holds no key, so a signature that fails cannot be told from a stranger's."""
    if envelope.payload_type != dsse.PAYLOAD_TYPE:
        problem = f"has the payload type {envelope.payload_type[:80]!r}"
        raise FormatError("version-unsupported", "envelope", problem)
    if len(envelope.signatures) > MOST_SIGNATURES:
        raise FormatError("limit-exceeded", "envelope", f"has over {MOST_SIGNATURES} signatures")
    message = dsse.signed_message(envelope.payload_type, payload)
    signatures = {_signature(entry.sig) for entry in envelope.signatures} - {b""}
    signers = {
        _signer(signature + message, context.settings.caller_keys) for signature in signatures
    }
    for key_id in sorted(filter(None, signers)):
        context.parties.append(Party(role="maintainer", name="exporter", key_id=key_id))
        context.signed(key_id, at)
    if not context.parties:
        context.findings.note(
            "Who signed its envelope: no key of yours fits. "
            "That takes the Ed25519 public key itself, and not only its id."
        )


def _signer(signature_and_message: bytes, keys: Keys) -> str | None:
    """Ed25519 hashes the key before the message, so each key costs a pass over the Statement."""
    return next(
        (name for name, key in keys.items() if verify_signature(signature_and_message, key)), None
    )


def _signature(text: str) -> bytes:
    """Empty for what cannot be an Ed25519 signature."""
    try:
        signature = dsse.from_base64(text, either_alphabet=True)
    except ValueError:
        return b""
    return signature if len(signature) == SIGNATURE_BYTES else b""
