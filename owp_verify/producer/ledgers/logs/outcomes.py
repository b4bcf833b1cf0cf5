"""The outcomes that every log reader makes, and how two reports of one call are combined."""

from typing import Any

from owp_verify.producer.ledgers.protocol import Outcome

_EXIT_CODE_NAMES = ("exit_code", "exitCode", "returncode")
_WEIGHTS = {None: 0, "succeeded": 1, "failed": 2, "blocked": 3}


def failed(output: object = None) -> Outcome:
    """The outcome of a call that the log marks as failed."""
    return Outcome("failed", output, "the log marks it as failed")


def blocked(output: object = None) -> Outcome:
    """The outcome of a call that the client, its user or a hook did not let run."""
    return Outcome("blocked", output, "the log marks it as blocked")


def exited(code: int, output: object = None) -> Outcome:
    """The outcome of a command with this exit code."""
    if code == 0:
        return Outcome("succeeded", output)
    return Outcome("failed", output, f"exit code {code}")


def failure_in(output: Any) -> Outcome | None:
    """Find a failure that a tool reports in its result, and not by raising an error."""
    if not isinstance(output, dict):
        return None
    for name in _EXIT_CODE_NAMES:
        if type(code := output.get(name)) is int and 0 < abs(code) < 1 << 32:
            return exited(code, output)
    has_error = output.get("isError") or output.get("is_error") or output.get("error")
    if has_error or output.get("success") is False or output.get("status") == "error":
        return failed(output)
    return None


def combined(first: Outcome | None, second: Outcome | None) -> Outcome | None:
    """Combine two reports of one attempt. It succeeded only if neither says otherwise."""
    if first is None or second is None:
        return first or second
    output = first.output if second.output is None else second.output
    if {first.status, second.status} == {"succeeded", "blocked"}:
        return failed(output)  # some of it ran, so it was not blocked
    worse = max(second, first, key=lambda outcome: _WEIGHTS[outcome.status])
    return Outcome(worse.status, output, worse.reason)
