"""owp-verify"""

import os
import sys
from contextlib import nullcontext
from enum import StrEnum
from typing import Annotated

import typer
from typer import Argument, Option

from bundle_format.errors import UsageError
from owp_verify import __version__
from owp_verify.cli.running import new_app, only, parse_limits, run, wants_colour
from owp_verify.reports import json_line
from owp_verify.verdict import Report, worst
from owp_verify.verify import verify_many

app = new_app()
Texts = list[str] | None


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"owp-verify {__version__}")
        raise typer.Exit


@app.command()
def verify_command(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT...", help="A bundle, evidence file or ledger; - for standard input."
        ),
    ],
    key: Annotated[
        Texts,
        Option(
            metavar="[ROLE=]KEY",
            help="A public key that you trust: a PEM or OpenSSH file, base64url, or a key id. "
            "The role defaults to maintainer. Repeatable.",
        ),
    ] = None,
    trust: Annotated[Texts, Option(metavar="FILE", help="Your keys as TOML.")] = None,
    at: Annotated[
        Texts,
        Option(metavar="TIME", help="The present, for keys with an end date: a time or `now`."),
    ] = None,
    require: Annotated[
        Texts,
        Option(metavar="CLAIM,...", help="Of intact, authorized, tested, accepted. Default: all."),
    ] = None,
    work_order: Annotated[Texts, Option(metavar="DIGEST", help="It must be this order.")] = None,
    bundle_id: Annotated[
        Texts, Option("--id", metavar="ID", help="It must be this bundle.")
    ] = None,
    commit: Annotated[Texts, Option(metavar="SHA", help="It must deliver this commit.")] = None,
    candidate: Annotated[
        Texts, Option(metavar="FOLDER", help="It must deliver these files.")
    ] = None,
    replay: Annotated[bool, Option("--replay", help="Also rebuild the candidate.")] = False,
    report_format: Annotated[Format, Option("--format", case_sensitive=False)] = Format.TEXT,
    output: Annotated[str | None, Option("--output", "-o", metavar="FILE")] = None,
    jobs: Annotated[int | None, Option(metavar="N", help="Cores to use. Default: all.")] = None,
    limit: Annotated[Texts, Option(metavar="NAME=NUMBER", help="Change a limit on input.")] = None,
    version: Annotated[bool, Option("--version", callback=_print_version, is_eager=True)] = False,
) -> None:
    """Check, offline, that an agent's work was authorized, tested and accepted.

    Exits 0 for VERIFIED, 3 for UNKNOWN, 4 for REFUTED and 2 for a usage error.

    \b
    Examples:
      owp-verify job.owp.tar --key maintainer.pub
      owp-verify job.owp.tar --trust trust.toml --candidate .
    """
    for path in inputs:
        if path != "-" and not os.path.exists(path):
            raise UsageError(f"cannot read {path}: no such file or folder")
        if path != "-" and output and os.path.exists(output) and os.path.samefile(path, output):
            raise UsageError(f"--output would overwrite the input {path}")
    reports = verify_many(
        [sys.stdin.buffer if path == "-" else path for path in inputs],
        keys=key or [],
        trust=only(trust, "--trust"),
        at=only(at, "--at"),
        require=require or None,
        work_order=only(work_order, "--work-order"),
        bundle_id=only(bundle_id, "--id"),
        commit=only(commit, "--commit"),
        candidate=only(candidate, "--candidate"),
        replay=replay,
        limits=parse_limits(limit),
        jobs=jobs,
    )
    verdicts = []
    with open(output, "w", encoding="utf-8") if output else nullcontext(sys.stdout) as out:
        for report in reports:
            out.write(_render(report, report_format, colour=not output and wants_colour()))
            verdicts.append(report.verdict)
    raise typer.Exit(worst(verdicts).exit_code)


def _render(report: Report, report_format: Format, *, colour: bool) -> str:
    if report_format is Format.JSON:
        return json_line.render(report)
    from owp_verify.reports import text

    return text.render(report, colour=colour)


def main() -> None:
    run(app, "owp-verify")
