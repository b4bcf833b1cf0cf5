"""`owp-bundle pack`: write a history as one bundle file."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Argument, Option

from bundle_format.errors import FormatError, UsageError
from owp_verify.cli.file_options import (
    AllowedSecrets,
    BundleOutput,
    Force,
    LimitSettings,
    parse_limits,
)
from owp_verify.cli.printing import print_lines
from owp_verify.cli.progress import progress
from owp_verify.credentials.masking import masked_label
from owp_verify.producer.packing.pack import Packed, pack


def pack_command(
    *,
    source: Annotated[
        str,
        Argument(
            metavar="SOURCE", description="A job, an evidence file, a ledger or a database URL."
        ),
    ],
    output: BundleOutput,
    evidence_root: Annotated[
        str | None,
        Option(metavar="FOLDER", description="Of the cited files. Default: the ledger's folder."),
    ] = None,
    candidate: Annotated[
        str | None, Option(metavar="FOLDER", description="Add the manifest of this delivered tree.")
    ] = None,
    source_archive: Annotated[
        str | None,
        Option(metavar="FILE", description="Add the source archive, which --replay needs."),
    ] = None,
    query: Annotated[
        str | None,
        Option(
            metavar="SQL", description="For a database: selects the signed objects, as one column."
        ),
    ] = None,
    ledger_format: Annotated[
        str | None,
        Option(
            "--format", metavar="NAME", description="The kind of ledger, if it is not recognised."
        ),
    ] = None,
    allow_secret: AllowedSecrets = None,
    force: Force = False,
    limit: LimitSettings = None,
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
    with progress("Packing") as show, _explain_unknown_source(source):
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
def _explain_unknown_source(source: str) -> Iterator[None]:
    """If the source is in no known format, tell the user which option or verb reads it."""
    try:
        yield
    except FormatError as fault:
        if fault.code != "not-a-bundle":
            raise
        advice = "a database of your own needs --query, and an unsigned log `owp-bundle import`"
        raise UsageError(f"{source} {fault.message}; {advice}") from None


def print_packed(packed: Packed, output: str) -> None:
    """Print what was written, what was withheld, and the verdict that the bundle will get."""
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
            where, message = masked_label(finding.where), masked_label(finding.message)
            lines.append(f"  {finding.kind} {finding.code}: {where}: {message}")
    print_lines(lines)
