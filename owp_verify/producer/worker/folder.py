"""A worker's folder: the task that it is given, and the result that it writes."""

import json
import posixpath
import re
from pathlib import Path
from typing import Annotated, BinaryIO, get_args

import msgspec
from msgspec import Meta

from bundle_format import strict_json
from bundle_format.errors import FormatError, UsageError
from bundle_format.files import open_regular
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.values import Positive, Wire
from bundle_format.wire.open_order import Items, Label, Text
from bundle_format.wire.open_receipts import Status

TOOL = "worker"
TASK, CONTEXT, OUTPUT = "task.json", "context", "output"
RESULT = f"{OUTPUT}/result.json"
TASK_DOCUMENT = "worker:task"  # the name under which the ledger has the digest of the task

_Paths = Annotated[list[Label], Meta(max_length=4096)]


class Item(Wire):
    """One file of the context, as the task lists it."""

    slot: str
    path: str
    sha256: str
    size: int


class Task(Wire):
    """The content of task.json: what the worker is to do, and with which files and tools."""

    id: str
    call: Positive
    goal: str
    context: list[Item]
    tools: list[str]
    forbidden_tools: list[str]
    result: str = RESULT


class Exhibit(Wire):
    """One evidence file, as a result lists it."""

    path: Label
    sha256: str | None = None


class Used(Wire):
    """The tools and paths that a worker says it used."""

    tools: Items[Label] = []
    reads: _Paths = []
    writes: _Paths = []


class Result(Wire, kw_only=True):
    """The content of output/result.json, which the worker writes."""

    task: str
    status: Status
    reason: Text | None = None
    summary: Text | None = None
    evidence: Annotated[list[Exhibit], Meta(min_length=1, max_length=256)]
    used: Used


def context_name(slot: str, number: int, source: str) -> str:
    """Name the copy of a file. The name keeps the extension, and hides where the file came from."""
    extension = re.search(r"(?<=[^/])\.[A-Za-z0-9]{1,12}\Z", source)
    return f"{CONTEXT}/{slot}/{number}{extension[0].lower() if extension else ''}"


def own_path(given: str) -> str:
    """Normalise a path that a result names."""
    return posixpath.normpath(given.strip().replace("\\", "/"))


def open_inside(folder: Path, name: str) -> BinaryIO:
    """Open a file in a worker's folder, following no link on the way.

    Otherwise a worker could make the Sidecar read any other file for it.
    """
    path = folder / name
    if not name.isprintable():
        raise UsageError(f"{name!r} is not a usable file name")
    if any(folder.joinpath(step).is_symlink() for step in (Path(name), *Path(name).parents[:-1])):
        raise UsageError(f"{path} is a link, or lies behind one")
    if (file := open_regular(path)) is None:
        raise UsageError(f"{path} is missing, or is not a regular file")
    return file


def read_small(folder: Path, name: str) -> bytes:
    """Read a whole file in a worker's folder, of at most the size of a record."""
    with open_inside(folder, name) as file:
        raw = file.read(DEFAULT_LIMITS.record_bytes + 1)
    if len(raw) > DEFAULT_LIMITS.record_bytes:
        raise UsageError(f"{folder / name} has more than {DEFAULT_LIMITS.record_bytes} bytes")
    return raw


def read_result(folder: Path) -> Result:
    """Read a worker's result. Raises UsageError with what the worker has to correct."""
    raw, where = read_small(folder, RESULT), str(folder / RESULT)
    try:
        value = json.loads(raw)
        strict_json.refuse_repeated_members(raw, where)
        if isinstance(value, dict) and isinstance(value.get("status"), str):
            value["status"] = value["status"].strip().lower()
            if value["status"] not in get_args(Status):
                raise ValueError(f"its `status` has to be one of {', '.join(get_args(Status))}")
        result = msgspec.convert(value, Result)
        strict_json.encode(result)
    except json.JSONDecodeError as error:
        found = error.doc[error.pos : error.pos + 20]
        raise UsageError(
            f"{where} has {repr(found) if found else 'nothing more'} at line {error.lineno}; it "
            "has to be one JSON object, with no code fence, comment or trailing comma"
        ) from None
    except FormatError as error:
        raise UsageError(str(error)) from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"{where} is not a valid result: {error}") from None
    if result.status != "succeeded" and not (result.reason or "").strip():
        raise UsageError(f"{where} says {result.status}, so it has to give a `reason`")
    return result
