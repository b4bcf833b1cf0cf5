"""`owp-bundle order` and `start`: write a work order, then sign it and start its job."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bundle_format.errors import UsageError
from bundle_format.wire import open_v2
from bundle_format.wire.open_order import WorkOrder
from owp_verify.cli.file_options import (
    Force,
    check_output,
)
from owp_verify.cli.job_options import (
    KeyFolder,
    OptionalJobFolder,
    amounts,
)
from owp_verify.git.repository import is_repository, open_repository
from owp_verify.producer.job import Job
from owp_verify.producer.job.files import new_file
from owp_verify.producer.orders import ControlDraft, QuotaDraft, draft_order, write_order_file
from owp_verify.producer.orders.signed import SignedOrder, is_signed_order
from owp_verify.producer.orders.terms import absent_roots
from owp_verify.producer.steps.start import relocate_job, sign_order, start_job, start_signed
from owp_verify.reports.escaping import escape


def order_command(
    *,
    workspace: Annotated[
        str, Argument(metavar="REPO", description="A git repository or plain folder.")
    ],
    keys: KeyFolder,
    objective: Annotated[str, Option(metavar="TEXT", description="What is to be done.")],
    check: Annotated[
        list[str] | None,
        Option(metavar="COMMAND", description="Must pass in a fresh copy of the candidate."),
    ] = None,
    write: Annotated[
        list[str] | None, Option(metavar="ROOT", description="May change. Default: all.")
    ] = None,
    read: Annotated[
        list[str] | None, Option(metavar="ROOT", description="May be read. Default: the tree.")
    ] = None,
    tool: Annotated[
        list[str] | None, Option(metavar="PATTERN", description="May be called. Default: any.")
    ] = None,
    approve: Annotated[
        list[str] | None, Option(metavar="PATTERN", description="Needs an approval.")
    ] = None,
    quota: Annotated[
        list[str] | None, Option(metavar="NAME=NUMBER", description="A limit on all calls.")
    ] = None,
    control: Annotated[
        list[str] | None,
        Option(metavar="ROOT", description="The first check must fail with this reverted."),
    ] = None,
    acceptances: Annotated[
        int,
        Option(metavar="N", min=1, description="How many of the Acceptors in KEYS must accept."),
    ] = 1,
    level: Annotated[
        str,
        Option(
            metavar="signed|observed|imported",
            description="The weakest record of a call that counts. A log needs imported.",
        ),
    ] = "observed",
    base: Annotated[
        str | None,
        Option(metavar="REVISION", description="Default: the files as they are at the start."),
    ] = None,
    deadline: Annotated[
        str | None, Option(metavar="TIME", description="Default: in a week.")
    ] = None,
    record_content: Annotated[
        bool,
        Option("--record-content", description="Carry arguments and outputs, not just digests."),
    ] = False,
    allow_secret: Annotated[
        list[str] | None,
        Option(
            metavar="KEY",
            description="Let a false alarm of the secret scan stay, such as checks[1].command.",
        ),
    ] = None,
    output: Annotated[str, Option("--output", "-o", metavar="FILE")] = "work-order.toml",
    force: Force = False,
) -> None:
    """Write a work order to read and edit.

    An option that takes a root, a pattern, a command or a quota can be repeated. A root is a
    folder or file, from the top of REPO.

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
        "acceptances": acceptances,
        "level": level,
        "base": base,
        "deadline": deadline,
        "record_content": record_content,
        "allow_secrets": allow_secret,
    }
    members = {name: value for name, value in given.items() if value}
    draft = draft_order(workspace, keys, objective, check or (), **members)
    if control and not draft.checks:
        raise UsageError("--control needs a --check")
    if control:
        draft.checks[0].control = ControlDraft(revert=control)
    if draft.base and not _has_commit(Path(draft.workspace), draft.base):
        raise UsageError(f"--base {draft.base} is not a commit in {workspace}")
    absent = absent_roots(Path(workspace), [*(write or ()), *(read or ()), *(control or ())])
    write_order_file(draft, output, overwrite=force)
    print(escape(f"Wrote {output}; `owp-bundle start` signs it."))
    if not is_repository(Path(workspace)):
        print(escape(f"{workspace} is not the top of a git repository: every file in it counts."))
    if absent:
        print(escape(f"Not in {workspace} yet, so check the spelling: {', '.join(absent)}"))
    if not check:
        print("It requires no check, so the claim `tested` will stay UNKNOWN.")


