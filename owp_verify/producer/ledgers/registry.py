"""Finding the reader for a source, among our own and those that other packages add."""

import os
from importlib import import_module
from typing import cast
lazy from importlib.metadata import EntryPoint, entry_points

from bundle_format.errors import UsageError
from owp_verify.producer.ledgers.protocol import Ledger, Source
from owp_verify.producer.ledgers.urls import is_url, shown

GROUP = "owp_verify.ledgers"
_SPECIFIC = {
    "claude-code": "logs.claude_code",
    "codex": "logs.codex",
    "otlp": "logs.otlp",
    "agent-os-worker": "logs.agent_os",
}
# These take almost anything of their kind, so a plug-in is asked before them.
_GENERAL = {
    "signed-sql": "signed.sql",
    "signed-files": "signed.files",
    "table": "logs.table",
}
_BUILT_IN = {name: f"{__package__}.{module}" for name, module in (_SPECIFIC | _GENERAL).items()}


def find_ledger(source: Source, name: str | None, *, signed: bool) -> tuple[str, Ledger]:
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
        problem = f"is in no known format; name one with --format: {', '.join(_references())}"
    raise UsageError("; ".join([f"{shown(source.location)} {problem}", *failures]))


def recognised(
    source: Source, *, signed: bool, failures: list[str] | None = None
) -> tuple[str, Ledger] | None:
    """A plug-in that cannot be loaded stands in no other reader's way."""
    for name, reference in _references().items():
        try:
            ledger = _load(name, reference)
        except UsageError as error:
            if failures is not None:
                failures.append(str(error))
        else:
            if signed == ledger.SIGNED and ledger.recognises(source):
                return name, ledger
    return None


def _references() -> dict[str, str]:
    """By name, in the order in which they are asked. No plug-in replaces one of ours."""

    added = {point.name.lower(): point.value for point in entry_points(group=GROUP)}
    names = [*_SPECIFIC, *sorted(added.keys() - _BUILT_IN.keys()), *_GENERAL]
    return {name: _BUILT_IN.get(name) or added[name] for name in names}


def _named(name: str) -> Ledger:
    references = _references()
    if name not in references:
        raise UsageError(f"there is no format {name!r}; there are {', '.join(references)}")
    return _load(name, references[name])


def _load(name: str, reference: str) -> Ledger:
    if name in _BUILT_IN:
        return cast(Ledger, import_module(reference))

    try:
        ledger: Ledger = EntryPoint(name, reference, GROUP).load()
        _ = ledger.SIGNED, ledger.recognises, ledger.records
    except Exception as error:
        raise UsageError(f"the plug-in {name} cannot be loaded: {error!r}") from None
    return ledger
