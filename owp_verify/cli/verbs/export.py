"""`owp-bundle export`: write a job's bundle for someone who has no clone."""

import shlex
from typing import Annotated

from typer import Argument

from owp_verify.cli.file_options import AllowedSecrets, BundleOutput, Force, check_output
from owp_verify.cli.printing import print_lines
from owp_verify.cli.reporting import as_argument
from owp_verify.git.clone import open_clone
from owp_verify.producer.packing.pack import write_bundle
from owp_verify.producer.team.exporting import bundle_for
from owp_verify.repository.team_trust import DEFAULT_TRUST


def export_command(
    *,
    revision: Annotated[
        str, Argument(metavar="REV", description="A branch, or a commit that has landed.")
    ],
    output: BundleOutput,
    allow_secret: AllowedSecrets = None,
    force: Force = False,
) -> None:
    """Write the bundle of a change's job, with its results, decisions and withdrawals.

    It reads the evidence branch as it was last fetched.

    \b
    Examples:
      owp-bundle export fix-parser -o job.owp.tar
      owp-bundle export 3f2a9c1 -o job.owp.tar
    """
    check_output(output, force)
    with open_clone() as clone:
        bundle = bundle_for(clone, revision)
        packed = write_bundle(bundle, output, allow_secrets=allow_secret or (), overwrite=force)
    print_lines(
        [
            f"Wrote {output}",
            f"Bundle {packed.bundle_id}",
            *(f"Withheld {part.name}, which holds {found[0]}" for part, found in packed.withheld),
            f"To verify: owp-verify {shlex.quote(as_argument(output))} --trust {DEFAULT_TRUST}",
        ]
    )
