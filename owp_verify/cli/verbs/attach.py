"""owp-bundle attach"""

import click

from owp_verify.cli.job_options import job_option, keys_option, open_job
from owp_verify.cli.printing import print_lines
from owp_verify.cli.program import PATH, Repeated, limit_option, option, parse_limits
from owp_verify.producer.importing.readproof import attach_readproof
from owp_verify.replay.candidate import some_of


@click.command()
@click.argument("evidence", metavar="FILE", type=PATH, help="From `readproof evidence export`.")
@job_option
@keys_option
@option("--grant", metavar="ID", help="Whose reads they were. Default: the only developer.")
@limit_option
def attach_command(evidence: str, job: str, keys: str, grant: str | None, limit: Repeated) -> None:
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
