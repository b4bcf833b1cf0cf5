"""owp-bundle attest"""

import sys
from pathlib import Path
from typing import Any

import click

from bundle_format.signatures.dsse import signed_envelope
from bundle_format.values import current_time
from owp_verify.cli import verify as shared
from owp_verify.cli.file_options import force_option
from owp_verify.cli.inputs import protect, source_of
from owp_verify.cli.program import PATH, flag, limit_option, option, output_option, print_message
from owp_verify.credentials.masking import masked_report
from owp_verify.options import read_requirements
from owp_verify.pipeline import verify_input
from owp_verify.producer.job.files import new_file
from owp_verify.producer.job.private_keys import load_signer
from owp_verify.reports import in_toto, wording


@click.command()
@click.argument("bundle", metavar="INPUT", type=PATH, help="Whatever owp-verify takes as one.")
@option("--sign-with", metavar="FILE", type=PATH, required=True, help="Your private Ed25519 key.")
@output_option(required=True, help="The envelope.")
@flag("--simple", help="in-toto's simple verification result; only VERIFIED has one.")
@force_option
@shared.verdict_options
@limit_option
def attest_command(
    bundle: str, sign_with: str, output: str, simple: bool, force: bool, **given: Any
) -> None:
    """Verify a bundle, and sign the verdict as an in-toto attestation.

    Exits as owp-verify does.

    \b
    Examples:
      owp-bundle attest job.owp.tar --trust trust.toml --sign-with ci.key -o job.intoto.jsonl
      owp-bundle attest job.owp.tar --trust trust.toml --sign-with ci.key --simple -o ok.jsonl
    """
    options = shared.options_of(**given)
    protect([bundle, sign_with], options, [output])
    signer, requirements = load_signer(sign_with), read_requirements(**options)
    report = masked_report(verify_input(source_of(bundle), requirements))
    if simple:
        statement = in_toto.simple_result(report, requirements, current_time())
    else:
        statement = in_toto.render(report, requirements)
    print_message(f"{report.verdict}  {report.input}  {wording.gist(report)}")
    if statement is None:
        print_message(
            "Wrote nothing: only VERIFIED has a simple result. Without --simple, any verdict has."
        )
    else:
        with new_file(Path(output), overwrite=force) as file:
            file.write(signed_envelope(statement.rstrip().encode(), signer))
        print_message(f"Wrote {output}, signed by {signer.key_id}")
    sys.exit(report.verdict.exit_code)
