"""Runs one SQL query, read-only, and streams its rows from one snapshot."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote, urlsplit

from bundle_format.errors import UsageError, shortened
from owp_verify.producer.ledgers.protocol import Source
from owp_verify.producer.ledgers.urls import is_url, shown, without_password
lazy from owp_verify.sources.ledger import copy_with_log

if TYPE_CHECKING:  # an optional extra
    from sqlalchemy import URL, Engine

_ROWS_AT_A_TIME = 200
_JOURNAL_MODE_AT = 18  # in the header of a SQLite file
_CONNECT_SECONDS = "15"
# A password with a bare `@`. Its rest would be taken for the host, and sent to a name server.
_UNESCAPED_PASSWORD = re.compile(r"://[^:/]*:[^@]*@.*@", re.DOTALL)


class Rows(NamedTuple):
    """The result of a query."""

    name: str  # of the database, without its host and user
    columns: list[str]
    rows: Iterator[Sequence[Any]]


@contextmanager
def query_rows(source: Source) -> Iterator[Rows]:
    """Run the source's query. The rows can be read until the context ends."""
    if not source.query:
        raise UsageError(f"{shown(source.location)} needs --query")
    with ExitStack() as stack:
        with _errors_of(source):
            url = _url(source.location)
            engine = _engine(url, stack)
            connection = engine.connect()
            stack.callback(connection.invalidate)
            if engine.dialect.name == "postgresql":
                connection.execution_options(postgresql_readonly=True)
            # One statement sees one snapshot, and nothing is ever committed.
            options = {"yield_per": _ROWS_AT_A_TIME, "no_parameters": True}
            result = connection.exec_driver_sql(source.query, execution_options=options)
            columns = list(result.keys())

        def rows() -> Iterator[Sequence[Any]]:
            with _errors_of(source):
                for some in result.partitions(_ROWS_AT_A_TIME):
                    yield from some

        name = f"{engine.dialect.name}:{os.path.basename(url.database or '')}"
        yield Rows(without_password(name, source.location), columns, rows())


def _url(location: str) -> URL:
    from sqlalchemy import URL, make_url
    from sqlalchemy.exc import ArgumentError

    if not is_url(location):
        return URL.create("sqlite", database=location)
    if _UNESCAPED_PASSWORD.search(location):
        raise UsageError("the URL has more than one @; write an @ in a password as %40")
    try:
        url = make_url(location.strip())
    except ArgumentError, ValueError:
        raise UsageError("the URL is not of the form dialect://user:password@host/name") from None
    return url.set(drivername="postgresql") if url.drivername == "postgres" else url


def _engine(url: URL, stack: ExitStack) -> Engine:
    from sqlalchemy import NullPool, create_engine

    options: dict[str, Any] = {}
    if url.get_backend_name() == "sqlite":
        url = _unchanging_sqlite(url, stack)
    elif url.get_backend_name() == "postgresql":
        # Parsing a json column would hide a member that it has twice.
        options["json_deserializer"] = lambda text: text
        if url.get_driver_name().startswith("psycopg") and "connect_timeout" not in url.query:
            url = url.update_query_dict({"connect_timeout": _CONNECT_SECONDS})
    return create_engine(url, poolclass=NullPool, **options)


def _unchanging_sqlite(url: URL, stack: ExitStack) -> URL:
    """Return a URL through which SQLite changes neither the database nor its folder.

    For a database in write-ahead mode, `mode=ro` is not enough: SQLite still makes files beside
    it, and fails in a read-only folder. `immutable=1` would miss the rows in the write-ahead log.
    """
    name = url.database or ""
    if "uri" in url.query and name.startswith("file:"):
        name = unquote(urlsplit(name).path)
    if not os.path.isfile(name):
        raise UsageError(f"{shown(name)} is no database file, and no URL")
    file, query = Path(name).resolve(), {"mode": "ro", "uri": "true"}
    with file.open("rb") as opened:
        is_write_ahead = opened.read(_JOURNAL_MODE_AT + 1)[_JOURNAL_MODE_AT:] == b"\2"
    if os.path.isfile(f"{file}-wal") and os.path.getsize(f"{file}-wal"):
        file = copy_with_log(str(file), Path(stack.enter_context(TemporaryDirectory()), "copy"))
    elif is_write_ahead:
        query["immutable"] = "1"
    return url.set(database=file.as_uri(), query=query)


@contextmanager
def _errors_of(source: Source) -> Iterator[None]:
    """Turn any error of a driver into a UsageError. Some quote the URL, so hide its password."""
    try:
        yield
    except UsageError:
        raise
    except ImportError as error:
        extra = {"sqlalchemy": "'owp-verify[sql]'", "psycopg": "'owp-verify[postgresql]'"}
        if source.location.strip().startswith(("postgres://", "postgresql://")):
            extra["sqlalchemy"] = extra["psycopg"]  # which brings both
        package = extra.get(error.name or "")
        need = f"pip install {package}" if package else f"the driver {error.name}"
        raise UsageError(f"reading {shown(source.location)} needs: {need}") from None
    except Exception as error:
        cause = without_password(str(getattr(error, "orig", None) or error), source.location)
        problem = shortened(cause.strip().partition("\n")[0], 500)
        raise UsageError(f"cannot read {shown(source.location)}: {problem}") from None
