"""Reading a Readproof evidence file, bare or in a DSSE envelope, as a bundle. SPEC 9."""

from bundle_format import strict_json
from bundle_format.archive.members import Intake
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError, quoted
from bundle_format.signatures import dsse
from bundle_format.strict_json import Members, text_member, try_decode
from bundle_format.wire import readproof as wire
from bundle_format.writer import assemble, piece
from owp_verify.sources.owp_history_pieces import damage_of
from owp_verify.sources.repeats import note_repeated_member


def read(raw: bytes, members: Members, intake: Intake) -> Bundle:
    """Return the bundle for a Statement or an envelope. `raw` has no layout."""
    intake.count("input", len(raw))
    pieces = []
    if "payloadType" in members and "_type" not in members:
        statement = _payload(members)
        pieces.append(piece(wire.ENVELOPE_ROLE, "envelope.json", _envelope(raw, members, intake)))
    else:
        statement = strict_json.canonical_or_verbatim(raw)
    _refuse_other_statements(statement)
    pieces.append(piece(wire.STATEMENT_ROLE, "statement.json", statement))
    return assemble(wire.PROFILE, pieces, damage_of(intake), intake.limits)


def _payload(members: Members) -> bytes:
    if (kind := text_member(members, "payloadType")) != dsse.PAYLOAD_TYPE:
        raise _not_readproof(f"a DSSE envelope around {quoted(kind)}")
    try:
        return dsse.from_base64(text_member(members, "payload"), either_alphabet=True)
    except ValueError:
        raise _not_readproof("a DSSE envelope whose payload is not base64") from None


def _envelope(raw: bytes, members: Members, intake: Intake) -> bytes:
    note_repeated_member(raw, "envelope", intake)
    rest = {name: value for name, value in members.items() if name != "payload"}
    return strict_json.canonical_or_verbatim(strict_json.encode(rest))


def _refuse_other_statements(statement: bytes) -> None:
    kind = (try_decode(statement, wire.Header) or wire.Header()).predicate_type
    if not kind.startswith(wire.PREDICATE_FAMILY):
        raise _not_readproof(f"an in-toto Statement of the type {quoted(kind)}" if kind else "JSON")


def _not_readproof(what: str) -> FormatError:
    return FormatError("not-a-bundle", "input", f"is {what}, and not Readproof evidence")
