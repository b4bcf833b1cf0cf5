"""The `owp-verify` command."""

import os
import sys
from typing import Annotated

from typer import Argument, Option

from owp_verify.cli.commands import App, ShowCompletion, Version
from owp_verify.cli.file_options import LimitSettings
from owp_verify.cli.reporting import Format, parse_targets, report_on
from owp_verify.cli.verdict_options import (
    Against,
    AlsoWrite,
    BundleId,
    CandidateFolder,
    Commit,
    PresentTime,
    Replay,
    RequiredClaims,
    TrustedKeys,
    TrustFile,
    WorkOrderDigest,
    options_of,
)
from owp_verify.options import Options

_FORMAT_OF_ENDING = {
    ".json": Format.JSON,
    ".jsonl": Format.JSON,
    ".html": Format.HTML,
    ".md": Format.MARKDOWN,
    ".xml": Format.JUNIT,
    ".sarif": Format.SARIF,
}

_REPORTS, _RESOURCES = "Reports", "Resources"  # panels of the help

app = App()


@app.command()
def verify_command(
    *,
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT...",
            description="A bundle, evidence file or ledger, or a folder of them; "
            "- for standard input.",
        ),
    ],
    key: TrustedKeys = None,
    trust: TrustFile = None,
    at: PresentTime = None,
    require: RequiredClaims = None,
    work_order: WorkOrderDigest = None,
    bundle_id: BundleId = None,
    commit: Commit = None,
    candidate: CandidateFolder = None,
    replay: Replay = False,
    against: Against = None,
    report_format: Annotated[
        Format | None,
        Option(
            "--format",
            case_sensitive=False,
            description="The report's format. Default: by the ending of --output, or else text.",
            rich_help_panel=_REPORTS,
        ),
    ] = None,
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            description="Write the report here, and print nothing.",
            rich_help_panel=_REPORTS,
        ),
    ] = None,
    also: AlsoWrite = None,
    full: Annotated[
        bool,
        Option(
            "--full",
            description="With several inputs, print each whole report, not one line.",
            rich_help_panel=_REPORTS,
        ),
    ] = False,
    jobs: Annotated[
        int | None,
        Option(metavar="N", description="Cores to use. Default: all.", rich_help_panel=_RESOURCES),
    ] = None,
    scheduler: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            description="Spread the inputs over this Dask cluster.",
            rich_help_panel=_RESOURCES,
        ),
    ] = None,
    limit: LimitSettings = None,
    version: Version = False,
    show_completion: ShowCompletion = None,
) -> None:
    """Check, offline, that an agent's work was authorized, tested and accepted.

    Exits 0 for VERIFIED, 3 for UNKNOWN, 4 for REFUTED and 2 for a usage error. With several
    inputs, the worst verdict counts.

    \b
    Examples:
      owp-verify job.owp.tar --key maintainer.pub
      owp-verify job.owp.tar --trust trust.toml --candidate .
      owp-verify bundles/ --trust trust.toml --also html=audit.html --also json=audit.jsonl
      owp-verify mine.owp.tar --trust trust.toml --against theirs.owp.tar
    """
    options = options_of(
        key=key,
        trust=trust,
        at=at,
        require=require,
        work_order=work_order,
        limit=limit,
        replay=replay,
        bundle_id=bundle_id,
        commit=commit,
        candidate=candidate,
        against=against,
    ) | Options(jobs=jobs, scheduler=scheduler)
    ending = os.path.splitext(output or "")[1].lower()
    form = report_format or _FORMAT_OF_ENDING.get(ending, Format.TEXT)
    targets = [(form, output), *parse_targets(also)]
    sys.exit(report_on(inputs, options, targets, full=full).exit_code)


def main() -> None:
    """Run `owp-verify`."""
    app.run("owp-verify")
