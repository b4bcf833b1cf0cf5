"""What each key of a work order means, and how to fix a mistake in it."""

from bundle_format.toml_files import Mistakes, TomlFormat
from owp_verify.producer.orders.draft import OrderDraft
from owp_verify.trust.keys import ROLES

TABLES = ("parties", "quotas", "checks", "documents", "slots")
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
    "allow_secrets": 'list keys, as in ["checks[1].command"]',
    **{name: f"write each as a [[{name}]] table, up to 256 of them" for name in TABLES},
    **dict.fromkeys(("read_roots", "write_roots", "roots", "revert"), _ROOTS),
    **dict.fromkeys(("--read", "--write", "--withhold"), "name a folder or file, as in src"),
    **dict.fromkeys(("tools", "approval_tools"), _TOOLS),
    **dict.fromkeys(("limit", "max_bytes", "max_age_seconds"), _NUMBER),
    **dict.fromkeys(("verifiers", "max_items", "acceptances"), f"{_NUMBER}, from 1 up"),
    **dict.fromkeys(("record_content", "fresh", "text"), _SWITCH),
}
# In the order in which `order` writes the keys, each under its comment.
_MEANINGS = {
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
    "acceptances": "How many different Acceptors must accept.",
    "allow_secrets": 'Where a false alarm of the secret scan may stay, as in "checks[1].command".',
    "parties": "Who holds which role. Developers, verifiers and acceptors may be several.",
    "quotas": "Each allowed call of a matching tool costs one. The developers get equal shares.",
    "checks": "What must pass, before how many distinct Verifiers. Under its control,\n"
    "which takes roots back to the base or replaces files, the check must fail.",
    "documents": "What the agent reads: fresh for each use, no older than an age, or pinned.",
    "slots": "What may be handed to a worker. `max_bytes` is for each item; `text` demands UTF-8.",
}
ORDER_FORMAT = TomlFormat("work-order-file", OrderDraft, _FIXES, _MEANINGS)


def mistake(source: str, key: str, problem: str, fix: str | None = None) -> Mistakes:
    """Make the error for one mistake. The fix is by default the usual one for `key`."""
    return Mistakes(source, [ORDER_FORMAT.mistake(key, problem, fix)])
