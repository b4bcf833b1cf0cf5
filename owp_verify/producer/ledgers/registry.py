"""Finds the reader for a source, among our own and those that plug-ins add."""

import os
from collections.abc import Callable
from functools import partial
lazy from importlib.metadata import EntryPoint, entry_points

from bundle_format.errors import UsageError
from owp_verify.producer.ledgers.protocol import Ledger, Source
from owp_verify.producer.ledgers.urls import is_url, shown
lazy from owp_verify.producer.ledgers.logs import (
    agent_os,
    claude_code,
    codex,
    gemini_cli,
    otlp,
    table,
)
lazy from owp_verify.producer.ledgers.signed import files, sql

GROUP = "owp_verify.ledgers"
# Each is a function, so that a reader is imported only when its turn comes.
_SPECIFIC: dict[str, Callable[[], Ledger]] = {
    "claude-code": lambda: claude_code,
    "codex": lambda: codex,
    "otlp": lambda: otlp,
    "gemini-cli": lambda: gemini_cli,
    "agent-os-worker": lambda: agent_os,
}
# These take almost anything of their kind, so plug-ins are asked before them.
_GENERAL: dict[str, Callable[[], Ledger]] = {
    "signed-sql": lambda: sql,
    "signed-files": lambda: files,
    "table": lambda: table,
}


def find_ledger(source: Source, name: str | None, *, signed: bool) -> tuple[str, Ledger]:
    """Return the name and the reader of the format `name`, or of the one that is recognised.

    `signed` says whether the caller wants signed objects or an unsigned log.
    """
    if name is not None:
        ledger = _named(name := name.strip().lower())
        if signed != ledger.SIGNED:
            verb = "pack" if ledger.SIGNED else "import"
            raise UsageError(f"the format {name} is one for `owp-bundle {verb}`")
        return name, ledger
    failures: list[str] = []
    if found := recognised(source, signed=signed, failures=failures):
        return found
    if is_url(source.location):
        problem = "needs --query, or a plug-in that reads it"
    elif not os.path.exists(source.location):
        problem = "does not exist"
    elif other := recognised(source, signed=not signed):
        problem = f"is {other[0]}, a format for `owp-bundle {'import' if signed else 'pack'}`"
    else:
        problem = f"is in no known format; name one with --format: {', '.join(_loaders())}"
    raise UsageError("; ".join([f"{shown(source.location)} {problem}", *failures]))


def recognised(
    source: Source, *, signed: bool, failures: list[str] | None = None
) -> tuple[str, Ledger] | None:
    """Return the first reader that recognises the source, with its name.

    A plug-in that cannot be loaded is passed over, and its error is added to `failures`.
    """
    for name, load in _loaders().items():
        try:
            ledger = load()
        except UsageError as error:
            if failures is not None:
                failures.append(str(error))
        else:
            if signed == ledger.SIGNED and ledger.recognises(source):
                return name, ledger
    return None


def _loaders() -> dict[str, Callable[[], Ledger]]:
    """List the readers in the order in which they are asked. No plug-in replaces one of ours."""
    points = {point.name.lower(): point for point in entry_points(group=GROUP)}
    added = sorted(points.keys() - _SPECIFIC.keys() - _GENERAL.keys())
    return _SPECIFIC | {name: partial(_plug_in, name, points[name]) for name in added} | _GENERAL


def _named(name: str) -> Ledger:
    loaders = _loaders()
    if name not in loaders:
        raise UsageError(f"there is no format {name!r}; there are {', '.join(loaders)}")
    return loaders[name]()


def _plug_in(name: str, point: EntryPoint) -> Ledger:
    try:
        ledger: Ledger = point.load()
        _ = ledger.SIGNED, ledger.recognises, ledger.records
    except Exception as error:
        raise UsageError(f"the plug-in {name} cannot be loaded: {error!r}") from None
    return ledger
