"""owp-verify"""

import os
import sys
from enum import StrEnum
from typing import Annotated

import typer
from typer import Argument, Option

from owp_verify import __version__
from owp_verify.cli.running import new_app, only, parse_limits, run
from owp_verify.demands import Options
from owp_verify.reports import json_line
from owp_verify.verify import verify

app = new_app()
Texts = list[str] | None


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    HTML = "html"
    MARKDOWN = "markdown"
    JUNIT = "junit"
    SARIF = "sarif"
    IN_TOTO = "in-toto"


def _formats(incomplete: str) -> list[str]:
    return [name.value for name in Format if name.startswith(incomplete)]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"owp-verify {__version__}")
        raise typer.Exit


# The verbs of owp-bundle that verify take these too.
Keys = Annotated[
    Texts,
    Option(
        "--key",
        metavar="[ROLE=]KEY",
        help="A public key that you trust: a PEM or OpenSSH file, base64url, or a key id. "
        "The role defaults to maintainer. Repeatable.",
    ),
]
Trust = Annotated[Texts, Option("--trust", metavar="FILE", help="Your keys as TOML.")]
At = Annotated[
    Texts,
    Option("--at", metavar="TIME", help="The present, for keys with an end date: a time or `now`."),
]
Require = Annotated[
    Texts,
    Option(
        "--require",
        metavar="CLAIM,...",
        help="Of intact, authorized, tested, accepted. Default: all.",
    ),
]
WorkOrder = Annotated[
    Texts, Option("--work-order", metavar="DIGEST", help="It must be this order.")
]
BundleId = Annotated[Texts, Option("--id", metavar="ID", help="It must be this bundle.")]
Commit = Annotated[Texts, Option("--commit", metavar="SHA", help="It must deliver this commit.")]
Candidate = Annotated[
    Texts, Option("--candidate", metavar="FOLDER", help="It must deliver these files.")
]
Replay = Annotated[bool, Option("--replay", help="Also rebuild the candidate.")]
Against = Annotated[
    Texts,
    Option(
        "--against",
        metavar="OTHER",
        help="Another party's bundle, whose forks and withdrawals count. Repeatable.",
    ),
]
Limit = Annotated[Texts, Option("--limit", metavar="NAME=NUMBER", help="Change a limit on input.")]
Also = Annotated[
    Texts,
    Option("--also", metavar="FORMAT=FILE", help="Write this report as well. Repeatable."),
]


@app.command()
def verify_command(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT...",
            help="A bundle, evidence file or ledger, or a folder of them; - for standard input.",
        ),
    ],
    key: Keys = None,
    trust: Trust = None,
    at: At = None,
    require: Require = None,
    work_order: WorkOrder = None,
    bundle_id: BundleId = None,
    commit: Commit = None,
    candidate: Candidate = None,
    replay: Replay = False,
    against: Against = None,
    report_format: Annotated[
        Format,
        Option("--format", case_sensitive=False, autocompletion=_formats, help="Of the report."),
    ] = Format.TEXT,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Write it here; print nothing.")
    ] = None,
    also: Also = None,
    full: Annotated[
        bool, Option("--full", help="The whole text for each of several inputs, not one line.")
    ] = False,
    jobs: Annotated[int | None, Option(metavar="N", help="Cores to use. Default: all.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the inputs over this Dask cluster.")
    ] = None,
    limit: Limit = None,
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print it and exit.")
    ] = False,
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
    options = options_of(key, trust, at, require, work_order, limit, replay)
    options |= expectations_of(bundle_id, commit, candidate, against)
    options |= {"jobs": jobs, "scheduler": scheduler}
    first = inputs[0]
    is_one = len(inputs) == 1 and not os.path.isdir(first)
    if is_one and report_format is Format.JSON and not (output or also or scheduler):
        # Programs make this call, often: it loads nothing that it does not need.
        report = verify(sys.stdin.buffer if first == "-" else first, **options)
        sys.stdout.write(json_line.render(report))
        raise typer.Exit(report.verdict.exit_code)
    from owp_verify.cli.reporting import parse_targets, report_on

    targets = [(report_format, output), *parse_targets(also)]
    raise typer.Exit(report_on(inputs, options, targets, full=full).exit_code)


def options_of(
    key: Texts,
    trust: Texts,
    at: Texts,
    require: Texts,
    work_order: Texts,
    limit: Texts,
    replay: bool,
) -> Options:
    return Options(
        keys=key or [],
        trust=only(trust, "--trust"),
        at=only(at, "--at"),
        require=require or None,
        work_order=only(work_order, "--work-order"),
        limits=parse_limits(limit),
        replay=replay,
    )


def expectations_of(bundle_id: Texts, commit: Texts, candidate: Texts, against: Texts) -> Options:
    return Options(
        bundle_id=only(bundle_id, "--id"),
        commit=only(commit, "--commit"),
        candidate=only(candidate, "--candidate"),
        against=against,
    )


def main() -> None:
    run(app, "owp-verify")
