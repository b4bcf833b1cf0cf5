"""owp-bundle delegate, revoke, approve"""

import os
from pathlib import Path

import click

from bundle_format.errors import UsageError
from bundle_format.wire.open_order import ROOT_GRANT
from owp_verify.cli.job_options import (
    amounts,
    arguments_option,
    call_arguments,
    confirm,
    holder_of,
    job_option,
    keys_option,
    open_job,
    print_answer,
    receipt_argument,
    signer_for,
    yes_option,
)
from owp_verify.cli.program import PATH, Repeated, flag, option, print_message, repeated
from owp_verify.producer.orders.terms import absent_roots, tidy_root
from owp_verify.trust.trust_file import parse_time


@click.command()
@click.argument("holder", metavar="DEVELOPER", help="The party who is to hold it.")
@job_option
@keys_option
@option("--grant", metavar="NAME", help="The new grant's name. Default: its holder's.")
@option(
    "--parent",
    metavar="GRANT",
    default=ROOT_GRANT,
    help="The grant to take from. Its holder signs.",
)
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
    tool: Repeated,
    read: Repeated,
    write: Repeated,
    read_only: bool,
    quota: Repeated,
    expires: str | None,
    may_delegate: bool,
) -> None:
    """Hand on a part of a grant. What you do not narrow is all that the parent has left.

    \b
    Examples:
      owp-bundle delegate developer-2 --grant docs --parent developer --write docs --quota calls=20
    """
    if read_only and write:
        raise UsageError("--read-only and --write contradict each other")
    with open_job(job, keys) as opened:
        root, limits = Path(opened.workspace or os.getcwd()), amounts(quota)
        for name in limits.keys() - {known.name for known in opened.order.quotas}:
            raise UsageError(f"the work order has no quota {name}")
        absent = absent_roots(root, [*(read or ()), *(write or ())])
        writes = write and [tidy_root(given, root, "delegate", "--write") for given in write]
        answer = opened.delegate(
            holder_of(opened, keys, parent),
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
        shares = {} if answer.denial else opened.grant(grant or holder).quotas
    for name, share in shares.items():
        if not share and name not in limits:
            print_message(
                f"It gets no {name} quota, since {parent} has none left; --parent names another."
            )
    if absent:
        print_message(f"Not in {root} yet, so check the spelling: {', '.join(absent)}")
    print_answer(answer)


@click.command()
@click.argument("grant", metavar="GRANT", help="As `status` lists it.")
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
        print_answer(opened.revoke(signer_for(opened, keys, party), grant))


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
    with open_job(job, keys) as opened:
        denied = opened.call_awaiting_approval(call)
        request = denied.request
        shown = opened.known_arguments(denied, call_arguments(arguments))
        print_message(
            f"{request.actor} asks to call {request.tool} under the grant {request.grant}"
        )
        print_message(f"  reads      {', '.join(request.reads) or 'nothing declared'}")
        print_message(f"  writes     {', '.join(request.writes) or 'nothing declared'}")
        print_message(f"  arguments  {shown or 'not recorded; pass --arguments to check them'}")
        confirm("Approve one such call?", yes)
        print_answer(opened.approve(signer_for(opened, keys, "maintainer"), call, minutes * 60))