def _has_commit(root: Path, revision: str) -> bool:
    if not is_repository(root):
        return False
    with open_repository(root) as repository:
        return repository.resolve(revision) is not None


def start_command(
    *,
    work_order: Annotated[
        str | None,
        Argument(
            metavar="WORK_ORDER",
            description="What `order` or --sign-only wrote.",
        ),
    ] = None,
    job: OptionalJobFolder = None,
    keys: KeyFolder,
    grants: Annotated[
        bool,
        Option("--grants/--no-grants", description="Give each developer a grant named after it."),
    ] = True,
    after: Annotated[
        str | None,
        Option(metavar="BUNDLE", description="Start the next round of the job in this bundle."),
    ] = None,
    sign_only: Annotated[
        bool, Option("--sign-only", description="Write the signed order, to start it elsewhere.")
    ] = False,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", description="With --sign-only.")
    ] = "work-order.json",
    force: Force = False,
    workspace: Annotated[
        str | None, Option(metavar="FOLDER", description="For a signed order: where to work.")
    ] = None,
    relocate: Annotated[
        str | None,
        Option(metavar="FOLDER", description="Start nothing; say where JOB's workspace is now."),
    ] = None,
) -> None:
    """Sign a work order as its Maintainer, and start its job.

    \b
    Examples:
      owp-bundle start work-order.toml --job job --keys keys
      owp-bundle start work-order.toml --after job.owp.tar --job job-2 --keys keys
      owp-bundle start work-order.toml --sign-only -o work-order.json --keys keys
      owp-bundle start work-order.json --workspace repo --job job --keys keys
      owp-bundle start --relocate renamed-repo --job job --keys keys
    """
    if (work_order is None) == (relocate is None):
        raise UsageError("name either a WORK_ORDER to start, or a folder with --relocate")
    is_signed = work_order is not None and is_signed_order(work_order)
    if is_signed and (sign_only or workspace is None):
        raise UsageError(f"{work_order} is signed already; to start it, name a --workspace")
    if workspace is not None and not is_signed:
        raise UsageError("--workspace is for a signed order; a TOML file names its own")
    if sign_only and work_order:
        check_output(output, force)
        signed = sign_order(work_order, keys, after=after)
        with new_file(Path(output), overwrite=force) as file:
            file.write(signed)
        print(escape(f"Wrote {output}; `owp-bundle start {output} --workspace FOLDER` starts it."))
        _print_overrides(SignedOrder.read(output).work_order)
    elif job is None:
        raise UsageError("name the job's folder with --job, or in OWP_JOB")
    elif work_order is None:
        with Job(job) as moved:
            relocate_job(moved, relocate or ".", keys)
            print(escape(f"{job} now works in {moved.workspace}"))
    elif workspace is None:
        _print_start(start_job(work_order, job, keys, grants=grants, after=after))
    else:
        _print_start(start_signed(work_order, workspace, job, keys, grants=grants, after=after))


def _print_start(job: Job) -> None:
    with job:
        print(escape(f"Started {job.folder} in {job.workspace}"))
        print(f"Work order {job.order.digest}")
        print(f"Base {job.order.base.commit or 'the files as they stand, which are no commit'}")
        print(f"Grants {', '.join(job.state.grants)}")
        _print_overrides(job.order)


def _print_overrides(order: WorkOrder) -> None:
    if isinstance(order, open_v2.WorkOrder) and order.previous and order.previous.overrides:
        codes = ", ".join(order.previous.overrides)
        print(f"The order goes on in spite of these findings of the round before: {codes}")
