"""The steps of a scripted session, in words that no client owns.

A script is a list with one item for each turn of the model: a step, or a list of steps that are
called in parallel. When the script runs out, the model says "Done."
"""

from dataclasses import dataclass, field


@dataclass
class Shell:
    """Run a command. `Shell("exit 3")` is a command that fails."""

    command: str


@dataclass
class Write:
    """Create a file with the client's own file tool. A relative path starts at the workspace."""

    path: str
    text: str = "written\n"


@dataclass
class Read:
    """Read a file. Codex has no tool for that, and runs `cat`."""

    path: str


@dataclass
class FailingCall:
    """Call a file tool so that it starts and then fails: the file at `path` does not exist.

    Claude Code and Gemini CLI read the file, and Codex patches it.
    """

    path: str = "missing.txt"


@dataclass
class SubAgent:
    """Start a sub-agent that follows its own script, and wait for it."""

    script: list


@dataclass
class Tool:
    """Call one of the client's tools by its own name. For Codex, that is a function of `tools`."""

    name: str
    arguments: dict | str = field(default_factory=dict)


@dataclass
class Text:
    """Answer with text, which ends the turn."""

    text: str = "Done."
