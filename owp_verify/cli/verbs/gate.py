"""`owp-bundle gate`: the CI check that a bundle delivers the commit under review."""

import sys
from typing import Annotated

from typer import Argument, Option

from owp_verify.cli.file_options import (
    LimitSettings,
)
from owp_verify.cli.gate_report import run_gate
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
from owp_verify.git.repository import enclosing_repository, open_repository
from owp_verify.repository import gate
from owp_verify.repository.history import Change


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
            description="A path in the trusted commit, or an absolute one elsewhere.",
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
    """Verify that a bundle delivers the commit under review.

    Run it in the repository. It reads git's objects, never the working tree, and exits as
    owp-verify does.

    \b
    Examples:
      owp-bundle gate --target origin/main --trust .github/owp/trust.toml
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
    with open_repository(enclosing_repository()) as repository:
        change = Change(
            head=repository.commit(head),
            target=repository.commit(target),
            trusted=repository.commit(target if trust_from is None else trust_from),
            merged=merged,
        )
        report = run_gate(repository, change, bundle, options, targets)
    sys.exit(report.verdict.exit_code)
