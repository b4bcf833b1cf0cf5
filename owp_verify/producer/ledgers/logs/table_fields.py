"""Converts a row of any table to a call, by mapping the table's columns to our fields."""

import re
from collections import Counter, OrderedDict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal

from bundle_format.errors import UsageError, shortened
from owp_verify.producer.ledgers.logs.outcomes import blocked, exited, failed
from owp_verify.producer.ledgers.protocol import Call, Outcome, Result, Skipped, Source
from owp_verify.producer.ledgers.text.json_text import is_cut_short, logged_arguments, structured

# Each field, and the other column names that are taken for it without `--map`.
FIELDS = {
    "tool": ("tool_name",),
    "time": ("timestamp", "ts", "started_at", "start_time", "created_at", "datetime"),
    "id": ("call_id", "tool_call_id", "tool_use_id"),
    "agent": ("agent_name",),
    "folder": ("cwd",),
    "arguments": ("args", "input", "tool_input", "parameters", "params"),
    "path": ("file", "file_path", "file_name"),
    "reads": (),
    "writes": (),
    "output": ("result", "tool_output", "tool_response"),
    "status": ("outcome",),
    "success": ("ok",),
    "exit_code": (),
    "error": (),
}
_Status = Literal["succeeded", "failed", "blocked"]
_STATUS_WORDS: dict[_Status, str] = {
    "succeeded": "succeeded success successful ok completed done passed",
    "failed": "failed failure fail error errored timeout cancelled canceled",
    "blocked": "blocked denied rejected",
}
_STATUS = {word: status for status, words in _STATUS_WORDS.items() for word in words.split()}
_UNFINISHED = {"started", "running", "pending"}
_NO = {"false", "f", "no", "n", "0"}
_YES = {"true", "t", "yes", "y", "1"}
_LIST_SEPARATORS = re.compile(r"[\r\n;,|]")
_PATH_SEPARATORS = re.compile(r"[\r\n;|]")  # one name may hold a comma
_OPEN_CALLS = 1000
_NO_TOOL = Skipped("a row that names no tool")


@lru_cache(maxsize=4096)
def _normal_name(name: str) -> str:
    """Make `Tool Name`, `toolName` and `TOOL_NAME` one name."""
    return re.sub(r"[\W_]", "", name.casefold()) or name


