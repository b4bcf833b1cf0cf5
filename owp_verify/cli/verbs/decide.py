"""owp-bundle accept, reject, withdraw, and for another machine: draft, sign, receive"""

import os
import shlex
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import Signer
from bundle_format.wire.open_receipts import Decision
from owp_verify.cli.file_options import allow_secret_option, force_option
from owp_verify.cli.job_options import (
    confirm,
    content_of,
    job_option,
    key_option,
    keys_option,
    keys_option_with,
    open_job,
    signer_for,
    trust_option,
    yes_option,
)
from owp_verify.cli.program import PATH, Repeated, flag, option, output_option, together
from owp_verify.cli.verbs.pack import print_packed
from owp_verify.producer.job import Job
from owp_verify.producer.job.files import new_file, refuse_taken
from owp_verify.producer.job.private_keys import key_path, load_signer
from owp_verify.producer.packing.pack import write_bundle
from owp_verify.producer.steps import decision
from owp_verify.replay.candidate import some_of
from owp_verify.reports.escaping import escape
from owp_verify.sources import open_bundle
lazy from owp_verify.producer.steps.remote_checks import is_results_file, receive_results

bundle_options = together(
    output_option(help="Write the bundle."), allow_secret_option, force_option
)
reason_option = partial(
    option, "--reason", metavar="TEXT", help="Signed, and carried in the bundle."
)
anyway_option = flag("--anyway", help="Accept work that does not verify.")


@click.command()
@job_option
@keys_option
@reason_option(default="", show_default=False)
@anyway_option
@bundle_options
def accept_command(
    job: str,
    keys: str,
    output: str | None,
    reason: str,
    anyway: bool,
    allow_secret: Repeated,
    force: bool,
) -> None:
    """Verify a closed job, and accept it with the Acceptor's key.

    \b
    Examples:
      owp-bundle accept --job job --keys keys -o bundle.owp.tar
    """
    with _job_to_write(job, output, force) as opened:
        decision.accept_job(opened, _acceptor(opened, keys), reason, anyway=anyway)
        _finish(opened, "Accepted.", output, allow_secret, force)


@click.command()
@job_option
@keys_option
@reason_option(required=True)
@bundle_options
def reject_command(
    job: str, keys: str, reason: str, output: str | None, allow_secret: Repeated, force: bool
) -> None:
    """Reject a closed job with the Acceptor's key."""
    with _job_to_write(job, output, force) as opened:
        decision.reject_job(opened, _acceptor(opened, keys), reason)
        _finish(opened, "Rejected.", output, allow_secret, force)


@click.command()
@job_option
@keys_option
@reason_option(required=True)
@bundle_options
def withdraw_command(
    job: str, keys: str, reason: str, output: str | None, allow_secret: Repeated, force: bool
) -> None:
    """Take an acceptance back. Bundles that were handed out before will not show it."""
    with _job_to_write(job, output, force) as opened:
        decision.withdraw_acceptance(opened, _acceptor(opened, keys), reason)
        _finish(opened, "Withdrawn.", output, allow_secret, force)


@click.command()
@job_option
@output_option(default="draft.owp.tar")
@allow_secret_option
@force_option
def draft_command(job: str, output: str, allow_secret: Repeated, force: bool) -> None:
    """Write the job so far as a bundle, for an Acceptor or a Verifier on another machine."""
    with _job_to_write(job, output, force) as opened:
        stage, step = ("closed", "sign") if opened.state.closing else ("open", "check --draft")
        _finish(opened, f"The job is {stage}.", output, allow_secret, force)
    command = f"owp-bundle {step} {shlex.quote(Path(output).name)} --keys KEYS --key maintainer.pub"
    print(escape(f"On the other machine: {command}"))


