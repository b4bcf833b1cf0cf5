"""`owp-bundle hook` with its help, `--settings` and usage errors.

An ordinary call does not come here: cli/hook_call.py answers it without loading typer.
"""

import json
import os
import sys
from typing import Annotated

from typer import Option

from owp_verify.cli.admission_options import PathRules
from owp_verify.cli.hook_call import (
    DEFAULT_DEADLINE,
    MAX_DEADLINE,
    MIN_DEADLINE,
    HookOptions,
    answer_event,
)
from owp_verify.cli.job_access import open_admission
from owp_verify.cli.job_options import (
    ActingGrant,
    JobFolder,
    KeyFolder,
)
from owp_verify.producer.clients.tool_paths import parse_path_rule
from owp_verify.producer.live.adapters.claude_code import command_hook_settings
from owp_verify.producer.live.exposed_keys import refuse_exposed_keys


def hook_command(
    *,
    job: JobFolder,
    keys: KeyFolder,
    grant: ActingGrant = None,
    path: PathRules = None,
    deadline: Annotated[
        float,
        Option(
            metavar="SECONDS",
            min=MIN_DEADLINE,
            max=MAX_DEADLINE,
            description="Block a call not judged by then.",
        ),
    ] = DEFAULT_DEADLINE,
    settings: Annotated[
        bool,
        Option("--settings", description="Print the Claude Code settings that install this hook."),
    ] = False,
) -> None:
    """Judge and record a Claude Code tool call, from the hook event on standard input.

    Exit 2 blocks the call, after a denial and after any failure. An allowed call gets no reply,
    so Claude Code's own permission prompts still apply. The key folder must not hold a
    Maintainer's, Verifier's or Acceptor's key. `owp-bundle run` needs no key folder at all.

    \b
    Examples:
      owp-bundle hook --job job --keys agent-keys --settings > claude-settings.json
      claude --settings claude-settings.json
    """
    if settings:
        _print_settings(job, keys, grant, path or [], deadline)
        return
    answer_event(HookOptions(job, keys, grant, path or [], deadline))


def _print_settings(
    job: str, keys: str, grant: str | None, rules: list[str], deadline: float
) -> None:
    """Print Claude Code settings that run this hook, with absolute paths."""
    admission = open_admission(job, keys, grant)
    with admission.job:
        refuse_exposed_keys(admission.job, keys)
    command = [os.path.abspath(sys.argv[0]), "hook", f"--grant={admission.grant_id}"]
    command += [f"--job={os.path.realpath(job)}", f"--keys={os.path.realpath(keys)}"]
    command += [f"--deadline={deadline:g}"]
    command += ["--path={}:{}={}".format(*parse_path_rule(rule)) for rule in rules]
    print(json.dumps(command_hook_settings(command, deadline), indent=2))
