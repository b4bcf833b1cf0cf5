"""owp-bundle pack"""

from typing import Annotated

import typer
from typer import Argument, Option

from owp_verify.cli.running import parse_limits
from owp_verify.producer.pack import Packed, pack
from owp_verify.reports.plain import inert

app = typer.Typer()

Output = Annotated[str, Option("--output", "-o", metavar="FILE", help="The bundle to write.")]
Force = Annotated[bool, Option("--force", help="Replace the file if it exists.")]


@app.command("pack")
def pack_command(
    source: Annotated[str, Argument(metavar="SOURCE", help="An evidence file or a ledger.")],
    output: Output,
    evidence_root: Annotated[
        str | None, Option(metavar="FOLDER", help="Default: evidence/ beside the ledger.")
    ] = None,
    candidate: Annotated[
        str | None, Option(metavar="FOLDER", help="Add the manifest of this delivered tree.")
    ] = None,
    source_archive: Annotated[
        str | None, Option(metavar="FILE", help="Add the source archive, which --replay needs.")
    ] = None,
    force: Force = False,
    limit: Annotated[
        list[str] | None, Option(metavar="NAME=NUMBER", help="Change a limit on input.")
    ] = None,
) -> None:
    """Write a history as one bundle file, exactly as it is.

    \b
    Examples:
      owp-bundle pack evidence-bundle.json -o job.owp.tar
      owp-bundle pack ledger.sqlite3 -o job.owp.tar --candidate . --source-archive base.owpsrc
    """
    packed = pack(
        source,
        output,
        evidence_root=evidence_root,
        candidate=candidate,
        source_archive=source_archive,
        overwrite=force,
        limits=parse_limits(limit),
    )
    print_packed(packed, output)


def print_packed(packed: Packed, output: str) -> None:
    print(inert(f"Wrote {output}"))
    print(f"Bundle {packed.bundle_id}")
    print(f"With its Maintainer's key, verification will give {packed.verdict}.")
    for finding in packed.findings:
        print(inert(f"  {finding.kind} {finding.code}: {finding.where}: {finding.message}"))