@click.command()
@click.argument("bundle", metavar="DRAFT", type=PATH, help="As `draft` wrote it.")
@keys_option_with(metavar="PATH", required=True, help="The Acceptor's key, or its folder.")
@output_option(default="decision.json")
@flag("--reject", "rejects", help="Reject instead of accepting.")
@flag("--withdraw", "withdraws", help="Take back the acceptance in this bundle.")
@reason_option(default="", show_default=False)
@key_option
@trust_option
@option("--candidate", metavar="FOLDER", type=PATH, help="The work that you have looked at.")
@anyway_option
@yes_option
@force_option
def sign_command(
    bundle: str,
    keys: str,
    output: str,
    rejects: bool,
    withdraws: bool,
    reason: str,
    key: Repeated,
    trust: str | None,
    candidate: str | None,
    anyway: bool,
    yes: bool,
    force: bool,
) -> None:
    """As the Acceptor: verify a draft, see what it commits you to, and sign a decision.

    \b
    Examples:
      owp-bundle sign draft.owp.tar --keys keys --key maintainer.pub --candidate repo
      owp-bundle sign bundle.owp.tar --keys keys --withdraw --reason "It breaks refunds"
    """
    if rejects and withdraws:
        raise UsageError("--reject and --withdraw exclude each other")
    refuse_taken(Path(output), overwrite=force)
    with open_bundle(bundle) as opened:
        seen = decision.review(opened, keys=key or (), trust=trust, candidate=candidate)
    for label, text in _review_rows(seen):
        print(escape(f"{label:<13}{text}"))
    name = next(party.name for party in seen.report.parties if party.role == "acceptor")
    acceptor = load_signer(key_path(keys, name) if os.path.isdir(keys) else keys)
    if withdraws:
        signed = decision.sign_withdrawal(decision.decision_in(bundle, seen), acceptor, reason)
    else:
        signed = decision.sign_decision(
            seen, acceptor, accept=not rejects, reason=reason, anyway=anyway
        )
    verb = "Withdraw from" if withdraws else "Reject" if rejects else "Accept"
    confirm(f"{verb} exactly this history and candidate?", yes)
    with new_file(Path(output), overwrite=force) as file:
        file.write(signed)
    print(escape(f"Wrote {output}; `owp-bundle receive` brings it into the job."))


@click.command()
@click.argument("file", metavar="FILE", type=PATH, help="From `sign` or `check --draft`.")
@job_option
@keys_option_with(help="Only check results need it.")
@bundle_options
def receive_command(
    file: str, job: str, keys: str | None, output: str | None, allow_secret: Repeated, force: bool
) -> None:
    """Bring a decision, a withdrawal or check results from another machine into the job."""

    content = content_of(file).removeprefix(BOM_UTF8)
    with _job_to_write(job, output, force) as opened:
        if not is_results_file(content):
            record = decision.receive_decision(opened, content)
            said = f"{record.decision.title()}." if isinstance(record, Decision) else "Withdrawn."
        elif keys is None:
            raise UsageError("recording check results needs the Sidecar's key; pass --keys")
        else:
            with open_job(job, keys) as recording:
                count = len(receive_results(recording, content))
            said = f"Recorded {count} result(s); `owp-bundle status` shows what is still needed."
        _finish(opened, said, output, allow_secret, force)


def _acceptor(job: Job, keys: str) -> Signer:
    [name] = job.terms.names_of("acceptor")
    if not os.path.lexists(path := key_path(keys, name)):
        raise UsageError(
            f"there is no {path}; for an Acceptor on another machine, run `owp-bundle draft`"
        )
    return signer_for(job, keys, "acceptor")


def _job_to_write(job: str, output: str | None, force: bool) -> Job:
    if output:
        refuse_taken(Path(output), overwrite=force)
    return Job(job)


def _finish(job: Job, said: str, output: str | None, allowed: Repeated, force: bool) -> None:
    print(said)
    if output:
        packed = write_bundle(job.bundle(), output, allow_secrets=allowed or (), overwrite=force)
        print_packed(packed, output)
    elif job.state.closing:
        print(
            escape(f"To write the bundle: owp-bundle pack {shlex.quote(str(job.folder))} -o FILE")
        )


def _review_rows(seen: decision.Review) -> Iterator[tuple[str, str]]:
    report = seen.report
    order, candidate, history = report.work_order, report.candidate, report.history
    assert order and candidate
    names = {party.key_id: party.name for party in report.parties}
    maintainer = next(party.key_id for party in report.parties if party.role == "maintainer")
    vouched = "which you trust" if seen.is_anchored else "NOT checked against a --key of yours"
    yield "Objective", order.objective
    yield "Repository", f"{order.repository or 'unnamed'}, from {order.base_commit or 'no commit'}"
    yield "Work order", order.digest
    yield "Maintainer", f"{maintainer}, {vouched}"
    yield "History", f"{history.receipts} receipts, {history.denied} denied, ending in {seen.head}"
    yield "Calls", history.level or "none recorded"
    yield "Candidate", f"tree {seen.candidate.tree}, commit {candidate.commit or 'none'}"
    yield "Your copy", "is the candidate" if "candidate" in candidate.compared else "not compared"
    yield "Write roots", ", ".join(order.write_roots)
    yield "Changed", some_of(candidate.changed_paths, 100) or "nothing"
    for result in seen.results:
        what = f"{result.check}: {shlex.join(result.command)}"
        ended = f"exit code {result.exit_code}, says {names.get(result.signer_key_id)}"
        yield "Control" if result.control else "Check", f"{what}: {ended}"
    if not seen.results:
        yield "Check", "none was run on the candidate"
    for finding in seen.obstacles:
        yield finding.kind.verdict, f"{finding.code}: {finding.where}: {finding.message}"
