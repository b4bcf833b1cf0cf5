"""owp-bundle order, start"""

from pathlib import Path

import click

from bundle_format.errors import UsageError
from owp_verify.cli.file_options import force_option
from owp_verify.cli.job_options import amounts, job_option, keys_option
from owp_verify.cli.program import PATH, Repeated, flag, option, output_option, repeated
from owp_verify.git.repository import is_repository, open_repository
from owp_verify.producer.orders import ControlDraft, QuotaDraft, draft_order, write_order_file
from owp_verify.producer.orders.terms import absent_roots
from owp_verify.producer.steps.start import start_job
from owp_verify.reports.escaping import escape


@click.command()
@click.argument("workspace", metavar="REPO", type=PATH, help="A git repository or plain folder.")
@keys_option
@option("--objective", metavar="TEXT", required=True, help="What is to be done.")
@repeated("--check", metavar="COMMAND", help="Must pass in a fresh copy of the candidate.")
@repeated("--write", metavar="ROOT", type=PATH, help="May change. Default: all.")
@repeated("--read", metavar="ROOT", type=PATH, help="May be read. Default: the tree.")
@repeated("--tool", metavar="PATTERN", help="May be called. Default: any.")
@repeated("--approve", metavar="PATTERN", help="Needs an approval.")
@repeated("--quota", metavar="NAME=NUMBER", help="A limit on all calls.")
@repeated(
    "--control", metavar="ROOT", type=PATH, help="The first check must fail with this reverted."
)
@option(
    "--level",
    metavar="signed|observed|imported",
    default="observed",
    help="The weakest record of a call that counts. A log needs imported.",
)
@option("--base", metavar="REVISION", help="Default: the files as they are at the start.")
@option("--deadline", metavar="TIME", help="Default: in a week.")
@flag("--record-content", help="Carry arguments and outputs, not just digests.")
@output_option(default="work-order.toml")
@force_option
def order_command(
    workspace: str,
    keys: str,
    objective: str,
    check: Repeated,
    write: Repeated,
    read: Repeated,
    tool: Repeated,
    approve: Repeated,
    quota: Repeated,
    control: Repeated,
    level: str,
    base: str | None,
    deadline: str | None,
    record_content: bool,
    output: str,
    force: bool,
) -> None:
    """Write a work order to read and edit. An option that takes a root, a pattern, a
    command or a quota can be repeated. A root is a folder or file, from the top of REPO.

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
    if draft.base and not _has_commit(Path(draft.workspace), draft.base):
        raise UsageError(f"--base {draft.base} is no commit in {workspace}")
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


@click.command()
@click.argument(
    "work_order", metavar="WORK_ORDER", type=PATH, help="The TOML file that `order` wrote."
)
@job_option
@keys_option
@option("--grants/--no-grants", default=True, help="Give each developer a grant named after it.")
def start_command(work_order: str, job: str, keys: str, grants: bool) -> None:
    """Sign a work order as its Maintainer, and start its job.

    \b
    Examples:
      owp-bundle start work-order.toml --job job --keys keys
    """
    with start_job(work_order, job, keys, grants=grants) as started:
        base = started.order.base.commit or "the files as they stand, which are no commit"
        print(escape(f"Started {job} in {started.workspace}"))
        print(f"Work order {started.order.digest}")
        print(f"Base {base}")
        print(f"Grants {', '.join(started.state.grants)}")
