"""Reading OpenWorkProof's SQLite ledger and its evidence folder as a bundle.

The ledger is never changed. SPEC 6.9.
"""

import os
import re
import sqlite3
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
lazy import shutil
lazy import tempfile

from bundle_format.archive.members import Intake, Member, in_memory, on_disk
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError, UsageError
from bundle_format.strict_json import canonical_or_verbatim, enforce_limits
from bundle_format.wire.owp_history_order import PATH_PATTERN
from owp_verify.sources.owp_history_pieces import Objects, cited_paths, to_bundle
lazy from owp_verify.sources import owp_packages_pieces

_FileAt = Callable[[str], Member | None]

# Each role's table, without its version, and column.
_VERIFICATION_TABLES = {
    "subject-claim": ("subject_claims", "claim_json"),
    "scope": ("evaluation_scopes", "scope_json"),
    "verification-profile": ("verification_profiles", "profile_json"),
    "arm-result": ("verification_arm_results", "arm_result_json"),
    "verification-decision": ("verification_decisions", "decision_json"),
    "anchor": ("external_anchors", "anchor_json"),
    "retraction": ("retraction_receipts", "retraction_json"),
    "binding": ("acceptance_decision_bindings", "binding_json"),
}
_COPY_ATTEMPTS = 5
_HEADER_BYTES = 100
_STATEMENT_BYTES = 1 << 20
_STEPS_FOR_A_ROW = 20  # of SQLite's virtual machine; a corrupt file can repeat rows for ever
_STEPS_FOR_A_SCHEMA = 100_000
_PRIMARY_CODE = 0xFF  # of an extended result code
_COMPUTED_COLUMN = 2  # in `PRAGMA table_xinfo`


class Tables:
    """One snapshot of a ledger. Only stored tables are read, since a view could run for ever."""

    def __init__(self, connection: sqlite3.Connection, intake: Intake) -> None:
        connection.text_factory = bytes
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(intake.limits.part_bytes, 2**31 - 1))
        connection.setlimit(sqlite3.SQLITE_LIMIT_SQL_LENGTH, _STATEMENT_BYTES)
        steps = _STEPS_FOR_A_SCHEMA + _STEPS_FOR_A_ROW * intake.limits.members
        connection.set_progress_handler(lambda: True, min(steps, 2**31 - 1))
        connection.executescript("PRAGMA trusted_schema=OFF; PRAGMA temp_store=MEMORY; BEGIN")
        self._connection = connection
        self._intake = intake
        self.names: dict[str, bool] = {}  # and whether each is a stored table
        for name, is_stored in connection.execute(
            "SELECT CAST(name AS TEXT), rootpage AND sql LIKE 'CREATE TABLE%' FROM sqlite_master"
        ):
            intake.count_name(name := (name or b"").decode(errors="replace").lower())
            self.names[name] = self.names.get(name, True) and bool(is_stored)

    def objects(self, table: str, column: str, order: str = "0") -> list[bytes]:
        """Return the JSON in one column, sorted by the column `order`. Empty if there is no table.

        The sorting is done here, since SQLite would hold every row before we could count any.
        """
        if table not in self.names:
            return []
        if not self.names[table] or self._has_computed_column(table):
            raise FormatError("archive-ambiguous", table, "is computed, where a table belongs")
        rows = []
        for place, value in self._connection.execute(
            f"SELECT CAST({order} AS INTEGER), CAST({column} AS TEXT) FROM {table} NOT INDEXED"
        ):
            value = value or b""
            self._intake.count(table, len(value))
            self._intake.count_parsed(table, len(value))
            enforce_limits(value, table, self._intake.limits)
            rows.append((place or 0, canonical_or_verbatim(value)))
        return [value for _, value in sorted(rows)]

    def versions_of(self, table: str, column: str) -> list[bytes]:
        """Return the JSON in `table`, `table_v03`, `table_v05` and so on."""
        names = [name for name in self.names if re.fullmatch(f"{table}(_v[0-9]+)?", name)]
        return [one for name in sorted(names) for one in self.objects(name, column)]

    def _has_computed_column(self, table: str) -> bool:
        columns = self._connection.execute(f"PRAGMA table_xinfo({table})")
        return any(hidden == _COMPUTED_COLUMN for *_, hidden in columns)


