"""owp-bundle show and extract"""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bundle_format.bundle import Bundle
from bundle_format.errors import UsageError
from owp_verify.cli.running import parse_limits, say
from owp_verify.codes import CODES
from owp_verify.inspection import show
from owp_verify.inspection.extract import extract
from owp_verify.reports.plain import inert
from owp_verify.sources import open_bundle
from owp_verify.verdict import Verdict, worst

app = typer.Typer()

Texts = list[str] | None
BundleArgument = Annotated[
    str, Argument(metavar="BUNDLE", help="Anything that owp-verify reads; - for standard input.")
]
LimitOption = Annotated[Texts, Option(metavar="NAME=NUMBER", help="Change a limit on input.")]


def opened(source: str, limit: Texts) -> AbstractContextManager[Bundle]:
    return open_bundle(sys.stdin.buffer if source == "-" else source, parse_limits(limit))


def print_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(inert(line) + "\n" for line in lines)
    sys.stdout.flush()


@app.command("show")
def show_command(
    source: BundleArgument,
    receipt: Annotated[int | None, Option(metavar="N", help="Print this receipt whole.")] = None,
    receipts: Annotated[bool, Option("--receipts", help="List every receipt.")] = False,
    actor: Annotated[Texts, Option(metavar="NAME", help="List this party's or role's.")] = None,
    tool: Annotated[Texts, Option(metavar="NAME", help="List the calls of this tool.")] = None,
    path: Annotated[
        Texts, Option("--path", metavar="PATH", help="List those on this file or folder.")
    ] = None,
    limit: LimitOption = None,
) -> None:
    """Print what a bundle says, without verifying it.

    Filters take * and ?, can be repeated, and have to match together.

    \b
    Examples:
      owp-bundle show job.owp.tar
      owp-bundle show job.owp.tar --actor developer --path 'src/*.py'
      owp-bundle show job.owp.tar --receipt 5
    """
    wanted = show.Filter(actor or [], tool or [], path or [])
    if receipt is not None and (receipts or any(wanted)):
        raise UsageError("--receipt prints one receipt, so it takes no filter")
    with opened(source, limit) as bundle:
        print_lines([show.UNVERIFIED])
        if receipt is not None:
            print_lines(show.one_receipt(bundle, receipt))
        elif receipts or any(wanted):
            print_lines(show.listing(bundle, wanted))
        else:
            print_lines(show.overview(bundle))


@app.command("extract")
def extract_command(
    source: BundleArgument,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FOLDER", help="A new or empty folder.")
    ],
    limit: LimitOption = None,
) -> None:
    """Write out the evidence, the changed files and what the agent read.

    Each file is hashed again, and kept only if it has its digest. Exits 3 if something is
    withheld and 4 if something is altered.

    \b
    Examples:
      owp-bundle extract job.owp.tar -o evidence
    """
    written, faults = 0, {}
    with opened(source, limit) as bundle:
        for name, fault in extract(bundle, output):
            if fault is None:
                written += 1
                print(inert(str(output / name)))
            else:
                faults[str(fault)] = CODES[fault.code].kind.verdict
    for problem in faults:
        say(f"Not extracted: {problem}")
    say(f"Wrote {written:,} file(s), each with the digest listed for it. No signature was checked.")
    raise typer.Exit(worst([Verdict.VERIFIED, *faults.values()]).exit_code)
