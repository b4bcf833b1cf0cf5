"""owp-bundle pack"""

import shlex
from typing import Annotated

import typer
from typer import Argument, Option

from owp_verify.cli.progress import progress
from owp_verify.cli.running import parse_limits
from owp_verify.producer.pack import Packed, pack
from owp_verify.producer.secrets import mask_text
from owp_verify.reports.plain import inert

app = typer.Typer()

Output = Annotated[str, Option("--output", "-o", metavar="FILE", help="The bundle to write.")]
Force = Annotated[bool, Option("--force", help="Replace the file if it exists.")]
AllowSecret = Annotated[
    list[str] | None,
    Option(metavar="PART[:LINE]", help="Let a false alarm of the secret scan through."),
]
Limit = Annotated[list[str] | None, Option(metavar="NAME=NUMBER", help="Change a limit on input.")]


@app.command("pack")
def pack_command(
    source: Annotated[
        str, Argument(metavar="SOURCE", help="A job, an evidence file, a ledger or a database URL.")
    ],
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
    query: Annotated[
        str | None,
        Option(metavar="SQL", help="With a URL: a query whose one column is the signed objects."),
    ] = None,
    ledger_format: Annotated[
        str | None,
        Option("--format", metavar="NAME", help="The kind of ledger, if it is not recognised."),
    ] = None,
    allow_secret: AllowSecret = None,
    force: Force = False,
    limit: Limit = None,
) -> None:
    """Write a history as one bundle file. A part that holds a credential is withheld.

    \b
    Examples:
      owp-bundle pack job -o job.owp.tar
      owp-bundle pack evidence-bundle.json -o job.owp.tar
      owp-bundle pack ledger.sqlite3 -o job.owp.tar --candidate . --source-archive base.owpsrc
    """
    with progress("Packing") as show:
        packed = pack(
            source,
            output,
            evidence_root=evidence_root,
            candidate=candidate,
            source_archive=source_archive,
            query=query,
            ledger_format=ledger_format,
            allow_secrets=allow_secret or (),
            overwrite=force,
            limits=parse_limits(limit),
            progress=show,
        )
    print_packed(packed, output)


def print_packed(packed: Packed, output: str) -> None:
    lines = [f"Wrote {output}", f"Bundle {packed.bundle_id}"]
    for part, secrets in packed.withheld:
        lines.append(f"Withheld {part.name}" + ", which holds" * bool(secrets))
        lines += [f"  {secret}" for secret in secrets]
    if flagged := [part.name for part, secrets in packed.withheld if secrets]:
        lines.append(
            "Revoke what is real. After a false alarm, pack again with "
            f"--allow-secret {shlex.quote(flagged[0])}"
        )
    lines.append(f"With its Maintainer's key, verification will give {packed.verdict}.")
    named = {part.name for part, _ in packed.withheld}
    for finding in packed.findings:
        if finding.code != "part-missing" or finding.where not in named:
            lines.append(f"  {finding.kind} {finding.code}: {finding.where}: {finding.message}")
    for line in lines:
        print(inert(mask_text(line)))
