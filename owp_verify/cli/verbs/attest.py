"""owp-bundle attest"""

import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bundle_format.values import to_time
from bundle_format.wire.readproof import PAYLOAD_TYPE
from owp_verify.cli import verify as shared
from owp_verify.cli.inputs import protect
from owp_verify.cli.reporting import source_of
from owp_verify.cli.running import say
from owp_verify.demands import read_demands
from owp_verify.producer.dsse import envelope
from owp_verify.producer.files import new_file
from owp_verify.producer.private_keys import load_signer
from owp_verify.reports import in_toto, wording
from owp_verify.verify import verify_input

app = typer.Typer()


@app.command("attest")
def attest_command(
    bundle: Annotated[str, Argument(metavar="INPUT", help="Whatever owp-verify takes as one.")],
    sign_with: Annotated[str, Option(metavar="FILE", help="Your private Ed25519 key.")],
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The envelope.")],
    simple: Annotated[
        bool,
        Option("--simple", help="in-toto's simple verification result; only VERIFIED has one."),
    ] = False,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    key: shared.Keys = None,
    trust: shared.Trust = None,
    at: shared.At = None,
    require: shared.Require = None,
    work_order: shared.WorkOrder = None,
    bundle_id: shared.BundleId = None,
    commit: shared.Commit = None,
    candidate: shared.Candidate = None,
    replay: shared.Replay = False,
    against: shared.Against = None,
    limit: shared.Limit = None,
) -> None:
    """Verify a bundle, and sign the verdict as an in-toto attestation.

    Exits as owp-verify does.

    \b
    Examples:
      owp-bundle attest job.owp.tar --trust trust.toml --sign-with ci.key -o job.intoto.jsonl
      owp-bundle attest job.owp.tar --trust trust.toml --sign-with ci.key --simple -o ok.jsonl
    """
    options = shared.options_of(key, trust, at, require, work_order, limit, replay)
    options |= shared.expectations_of(bundle_id, commit, candidate, against)
    protect([bundle, sign_with], options, [output])
    signer, demands = load_signer(sign_with), read_demands(**options)
    report = verify_input(source_of(bundle), demands)
    if simple:
        statement = in_toto.simple_result(report, demands, to_time(int(time.time())))
    else:
        statement = in_toto.render(report, demands)
    say(f"{report.verdict}  {report.input}  {wording.gist(report)}")
    if statement is None:
        say("Wrote nothing: only VERIFIED has a simple result. Without --simple, any verdict has.")
    else:
        with new_file(Path(output), overwrite=force) as file:
            file.write(envelope(PAYLOAD_TYPE, statement.rstrip().encode(), signer))
        say(f"Wrote {output}, signed by {signer.key_id}")
    raise typer.Exit(report.verdict.exit_code)
