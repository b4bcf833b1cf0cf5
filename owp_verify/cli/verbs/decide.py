"""The verbs for the Acceptor's decision.

`accept`, `reject` and `withdraw` sign it here. `draft`, `sign` and `receive` do the same when the
Acceptor's key is on another machine.
"""

import os
import shlex
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import Signer
from bundle_format.wire.open_receipts import Decision
from owp_verify.cli.file_options import (
    AllowedSecrets,
    Force,
    check_output,
)
from owp_verify.cli.job_access import open_job, signer_for
from owp_verify.cli.job_options import (
    JobFolder,
    KeyFolder,
    Yes,
    confirm,
    content_of,
)
from owp_verify.cli.verbs.pack import print_packed
from owp_verify.cli.verdict_options import (
    TrustedKeys,
    TrustFile,
)
from owp_verify.producer.job import Job
from owp_verify.producer.job.files import new_file
from owp_verify.producer.job.private_keys import key_path, load_signer
from owp_verify.producer.packing.pack import write_bundle
from owp_verify.producer.steps import decision
from owp_verify.replay.candidate import some_of
from owp_verify.reports.escaping import escape
from owp_verify.sources import open_bundle
lazy from owp_verify.producer.steps.remote_checks import is_results_file, receive_results

OptionalOutput = Annotated[
    str | None, Option("--output", "-o", metavar="FILE", description="Also write the bundle.")
]
Reason = Annotated[
    str,
    Option(
        metavar="TEXT",
        show_default=False,
        description="Why. It is signed, and goes into the bundle.",
    ),
]
Anyway = Annotated[bool, Option("--anyway", description="Accept work that does not verify.")]


def accept_command(
    *,
    job: JobFolder,
    keys: KeyFolder,
    reason: Reason = "",
    anyway: Anyway = False,
    output: OptionalOutput = None,
    allow_secret: AllowedSecrets = None,
    force: Force = False,
) -> None:
    """Verify a closed job, and accept it with the Acceptor's key.

    \b
    Examples:
      owp-bundle accept --job job --keys keys -o bundle.owp.tar
    """
    with _job_to_write(job, output, force) as opened:
        decision.accept_job(opened, _acceptor(opened, keys), reason, anyway=anyway)
        _finish(opened, "Accepted.", output, allow_secret, force)


def reject_command(
    *,
    job: JobFolder,
    keys: KeyFolder,
    reason: Reason,
    output: OptionalOutput = None,
    allow_secret: AllowedSecrets = None,
    force: Force = False,
) -> None:
    """Reject a closed job with the Acceptor's key."""
    with _job_to_write(job, output, force) as opened:
        decision.reject_job(opened, _acceptor(opened, keys), reason)
        _finish(opened, "Rejected.", output, allow_secret, force)


def withdraw_command(
    *,
    job: JobFolder,
    keys: KeyFolder,
    reason: Reason,
    output: OptionalOutput = None,
    allow_secret: AllowedSecrets = None,
    force: Force = False,
) -> None:
    """Take an acceptance back. Bundles that were handed out before will not show it."""
    with _job_to_write(job, output, force) as opened:
        decision.withdraw_acceptance(opened, _acceptor(opened, keys), reason)
        _finish(opened, "Withdrawn.", output, allow_secret, force)


def draft_command(
    *,
    job: JobFolder,
    output: Annotated[str, Option("--output", "-o", metavar="FILE")] = "draft.owp.tar",
    allow_secret: AllowedSecrets = None,
    force: Force = False,
) -> None:
    """Write the job so far as a bundle, for an Acceptor or a Verifier on another machine."""
    with _job_to_write(job, output, force) as opened:
        stage, step = ("closed", "sign") if opened.state.closing else ("open", "check --draft")
        _finish(opened, f"The job is {stage}.", output, allow_secret, force)
    command = f"owp-bundle {step} {shlex.quote(Path(output).name)} --keys KEYS --key maintainer.pub"
    print(escape(f"On the other machine: {command}"))


