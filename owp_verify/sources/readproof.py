"""A Readproof evidence file, bare or in a DSSE envelope."""

import msgspec

from bundle_format import strict_json
from bundle_format.archive.members import Intake
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError
from bundle_format.signatures import dsse
from bundle_format.strict_json import try_decode
from bundle_format.wire import readproof as wire
from bundle_format.writer import assemble, piece
from owp_verify.sources.json_file import Members, text_of
from owp_verify.sources.owp_history_pieces import damage_of
from owp_verify.sources.repeats import note_repeated_member


def read(raw: bytes, members: Members, intake: Intake) -> Bundle:
    intake.count("input", len(raw))
    pieces = []
    if "payloadType" in members and "_type" not in members:
        statement = _payload(members)
        pieces.append(piece(wire.ENVELOPE_ROLE, "envelope.json", _envelope(raw, members, intake)))
    else:
        statement = _without_layout(raw)
    _refuse_other_statements(statement)
    pieces.append(piece(wire.STATEMENT_ROLE, "statement.json", statement))
    return assemble(wire.PROFILE, pieces, damage_of(intake), intake.limits)


def _payload(members: Members) -> bytes:
    if (kind := text_of(members, "payloadType")) != dsse.PAYLOAD_TYPE:
        raise _foreign(f"a DSSE envelope around {kind[:80]!r}")
    try:
        return dsse.from_base64(text_of(members, "payload"), either_alphabet=True)
    except ValueError:
        raise _foreign("a DSSE envelope whose payload is not base64") from None


def _envelope(raw: bytes, members: Members, intake: Intake) -> bytes:
    note_repeated_member(raw, "envelope", intake)
    rest = {name: value for name, value in members.items() if name != "payload"}
    return _without_layout(strict_json.encode(rest))


def _without_layout(raw: bytes) -> bytes:
    return strict_json.canonical_or_verbatim(msgspec.json.format(raw, indent=-1))


def _refuse_other_statements(statement: bytes) -> None:
    kind = (try_decode(statement, wire.Header) or wire.Header()).predicate_type
    if not kind.startswith(wire.PREDICATE_FAMILY):
        raise _foreign(f"an in-toto Statement of the type {kind[:80]!r}" if kind else "JSON")


def _foreign(what: str) -> FormatError:
    return FormatError("not-a-bundle", "input", f"is {what}, and not Readproof evidence")
