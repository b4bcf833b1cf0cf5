"""owp-bundle delegate, revoke, ask, outcome, read, approve"""

import json
import os
import sys
from hashlib import file_digest
from pathlib import Path
from typing import get_args

import click

from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.signing import Signer
from bundle_format.wire.open_order import ROOT_GRANT
from bundle_format.wire.open_receipts import Status
from owp_verify.cli.job_options import (
    amounts,
    confirm,
    job_option,
    keys_option,
    open_job,
    signer_for,
    yes_option,
)
from owp_verify.cli.running import PATH, Many, flag, option, repeated, say
from owp_verify.producer.paths import resolved_path, resolved_paths
from owp_verify.producer.recorder import Answer, Job

DENIED_EXIT = 4


grant_option = option("--grant", metavar="GRANT", help="Default: the only developer's.")
receipt_argument = click.argument(
    "call", metavar="RECEIPT", type=click.IntRange(1, 2**53), help="As `ask` printed it."
)
arguments_option = option(
    "--arguments", metavar="JSON", help="The call's arguments; - reads standard input."
)


@click.command()
@click.argument("holder", metavar="DEVELOPER")
@job_option
@keys_option
@option("--grant", metavar="NAME", help="Default: its holder's.")
@option("--parent", metavar="GRANT", default=ROOT_GRANT, help="Its holder signs.")
@repeated("--tool", metavar="PATTERN", help="May be called. Repeatable.")
@repeated("--read", metavar="ROOT", type=PATH, help="May be read. Repeatable.")
@repeated("--write", metavar="ROOT", type=PATH, help="May be written. Repeatable.")
@flag("--read-only", help="No write root at all.")
@repeated("--quota", metavar="NAME=NUMBER", help="Reserved from the parent's. Repeatable.")
@option("--expires", metavar="TIME", help="No call is allowed after it.")
@option("--may-delegate/--no-may-delegate", default=True, help="Whether it can be handed on.")
def delegate_command(
    holder: str,
    job: str,
    keys: str,
    grant: str | None,
    parent: str,
    tool: Many,
    read: Many,
    write: Many,
    read_only: bool,
    quota: Many,
    expires: str | None,
    may_delegate: bool,
) -> None:
    """Hand on a part of a grant. What you do not narrow is all that the parent has left.

    \b
    Examples:
      owp-bundle delegate developer-2 --grant docs --parent developer --write docs --quota calls=20
    """
    from owp_verify.producer.orders.terms import tidy_root
    from owp_verify.trust_file import parse_time

    if read_only and write:
        raise UsageError("--read-only and --write contradict each other")
    with open_job(job, keys) as opened:
        root, limits = Path(_workspace(opened)), amounts(quota)
        for name in limits.keys() - {known.name for known in opened.order.quotas}:
            raise UsageError(f"the work order has no quota {name}")
        writes = write and [tidy_root(given, root, "delegate", "--write") for given in write]
        answer = opened.delegate(
            _holder(opened, keys, parent),
            holder,
            grant=grant,
            parent=parent,
            tools=tool,
            read_roots=read and [tidy_root(given, root, "delegate", "--read") for given in read],
            write_roots=[] if read_only else writes,
            quotas=limits,
            expires_at=parse_time(expires, "--expires"),
            may_delegate=may_delegate,
        )
    _report(answer)


@click.command()
@click.argument("grant", metavar="GRANT")
@job_option
@keys_option
@option(
    "--as",
    "party",
    metavar="PARTY",
    default="manager",
    help="The Manager, or the holder of its parent.",
)
def revoke_command(grant: str, job: str, keys: str, party: str) -> None:
    """Revoke a grant, and all that were delegated from it."""
    with open_job(job, keys) as opened:
        _report(opened.revoke(signer_for(opened, keys, party), grant))


@click.command()
@click.argument("tool", metavar="TOOL")
@job_option
@keys_option
@arguments_option
@repeated("--read", metavar="PATH", type=PATH, help="From the current folder.")
@repeated("--write", metavar="PATH", type=PATH, help="From the current folder.")
@grant_option
@flag("--signed", help="Sign as the grant's holder, even if the level needs none.")
def ask_command(
    tool: str,
    job: str,
    keys: str,
    arguments: str | None,
    read: Many,
    write: Many,
    grant: str | None,
    signed: bool,
) -> None:
    """Record whether a call may go ahead, and print the receipt's number. A denial exits with 4.

    \b
    Examples:
      call=$(owp-bundle ask edit --write src/app.py) && edit src/app.py
    """
    value = _json(arguments)
    with open_job(job, keys) as opened:
        agent = None
        if signed or opened.order.level == "signed":
            if grant is None and len(opened.terms.developers) > 1:
                raise UsageError("the job has several developers; say which --grant acts")
            agent = _holder(opened, keys, grant or min(opened.terms.developers))
        root = _workspace(opened)
        reads, writes = (
            [path for given in paths or () for path in resolved_paths(given, os.getcwd(), root)]
            for paths in (read, write)
        )
        _report(opened.ask(tool, value, reads=reads, writes=writes, grant=grant, agent=agent))


