"""The signed records in files of the evidence branch."""

from typing import NamedTuple

from msgspec import Raw, Struct

from bundle_format.strict_json import canonical_or_verbatim, try_decode
from bundle_format.wire import open_v2
from bundle_format.writer import Piece, piece
from owp_verify.profiles.open.own_records import stated_key
from owp_verify.profiles.open.rules import evidence_part_name
from owp_verify.profiles.open.versions import V2
from owp_verify.replay.records import is_authentic


class StoredRecord(NamedTuple):
    """An authentic decision, withdrawal or result, and the parts that add it to a bundle."""

    record: open_v2.Decision | open_v2.Withdrawal | open_v2.CheckResult
    pieces: list[Piece]


class _Result(Struct):
    result: Raw
    output: bytes


class _ResultsFile(Struct):
    check_results: list[_Result]


def records_in(content: bytes) -> list[StoredRecord]:
    """The validly signed records in a file. Anything else is junk, and gives none."""
    results = try_decode(content, _ResultsFile) if b'"check_results"' in content[:64] else None
    found = (
        [(bytes(one.result), one.output) for one in results.check_results]
        if results
        else [(content, b"")]
    )
    return [record for raw, output in found if (record := _record(raw, output))]


def _record(raw: bytes, output: bytes) -> StoredRecord | None:
    raw = canonical_or_verbatim(raw)
    for role, kind in (
        ("decision", V2.decision),
        ("withdrawal", V2.withdrawal),
        ("result", V2.result),
    ):
        record = kind.try_decode(raw)
        if not isinstance(record, open_v2.Decision | open_v2.Withdrawal | open_v2.CheckResult):
            continue
        if not is_authentic(record, raw, stated_key(record)):
            return None
        pieces = [piece(role, f"{role}s/{record.digest}.json", raw)]
        for file in record.evidence if isinstance(record, open_v2.CheckResult) else ():
            pieces.append(log := piece("evidence", evidence_part_name(file.sha256), output))
            if log.content.digest() != file.sha256:
                return None  # anyone could have copied the result and changed its log
        return StoredRecord(record, pieces)
    return None
