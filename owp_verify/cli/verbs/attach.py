"""`owp-bundle attach`: record Readproof evidence in a job."""

from typing import Annotated

from typer import Argument, Option

from owp_verify.cli.file_options import (
    LimitSettings,
    parse_limits,
)
from owp_verify.cli.job_access import open_job
from owp_verify.cli.job_options import (
    JobFolder,
    KeyFolder,
)
from owp_verify.cli.printing import print_lines
from owp_verify.producer.importing.readproof import attach_readproof
from owp_verify.replay.candidate import some_of


def attach_command(
    *,
    evidence: Annotated[
        str, Argument(metavar="FILE", description="From `readproof evidence export`.")
    ],
    job: JobFolder,
    keys: KeyFolder,
    grant: Annotated[
        str | None,
        Option(metavar="ID", description="Whose reads they were. Default: the only developer."),
    ] = None,
    limit: LimitSettings = None,
) -> None:
    """Check Readproof evidence, and record it in a job as what the agent read.

    \b
    Examples:
      owp-bundle attach evidence.json --job job --keys keys
    """
    with open_job(job, keys) as opened:
        attached = attach_readproof(opened, evidence, grant=grant, limits=parse_limits(limit))
    lines = [f"Attached {attached.reads:,} read(s) from {evidence}"]
    if attached.undated:
        lines.append(f"UNKNOWN: it does not show that {some_of(attached.undated)} was fresh enough")
    lines += [f"REFUTED: {breach}" for breach in attached.breaches]
    print_lines(lines)
