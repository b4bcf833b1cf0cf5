"""`owp-bundle gate`: the CI check that a change was authorized, tested and accepted."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from owp_verify.cli.file_options import LimitSettings
from owp_verify.cli.gate_report import Request, run_gate
from owp_verify.cli.reporting import Format, parse_targets
from owp_verify.cli.verdict_options import (
    AlsoWrite,
    PresentTime,
    Replay,
    RequiredClaims,
    TrustedKeys,
    WorkOrderDigest,
    options_of,
)
from owp_verify.git.clone import Clone
from owp_verify.repository import gate
from owp_verify.repository.history import Change
from owp_verify.repository.team_trust import DEFAULT_TRUST


def gate_command(
    *,
    target: Annotated[
        str, Option(metavar="REVISION", description="What the change is merged into.")
    ],
    bundle: Annotated[
        str,
        Argument(
            metavar="[BUNDLE]",
            description="From the repository's root: a file, or a folder to which the change "
            f"adds one. Default: {gate.DEFAULT_BUNDLE}",
        ),
    ] = gate.DEFAULT_BUNDLE,
    head: Annotated[
        str, Option(metavar="REVISION", description="The change under review.")
    ] = "HEAD",
    trust: Annotated[
        str | None,
        Option(
            metavar="FILE",
            description="A path in the trusted commit, or an absolute one elsewhere. "
            f"Default: {DEFAULT_TRUST}",
        ),
    ] = None,
    trust_from: Annotated[
        str | None,
        Option(metavar="REVISION", description="The trusted commit. Default: the target."),
    ] = None,
    merged: Annotated[
        bool, Option("--merged", description="The candidate must be the result of the merge.")
    ] = False,
    key: TrustedKeys = None,
    at: PresentTime = None,
    require: RequiredClaims = None,
    work_order: WorkOrderDigest = None,
    replay: Replay = False,
    limit: LimitSettings = None,
    also: AlsoWrite = None,
) -> None:
    """Verify that a change was authorized, tested and accepted.

    If the trust file has a policy, a job on the evidence branch must cover the change. Otherwise
    BUNDLE must deliver it. It reads git's objects, never the working tree, and exits as owp-verify
    does, with 0 for a change that is exempt.

    \b
    Examples:
      owp-bundle gate --target origin/main
      owp-bundle gate job.owp.tar --target main --trust /etc/owp/trust.toml --also junit=owp.xml
    """
    options = options_of(
        key=key,
        trust=trust,
        at=at,
        require=require,
        work_order=work_order,
        limit=limit,
        replay=replay,
    )
    targets = [(Format.TEXT, None), *parse_targets(also)]
    with ExitStack() as stack:
        clone = Clone(Path.cwd(), stack)
        if clone.is_shallow():  # before its missing commits cause a less helpful message
            clone.refuse_incomplete()
        change = Change(
            head=clone.commit(head),
            target=clone.commit(target),
            trusted=clone.commit(target if trust_from is None else trust_from),
            merged=merged,
        )
        request = Request(change, bundle, options, *map(clone.branch_name, (target, head)))
        outcome = run_gate(clone, request, targets)
    sys.exit(outcome.exit_code)
