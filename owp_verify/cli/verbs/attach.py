"""owp-bundle attach"""

from typing import Annotated

import typer
from typer import Argument, Option

from owp_verify.cli.job_options import JobOption, KeysOption, open_job
from owp_verify.cli.running import parse_limits
from owp_verify.cli.verbs.pack import Limit
from owp_verify.producer.attach import attach_readproof
from owp_verify.producer.secrets import mask_text
from owp_verify.replay.candidate import some_of
from owp_verify.reports.plain import inert

app = typer.Typer()


@app.command("attach")
def attach_command(
    evidence: Annotated[str, Argument(metavar="FILE", help="From `readproof evidence export`.")],
    job: JobOption,
    keys: KeysOption,
    grant: Annotated[
        str | None, Option(metavar="ID", help="Whose reads they were. Default: the only developer.")
    ] = None,
    limit: Limit = None,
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
    for line in lines:
        print(inert(mask_text(line)))