def read_ledger(path: str, evidence_root: str | None, intake: Intake) -> Bundle:
    """Return the bundle for the ledger at `path`. Its evidence is beside it by default."""
    if evidence_root is not None and not os.path.isdir(evidence_root):
        raise UsageError(f"the evidence root {evidence_root!r} is not a folder")

    def beside(name: str) -> Member | None:
        return file_under(os.path.dirname(path) or ".", name, name, intake)

    def evidence(name: str) -> Member | None:
        if evidence_root is None:
            return beside(name)
        return file_under(evidence_root, name.removeprefix("evidence/"), name, intake)

    return _read(_snapshot(path, intake), evidence, beside, intake)


def read_archived_ledger(files: dict[str, Member], name: str, intake: Intake) -> Bundle:
    """Return the bundle for the ledger `name` in a tar or zip."""

    def beside(path: str) -> Member | None:
        file = files.get(path)
        return file and Member(path, file.size, file.chunks)

    return _read(_loaded(files[name], files.get(f"{name}-wal"), intake), beside, beside, intake)


def _read(
    database: AbstractContextManager[sqlite3.Connection],
    evidence: _FileAt,
    beside: _FileAt,
    intake: Intake,
) -> Bundle:
    try:
        with database as connection:
            tables = Tables(connection, intake)
            objects = _objects(tables)
            records = {
                role: tables.versions_of(*place) for role, place in _VERIFICATION_TABLES.items()
            }
    except (sqlite3.Error, UnicodeDecodeError) as error:  # a message can quote the file's bytes
        raise _fault(error) from None
    for name in cited_paths(objects.receipts):
        if (file := evidence(name)) and name.startswith("evidence/"):
            objects.evidence.append(file)
    if not any(records.values()):
        return to_bundle(objects, intake)

    package = owp_packages_pieces.PackageObjects(records=records)
    for name, digests in sorted(owp_packages_pieces.cited_files(records).items()):
        if file := beside(name):
            # A row can name any file beside the ledger, even a private key. So a file without the
            # cited digest is packed as an empty one, which gives the same finding.
            package.evidence.append(file if file.digest() in digests else in_memory(name, b""))
    return owp_packages_pieces.to_bundle(objects, package, intake)


