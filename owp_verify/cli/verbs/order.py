"""owp-bundle order, start"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bundle_format.errors import UsageError
from owp_verify.cli.job_options import ForceOption, JobOption, KeysOption, amounts
from owp_verify.producer.orders import ControlDraft, QuotaDraft, draft_order, write_order_file
from owp_verify.producer.starting import start_job
from owp_verify.producer.workspace.change import workspace_of
from owp_verify.producer.workspace.git import is_repository
from owp_verify.reports.plain import inert

app = typer.Typer()

Many = list[str] | None


@app.command()
def order(
    workspace: Annotated[str, Argument(metavar="REPO", help="A git repository or plain folder.")],
    keys: KeysOption,
    objective: Annotated[str, Option(metavar="TEXT", help="What is to be done.")],
    check: Annotated[Many, Option(metavar="COMMAND", help="Must pass on the candidate.")] = None,
    write: Annotated[Many, Option(metavar="ROOT", help="May change. Default: all.")] = None,
    read: Annotated[Many, Option(metavar="ROOT", help="May be read. Default: the tree.")] = None,
    tool: Annotated[Many, Option(metavar="PATTERN", help="May be called. Default: any.")] = None,
    approve: Annotated[Many, Option(metavar="PATTERN", help="Needs an approval.")] = None,
    quota: Annotated[Many, Option(metavar="NAME=NUMBER", help="A limit on all calls.")] = None,
    control: Annotated[
        Many, Option(metavar="ROOT", help="The first check must fail with this reverted.")
    ] = None,
    level: Annotated[str, Option(metavar="signed|observed|imported")] = "observed",
    base: Annotated[
        str | None, Option(metavar="REVISION", help="Default: the files as they are at the start.")
    ] = None,
    deadline: Annotated[str | None, Option(metavar="TIME", help="Default: in a week.")] = None,
    record_content: Annotated[
        bool, Option("--record-content", help="Carry arguments and outputs, not just digests.")
    ] = False,
    output: Annotated[str, Option("--output", "-o", metavar="FILE")] = "work-order.toml",
    force: ForceOption = False,
) -> None:
    """Write a work order to read and edit. An option that takes a root, a pattern, a
    command or a quota can be repeated.

    \b
    Examples:
      owp-bundle order repo --keys keys --objective "Fix rounding" --check "pytest -q" --write src
    """
    given = {
        "write_roots": write,
        "read_roots": read,
        "tools": tool,
        "approval_tools": approve,
        "quotas": [QuotaDraft(*named) for named in amounts(quota).items()],
        "level": level,
        "base": base,
        "deadline": deadline,
        "record_content": record_content,
    }
    members = {name: value for name, value in given.items() if value}
    draft = draft_order(workspace, keys, objective, check or (), **members)
    if control and not draft.checks:
        raise UsageError("--control needs a --check")
    if control:
        draft.checks[0].control = ControlDraft(revert=control)
    write_order_file(draft, output, overwrite=force)
    print(inert(f"Wrote {output}; `owp-bundle start` signs it."))
    if not is_repository(Path(workspace)):
        print(inert(f"{workspace} is not the top of a git repository: every file in it counts."))
    if not check:
        print("It requires no check, so the claim `tested` will stay UNKNOWN.")


@app.command()
def start(
    work_order: Annotated[str, Argument(metavar="WORK_ORDER", help="The TOML file.")],
    job: JobOption,
    keys: KeysOption,
    grants: Annotated[bool, Option(help="Give each developer a grant named after it.")] = True,
) -> None:
    """Sign a work order as its Maintainer, and start its job.

    \b
    Examples:
      owp-bundle start work-order.toml --job job --keys keys
    """
    with start_job(work_order, job, keys, grants=grants) as started:
        base = started.order.base.commit or "the files as they stand, which are no commit"
        print(inert(f"Started {job} in {workspace_of(started)}"))
        print(f"Work order {started.order.digest}")
        print(f"Base {base}")
        print(f"Grants {', '.join(started.state.grants)}")
