"""owp-bundle show and extract"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError, UsageError
from owp_verify.cli.inputs import source_of
from owp_verify.cli.printing import print_lines
from owp_verify.cli.program import (
    PATH,
    Repeated,
    flag,
    limit_option,
    option,
    output_option,
    parse_limits,
    print_message,
    repeated,
)
from owp_verify.codes import CODES
from owp_verify.credentials import mask_text
from owp_verify.inspection import show
from owp_verify.inspection.extract import extract
from owp_verify.sources import open_bundle
from owp_verify.verdict import Verdict, worst

bundle_argument = click.argument(
    "source",
    metavar="BUNDLE",
    type=PATH,
    help="Anything that owp-verify reads; - for standard input.",
)


@contextmanager
def opened(source: str, limit: Repeated) -> Iterator[Bundle]:
    """Names the file that is no bundle, since a verb may have been given several."""
    with ExitStack() as files:
        try:
            bundle = files.enter_context(open_bundle(source_of(source), parse_limits(limit)))
        except FormatError as fault:
            problem = fault.message if fault.where == "input" else fault
            raise UsageError(f"{source}: {problem}") from None
        yield bundle


@click.command()
@bundle_argument
@option("--receipt", metavar="N", type=int, help="Print this receipt whole.")
@flag("--receipts", help="List every receipt.")
@repeated("--actor", metavar="NAME", help="List this party's or role's.")
@repeated("--tool", metavar="NAME", help="List the calls of this tool.")
@repeated("--path", metavar="PATH", type=PATH, help="List those on this file or folder.")
@limit_option
def show_command(
    source: str,
    receipt: int | None,
    receipts: bool,
    actor: Repeated,
    tool: Repeated,
    path: Repeated,
    limit: Repeated,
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


@click.command()
@bundle_argument
@output_option(
    metavar="FOLDER", type=click.Path(path_type=Path), required=True, help="A new or empty folder."
)
@limit_option
def extract_command(source: str, output: Path, limit: Repeated) -> None:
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
                print_lines([str(output / name)])
            else:
                faults[str(fault)] = CODES[fault.code].kind.verdict
    for problem in faults:
        print_message(f"Not extracted: {mask_text(problem)}")
    print_message(
        f"Wrote {written:,} file(s), each with the digest listed for it. No signature was checked."
    )
    sys.exit(worst([Verdict.VERIFIED, *faults.values()]).exit_code)
