"""owp-bundle worker"""

import json
import sys
from pathlib import Path

import click
import msgspec

from bundle_format.errors import UsageError
from owp_verify.cli.admission_options import open_gate
from owp_verify.cli.job_options import DENIED_EXIT, grant_option, job_option, keys_option, open_job
from owp_verify.cli.program import OrderedGroup, Repeated, flag, option, print_message, repeated
from owp_verify.producer import worker
from owp_verify.producer.job import Job
from owp_verify.reports.escaping import escape

folder_argument = click.argument(
    "folder", metavar="FOLDER", type=click.Path(path_type=Path), help="The worker's folder."
)
json_option = flag("--json", "as_json", help="Print one line of JSON for each piece of work.")


@click.group(cls=OrderedGroup)
def worker_command() -> None:
    """Hand a piece of work to a worker, and take its result."""


@worker_command.command()
@folder_argument
@option("--goal", metavar="TEXT", required=True, help="What the worker is to do.")
@job_option
@keys_option
@repeated("--context", metavar="SLOT=FILE", help="A file to copy. Repeatable.")
@grant_option
@json_option
def prepare(
    folder: Path,
    goal: str,
    job: str,
    keys: str,
    context: Repeated,
    grant: str | None,
    as_json: bool,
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
    gate = open_gate(job, keys, grant)
    try:
        with gate.job:
            _show(worker.prepare(gate, folder, goal, files), as_json)
    except worker.Denied as denial:
        print_message(f"owp-bundle: {denial}")
        sys.exit(DENIED_EXIT)


@worker_command.command()
@folder_argument
@job_option
@keys_option
@json_option
def accept(folder: Path, job: str, keys: str, as_json: bool) -> None:
    """Check and record the worker's result. Exit 4 if it used more than its grant allows.

    \b
    Examples:
      owp-bundle worker accept task
    """
    with open_job(job, keys) as opened:
        work = worker.accept(opened, folder)
    _show(work, as_json)
    sys.exit(DENIED_EXIT if work.breaches else 0)


@worker_command.command()
@job_option
@click.argument(
    "folder",
    metavar="[FOLDER]",
    type=click.Path(path_type=Path),
    required=False,
    help="Default: all work, by the ledger alone.",
)
@json_option
def inspect(job: str, folder: Path | None, as_json: bool) -> None:
    """Show the state of the work, from the ledger. Exit 4 if the folder differs from it.

    \b
    Examples:
      owp-bundle worker inspect task
    """
    with Job(job) as opened:
        found = [worker.inspect(opened, folder)] if folder else list(worker.handovers(opened))
    for work in sorted(found, key=lambda work: work.call):
        _show(work, as_json)
    if not found:
        print_message("The job has handed no work to a worker.")
    sys.exit(DENIED_EXIT if any(work.drift for work in found) else 0)


def _show(work: worker.Handover, as_json: bool) -> None:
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
