"""owp-bundle gate"""

import sys
from typing import Any

import click

from owp_verify.cli import verify as shared
from owp_verify.cli.gate_report import run_gate
from owp_verify.cli.program import PATH, Repeated, flag, limit_option, option, repeated
from owp_verify.cli.reporting import parse_targets
from owp_verify.git.repository import enclosing_repository, open_repository
from owp_verify.repository import gate
from owp_verify.repository.history import Change


@click.command()
@option("--target", metavar="REVISION", required=True, help="What the change is merged into.")
@click.argument(
    "bundle",
    metavar="[BUNDLE]",
    type=PATH,
    default=gate.DEFAULT_BUNDLE,
    help="From the repository's root: a file, or a folder to which the change adds one. "
    f"Default: {gate.DEFAULT_BUNDLE}",
)
@option("--head", metavar="REVISION", default="HEAD", help="The change under review.")
@repeated(
    "--trust",
    metavar="FILE",
    type=PATH,
    help="A path in the trusted commit, or an absolute one elsewhere.",
)
@option("--trust-from", metavar="REVISION", help="The trusted commit. Default: the target.")
@flag("--merged", help="The candidate must be the result of the merge.")
@shared.key_option
@shared.demand_options
@shared.replay_option
@limit_option
@shared.also_option
def gate_command(
    target: str,
    bundle: str,
    head: str,
    trust_from: str | None,
    merged: bool,
    also: Repeated,
    **given: Any,
) -> None:
    """Verify that a bundle delivers the commit under review.

    Run it in the repository. It reads git's objects, never the working tree, and exits as
    owp-verify does.

    \b
    Examples:
      owp-bundle gate --target origin/main --trust .github/owp/trust.toml
      owp-bundle gate job.owp.tar --target main --trust /etc/owp/trust.toml --also junit=owp.xml
    """
    options = shared.options_of(**given)
    targets = [(shared.Format.TEXT, None), *parse_targets(also)]
    with open_repository(enclosing_repository()) as repository:
        change = Change(
            head=repository.commit(head),
            target=repository.commit(target),
            trusted=repository.commit(target if trust_from is None else trust_from),
            merged=merged,
        )
        report = run_gate(repository, change, bundle, options, targets)
    sys.exit(report.verdict.exit_code)