class Fields:
    """Reads the rows of one table, each a mapping from its own column names to values."""

    def __init__(self, source: Source, table: str) -> None:
        self._times, self._table, self._may_be_cut = source.times, table, source.allow_missing
        self._asked = dict(source.columns)
        if unknown := sorted(self._asked.keys() - FIELDS.keys()):
            raise UsageError(f"--map knows no field {unknown[0]!r}; it has {', '.join(FIELDS)}")
        # A field that the user has mapped takes no other column, and its column no other field.
        self._field_of = {
            _normal_name(name): field
            for field, others in FIELDS.items()
            if field not in self._asked
            for name in (field, *others)
        }
        self._field_of |= {_normal_name(name): field for field, name in self._asked.items() if name}
        self._nested = {field: name for field, name in self._asked.items() if "." in name}
        self._layout = lru_cache(maxsize=256)(self._find_layout)
        self._used: dict[str, str] = {}
        self._seen: dict[str, None] = {}
        self._started: OrderedDict[str, Call] = OrderedDict()  # recent calls without an outcome

    def among(self, names: Iterable[str]) -> set[str]:
        """Return the fields that columns with these names stand for."""
        found = {_normal_name(name) for name in names}
        nested = {
            field
            for field, name in self._nested.items()
            if _normal_name(name.split(".")[0]) in found
        }
        return nested | {self._field_of[name] for name in found & self._field_of.keys()}

    def refuse_repeats(self, columns: Iterable[str]) -> None:
        """Raise UsageError if a column that would be used appears twice."""
        for name, count in Counter(columns).items():
            if count > 1 and self.among([name]):
                raise UsageError(f"{self._table} has two columns named {name!r}")

    def record(self, line: int, row: Mapping[str, Any]) -> Call | Result | Skipped:
        """Convert one row. A row with an id and an outcome, but no tool, is a `Result`."""
        try:
            values = self._values(row)
            outcome, call_id = _outcome(values), _text(values.get("id"))
            if "tool" not in values:
                if values.keys() & {"arguments", "path", "reads", "writes"}:
                    raise ValueError("has arguments or paths, but names no tool" + self._hint())
                return Result(call_id, outcome) if call_id and outcome else _NO_TOOL
            if isinstance(values["tool"], dict | list):
                raise ValueError("its tool is no name; reach into it as with --map tool=tool.name")
            reads, writes = _paths(values.get("reads")), _paths(values.get("writes"))
            arguments = logged_arguments(values.get("arguments"), may_be_cut=self._may_be_cut)
            is_cut, arguments = is_cut_short(arguments), _with_path_column(arguments, values)
        except ValueError as error:
            raise UsageError(f"{self._table} line {line}: {error}") from None
        call = Call(
            line=line,
            tool=str(values["tool"]).strip(),
            arguments=arguments,
            arguments_missing=is_cut,
            id=call_id,
            time=self._times.read(values.get("time"), self._table, line),
            agent=_text(values.get("agent")),
            folder=_text(values.get("folder")),
            reads=reads,
            writes=writes,
            outcome=outcome,
        )
        return self._end_of_earlier(call) or call

    def summary(self) -> str:
        """Say which column was used for which field. Raise if a needed one never appeared."""
        for field, name in {"tool": "tool", **self._asked}.items():
            if name and field not in self._used and self._seen:
                raise UsageError(f"{self._table} has no column {name!r}{self._hint(field)}")
        used = [f"{field}={self._used[field]}" for field in FIELDS if field in self._used]
        taken = {name.split(".")[0] for name in self._used.values()} | set(self._used.values())
        unused = ", ".join(name for name in self._seen if name and name not in taken)
        return f"Columns: {', '.join(used)}." + (
            f" Not used: {shortened(unused, 500)}." if unused else ""
        )

    def _end_of_earlier(self, call: Call) -> Result | None:
        """Recognise the second row of a log that has one for a call's start and one for its end."""
        if call.id is None:
            return None
        if call.outcome is None:
            self._started[call.id] = call
            if len(self._started) > _OPEN_CALLS:
                self._started.popitem(last=False)
            return None
        start = self._started.pop(call.id, None)
        if start is None or any(
            getattr(call, name) not in (None, [], getattr(start, name))
            for name in ("tool", "arguments", "agent", "reads", "writes")
        ):
            return None
        return Result(call.id, call.outcome)

    def _hint(self, field: str = "tool") -> str:
        return f"; say --map {field}=COLUMN with one of: {shortened(', '.join(self._seen), 500)}"

    def _values(self, row: Mapping[str, Any]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for field, name in self._layout(tuple(row)):
            value = row[name]
            if value is not None and not (isinstance(value, str) and not value.strip()):
                values[field] = value
        for field, name in self._nested.items():
            if field not in values and (value := _member(row, name)) is not None:
                values[field], self._used[field] = value, name
        return values

    def _find_layout(self, names: tuple[str, ...]) -> list[tuple[str, str]]:
        if len(self._seen) < 1000:
            self._seen.update(dict.fromkeys(names))
        layout: dict[str, str] = {}
        for name in names:
            field = self._field_of.get(_normal_name(name))
            if field is None:
                continue
            other = layout.setdefault(field, name)
            if other == name:
                continue
            exact = [one for one in (other, name) if one == self._asked.get(field)]
            if field == "id" and not exact:  # beside a call's id, `id` is the row's
                exact = [one for one in (other, name) if _normal_name(one) != "id"]
            if len(exact) != 1:
                raise ValueError(f"{other!r} or {name!r} may be the {field}; choose with --map")
            layout[field] = exact[0]
        self._used.update(layout)
        return list(layout.items())


def _member(value: Any, dotted: str) -> Any:
    for step in map(_normal_name, dotted.split(".")):
        if not isinstance(value := structured(value), dict):
            return None
        value = next((member for name, member in value.items() if _normal_name(name) == step), None)
    return value


def _text(value: object) -> str | None:
    return None if value is None else str(value).strip()


def _with_path_column(arguments: object, values: dict[str, Any]) -> object:
    if "path" not in values:
        return arguments
    paths = _paths(values["path"], _PATH_SEPARATORS)
    path = {"path": paths[0] if len(paths) == 1 else paths}
    return path if arguments is None else {**path, "arguments": arguments}


def _paths(value: object, separators: re.Pattern[str] = _LIST_SEPARATORS) -> list[str]:
    if value is None:
        return []
    value = structured(value)
    if isinstance(value, str) and not value.lstrip().startswith(("['", '["')):
        return [path.strip() for path in separators.split(value) if path.strip()]
    if isinstance(value, list) and all(isinstance(path, str) for path in value):
        return [path for path in value if path]
    raise ValueError(f"{shortened(str(value), 200)!r} is no path, and no JSON list of paths")


def _outcome(values: dict[str, Any]) -> Outcome | None:
    """Read the outcome. If the columns disagree, the call did not succeed."""
    output, said = structured(values.get("output")), set()
    if "status" in values and (word := _word(values["status"])) not in _UNFINISHED:
        if word not in _STATUS:
            raise ValueError(
                f"the status {shortened(word, 200)!r} is none of succeeded, failed and blocked; "
                "map a number with --map exit_code=COLUMN or success=COLUMN, or leave it out with "
                "--map status="
            )
        said.add(_STATUS[word])
    if "success" in values:
        if (word := _word(values["success"])) not in _YES and word not in _NO:
            raise ValueError(f"the success {shortened(word, 200)!r} is neither true nor false")
        said.add("succeeded" if word in _YES else "failed")
    if "exit_code" in values:
        if not re.fullmatch("-?[0-9]{1,10}", code := _word(values["exit_code"])):
            raise ValueError(f"the exit code {shortened(code, 200)!r} is no whole number")
        if int(code) and "blocked" not in said:
            return exited(int(code), output)
        said.add("succeeded")
    if values.get("error") and _word(values["error"]) not in _NO | {"null", "none"}:
        said.add("failed")
        output = values["error"] if output is None else output
    if "blocked" in said:
        return blocked(output)
    if "failed" in said:
        return failed(output)
    return Outcome("succeeded" if said else None, output) if said or output is not None else None


def _word(value: object) -> str:
    return str(value).strip().casefold().removesuffix(".0")
