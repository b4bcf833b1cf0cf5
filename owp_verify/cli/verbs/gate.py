"""owp-bundle gate"""

from typing import Annotated

import typer
from typer import Argument, Option

from owp_verify.cli import verify as shared
from owp_verify.cli.reporting import parse_targets
from owp_verify.cli.review import gate
from owp_verify.cli.review.repository import Repository

app = typer.Typer()


@app.command("gate")
def gate_command(
    target: Annotated[str, Option(metavar="REVISION", help="What the change is merged into.")],
    bundle: Annotated[
        str,
        Argument(
            metavar="BUNDLE",
            help="From the repository's root: a file, or a folder to which the change adds one.",
        ),
    ] = gate.DEFAULT_BUNDLE,
    head: Annotated[str, Option(metavar="REVISION", help="The change under review.")] = "HEAD",
    trust: Annotated[
        shared.Texts,
        Option(metavar="FILE", help="A path in the trusted commit, or an absolute one elsewhere."),
    ] = None,
    trust_from: Annotated[
        str | None, Option(metavar="REVISION", help="The trusted commit. Default: the target.")
    ] = None,
    merged: Annotated[
        bool, Option("--merged", help="The candidate must be the result of the merge.")
    ] = False,
    key: shared.Keys = None,
    at: shared.At = None,
    require: shared.Require = None,
    work_order: shared.WorkOrder = None,
    replay: shared.Replay = False,
    limit: shared.Limit = None,
    also: shared.Also = None,
) -> None:
    """Verify that a bundle delivers the commit under review.

    Run it in the repository. It reads git's objects, never the working tree, and exits as
    owp-verify does.

    \b
    Examples:
      owp-bundle gate --target origin/main --trust .github/owp/trust.toml
      owp-bundle gate job.owp.tar --target main --trust /etc/owp/trust.toml --also junit=owp.xml
    """
    repository = Repository(".")
    change = gate.Change(
        head=repository.commit(head),
        target=repository.commit(target),
        trusted=repository.commit(target if trust_from is None else trust_from),
        merged=merged,
    )
    options = shared.options_of(key, trust, at, require, work_order, limit, replay)
    targets = [(shared.Format.TEXT, None), *parse_targets(also)]
    raise typer.Exit(gate.check(repository, change, bundle, options, targets).verdict.exit_code)
