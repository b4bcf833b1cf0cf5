"""The rows of one query: read-only, from one snapshot, a few at a time."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bundle_format.errors import UsageError
from owp_verify.producer.ledgers.protocol import Source
from owp_verify.producer.ledgers.urls import is_url, shown, without_password

if TYPE_CHECKING:  # an optional extra
    from sqlalchemy import URL, Engine

_ROWS_AT_A_TIME = 200
_CONNECT_SECONDS = "15"
# The rest of such a password would be sent to a name server, as the host.
_UNESCAPED_PASSWORD = re.compile(r"://[^:/]*:[^@]*@.*@", re.DOTALL)


class Rows(NamedTuple):
    name: str  # of the database, without its host and user
    columns: list[str]
    rows: Iterator[Sequence[Any]]


@contextmanager
def query_rows(source: Source) -> Iterator[Rows]:
    if not source.query:
        raise UsageError(f"{shown(source.location)} needs --query")
    with _errors_of(source):
        url = _url(source.location)
        engine = _engine(url)
        connection = engine.connect()
    try:
        with _errors_of(source):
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
    finally:
        connection.invalidate()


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


def _engine(url: URL) -> Engine:
    from sqlalchemy import NullPool, create_engine

    options: dict[str, Any] = {}
    if url.get_backend_name() == "sqlite" and "uri" not in url.query:
        file = Path(url.database or "")
        if not file.is_file():
            raise UsageError(f"{shown(str(file))} is no database file, and no URL")
        url = url.set(database=file.absolute().as_uri(), query={"mode": "ro", "uri": "true"})
    elif url.get_backend_name() == "postgresql":
        # Parsing a json column would hide a member that it has twice.
        options["json_deserializer"] = lambda text: text
        if url.get_driver_name().startswith("psycopg") and "connect_timeout" not in url.query:
            url = url.update_query_dict({"connect_timeout": _CONNECT_SECONDS})
    return create_engine(url, poolclass=NullPool, **options)


@contextmanager
def _errors_of(source: Source) -> Iterator[None]:
    """Drivers raise errors of every class, and some of them quote the URL."""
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
        problem = cause.strip().partition("\n")[0][:500]
        raise UsageError(f"cannot read {shown(source.location)}: {problem}") from None