def sign_command(
    *,
    bundle: Annotated[str, Argument(metavar="DRAFT", description="As `draft` wrote it.")],
    keys: Annotated[
        str,
        Option(metavar="PATH", envvar="OWP_KEYS", description="The Acceptor's key, or its folder."),
    ],
    output: Annotated[str, Option("--output", "-o", metavar="FILE")] = "decision.json",
    rejects: Annotated[
        bool, Option("--reject", description="Reject instead of accepting.")
    ] = False,
    withdraws: Annotated[
        bool, Option("--withdraw", description="Take back the acceptance in this bundle.")
    ] = False,
    reason: Reason = "",
    key: TrustedKeys = None,
    trust: TrustFile = None,
    candidate: Annotated[
        str | None, Option(metavar="FOLDER", description="The work that you have looked at.")
    ] = None,
    anyway: Anyway = False,
    yes: Yes = False,
    force: Force = False,
) -> None:
    """As the Acceptor: verify a draft, see what it commits you to, and sign a decision.

    \b
    Examples:
      owp-bundle sign draft.owp.tar --keys keys --key maintainer.pub --candidate repo
      owp-bundle sign bundle.owp.tar --keys keys --withdraw --reason "It breaks refunds"
    """
    if rejects and withdraws:
        raise UsageError("--reject and --withdraw exclude each other")
    check_output(output, force)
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


def receive_command(
    *,
    file: Annotated[str, Argument(metavar="FILE", description="From `sign` or `check --draft`.")],
    job: JobFolder,
    keys: Annotated[
        str | None,
        Option(
            "--keys", metavar="KEYS", envvar="OWP_KEYS", description="Only check results need it."
        ),
    ] = None,
    output: OptionalOutput = None,
    allow_secret: AllowedSecrets = None,
    force: Force = False,
) -> None:
    """Bring a decision, a withdrawal or check results from another machine into the job."""

    content = content_of(file).removeprefix(BOM_UTF8)
    with _job_to_write(job, output, force) as opened:
        if not is_results_file(content):
            record = decision.receive_decision(opened, content)
            message = (
                f"{record.decision.title()}." if isinstance(record, Decision) else "Withdrawn."
            )
        elif keys is None:
            raise UsageError("recording check results needs the Sidecar's key; pass --keys")
        else:
            with open_job(job, keys) as recording:
                count = len(receive_results(recording, content))
            message = f"Recorded {count} result(s); `owp-bundle status` shows what is still needed."
        _finish(opened, message, output, allow_secret, force)


def _acceptor(job: Job, keys: str) -> Signer:
    """Load the Acceptor's key, or explain what to do if it is on another machine."""
    [name] = job.terms.names_of("acceptor")
    if not os.path.lexists(path := key_path(keys, name)):
        raise UsageError(
            f"there is no {path}; for an Acceptor on another machine, run `owp-bundle draft`"
        )
    return signer_for(job, keys, "acceptor")


def _job_to_write(job: str, output: str | None, force: bool) -> Job:
    """Open the job, after checking the output file: a signed decision cannot be undone."""
    if output:
        check_output(output, force)
    return Job(job)


def _finish(
    job: Job, message: str, output: str | None, allowed: list[str] | None, force: bool
) -> None:
    """Print the message, then write the bundle or say how to."""
    print(message)
    if output:
        packed = write_bundle(job.bundle(), output, allow_secrets=allowed or (), overwrite=force)
        print_packed(packed, output)
    elif job.state.closing:
        print(
            escape(f"To write the bundle: owp-bundle pack {shlex.quote(str(job.folder))} -o FILE")
        )


def _review_rows(seen: decision.Review) -> Iterator[tuple[str, str]]:
    """Yield the label and text of each line that the Acceptor reads before signing."""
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
