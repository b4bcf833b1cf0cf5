"""Reading a file of signed records that has no bundle around it, as a bundle of those parts.

These are the files that travel by themselves: a decision, a withdrawal, a retraction, a check's
result, and the `check_results` file of a Verifier on another machine. SPEC 10.
"""

from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Raw

from bundle_format import strict_json
from bundle_format.archive.members import Intake
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError
from bundle_format.strict_json import Members
from bundle_format.values import Wire, shape_problem
from bundle_format.writer import Piece, assemble, piece
from owp_verify.sources.repeats import note_repeated_member
from owp_verify.sources.signed_objects import (
    OPEN_V1,
    OPEN_V2,
    OWP_HISTORY,
    OWP_PACKAGE,
    ObjectHeader,
    read_header,
)
lazy from bundle_format.wire import open_receipts, open_v2, owp_history_outcomes
lazy from bundle_format.wire.owp_packages_companions import Retraction


class _Run(Wire):
    result: Raw
    output: bytes


class _Results(Wire):
    check_results: list[_Run]


def read(raw: bytes, members: Members, intake: Intake) -> Bundle | None:
    """Return the bundle for such a file, or None for any other JSON. `raw` has no layout."""
    if "check_results" in members:
        return _read_results(raw, intake)
    kind = ObjectHeader(members).kind()
    if kind is None or _wire_type(*kind) is None:
        return None
    intake.count("input", len(raw))
    return assemble(kind[0], [_record(raw, *kind)], limits=intake.limits)


def _read_results(raw: bytes, intake: Intake) -> Bundle:
    try:
        runs = strict_json.decode(raw, _Results).check_results
    except msgspec.DecodeError as error:
        raise _malformed("file of check results", error) from None
    if not runs:
        raise FormatError("not-a-bundle", "input", "is a file of check results that holds none")
    intake.count("input", len(raw), members=2 * len(runs))
    note_repeated_member(raw, "input", intake)
    if intake.faults:  # a repeated member could hide a result
        raise intake.faults[0]
    profile = OPEN_V2 if "public_key" in read_header(bytes(runs[0].result)).members else OPEN_V1
    pieces = [_record(bytes(run.result), profile, "result") for run in runs]
    for output in dict.fromkeys(run.output for run in runs):
        pieces.append(piece("evidence", f"evidence/{sha256(output).hexdigest()}", output))
    return assemble(profile, pieces, limits=intake.limits)


def _record(raw: bytes, profile: str, role: str) -> Piece:
    """One record as a part. A malformed one is refused, so that it is not silently passed over."""
    line = strict_json.canonical_or_verbatim(raw)
    try:
        strict_json.decode_canonical(line, _wire_type(profile, role))
    except msgspec.DecodeError as error:
        raise _malformed(role, error) from None
    return piece(role, f"{role}s/{sha256(line).hexdigest()}.json", line)


def _wire_type(profile: str, role: str) -> Any:
    """The type of a record that can be a file by itself, or None for any other."""
    if profile == OWP_PACKAGE:
        return Retraction
    if profile == OWP_HISTORY:
        wire: Any = owp_history_outcomes
    else:
        wire = open_v2 if profile == OPEN_V2 else open_receipts
    name = {"decision": "Decision", "withdrawal": "Withdrawal", "result": "CheckResult"}.get(role)
    return getattr(wire, name) if name else None


def _malformed(what: str, error: msgspec.DecodeError) -> FormatError:
    problem = f"looks like a {what}, but is not one that this release reads: {shape_problem(error)}"
    return FormatError("version-unsupported", "input", problem)
