"""owp-bundle pack"""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

import click

from bundle_format.errors import FormatError, UsageError
from owp_verify.cli.file_options import allow_secret_option, force_option
from owp_verify.cli.printing import print_lines
from owp_verify.cli.program import PATH, Repeated, limit_option, option, output_option, parse_limits
from owp_verify.cli.progress import progress
from owp_verify.producer.packing.pack import Packed, pack

bundle_output_option = output_option(required=True, help="The bundle to write.")


@click.command()
@click.argument(
    "source",
    metavar="SOURCE",
    type=PATH,
    help="A job, an evidence file, a ledger or a database URL.",
)
@bundle_output_option
@option(
    "--evidence-root",
    metavar="FOLDER",
    type=PATH,
    help="Of the cited files. Default: the ledger's folder.",
)
@option("--candidate", metavar="FOLDER", type=PATH, help="Add the manifest of this delivered tree.")
@option(
    "--source-archive",
    metavar="FILE",
    type=PATH,
    help="Add the source archive, which --replay needs.",
)
@option("--query", metavar="SQL", help="For a database: selects the signed objects, as one column.")
@option(
    "--format", "ledger_format", metavar="NAME", help="The kind of ledger, if it is not recognised."
)
@allow_secret_option
@force_option
@limit_option
def pack_command(
    source: str,
    output: str,
    evidence_root: str | None,
    candidate: str | None,
    source_archive: str | None,
    query: str | None,
    ledger_format: str | None,
    allow_secret: Repeated,
    force: bool,
    limit: Repeated,
) -> None:
    """Write a history as one bundle file. A part that holds a credential is withheld.

    For a log that nobody signed, see `owp-bundle import`.

    \b
    Examples:
      owp-bundle pack job -o job.owp.tar
      owp-bundle pack evidence-bundle.json -o job.owp.tar
      owp-bundle pack ledger.sqlite3 -o job.owp.tar --candidate . --source-archive base.owpsrc
      owp-bundle pack sqlite:///jobs.db --query "SELECT body FROM objects" -o job.owp.tar
    """
    with progress("Packing") as show, _advising_on(source):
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


@contextmanager
def _advising_on(source: str) -> Iterator[None]:
    try:
        yield
    except FormatError as fault:
        if fault.code != "not-a-bundle":
            raise
        advice = "a database of your own needs --query, and an unsigned log `owp-bundle import`"
        raise UsageError(f"{source} {fault.message}; {advice}") from None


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
    print_lines(lines)
