"""owp-bundle redact, owp-bundle merge"""

from typing import Annotated

import typer
from typer import Argument, Option

from owp_verify.cli.progress import progress
from owp_verify.cli.running import parse_limits
from owp_verify.cli.verbs.pack import AllowSecret, Force, Limit, Output, print_packed
from owp_verify.producer.redact import merge, redact

app = typer.Typer()


@app.command("redact")
def redact_command(
    bundle: Annotated[str, Argument(metavar="BUNDLE")],
    output: Output,
    part: Annotated[
        list[str] | None, Option(metavar="NAME", help="Withhold the parts of this name or glob.")
    ] = None,
    role: Annotated[
        list[str] | None, Option("--role", metavar="ROLE", help="Withhold the parts of this role.")
    ] = None,
    allow_secret: AllowSecret = None,
    force: Force = False,
    limit: Limit = None,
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


@app.command("merge")
def merge_command(
    copies: Annotated[list[str], Argument(metavar="COPY...", help="Copies of one bundle.")],
    output: Output,
    allow_secret: AllowSecret = None,
    force: Force = False,
    limit: Limit = None,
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