def _fault(error: Exception) -> FormatError:
    """Classify an SQLite error. Only corruption refutes, since a schema may just be newer."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & _PRIMARY_CODE
    if code in (sqlite3.SQLITE_TOOBIG, sqlite3.SQLITE_INTERRUPT):
        problem = "has a value past the limit part_bytes, or rows past the limit members"
        return FormatError("limit-exceeded", "ledger", problem)
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return FormatError("archive-damaged", "ledger", f"cannot be read: {error}")
    return FormatError("version-unsupported", "ledger", f"cannot be read by this release: {error}")


def file_under(root: str, relative_path: str, name: str, intake: Intake) -> Member | None:
    """Return the regular file at a path below `root`, or None. Links are refused, not followed."""
    if not re.match(PATH_PATTERN, relative_path):
        return None
    path = root
    for step in relative_path.split("/"):
        path = os.path.join(path, step)
        if not os.path.lexists(path):
            return None
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            break
    if not stat.S_ISREG(status.st_mode):
        intake.refuse(name, "is a link or no plain file, and a link is never followed")
        return None
    intake.count(name, status.st_size)
    return on_disk(name, path, status.st_size)


def _objects(tables: Tables) -> Objects:
    if "open_calls" in tables.names:
        problem = "is a job in the recorder's own form; `owp-bundle pack` writes its bundle"
        raise FormatError("not-a-bundle", "input", problem)
    if "work_orders" not in tables.names:
        raise FormatError("not-a-bundle", "input", "is a database, but no OpenWorkProof ledger")
    return Objects(
        work_orders=tables.objects("work_orders", "work_order_json"),
        grants=tables.objects("grants", "grant_json"),
        refused_grants=tables.objects("grant_attempts", "candidate_grant_json"),
        reports=tables.objects("composition_reports", "report_json", "source_state_version"),
        receipts=tables.objects("receipts", "receipt_json", "sequence"),
        decisions=tables.objects("acceptance_receipts", "acceptance_json")
        + tables.objects("acceptance_rejection_receipts", "rejection_json"),
        withdrawals=tables.versions_of("acceptance_transitions", "transition_json"),
    )


@contextmanager
def _snapshot(path: str, intake: Intake) -> Iterator[sqlite3.Connection]:
    """Open a ledger without writing to it or beside it.

    One with a write-ahead log is copied first: `immutable=1` would miss the rows in the log, and
    `mode=ro` creates files beside the ledger.
    """
    path = os.path.realpath(path)  # the log lies beside the file itself, not beside a link to it
    with ExitStack() as stack:
        uri = Path(path).as_uri() + "?immutable=1"
        if os.path.isfile(f"{path}-wal") and os.path.getsize(f"{path}-wal"):
            for copied in (path, f"{path}-wal"):
                intake.limits.enforce("part_bytes", os.path.getsize(copied), "ledger")
            uri = copy_with_log(path, _scratch_file(stack)).as_uri()
        else:
            with open(path, "rb") as file:
                _require_every_page(file.read(_HEADER_BYTES), os.path.getsize(path))
        yield stack.enter_context(closing(sqlite3.connect(uri, uri=True)))


@contextmanager
def _loaded(ledger: Member, log: Member | None, intake: Intake) -> Iterator[sqlite3.Connection]:
    """Open a ledger from an archive: in memory or, if it has a log, as a temporary copy."""
    content = ledger.read(intake.limits)
    with ExitStack() as stack:
        if log and log.size:
            copy = _scratch_file(stack)
            copy.write_bytes(content)
            Path(f"{copy}-wal").write_bytes(log.read(intake.limits))
            connection = stack.enter_context(closing(sqlite3.connect(copy)))
        else:
            _require_every_page(content[:_HEADER_BYTES], len(content))
            connection = stack.enter_context(closing(sqlite3.connect(":memory:")))
            # Bytes 18 and 19 name the journal mode, and a database in memory can have no log.
            connection.deserialize(content[:18] + b"\1\1" + content[20:])
        yield connection


def _require_every_page(header: bytes, size: int) -> None:
    """Report a file that is cut short. SQLite would call it corrupt, which would refute it."""
    page_size, pages = int.from_bytes(header[16:18]), int.from_bytes(header[28:32])
    count_is_current = header[24:28] == header[92:96]
    stated = pages * (65536 if page_size == 1 else page_size) if count_is_current else 0
    if size < max(stated, _HEADER_BYTES):
        raise FormatError("archive-truncated", "ledger", "is cut short")


def _scratch_file(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory()), "ledger")


def copy_with_log(path: str, copy: Path) -> Path:
    """Copy a SQLite file and its write-ahead log while neither changes, and return the copy."""

    def version() -> list[tuple[int, int]]:
        return [(s.st_size, s.st_mtime_ns) for s in map(os.stat, (path, f"{path}-wal"))]

    for _ in range(_COPY_ATTEMPTS):
        before = version()
        shutil.copyfile(path, copy)
        shutil.copyfile(f"{path}-wal", f"{copy}-wal")
        if version() == before:
            return copy
    raise UsageError(f"{path} keeps changing; try again when its writer is idle")
