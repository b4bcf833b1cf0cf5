"""`owp-bundle attest`: sign a verdict as an in-toto attestation."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bundle_format.errors import UsageError
from bundle_format.limits import MIB
from bundle_format.signatures.dsse import signed_envelope
from bundle_format.signatures.signing import Signer
from bundle_format.values import current_time
from owp_verify.cli.file_options import (
    Force,
    LimitSettings,
    check_output,
    parse_limits,
)
from owp_verify.cli.inputs import protect, source_of
from owp_verify.cli.program import print_message
from owp_verify.cli.verdict_options import (
    Against,
    BundleId,
    CandidateFolder,
    Commit,
    PresentTime,
    Replay,
    RequiredClaims,
    TrustedKeys,
    TrustFile,
    WorkOrderDigest,
    options_of,
)
from owp_verify.credentials.masking import masked_report
from owp_verify.options import read_requirements
from owp_verify.pipeline import verify_input
from owp_verify.producer.job.files import new_file
from owp_verify.producer.job.private_keys import load_signer
from owp_verify.reports import in_toto, wording
lazy from owp_verify.cli.verbs.audit import start_audit
lazy from owp_verify.repository.audit_reports import statement as audit_statement


def attest_command(
    *,
    bundle: Annotated[
        str, Argument(metavar="INPUT", description="A bundle, ledger, audit Statement or FROM..TO.")
    ],
    sign_with: Annotated[str, Option(metavar="FILE", description="Your private Ed25519 key.")],
    output: Annotated[str, Option("--output", "-o", metavar="FILE", description="The envelope.")],
    simple: Annotated[
        bool,
        Option(
            "--simple",
            description="in-toto's simple verification result; written only for VERIFIED.",
        ),
    ] = False,
    force: Force = False,
    key: TrustedKeys = None,
    trust: TrustFile = None,
    at: PresentTime = None,
    require: RequiredClaims = None,
    work_order: WorkOrderDigest = None,
    bundle_id: BundleId = None,
    commit: Commit = None,
    candidate: CandidateFolder = None,
    replay: Replay = False,
    against: Against = None,
    limit: LimitSettings = None,
) -> None:
    """Verify a bundle, and sign the verdict as an in-toto attestation.

    Given a range or the Statement of an audit, it audits that range in the current clone, and signs
    that result. Exits as owp-verify does.

    \b
    Examples:
      owp-bundle attest job.owp.tar --trust trust.toml --sign-with ci.key -o job.intoto.jsonl
      owp-bundle attest job.owp.tar --trust trust.toml --sign-with ci.key --simple -o ok.jsonl
      owp-bundle attest v1.4..v1.5 --sign-with ci.key -o audit.intoto.jsonl
    """
    options = options_of(
        key=key,
        trust=trust,
        at=at,
        require=require,
        work_order=work_order,
        limit=limit,
        replay=replay,
        bundle_id=bundle_id,
        commit=commit,
        candidate=candidate,
        against=against,
    )
    protect([bundle, sign_with], options, [output])
    check_output(output, force)
    signer = load_signer(sign_with)
    if commits := _range_in(bundle):
        if simple or any((key, require, work_order, bundle_id, commit, candidate, replay, against)):
            raise UsageError("an audit takes only --trust, --at and --limit")
        with ExitStack() as stack:
            rows, summary = start_audit(stack, commits, trust, at=at, limits=parse_limits(limit))
            audited = "".join(audit_statement.render(rows, summary))
        print_message(summary.headline)
        _write(audited, signer, output, force)
        sys.exit(summary.exit_code)
    requirements = read_requirements(**options)
    report = masked_report(verify_input(source_of(bundle), requirements))
    if simple:
        statement = in_toto.simple_result(report, requirements, current_time())
    else:
        statement = in_toto.render(report, requirements)
    print_message(f"{report.verdict}  {report.input}  {wording.gist(report)}")
    if statement is None:
        print_message(
            "Wrote nothing: only VERIFIED has a simple result. Leave out --simple for this one."
        )
    else:
        _write(statement, signer, output, force)
    sys.exit(report.verdict.exit_code)


def _range_in(given: str) -> str | None:
    """The range that the input is, or that its audit Statement is about."""
    if not os.path.exists(given):
        return given if ".." in given and not given.startswith(("../", "./", "/")) else None
    if not os.path.isfile(given):
        return None
    with open(given, "rb") as file:
        content = file.read(64 * MIB if file.peek(1)[:1] == b"{" else 0)
    return audit_statement.range_of(content) if b"owp-verify:audit" in content else None


def _write(statement: str, signer: Signer, output: str, force: bool) -> None:
    with new_file(Path(output), overwrite=force) as file:
        file.write(signed_envelope(statement.rstrip().encode(), signer))
    print_message(f"Wrote {output}, signed by {signer.key_id}")
