"""`owp-bundle delegate`, `revoke` and `approve`: change what an agent may do."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import Signer
from bundle_format.wire.open_order import ROOT_GRANT
from owp_verify.cli.job_access import holder_of, open_job, signer_for
from owp_verify.cli.job_options import (
    CallArguments,
    JobFolder,
    KeyFolder,
    OptionalJobFolder,
    ReceiptNumber,
    Yes,
    amounts,
    call_arguments,
    confirm,
    print_answer,
)
from owp_verify.cli.program import print_message
from owp_verify.producer.job import Job
from owp_verify.producer.orders.terms import absent_roots, tidy_root
from owp_verify.trust.trust_file import parse_time
lazy from owp_verify.producer.live.approvals import RunningRecorder
lazy from owp_verify.producer.rounds.approving import running_round


def delegate_command(
    *,
    holder: Annotated[
        str, Argument(metavar="DEVELOPER", description="The party who is to hold it.")
    ],
    job: JobFolder,
    keys: KeyFolder,
    grant: Annotated[
        str | None,
        Option(metavar="NAME", description="The new grant's name. Default: its holder's."),
    ] = None,
    parent: Annotated[
        str, Option(metavar="GRANT", description="The grant to take from. Its holder signs.")
    ] = ROOT_GRANT,
    tool: Annotated[
        list[str] | None, Option(metavar="PATTERN", description="May be called. Repeatable.")
    ] = None,
    read: Annotated[
        list[str] | None, Option(metavar="ROOT", description="May be read. Repeatable.")
    ] = None,
    write: Annotated[
        list[str] | None, Option(metavar="ROOT", description="May be written. Repeatable.")
    ] = None,
    read_only: Annotated[bool, Option("--read-only", description="No write root at all.")] = False,
    quota: Annotated[
        list[str] | None,
        Option(metavar="NAME=NUMBER", description="Reserved from the parent's. Repeatable."),
    ] = None,
    expires: Annotated[
        str | None, Option(metavar="TIME", description="No call is allowed after it.")
    ] = None,
    may_delegate: Annotated[
        bool, Option("--may-delegate/--no-may-delegate", description="Whether it can be delegated.")
    ] = True,
) -> None:
    """Delegate a part of a grant. For each limit that you omit, it gets all the parent has left.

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


def revoke_command(
    *,
    grant: Annotated[str, Argument(metavar="GRANT", description="As `status` lists it.")],
    job: JobFolder,
    keys: KeyFolder,
    party: Annotated[
        str,
        Option("--as", metavar="PARTY", description="The Manager, or the holder of its parent."),
    ] = "manager",
) -> None:
    """Revoke a grant, and every grant that was delegated from it."""
    with open_job(job, keys) as opened:
        print_answer(opened.revoke(signer_for(opened, keys, party), grant))


def approve_command(
    *,
    call: ReceiptNumber,
    job: OptionalJobFolder = None,
    keys: Annotated[
        str | None,
        Option("--keys", metavar="KEYS", envvar="OWP_KEYS", description="With --job: its keys."),
    ] = None,
    arguments: CallArguments = None,
    minutes: Annotated[
        int, Option(min=1, max=10**6, description="How long the approval is valid.")
    ] = 60,
    yes: Yes = False,
) -> None:
    """As the Maintainer, let a call that was denied as unapproved go ahead once.

    Without --job, the call is one of the `owp-bundle run` on this branch. Otherwise the job may
    have only a digest of its arguments, and --arguments checks that they are what you were told.
    """
    with _job_to_approve(job, keys) as (opened, load_maintainer):
        denied = opened.call_awaiting_approval(call)
        request, given = denied.request, call_arguments(arguments)
        # Only a round's recorder has its Sidecar's key. A job with a key folder needs no recorder.
        recorder = None if job else RunningRecorder.of(opened.folder)
        if recorder and given is None:
            given = recorder.arguments(call)
        if job is None and recorder is None:
            raise UsageError("the agent of this round has ended, so no call waits for approval")
        shown = opened.known_arguments(denied, given)
        print_message(
            f"{request.actor} asks to call {request.tool} under the grant {request.grant}"
        )
        print_message(f"  reads      {', '.join(request.reads) or 'nothing declared'}")
        print_message(f"  writes     {', '.join(request.writes) or 'nothing declared'}")
        print_message(f"  arguments  {shown or 'not recorded; pass --arguments to check them'}")
        confirm("Approve one such call?", yes)
        approval = opened.sign_approval(load_maintainer(), call, minutes * 60)
        print_answer(recorder.submit(approval) if recorder else opened.record_approval(approval))


@contextmanager
def _job_to_approve(
    job: str | None, keys: str | None
) -> Iterator[tuple[Job, Callable[[], Signer]]]:
    """Give the job, and a function that loads its Maintainer's key."""
    if job is None:
        with running_round(Path.cwd()) as found:
            yield found
    elif keys is None:
        raise UsageError("--job needs --keys")
    else:
        with open_job(job, keys) as opened:
            yield opened, lambda: signer_for(opened, keys, "maintainer")
