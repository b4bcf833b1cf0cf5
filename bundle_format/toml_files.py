"""TOML files that people write: reading them, their JSON Schemas, and explaining their mistakes.

One msgspec type defines each file. A valid file is decoded with that type alone. The schema is
derived from it, and jsonschema, which is slow to import, lists all that is wrong with a bad file.
"""

import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, time
from typing import Any, NamedTuple
lazy from difflib import get_close_matches

import msgspec
lazy import jsonschema

from bundle_format.errors import UsageError
from bundle_format.files import PathName

# Checks that a schema cannot express, by the name of a `format`. Each raises BadValue.
type Checks = Mapping[str, Callable[[Any], object]]

_MOST_LISTED = 50


class BadValue(UsageError):
    """What is wrong with a value, in words that follow its key: "is empty"."""

    def __init__(self, problem: str, fix: str | None = None) -> None:
        super().__init__(f"{problem}; {fix}" if fix else problem)
        self.problem = problem
        self.fix = fix


class Mistake(NamedTuple):
    """One mistake in a file. `key` counts tables from 1, as in `checks[1].name`."""

    key: str
    problem: str
    fix: str

    def __str__(self) -> str:
        return f"{self.key} {self.problem}; {self.fix}"


class Mistakes(UsageError):
    """All mistakes of one file. `lines` has one line for each, and the message joins them."""

    def __init__(self, source: object, mistakes: Iterable[Mistake] = ()) -> None:
        found = list(dict.fromkeys(mistakes))
        self.lines = [f"{source}: {mistake}" for mistake in found[:_MOST_LISTED]]
        if len(found) > _MOST_LISTED:
            self.lines.append(f"{source} has {len(found) - _MOST_LISTED} more mistakes")
        super().__init__(" | ".join(self.lines) or source)


def read_toml(path: PathName, what: str, most_bytes: int) -> dict[str, Any]:
    """Read a TOML file, with or without a byte order mark. `what` names it in a message."""
    try:
        with open(path, "rb") as file:
            raw = file.read(most_bytes + 1)
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}") from error
    return parse_toml(raw, path, what, most_bytes)


