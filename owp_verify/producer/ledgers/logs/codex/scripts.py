"""Turns a call of Codex's `exec` tool into the calls that its script made.

The script only wraps those calls, so it does not count itself. Most of them have an event in the
rollout. One that was blocked, failed early or is still running has none, and shows only in the
script's text.
"""

from collections.abc import Iterator

from msgspec import structs

from owp_verify.producer.clients import CODEX
from owp_verify.producer.clients.codex import PATCH_TOOL
from owp_verify.producer.clients.tool_paths import patch_paths, summarize_call
from owp_verify.producer.ledgers.logs.codex.javascript import CallSite, call_sites
from owp_verify.producer.ledgers.logs.codex.outputs import output_outcome
from owp_verify.producer.ledgers.logs.outcomes import exited
from owp_verify.producer.ledgers.protocol import Call, Outcome
from owp_verify.producer.ledgers.text.json_text import as_list, as_object, as_text, structured

_SITES_COMPARED = 64


class Script:
    """One call of `exec`, from its start until its last output."""

    def __init__(self, wrapper: Call) -> None:
        self._wrapper = wrapper
        self._sites = dict(enumerate(call_sites(str(wrapper.arguments))))  # those with no event yet
        self._size = len(self._sites)
        self._has_failed_call = False

    def claim(self, event: Call, *, exactly: bool) -> bool:
        """Match the event's call with a place in the script, if there is one.

        `exactly` also compares the arguments, which tells parallel scripts apart.
        """
        for (number, site), _ in zip(self._sites.items(), range(_SITES_COMPARED), strict=False):
            if _is_same_call(site, event) if exactly else _may_be_same_call(site, event):
                del self._sites[number]
                named = self._call_at(number, site)
                # A fork can copy the script without its events, and has to give the same call.
                event.id, event.identity = named.id, named.identity
                event.tool = site.tool or event.tool
                event.arguments = site.arguments if exactly else event.arguments
                self._has_failed_call |= bool(event.outcome and event.outcome.status != "succeeded")
                return True
        return False

    def calls_without_event(self, outcome: Outcome | None) -> Iterator[Call]:
        """Yield what the events have not told, given the outcome of the whole script."""
        sites, has_completed = self._sites, outcome is not None and outcome.status == "succeeded"
        is_certain = all(site.is_certain for site in sites.values())
        if not sites and self._size and (outcome is None or has_completed or self._has_failed_call):
            return
        if len(sites) == 1 and is_certain and not (self._has_failed_call and not has_completed):
            call = self._call_at(*next(iter(sites.items())))
            call.outcome = self._printed(call.tool, outcome) if has_completed else outcome
            yield call
        elif sites and is_certain and has_completed:
            for number, site in sites.items():
                yield structs.replace(self._call_at(number, site), outcome=Outcome(None))
        else:
            yield self._as_one_call(outcome)

    def blocked_call(self) -> Call:
        """Return the call at which a hook stopped the script, or the script if that is unclear."""
        only_site = self._size == 1 and self._sites[0].tool
        return self._call_at(0, self._sites[0]) if only_site else self._wrapper

    def _call_at(self, number: int, site: CallSite) -> Call:
        wrapper = self._wrapper
        return structs.replace(
            wrapper,
            tool=site.tool,
            arguments=site.arguments,
            arguments_missing=site.arguments is None,
            id=f"{number}#{wrapper.id}",
            identity=wrapper.identity and f"{number}#{wrapper.identity}",
        )

    def _printed(self, tool: str, outcome: Outcome | None) -> Outcome:
        """Read the outcome of a script's only call from what the script printed."""
        output = outcome.output if outcome else None
        items = as_list(output)
        if self._size != 1 or len(items) != 2:  # the header, and one thing printed
            return Outcome(None, output)
        text = as_text(as_object(items[1]).get("text"))
        if tool in CODEX.shells:
            code = as_object(structured(text)).get("exit_code")
            return exited(code, output) if type(code) is int else Outcome(None, output)
        return Outcome("failed" if output_outcome(tool, text).status == "failed" else None, output)

    def _as_one_call(self, outcome: Outcome | None) -> Call:
        """Count the script itself, with all its paths, where the log does not show what it ran."""
        call = structs.replace(self._wrapper, outcome=outcome)
        reads, writes = list[str](), list[str]()
        for site in self._sites.values():
            is_missing = site.arguments is None
            summary = summarize_call(site.tool, site.arguments, (), CODEX, is_missing=is_missing)
            reads += summary.paths.reads
            writes += summary.paths.writes
            call.arguments_missing |= not summary.paths_known
        call.reads, call.writes = reads, writes
        if outcome and self._sites and outcome.status == "succeeded":
            call.outcome = Outcome(None, outcome.output)
        elif outcome and len(self._sites) > 1 and outcome.status == "blocked":
            call.outcome = Outcome("failed", outcome.output, "one of its calls was blocked")
        return call


def command_of(arguments: object) -> str | None:
    """Return the text of a call's command. An event has it as the last word of `sh -c TEXT`."""
    command = as_object(arguments).get("cmd") or as_object(arguments).get("command")
    return as_text(command[-1] if isinstance(command, list) and command else command)


def _may_be_same_call(site: CallSite, event: Call) -> bool:
    if site.tool in CODEX.shells - {"write_stdin"}:
        # Codex applies a patch itself when a command asks for that, and logs only the patch.
        is_patch = event.tool == PATCH_TOOL and PATCH_TOOL in str(site.arguments)
        return is_patch or event.tool in CODEX.shells
    # Some of Codex's own tools, such as `list_mcp_resources`, are logged as an MCP server's.
    name = event.tool.replace("-", "_")
    return site.tool in ("", name) or (name.startswith("mcp__") and name.endswith(f"__{site.tool}"))


def _is_same_call(site: CallSite, event: Call) -> bool:
    if site.arguments is None or not _may_be_same_call(site, event):
        return False
    if event.tool == PATCH_TOOL:
        paths = patch_paths(command_of(site.arguments) or str(site.arguments))
        return bool(paths) and any(path.endswith(paths[0]) for path in event.writes)
    if event.tool in CODEX.shells:
        return command_of(event.arguments) == command_of(site.arguments)
    return site.arguments == event.arguments