@click.command()
@receipt_argument
@job_option
@keys_option
@option("--status", type=click.Choice(get_args(Status)), default="succeeded")
@option("--reason", metavar="TEXT", help="Unless it succeeded.")
@option("--result", metavar="FILE", type=PATH, help="The call's output; - reads standard input.")
@repeated("--evidence", metavar="FILE", type=PATH, help="Goes into the bundle.")
def outcome_command(
    call: int,
    job: str,
    keys: str,
    status: Status,
    reason: str | None,
    result: str | None,
    evidence: Many,
) -> None:
    """Record how an allowed call ended."""
    if status != "succeeded" and not reason:
        raise UsageError(f"say with --reason why the call {status}")
    files = {Path(file).name: Path(file) for file in evidence or ()}
    if len(files) < len(set(evidence or ())):
        raise UsageError("two files of --evidence have the same name")
    output = None if result is None else _content(result)
    with open_job(job, keys) as opened:
        _report(opened.record_outcome(call, status, output=output, reason=reason, evidence=files))


@click.command()
@click.argument("file", metavar="FILE", type=PATH)
@job_option
@keys_option
@option("--name", metavar="NAME", help="What FILE is a copy of. Default: it is itself.")
@option("--revision", metavar="TEXT", help="Its version, as its source names it.")
@option("--observed-at", metavar="TIME", help="When it was fetched. Default: now.")
@flag("--keep", help="Put its content into the bundle.")
@grant_option
def read_command(
    file: str,
    job: str,
    keys: str,
    name: str | None,
    revision: str | None,
    observed_at: str | None,
    keep: bool,
    grant: str | None,
) -> None:
    """Record whether the agent may use a document. A denial exits with 4.

    \b
    Examples:
      owp-bundle read docs/policy.md
      owp-bundle read /tmp/page.html --name wiki/refunds --revision 41
    """
    from owp_verify.trust_file import parse_time

    with open_job(job, keys) as opened:
        root = _workspace(opened)
        path = resolved_path(file, os.getcwd(), root)
        content: bytes | tuple[str, int]
        if keep or opened.order.record_content:
            content = _content(file)
        else:
            with open(file, "rb") as source:
                content = file_digest(source, "sha256").hexdigest(), source.tell()
        answer = opened.record_read(
            name or path,
            content,
            revision=revision,
            observed_at=parse_time(observed_at, "--observed-at"),
            # A named copy outside the tree is the document; where it was saved does not matter.
            path=None if name and path.startswith("/") else path,
            grant=grant,
            keep=keep or None,
        )
    _report(answer)


@click.command()
@receipt_argument
@job_option
@keys_option
@arguments_option
@option(
    "--minutes",
    type=click.IntRange(min=1, max=10**6),
    default=60,
    help="How long the approval holds.",
)
@yes_option
def approve_command(
    call: int, job: str, keys: str, arguments: str | None, minutes: int, yes: bool
) -> None:
    """As the Maintainer, let a call that was denied for want of approval go ahead once.

    Unless the work order records content, the job has only a digest of the call's arguments;
    --arguments checks that they are what you were told.
    """
    from owp_verify.producer.status import call_at, known_arguments

    with open_job(job, keys) as opened:
        denied = call_at(opened, call)
        if denied.denial != "APPROVAL_DENIED":
            raise UsageError(f"receipt {call} is no call that waits for an approval")
        request = denied.request
        shown = known_arguments(opened, denied, _json(arguments))
        say(f"{request.actor} asks to call {request.tool} under the grant {request.grant}")
        say(f"  reads      {', '.join(request.reads) or 'nothing declared'}")
        say(f"  writes     {', '.join(request.writes) or 'nothing declared'}")
        say(f"  arguments  {shown or 'not recorded; pass --arguments to check them'}")
        confirm("Approve one such call?", yes)
        _report(opened.approve(signer_for(opened, keys, "maintainer"), call, minutes * 60))


def _report(answer: Answer) -> None:
    print(answer.sequence)
    if answer.denial:
        say(f"Denied, {answer.denial}: {answer.reason}")
        sys.exit(DENIED_EXIT)


def _holder(job: Job, keys: str, grant: str) -> Signer:
    if (held := job.state.grants.get(grant)) is None:
        raise UsageError(f"the job has no grant {grant}; `owp-bundle status` lists them")
    return signer_for(job, keys, job.terms.name_of[held.holder])


def _workspace(job: Job) -> str:
    return os.fsdecode(job.store.setting("workspace") or os.getcwd())


def _content(file: str) -> bytes:
    with sys.stdin.buffer if file == "-" else open(file, "rb") as source:
        content = source.read(DEFAULT_LIMITS.part_bytes + 1)
    DEFAULT_LIMITS.enforce("part_bytes", len(content), file)
    return content


def _json(given: str | None) -> object:
    try:
        return None if given is None else json.loads(_content("-") if given == "-" else given)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--arguments is not JSON: {error}") from None