def parse_toml(raw: bytes, path: PathName, what: str, most_bytes: int) -> dict[str, Any]:
    """As `read_toml`, for a file that has been read. `path` only names it in a message."""
    if len(raw) > most_bytes:
        raise UsageError(f"{path} is too large for a {what}")
    try:
        return tomllib.loads(raw.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8; TOML has to be saved as UTF-8") from None
    except (ValueError, RecursionError) as error:
        is_key = raw.startswith((b"-----BEGIN", b"ssh-"))
        fix = (
            f"it is a key file, not a {what}; pass a key file with --key"
            if is_key
            else "text goes in straight quotes, with any backslash doubled"
        )
        raise UsageError(f"{path} is not valid TOML: {error}; {fix}") from None


def with_format(name: str, **keywords: object) -> msgspec.Meta:
    """Mark a member as one that the check `name` applies to. `keywords` go into its schema."""
    return msgspec.Meta(extra_json_schema={"format": name, **keywords})


def one_of(words: Sequence[str]) -> msgspec.Meta:
    """Allow a member to be one of `words`, in any letter case and with blanks around it."""
    spelled = ("".join(f"[{c.upper()}{c}]" for c in word) for word in words)
    return msgspec.Meta(pattern=rf"^\s*(?:{'|'.join(spelled)})\s*$", examples=list(words))


def key_of(path: Iterable[str | int]) -> str:
    """Spell a place in a file for people, who count from 1."""
    steps = (f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".")


class TomlFormat(NamedTuple):
    """One kind of file: its type, and by the name of each key how to write it and what it means."""

    title: str
    kind: type[msgspec.Struct]
    fixes: Mapping[str, str]
    meanings: Mapping[str, str]

    def schema(self) -> dict[str, Any]:
        """Return the file's JSON Schema, as it is published for editors."""
        derived = msgspec.json.schema(self.kind)
        tables = derived["$defs"]
        for table in tables.values():
            for name, member in table["properties"].items():
                meaning = self.meanings.get(name, "").replace("\n", " ")
                member["description"] = f"{meaning} How: {self._fix(name)}.".strip()
                _drop_null(member)
        top = tables.pop(self.kind.__name__)
        dialect = "https://json-schema.org/draft/2020-12/schema"
        return {"$schema": dialect, **top, "title": self.title, "$defs": tables}

    def mistake(self, key: str, problem: str, fix: str | None = None) -> Mistake:
        """Describe a mistake at `key`. The fix is by default the usual one for that key."""
        return Mistake(key, problem, fix or self._fix(key.rpartition(".")[2].partition("[")[0]))

    def mistakes(self, table: Mapping[str, Any], checks: Checks) -> list[Mistake]:
        """List every way in which a file's content breaks the schema or one of `checks`."""
        formats = jsonschema.FormatChecker(formats=())
        for name, check in checks.items():
            formats.checks(name, raises=BadValue)(_as_format_check(check))
        base = jsonschema.Draft202012Validator
        # JSON Schema takes 1.0 for an integer, and TOML does not.
        types = base.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int)
        strict = jsonschema.validators.extend(base, type_checker=types)  # type: ignore[no-untyped-call]
        errors = strict(self.schema(), format_checker=formats).iter_errors(_as_json(table))
        by_key: dict[str, Mistake] = {}
        for error in errors:
            for mistake in self._explain(error):
                by_key.setdefault(mistake.key, mistake)
        return list(by_key.values())

    def _explain(self, error: Any) -> Iterator[Mistake]:
        """jsonschema's own message is not used: it quotes the value, which may be a secret."""
        path = list(error.absolute_path)
        if error.validator == "required":
            for name in error.validator_value:
                if name not in error.instance:
                    yield self.mistake(key_of([*path, name]), "is missing")
        elif error.validator == "additionalProperties":
            known = list(error.schema["properties"])
            for name in error.instance:
                if name not in known:
                    fix = self._instead_of(name, known, is_nested=bool(path))
                    yield Mistake(key_of([*path, name]), "is an unknown key", fix)
        elif isinstance(error.cause, BadValue):
            yield self.mistake(key_of(path), error.cause.problem, error.cause.fix)
        else:
            yield self.mistake(key_of(path), "is not valid")

    def _instead_of(self, unknown: str, known: list[str], *, is_nested: bool) -> str:
        if is_nested and unknown in self.kind.__struct_fields__:
            return "move it above the first [[table]]"
        if close := get_close_matches(unknown.lower(), known, 1):
            return f"did you mean {close[0]}?"
        return f"the keys are {', '.join(known)}"

    def _fix(self, name: str) -> str:
        return self.fixes.get(name, "see the manual")


def _as_format_check(check: Callable[[Any], object]) -> Callable[[object], bool]:
    def passes(value: object) -> bool:
        # A value of another type is reported by the schema's `type`.
        if isinstance(value, str | list):
            check(value)
        return True

    return passes


def _drop_null(member: dict[str, Any]) -> None:
    """Turn "this or null" into "this". TOML has no null, and an `anyOf` hides inner keys."""
    if member.get("default", True) is None:
        del member["default"]
    if {"type": "null"} in (choices := member.get("anyOf", ())):
        choices.remove({"type": "null"})
        if len(choices) == 1:
            member.update(member.pop("anyOf")[0])


def _as_json(value: Any, depth: int = 0) -> Any:
    """Give a value as an editor gives it to a schema: dates as text, and no member that is None."""
    if depth > 16:  # deeper than any schema here, so a wrong type is reported further up
        return None
    if isinstance(value, Mapping):
        return {key: _as_json(item, depth + 1) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_as_json(item, depth + 1) for item in value]
    return value.isoformat() if isinstance(value, date | time) else value
