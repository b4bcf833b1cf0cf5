"""Writing a draft as a TOML file that explains itself."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from owp_verify.options import PathName
from owp_verify.producer.job.files import new_file
from owp_verify.producer.orders.draft import OrderDraft
from owp_verify.producer.orders.terms import unsigned_order

_HEADER = """\
# A work order. Edit it, then sign it and begin: owp-bundle start FILE --job JOB --keys KEYS
# All of it but `workspace` goes into every bundle, and none of it can change after the start.
"""
_COMMENTS = {
    "objective": "What is to be done.",
    "workspace": "The git repository or plain folder in which it is done, from this file's folder.",
    "repository": "A label for reports.",
    "base": "The revision to start from. By default, the files as they are at the start.",
    "deadline": "No call is allowed after this.",
    "level": 'The weakest record of a call that counts: "signed" by the agent, "observed" by the\n'
    'Sidecar, or "imported" from a log.',
    "record_content": "Whether the bundle carries arguments and outputs, or only salted digests.",
    "tools": "The tools that may be called. A * at the end of a name stands for any rest.",
    "approval_tools": "Each call of these waits for the Maintainer's `owp-bundle approve`.",
    "read_roots": 'What may be read: folders or files, "." for the whole tree, or absolute paths.',
    "write_roots": "What may be written. A candidate that differs anywhere else is refuted.",
    "parties": "Who holds which role. Developers and verifiers may be several.",
    "quotas": "Each allowed call of a matching tool costs one. The developers get equal shares.",
    "checks": "What must pass, before how many distinct Verifiers. Under its control,\n"
    "which takes roots back to the base or replaces files, the check must fail.",
    "documents": "What the agent reads: fresh for each use, no older than an age, or pinned.",
    "slots": "What may be handed to a worker. `max_bytes` is for each item; `text` demands UTF-8.",
}
_EXAMPLES: dict[str, Any] = {
    "repository": "example/project",
    "base": "main",
    "quotas": {"name": "calls", "limit": 500, "tools": ["*"]},
    "checks": {"name": "tests", "command": "pytest -q", "verifiers": 1},
    "control": {"revert": ["src"], "replace": []},
    "documents": {"names": "policy/*", "fresh": False, "max_age_seconds": 3600, "sha256": "0" * 64},
    "slots": {
        "name": "context",
        "roots": ["docs"],
        "max_items": 16,
        "max_bytes": 1048576,
        "extensions": [".md"],
        "text": True,
    },
}
_TABLES = ("parties", "quotas", "checks", "documents", "slots")


def write_order_file(draft: OrderDraft, path: PathName, *, overwrite: bool = False) -> None:
    """Refuses a draft that could not be signed as it is."""
    order = unsigned_order(draft)
    members = msgspec.to_builtins(draft) | {
        "workspace": os.path.relpath(Path(draft.workspace).resolve(), Path(path).resolve().parent),
        "deadline": order.deadline,
        "read_roots": order.read_roots,
        "write_roots": order.write_roots,
    }
    sections = ["\n".join(_section(name, members[name])) + "\n" for name in _COMMENTS]
    with new_file(Path(path), overwrite=overwrite) as file:
        file.write("\n".join([_HEADER, *sections]).encode(errors="backslashreplace"))


def _section(name: str, value: Any) -> Iterator[str]:
    yield from (f"# {line}" for line in _COMMENTS[name].splitlines())
    if name not in _TABLES:
        yield _line(name, value)
    elif value:
        yield "\n\n".join("\n".join(_table(name, table)) for table in value)
    else:
        yield from (f"# {line}" for line in _table(name, _EXAMPLES[name]))


def _table(name: str, table: dict[str, Any]) -> Iterator[str]:
    yield f"[[{name}]]"
    yield from (_line(k, v) for k, v in table.items() if v is not None or k in _EXAMPLES)


def _line(name: str, value: Any) -> str:
    if value is None:
        return f"# {_line(name, _EXAMPLES[name])}"
    return f"{name} = {value if name == 'deadline' else _value(value)}"


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{name} = {_value(item)}" for name, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    # JSON spells these scalars as TOML does, but for DEL, which TOML wants escaped.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
