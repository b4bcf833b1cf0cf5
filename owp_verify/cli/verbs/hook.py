"""owp-bundle hook"""

import json
import os
import sys
from threading import Timer
from typing import Annotated

import typer
from typer import Option

from bundle_format.errors import UsageError
from owp_verify.cli.gate_options import GrantOption, PathRulesOption, open_gate
from owp_verify.cli.job_options import JobOption, KeysOption
from owp_verify.cli.running import say
from owp_verify.producer.attachments import hook
from owp_verify.producer.tool_paths import parse_path_rule

app = typer.Typer()

BLOCK_EXIT = 2  # Claude Code lets the call run after any other code


@app.command("hook")
def hook_command(
    job: JobOption,
    keys: KeysOption,
    grant: GrantOption = None,
    path: PathRulesOption = None,
    deadline: Annotated[
        float, Option(metavar="SECONDS", min=0.1, max=3600, help="Block a call not judged by then.")
    ] = 45,
    settings: Annotated[
        bool, Option("--settings", help="Print the Claude Code settings that install this hook.")
    ] = False,
) -> None:
    """Judge and record a Claude Code tool call, from the hook event on standard input.

    Exit 2 blocks the call, after a denial and after any failure. An allowed call gets no reply,
    so Claude Code's own permission prompts still apply.

    \b
    Examples:
      owp-bundle hook --job job --keys keys --settings > claude-settings.json
      claude --settings claude-settings.json
    """
    if settings:
        _print_settings(job, keys, grant, path or [], deadline)
        return
    watchdog = Timer(deadline, _give_up, [deadline])
    watchdog.daemon = True
    watchdog.start()
    try:
        if sys.stdin.isatty():
            raise UsageError("Claude Code runs this command; --settings prints how to install it")
        event = hook.parse_event(sys.stdin.buffer.read())
        gate = open_gate(job, keys, grant)
        with gate.job:
            refusal = hook.handle(gate, event, [parse_path_rule(rule) for rule in path or ()])
    except (UsageError, OSError) as error:
        refusal = f"not recorded: {error}"
    except BaseException as error:
        refusal = f"not recorded, after a fault of the tool: {error!r}"
    watchdog.cancel()
    if refusal:
        say(f"owp-bundle: {refusal}")
        raise typer.Exit(BLOCK_EXIT)


def _give_up(deadline: float) -> None:
    try:
        say(f"owp-bundle: no answer within {deadline:g} s; another process may hold the ledger")
    finally:
        os._exit(BLOCK_EXIT)


def _print_settings(
    job: str, keys: str, grant: str | None, rules: list[str], deadline: float
) -> None:
    gate = open_gate(job, keys, grant)
    command = [os.path.abspath(sys.argv[0]), "hook", f"--grant={gate.grant_id}"]
    command += [f"--job={os.path.realpath(job)}", f"--keys={os.path.realpath(keys)}"]
    command += [f"--deadline={deadline:g}"]
    command += ["--path={}:{}={}".format(*parse_path_rule(rule)) for rule in rules]
    print(json.dumps(hook.settings(command, deadline), indent=2))
