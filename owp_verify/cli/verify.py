"""owp-verify"""

import os
import sys
from enum import StrEnum
from typing import Any

import click

from owp_verify import __version__
from owp_verify.cli.program import (
    PATH,
    Repeated,
    arguments,
    completion_option,
    flag,
    limit_option,
    only,
    option,
    output_option,
    parse_limits,
    repeated,
    run,
    together,
)
from owp_verify.options import Options
from owp_verify.pipeline import verify
from owp_verify.reports import json_line
lazy from owp_verify.cli.reporting import parse_targets, report_on


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    HTML = "html"
    MARKDOWN = "markdown"
    JUNIT = "junit"
    SARIF = "sarif"
    IN_TOTO = "in-toto"


_FORMAT_OF_ENDING = {
    ".json": Format.JSON,
    ".jsonl": Format.JSON,
    ".html": Format.HTML,
    ".md": Format.MARKDOWN,
    ".xml": Format.JUNIT,
    ".sarif": Format.SARIF,
}

# The verbs of owp-bundle that verify take these too. Each collects every value that it is given,
# so that `options_of` can refuse two where one is meant.
key_option = repeated(
    "--key",
    metavar="[ROLE=]KEY",
    type=PATH,
    help="A public key that you trust: a PEM or OpenSSH file, base64url, or a key id. "
    "The role defaults to maintainer. Repeatable.",
)
demand_options = together(
    repeated(
        "--at", metavar="TIME", help="The present, for keys with an end date: a time or `now`."
    ),
    repeated(
        "--require",
        metavar="CLAIM,...",
        help="Of intact, authorized, tested, accepted. Default: all.",
    ),
    repeated("--work-order", metavar="DIGEST", help="It must be this order."),
)
replay_option = flag("--replay", help="Also rebuild the candidate.")
verdict_options = together(
    key_option,
    repeated("--trust", metavar="FILE", type=PATH, help="Your keys as TOML."),
    demand_options,
    repeated("--id", "bundle_id", metavar="ID", help="It must be this bundle."),
    repeated("--commit", metavar="SHA", help="It must deliver this commit: its whole id."),
    repeated("--candidate", metavar="FOLDER", type=PATH, help="It must deliver these files."),
    replay_option,
    repeated(
        "--against",
        metavar="OTHER",
        type=PATH,
        help="Another party's bundle, whose forks and withdrawals count. Repeatable.",
    ),
)
also_option = repeated(
    "--also", metavar="FORMAT=FILE", help="Write this report as well. Repeatable."
)


@click.command()
@arguments(
    "inputs",
    metavar="INPUT...",
    type=PATH,
    required=True,
    help="A bundle, evidence file or ledger, or a folder of them; - for standard input.",
)
@verdict_options
@option(
    "--format",
    "report_format",
    type=click.Choice([form.value for form in Format], case_sensitive=False),
    help="Of the report. Default: as the name of --output says, or else text.",
)
@output_option(help="Write it here; print nothing.")
@also_option
@flag("--full", help="The whole text for each of several inputs, not one line.")
@option("--jobs", metavar="N", type=int, help="Cores to use. Default: all.")
@option("--scheduler", metavar="ADDRESS", help="Spread the inputs over this Dask cluster.")
@limit_option
@click.version_option(__version__, message="owp-verify %(version)s", help="Print it and exit.")
@completion_option
def verify_command(
    inputs: list[str],
    report_format: str | None,
    output: str | None,
    also: Repeated,
    full: bool,
    jobs: int | None,
    scheduler: str | None,
    **given: Any,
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
    options = options_of(**given) | Options(jobs=jobs, scheduler=scheduler)
    ending = os.path.splitext(output or "")[1].lower()
    first, form = inputs[0], Format(report_format or _FORMAT_OF_ENDING.get(ending, Format.TEXT))
    is_one = len(inputs) == 1 and not os.path.isdir(first)
    if is_one and form is Format.JSON and not (output or also or scheduler):
        # Programs make this call, often: it loads nothing that it does not need.
        report = verify(sys.stdin.buffer if first == "-" else first, **options)
        sys.stdout.write(json_line.render(report))
        sys.exit(report.verdict.exit_code)

    targets = [(form, output), *parse_targets(also)]
    sys.exit(report_on(inputs, options, targets, full=full).exit_code)


def options_of(
    *,
    key: Repeated,
    trust: Repeated,
    at: Repeated,
    require: Repeated,
    work_order: Repeated,
    limit: Repeated,
    replay: bool,
    bundle_id: Repeated = None,
    commit: Repeated = None,
    candidate: Repeated = None,
    against: Repeated = None,
) -> Options:
    return Options(
        keys=key or [],
        trust=only(trust, "--trust"),
        at=only(at, "--at"),
        require=require,
        work_order=only(work_order, "--work-order"),
        limits=parse_limits(limit),
        replay=replay,
        bundle_id=only(bundle_id, "--id"),
        commit=only(commit, "--commit"),
        candidate=only(candidate, "--candidate"),
        against=against,
        processes=True,  # a command owns its process, so it may fork
    )


def main() -> None:
    run(verify_command, "owp-verify")
