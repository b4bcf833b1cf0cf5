"""Answer one call of `owp-bundle hook` without loading typer or rich.

The hook runs twice for each tool call, and importing typer would double its time. So the plain
form of its command line is read here. Anything else (help, `--settings`, a mistake) goes to
cli/verbs/hook.py, which declares the same options for typer.
"""

import json
import os
import sys
from threading import Timer
from typing import NamedTuple

from bundle_format.errors import UsageError
from owp_verify.cli import BLOCK_EXIT
from owp_verify.cli.job_access import open_admission
from owp_verify.cli.program import print_message
from owp_verify.producer.clients.tool_paths import parse_path_rule
from owp_verify.producer.live.adapters import sender_of
from owp_verify.producer.live.events import Kind, parse_event
from owp_verify.producer.live.exposed_keys import refuse_exposed_keys
from owp_verify.producer.live.hook import Hook

MIN_DEADLINE, DEFAULT_DEADLINE, MAX_DEADLINE = 0.1, 45, 3600  # seconds


class HookOptions(NamedTuple):
    """The options of one hook call."""

    job: str
    keys: str
    grant: str | None
    path_rules: list[str]
    deadline: float


def parse_plain_call(arguments: list[str]) -> HookOptions | None:
    """Read the arguments after `hook`. Return None if typer has to handle them."""
    given: dict[str, str] = {}
    rules = []
    words = iter(arguments)
    for word in words:
        name, equals, attached = word.partition("=")
        if not (value := attached if equals else next(words, "")):
            return None
        if name == "--path":
            rules.append(value)
        elif name in ("--job", "--keys", "--grant", "--deadline") and name not in given:
            given[name] = value
        else:
            return None
    job = given.get("--job") or os.environ.get("OWP_JOB")
    keys = given.get("--keys") or os.environ.get("OWP_KEYS")
    try:
        deadline = float(given.get("--deadline", DEFAULT_DEADLINE))
    except ValueError:
        return None
    if not (job and keys and MIN_DEADLINE <= deadline <= MAX_DEADLINE):
        return None
    return HookOptions(job, keys, given.get("--grant"), rules, deadline)


def answer_event(options: HookOptions) -> None:
    """Judge and record the event on standard input. Exit with 2 to block the call."""
    job, keys, grant, rules, deadline = options
    watchdog = Timer(deadline, _give_up, [deadline])
    watchdog.daemon = True
    watchdog.start()
    event = None
    try:
        if sys.stdin.isatty():
            raise UsageError("Claude Code runs this command; --settings prints how to install it")
        event = parse_event(sys.stdin.buffer.read())
        adapter, admission = sender_of(event), open_admission(job, keys, grant)
        with admission.job:
            refuse_exposed_keys(admission.job, keys)
            hook = Hook(admission, adapter, os.environ, [parse_path_rule(rule) for rule in rules])
            refusal = hook.handle(event)
    except (UsageError, OSError) as error:
        refusal = f"not recorded: {error}"
    except BaseException as error:
        refusal = f"not recorded, after a fault of the tool: {error!r}"
    watchdog.cancel()
    if refusal:
        if event and event.kind in (Kind.CALL, Kind.PROMPT):
            # Without this reply, Claude Code shows the agent the hook's command line.
            print(json.dumps(sender_of(event).denial(event, f"owp-bundle: {refusal}")))
        print_message(f"owp-bundle: {refusal}")
        sys.exit(BLOCK_EXIT)


def _give_up(deadline: float) -> None:
    """Block the call at the deadline. Claude Code would let it run if the hook timed out."""
    try:
        print_message(
            f"owp-bundle: no answer within {deadline:g} s; another process may hold the ledger"
        )
    finally:
        os._exit(BLOCK_EXIT)
