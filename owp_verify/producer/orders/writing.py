"""Writing a draft as a TOML file that explains itself."""

import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
lazy import tomlkit

import bundle_format
from bundle_format.files import PathName
from owp_verify.producer.job.files import new_file
from owp_verify.producer.job.home_paths import HOME_ROOT
from owp_verify.producer.orders.draft import OrderDraft
from owp_verify.producer.orders.mistakes import ORDER_FORMAT, TABLES
from owp_verify.producer.orders.terms import unsigned_order

_SCHEMA = Path(bundle_format.__file__).absolute().with_name("schemas") / "work-order-file.json"
_HEADER = f"""\
#:schema {_SCHEMA.as_uri()}
# A work order. Edit it, then sign it and begin: owp-bundle start FILE --job JOB --keys KEYS
# All of it but `workspace` goes into every bundle, and none of it can change after the start.
"""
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


def write_order_file(draft: OrderDraft, path: PathName, *, overwrite: bool = False) -> None:
    """Write a draft as commented TOML. A draft that could not be signed as it is is refused."""
    order = unsigned_order(draft)
    members = msgspec.to_builtins(draft) | {
        "workspace": os.path.relpath(Path(draft.workspace).resolve(), Path(path).resolve().parent),
        "deadline": datetime.fromisoformat(order.deadline),
        "read_roots": _as_typed(order.read_roots),
        "write_roots": _as_typed(order.write_roots),
    }
    sections = ["\n".join(_section(name, members[name])) + "\n" for name in ORDER_FORMAT.meanings]
    with new_file(Path(path), overwrite=overwrite) as file:
        file.write("\n".join([_HEADER, *sections]).encode(errors="backslashreplace"))


def _as_typed(roots: list[str]) -> list[str]:
    """Roots with `~` for the home folder, so that the file means the same on any machine."""
    return [root[1:] if f"{root}/".startswith(f"{HOME_ROOT}/") else root for root in roots]


def _section(name: str, value: Any) -> Iterator[str]:
    yield from (f"# {line}" for line in ORDER_FORMAT.meanings[name].splitlines())
    if name not in TABLES:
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
    return f"{name} = {tomlkit.item(_inline(value)).as_string()}"


def _inline(value: Any) -> Any:
    """Make tomlkit write a table on one line, since a [header] would capture the keys after it."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({name: _inline(item) for name, item in value.items()})
        return table
    if isinstance(value, list | tuple):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    return value
