"""Reading the signed records in one file of the evidence branch."""

from hashlib import sha256
from typing import NamedTuple

from msgspec import Raw, Struct

from bundle_format.strict_json import try_decode
from bundle_format.wire import open_v2
from owp_verify.profiles.open.added_records import authentic_record

type Objection = open_v2.Decision | open_v2.Withdrawal


class StoredRecord(NamedTuple):
    """A validly signed decision, withdrawal or result. Only a result has a log."""

    record: open_v2.Decision | open_v2.Withdrawal | open_v2.CheckResult
    log: bytes

    @property
    def change_id(self) -> str | None:
        """The change that it is about. A result names only its work order."""
        return None if isinstance(self.record, open_v2.CheckResult) else self.record.change

    @property
    def is_objection(self) -> bool:
        """Whether it is a rejection or a withdrawal."""
        if isinstance(self.record, open_v2.Decision):
            return self.record.decision != "accepted"
        return isinstance(self.record, open_v2.Withdrawal)


class _Result(Struct):
    result: Raw
    output: bytes


class _ResultsFile(Struct):
    check_results: list[_Result]


def records_in(content: bytes) -> list[StoredRecord]:
    """The validly signed records in a file. Anything else is junk, and gives none."""
    results = try_decode(content, _ResultsFile) if b'"check_results"' in content else None
    found = (
        [(bytes(one.result), one.output) for one in results.check_results]
        if results
        else [(content, b"")]
    )
    return [record for raw, log in found if (record := _record(raw, log))]


def _record(raw: bytes, log: bytes) -> StoredRecord | None:
    record = authentic_record(raw)
    if isinstance(record, open_v2.CheckResult):
        # Anyone could have copied the result and changed its log.
        has_its_log = all(file.sha256 == sha256(log).hexdigest() for file in record.evidence)
        return StoredRecord(record, log) if has_its_log else None
    if isinstance(record, open_v2.Decision | open_v2.Withdrawal):
        return StoredRecord(record, b"")
    return None
