"""`owp-bundle redact` and `merge`: withhold parts of a bundle, and put them back."""

from typing import Annotated

from typer import Argument, Option

from owp_verify.cli.file_options import (
    AllowedSecrets,
    BundleOutput,
    Force,
    LimitSettings,
    parse_limits,
)
from owp_verify.cli.progress import progress
from owp_verify.cli.verbs.pack import print_packed
from owp_verify.producer.redact import merge, redact


def redact_command(
    *,
    bundle: Annotated[str, Argument(metavar="BUNDLE", description="The bundle to copy.")],
    output: BundleOutput,
    part: Annotated[
        list[str] | None,
        Option(metavar="NAME", description="Withhold the parts of this name or glob."),
    ] = None,
    role: Annotated[
        list[str] | None,
        Option(
            "--role",
            metavar="ROLE",
            description="Withhold the parts of this role, such as evidence or file.",
        ),
    ] = None,
    allow_secret: AllowedSecrets = None,
    force: Force = False,
    limit: LimitSettings = None,
) -> None:
    """Write a copy without some parts. It keeps the bundle id, and is at best UNKNOWN.

    \b
    Examples:
      owp-bundle redact job.owp.tar --role evidence -o public.owp.tar
      owp-bundle redact job.owp.tar --part 'candidate/config/*' -o public.owp.tar
    """
    with progress("Redacting") as show:
        packed = redact(
            bundle,
            output,
            parts=part or (),
            roles=role or (),
            allow_secrets=allow_secret or (),
            overwrite=force,
            limits=parse_limits(limit),
            progress=show,
        )
    print_packed(packed, output)


def merge_command(
    *,
    copies: Annotated[list[str], Argument(metavar="COPY...", description="Copies of one bundle.")],
    output: BundleOutput,
    allow_secret: AllowedSecrets = None,
    force: Force = False,
    limit: LimitSettings = None,
) -> None:
    """Join copies of one bundle that each lack some parts.

    \b
    Examples:
      owp-bundle merge public.owp.tar rest.owp.tar -o job.owp.tar
    """
    with progress("Merging") as show:
        packed = merge(
            copies,
            output,
            allow_secrets=allow_secret or (),
            overwrite=force,
            limits=parse_limits(limit),
            progress=show,
        )
    print_packed(packed, output)
