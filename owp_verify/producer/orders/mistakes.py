"""A mistake in a work order, told by its key and its fix."""

import re
from difflib import get_close_matches

import msgspec

from bundle_format.errors import UsageError
from owp_verify.producer.orders import draft
from owp_verify.trust.keys import ROLES

_ROOTS = 'list folders or files, as in ["src", "README.md"]; "." is the whole tree'
_TOOLS = 'list names, each with at most one * at its end, as in ["Read", "mcp__github__*"]'
_NUMBER = "write a whole number, without quotes"
_SWITCH = "write true or false, without quotes"
_FIXES = {
    "objective": "say in quotes what is to be done",
    "workspace": 'name the repository or folder, as in workspace = "../repo"',
    "repository": "give any label in quotes, or leave it out",
    "base": "give a git revision in quotes, or leave it out",
    "deadline": "write it as deadline = 2027-01-31T12:00:00Z",
    "level": 'write "signed", "observed" or "imported"',
    "role": f"write one of {', '.join(ROLES)}",
    "key": "give the public key, or the path of its .pub file, in quotes",
    "name": "use up to 64 letters, digits, dots, dashes and underscores, in quotes",
    "names": 'give one name, with at most one * at its end, as in "docs/*"',
    "command": 'write a shell command in quotes, or a list such as ["pytest", "-q"]',
    "control": 'write it as control = { revert = ["src"] }',
    "replace": 'write it as [{ path = "src/a.py", content = "" }]',
    "path": 'name a file inside the tree, as in "src/a.py"',
    "content": "give the file's text in quotes, up to 65,536 characters",
    "sha256": "give the 64 hexadecimal digits of the document's SHA-256",
    "extensions": 'list them, as in [".md", ".txt"]',
    **dict.fromkeys(("read_roots", "write_roots", "roots", "revert"), _ROOTS),
    **dict.fromkeys(("--read", "--write", "--withhold"), "name a folder or file, as in src"),
    **dict.fromkeys(("tools", "approval_tools"), _TOOLS),
    **dict.fromkeys(("limit", "max_bytes", "max_age_seconds"), _NUMBER),
    **dict.fromkeys(("verifiers", "max_items"), f"{_NUMBER}, from 1 up"),
    **dict.fromkeys(("record_content", "fresh", "text"), _SWITCH),
}
_TABLES: dict[str, type[msgspec.Struct]] = {
    "": draft.OrderDraft,
    "parties": draft.PartyDraft,
    "quotas": draft.QuotaDraft,
    "checks": draft.CheckDraft,
    "control": draft.ControlDraft,
    "replace": draft.ReplacementDraft,
    "documents": draft.DocumentDraft,
    "slots": draft.SlotDraft,
}


def mistake(source: str, key: str, problem: str, fix: str | None = None) -> UsageError:
    """`key` counts from 0, as in `checks[0].name`; people count from 1."""
    name = _last_name(key)
    fix = fix or _FIXES.get(name) or f"write each as a [[{name}]] table, up to 256 of them"
    shown = re.sub(r"\[(\d+)\]", lambda index: f"[{int(index[1]) + 1}]", key)
    return UsageError(f"{source}: {shown} {problem}; {fix}")


def explained(source: str, error: msgspec.ValidationError) -> UsageError:
    said, _, place = str(error).partition(" - at `$.")
    key = place.removesuffix("`")
    if member := re.fullmatch(r"Object (missing required|contains unknown) field `(.*)`", said):
        whole = f"{key}.{member[2]}".lstrip(".")
        if member[1] == "missing required":
            return mistake(source, whole, "is missing")
        return mistake(source, whole, "is no key here", _instead_of(member[2], _last_name(key)))
    return mistake(source, key, "is not valid")


def _instead_of(unknown: str, table: str) -> str:
    known = _TABLES[table].__struct_fields__
    if table and unknown in draft.OrderDraft.__struct_fields__:
        return "move it above the first [[table]]"
    if close := get_close_matches(unknown.lower(), known, 1):
        return f"did you mean {close[0]}?"
    return f"the keys are {', '.join(known)}"


def _last_name(key: str) -> str:
    return key.rpartition(".")[2].partition("[")[0]
