"""OpenWorkProof's SQLite ledger and the evidence folder beside it, read and never changed."""

import os
import re
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError, UsageError
from bundle_format.members import Intake, Member, on_disk
from bundle_format.strict_json import canonical_or_verbatim
from bundle_format.wire.v01_order import PATH_PATTERN
from owp_verify.sources.v01_pieces import Objects, cited_paths, to_bundle

_WITHDRAWAL_TABLES = "acceptance_transitions(_v[0-9]+)?"
_COPY_ATTEMPTS = 5


class Tables:
    """One snapshot of a ledger. Only real tables are read, since a view could compute for ever."""

    def __init__(self, connection: sqlite3.Connection, intake: Intake) -> None:
        self._connection = connection
        self._intake = intake
        found = connection.execute("SELECT name, rootpage FROM sqlite_master WHERE type != 'index'")
        pages = {name.decode(errors="replace").lower(): page for name, page in found}
        self.names = sorted(pages)
        self._computed = {name for name, page in pages.items() if not page}

    def objects(self, table: str, column: str, order: str = "1") -> list[bytes]:
        if table not in self.names:
            return []
        if table in self._computed:
            raise FormatError("archive-ambiguous", table, "is a view where a table belongs")
        objects = []
        for (value,) in self._connection.execute(
            f"SELECT CAST({column} AS TEXT) FROM {table} ORDER BY {order}"
        ):
            self._intake.count(table, len(value or b""))
            objects.append(canonical_or_verbatim(value or b""))
        return objects


def read_ledger(path: str, evidence_root: str | None, intake: Intake) -> Bundle:
    if evidence_root is not None and not os.path.isdir(evidence_root):
        raise UsageError(f"the evidence root {evidence_root!r} is not a folder")
    try:
        with _snapshot(path, intake) as connection:
            objects = _objects(Tables(connection, intake))
    except sqlite3.Error as error:
        raise FormatError("archive-damaged", "ledger", f"cannot be read: {error}") from None
    for name in cited_paths(objects.receipts):
        if evidence_root is None:
            file = file_under(os.path.dirname(path) or ".", name, name, intake)
        else:
            file = file_under(evidence_root, name.removeprefix("evidence/"), name, intake)
        if file and name.startswith("evidence/"):
            objects.evidence.append(file)
    return to_bundle(objects, intake)


def file_under(root: str, relative_path: str, name: str, intake: Intake) -> Member | None:
    """A plain file that is reached from `root` without following a link."""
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
        withdrawals=[
            withdrawal
            for table in tables.names
            if re.fullmatch(_WITHDRAWAL_TABLES, table)
            for withdrawal in tables.objects(table, "transition_json")
        ],
    )


@contextmanager
def _snapshot(path: str, intake: Intake) -> Iterator[sqlite3.Connection]:
    """`immutable=1` would miss rows that are still in the log, and `mode=ro` writes beside it."""
    path = os.path.realpath(path)  # the log lies beside the file itself, not beside a link to it
    with ExitStack() as stack:
        uri = Path(path).as_uri() + "?immutable=1"
        if os.path.isfile(f"{path}-wal") and os.path.getsize(f"{path}-wal"):
            import tempfile

            folder = stack.enter_context(tempfile.TemporaryDirectory())
            uri = _copy_with_log(path, Path(folder, "ledger")).as_uri()
        connection = stack.enter_context(closing(sqlite3.connect(uri, uri=True)))
        connection.text_factory = bytes
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(intake.limits.part_bytes, 2**31 - 1))
        connection.executescript("PRAGMA trusted_schema=OFF; PRAGMA temp_store=MEMORY; BEGIN")
        yield connection


def _copy_with_log(path: str, copy: Path) -> Path:
    import shutil

    def version() -> list[tuple[int, int]]:
        return [(s.st_size, s.st_mtime_ns) for s in map(os.stat, (path, f"{path}-wal"))]

    for _ in range(_COPY_ATTEMPTS):
        before = version()
        shutil.copyfile(path, copy)
        shutil.copyfile(f"{path}-wal", f"{copy}-wal")
        if version() == before:
            return copy
    raise UsageError(f"{path} keeps changing; try again when its writer is idle")
