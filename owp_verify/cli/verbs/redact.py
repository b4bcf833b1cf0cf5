"""owp-bundle redact, owp-bundle merge"""

import click

from owp_verify.cli.file_options import allow_secret_option, force_option
from owp_verify.cli.program import PATH, Repeated, arguments, limit_option, parse_limits, repeated
from owp_verify.cli.progress import progress
from owp_verify.cli.verbs.pack import bundle_output_option, print_packed
from owp_verify.producer.redact import merge, redact


@click.command()
@click.argument("bundle", metavar="BUNDLE", type=PATH, help="The bundle to copy.")
@bundle_output_option
@repeated("--part", metavar="NAME", help="Withhold the parts of this name or glob.")
@repeated(
    "--role", metavar="ROLE", help="Withhold the parts of this role, such as evidence or file."
)
@allow_secret_option
@force_option
@limit_option
def redact_command(
    bundle: str,
    output: str,
    part: Repeated,
    role: Repeated,
    allow_secret: Repeated,
    force: bool,
    limit: Repeated,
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


@click.command()
@arguments("copies", metavar="COPY...", type=PATH, required=True, help="Copies of one bundle.")
@bundle_output_option
@allow_secret_option
@force_option
@limit_option
def merge_command(
    copies: list[str], output: str, allow_secret: Repeated, force: bool, limit: Repeated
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
