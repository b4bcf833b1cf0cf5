"""owp-bundle worker"""

import json
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from typer import Argument, Option

from bundle_format.errors import UsageError
from owp_verify.cli.gate_options import GrantOption, open_gate
from owp_verify.cli.job_options import JobOption, KeysOption, open_job
from owp_verify.cli.running import say
from owp_verify.producer import worker
from owp_verify.producer.recorder import Job
from owp_verify.reports.plain import inert

app = typer.Typer()
verbs = typer.Typer(rich_markup_mode=None, no_args_is_help=True)
app.add_typer(verbs, name="worker", help="Hand a piece of work to a worker, and take its result.")

REFUSED_EXIT = 4

Folder = Annotated[Path, Argument(metavar="FOLDER", help="The worker's folder.")]
AsJson = Annotated[bool, Option("--json", help="Print one line of JSON for each piece of work.")]


@verbs.command()
def prepare(
    folder: Folder,
    goal: Annotated[str, Option(metavar="TEXT", help="What the worker is to do.")],
    job: JobOption,
    keys: KeysOption,
    context: Annotated[
        list[str] | None, Option(metavar="SLOT=FILE", help="A file to copy. Repeatable.")
    ] = None,
    grant: GrantOption = None,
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
    gate = open_gate(job, keys, grant)
    try:
        with gate.job:
            _show(worker.prepare(gate, folder, goal, files), as_json)
    except worker.Denied as denial:
        say(f"owp-bundle: {denial}")
        raise typer.Exit(REFUSED_EXIT) from None


@verbs.command()
def accept(folder: Folder, job: JobOption, keys: KeysOption, as_json: AsJson = False) -> None:
    """Check and record the worker's result. Exit 4 if it used more than its grant allows.

    \b
    Examples:
      owp-bundle worker accept task
    """
    with open_job(job, keys) as opened:
        work = worker.accept(opened, folder)
    _show(work, as_json)
    raise typer.Exit(REFUSED_EXIT if work.breaches else 0)


@verbs.command()
def inspect(
    job: JobOption,
    folder: Annotated[
        Path | None, Argument(metavar="[FOLDER]", help="Default: all work, by the ledger alone.")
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
        _show(work, as_json)
    if not found:
        say("The job has handed no work to a worker.")
    raise typer.Exit(REFUSED_EXIT if any(work.drift for work in found) else 0)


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
    print("\n".join(map(inert, lines)))
