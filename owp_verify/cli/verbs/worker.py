"""`owp-bundle worker`: hand a piece of work to a worker, and record its result."""

import json
import sys
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Argument, Option

from bundle_format.errors import UsageError
from owp_verify.cli.commands import App
from owp_verify.cli.job_access import open_admission, open_job
from owp_verify.cli.job_options import (
    DENIED_EXIT,
    ActingGrant,
    JobFolder,
    KeyFolder,
)
from owp_verify.cli.program import print_message
from owp_verify.producer import worker
from owp_verify.producer.job import Job
from owp_verify.reports.escaping import escape

WorkerFolder = Annotated[
    Path, Argument(metavar="FOLDER", readable=False, description="The worker's folder.")
]
AsJson = Annotated[
    bool, Option("--json", description="Print one line of JSON for each piece of work.")
]


worker_command = App()


@worker_command.callback()
def _describe() -> None:
    """Hand a piece of work to a worker, and take its result."""


@worker_command.command("prepare")
def prepare(
    *,
    folder: WorkerFolder,
    goal: Annotated[str, Option(metavar="TEXT", description="What the worker is to do.")],
    job: JobFolder,
    keys: KeyFolder,
    context: Annotated[
        list[str] | None, Option(metavar="SLOT=FILE", description="A file to copy. Repeatable.")
    ] = None,
    grant: ActingGrant = None,
    as_json: AsJson = False,
) -> None:
    """Make a folder with the task and a copy of its context. Exit 4 if the grant denies it.

    \b
    Examples:
      owp-bundle worker prepare task --goal "List the open points" --context specs=docs/design.md
    """
    files: dict[str, list[str]] = {}
    for setting in context or ():
        slot, _, file = setting.partition("=")
        if not (slot and file):
            raise UsageError(f"--context takes SLOT=FILE, not {setting}")
        files.setdefault(slot.strip(), []).append(file)
    admission = open_admission(job, keys, grant)
    try:
        with admission.job:
            _print_work(worker.prepare(admission, folder, goal, files), as_json)
    except worker.Denied as denial:
        print_message(f"owp-bundle: {denial}")
        sys.exit(DENIED_EXIT)


@worker_command.command("accept")
def accept(
    *, folder: WorkerFolder, job: JobFolder, keys: KeyFolder, as_json: AsJson = False
) -> None:
    """Check and record the worker's result. Exit 4 if it used more than its grant allows.

    \b
    Examples:
      owp-bundle worker accept task
    """
    with open_job(job, keys) as opened:
        work = worker.accept(opened, folder)
    _print_work(work, as_json)
    sys.exit(DENIED_EXIT if work.breaches else 0)


@worker_command.command("inspect")
def inspect(
    *,
    job: JobFolder,
    folder: Annotated[
        Path | None,
        Argument(
            metavar="[FOLDER]",
            readable=False,
            description="Default: all work, by the ledger alone.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the state of the work, from the ledger. Exit 4 if the folder differs from it.

    \b
    Examples:
      owp-bundle worker inspect task
    """
    with Job(job) as opened:
        found = [worker.inspect(opened, folder)] if folder else list(worker.handovers(opened))
    for work in sorted(found, key=lambda work: work.call):
        _print_work(work, as_json)
    if not found:
        print_message("The job has handed no work to a worker.")
    sys.exit(DENIED_EXIT if any(work.drift for work in found) else 0)


def _print_work(work: worker.Handover, as_json: bool) -> None:
    if as_json:
        print(json.dumps(msgspec.to_builtins(work)))
        return
    reason = f": {work.reason}" if work.reason else ""
    lines = [f"Receipt {work.call}, grant {work.grant}: {work.state}{reason}"]
    lines += [f"  context   {item.path} from {item.source}" for item in work.context]
    lines += [f"  evidence  {file.name} ({file.size} bytes)" for file in work.evidence]
    lines += [f"  differs   {problem}" for problem in work.drift]
    lines += [f"  breach    {breach}" for breach in work.breaches]
    print("\n".join(map(escape, lines)))
