"""owp-bundle hook"""

import json
import os
import sys
from threading import Timer

import click

from bundle_format.errors import UsageError
from owp_verify.cli.admission_options import open_gate, path_rules_option
from owp_verify.cli.bundle import BLOCK_EXIT
from owp_verify.cli.job_options import grant_option, job_option, keys_option
from owp_verify.cli.program import Repeated, flag, option, print_message
from owp_verify.producer.live import hook
from owp_verify.producer.live.tool_paths import parse_path_rule


@click.command()
@job_option
@keys_option
@grant_option
@path_rules_option
@option(
    "--deadline",
    metavar="SECONDS",
    type=click.FloatRange(min=0.1, max=3600),
    default=45,
    help="Block a call not judged by then.",
)
@flag("--settings", help="Print the Claude Code settings that install this hook.")
def hook_command(
    job: str, keys: str, grant: str | None, path: Repeated, deadline: float, settings: bool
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
        print_message(f"owp-bundle: {refusal}")
        sys.exit(BLOCK_EXIT)


def _give_up(deadline: float) -> None:
    try:
        print_message(
            f"owp-bundle: no answer within {deadline:g} s; another process may hold the ledger"
        )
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
