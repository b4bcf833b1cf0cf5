"""`owp-bundle show` and `extract`: read a bundle without verifying it."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError, UsageError
from owp_verify.cli.file_options import LimitSettings, parse_limits
from owp_verify.cli.inputs import source_of
from owp_verify.cli.printing import print_lines
from owp_verify.cli.program import print_message
from owp_verify.codes import CODES
from owp_verify.credentials import mask_text
from owp_verify.inspection import show
from owp_verify.inspection.extract import extract
from owp_verify.sources import open_bundle
from owp_verify.verdict import Verdict, worst

BundleArgument = Annotated[
    str,
    Argument(metavar="BUNDLE", description="Anything that owp-verify reads; - for standard input."),
]


@contextmanager
def opened(source: str, limit: list[str] | None) -> Iterator[Bundle]:
    """Open a bundle. An error names the file, since a verb may have been given several."""
    with ExitStack() as files:
        try:
            bundle = files.enter_context(open_bundle(source_of(source), parse_limits(limit)))
        except FormatError as fault:
            problem = fault.message if fault.where == "input" else fault
            raise UsageError(f"{source}: {problem}") from None
        yield bundle


def show_command(
    *,
    source: BundleArgument,
    receipt: Annotated[
        int | None, Option(metavar="N", description="Print this receipt in full, from each round.")
    ] = None,
    receipts: Annotated[bool, Option("--receipts", description="List every receipt.")] = False,
    actor: Annotated[
        list[str] | None, Option(metavar="NAME", description="Only this party or role.")
    ] = None,
    tool: Annotated[
        list[str] | None, Option(metavar="NAME", description="List the calls of this tool.")
    ] = None,
    path: Annotated[
        list[str] | None,
        Option("--path", metavar="PATH", description="Only receipts about this path."),
    ] = None,
    limit: LimitSettings = None,
) -> None:
    """Print what a bundle says, without verifying it.

    Filters take * and ?, and can be repeated. A receipt must match each kind of filter given.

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


def extract_command(
    *,
    source: BundleArgument,
    output: Annotated[
        Path,
        Option(
            "--output", "-o", metavar="FOLDER", readable=False, description="A new or empty folder."
        ),
    ],
    limit: LimitSettings = None,
) -> None:
    """Write out the evidence, the changed files and what the agent read.

    Each file is hashed again, and kept only if the digest matches. Exits 3 if something is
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
