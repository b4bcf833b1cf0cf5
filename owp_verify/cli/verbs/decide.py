"""The verbs for the Acceptor's decision.

`accept`, `reject` and `withdraw` sign it here. `draft`, `sign` and `receive` do the same when the
Acceptor's key is on another machine.
"""

import os
import shlex
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import partial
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
from owp_verify.cli.job_access import open_job
from owp_verify.cli.job_options import (
    JobFolder,
    KeyFolder,
    OptionalJobFolder,
    Yes,
    confirm,
    content_of,
)
from owp_verify.cli.printing import print_rows
from owp_verify.cli.program import print_message
from owp_verify.cli.verbs.pack import print_packed
from owp_verify.cli.verdict_options import (
    TrustedKeys,
    TrustFile,
)
from owp_verify.producer.job import Job
from owp_verify.producer.job.files import new_file
from owp_verify.producer.job.private_keys import has_key, key_path, load_signer, party_signer
from owp_verify.producer.packing.pack import write_bundle
from owp_verify.producer.steps import decision
from owp_verify.producer.steps.own_records import (
    sign_decision,
    sign_withdrawal,
    superseding_notices,
)
from owp_verify.producer.steps.reviewing import Review, is_acceptance, review
from owp_verify.profiles.open.order import Terms
from owp_verify.replay.candidate import some_of
from owp_verify.reports.escaping import escape
from owp_verify.sources import open_bundle
lazy from owp_verify.producer.steps.receiving import receive_into_bundle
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
Acceptor = Annotated[
    str | None,
    Option("--as", metavar="PARTY", description="Which Acceptor signs, if you have several keys."),
]
Anyway = Annotated[bool, Option("--anyway", description="Accept work that does not verify.")]


def accept_command(
    *,
    job: JobFolder,
    keys: KeyFolder,
    party: Acceptor = None,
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
      owp-bundle accept --job job --keys keys --as acceptor-2
    """
    with _job_to_write(job, output, force) as opened:
        acceptor = _acceptor(opened.terms, keys, party)
        decision.accept_job(opened, acceptor, reason, anyway=anyway, tell=print_message)
        _finish(opened, _accepted(opened), output, allow_secret, force)


def reject_command(
    *,
    job: JobFolder,
    keys: KeyFolder,
    party: Acceptor = None,
    reason: Reason,
    output: OptionalOutput = None,
    allow_secret: AllowedSecrets = None,
    force: Force = False,
) -> None:
    """Reject a closed job with the Acceptor's key."""
    with _job_to_write(job, output, force) as opened:
        decision.reject_job(opened, _acceptor(opened.terms, keys, party), reason)
        _finish(opened, "Rejected.", output, allow_secret, force)


def withdraw_command(
    *,
    job: JobFolder,
    keys: KeyFolder,
    party: Acceptor = None,
    reason: Reason,
    output: OptionalOutput = None,
    allow_secret: AllowedSecrets = None,
    force: Force = False,
) -> None:
    """Take an acceptance back. Bundles that were handed out before will not show it."""
    with _job_to_write(job, output, force) as opened:
        decision.withdraw_acceptance(opened, _acceptor(opened.terms, keys, party), reason)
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
    party: Acceptor = None,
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
        seen = review(opened, keys=key or (), trust=trust, candidate=candidate)
    print_rows(review_rows(seen), 13)
    acceptor = _acceptor(seen.terms, keys, party) if os.path.isdir(keys) else load_signer(keys)
    verb = "Withdraw from" if withdraws else "Reject" if rejects else "Accept"
    notices = [] if withdraws or rejects else superseding_notices(seen, acceptor.key_id)
    for notice in notices:
        print_message(notice)
    ask = partial(confirm, f"{verb} exactly this history and candidate?", yes)
    if withdraws:
        signed = sign_withdrawal(seen, acceptor, reason, confirm=ask)
    else:
        signed = sign_decision(
            seen, acceptor, accept=not rejects, reason=reason, anyway=anyway, confirm=ask
        )
    with new_file(Path(output), overwrite=force) as file:
        file.write(signed)
    print(escape(f"Wrote {output}; `owp-bundle receive` brings it into the job or a bundle."))


def receive_command(
    *,
    files: Annotated[
        list[str], Argument(metavar="FILE...", description="From `sign` or `check --draft`.")
    ],
    job: OptionalJobFolder = None,
    into: Annotated[
        str | None,
        Option(metavar="BUNDLE", description="Add them to a copy of this bundle, not to a job."),
    ] = None,
    keys: Annotated[
        str | None,
        Option(
            "--keys",
            metavar="KEYS",
            envvar="OWP_KEYS",
            description="Only check results for an open job need it.",
        ),
    ] = None,
    trust: Annotated[
        str | None,
        Option(metavar="FILE", description="With --into: a trust file, to check the signers."),
    ] = None,
    output: OptionalOutput = None,
    allow_secret: AllowedSecrets = None,
    force: Force = False,
) -> None:
    """Bring decisions, withdrawals or check results into a job, or into a bundle.

    \b
    Examples:
      owp-bundle receive decision.json --job job -o bundle.owp.tar
      owp-bundle receive results.json decision.json --into draft.owp.tar -o bundle.owp.tar
    """
    contents = [content_of(file).removeprefix(BOM_UTF8) for file in files]
    if into:
        if not output:
            raise UsageError("--into leaves that bundle as it is; name the new one with -o")
        check_output(output, force)
        packed = receive_into_bundle(
            into,
            contents,
            output,
            allow_secrets=allow_secret or (),
            overwrite=force,
            tell=print_message,
            trust=trust,
        )
        print_packed(packed, output)
    elif job:
        with _job_to_write(job, output, force) as opened:
            needs_key = not opened.state.closing and any(map(is_results_file, contents))
        if needs_key and keys is None:
            raise UsageError("recording check results needs the Sidecar's key; pass --keys")
        with open_job(job, keys) if needs_key and keys else Job(job) as opened:
            with opened.batch():
                messages = [_receive(opened, content) for content in contents]
            _finish(opened, "\n".join(messages), output, allow_secret, force)
    else:
        raise UsageError("say where the records go: --job JOB, or --into BUNDLE")


def _receive(job: Job, content: bytes) -> str:
    """Store one file's records in the job, and return what to tell the user."""
    if is_results_file(content):
        count = len(receive_results(job, content))
        return f"Recorded {count} result(s); `owp-bundle status` shows what is still needed."
    record = decision.receive_decision(job, content)
    if is_acceptance(record):
        return _accepted(job)
    return "Rejected." if isinstance(record, Decision) else "Withdrawn."


def _accepted(job: Job) -> str:
    missing = decision.acceptances_missing(job)
    return f"Accepted. The job needs {missing} more acceptance(s)." if missing else "Accepted."


def _acceptor(terms: Terms, keys: str, party: str | None) -> Signer:
    """Load the key of the Acceptor `party`, or of the only Acceptor whose key is in the folder."""
    names = terms.names_of("acceptor")
    if party is not None and party not in names:
        raise UsageError(f"the job has no Acceptor {party}; it has {', '.join(names)}")
    wanted = [party] if party else names
    at_hand = [name for name in wanted if has_key(keys, name)]
    if not at_hand:
        paths = " or ".join(str(key_path(keys, name)) for name in wanted)
        raise UsageError(
            f"there is no {paths}; for an Acceptor on another machine, run `owp-bundle draft`"
        )
    if len(at_hand) > 1:
        raise UsageError(f"say who signs with --as; {keys} has the keys of {', '.join(at_hand)}")
    return party_signer(keys, at_hand[0], terms.key_of[at_hand[0]])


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


def review_rows(seen: Review) -> Iterator[tuple[str, str]]:
    """Yield the label and text of each line that the Acceptor reads before signing."""
    report = seen.report
    order, candidate, history = report.work_order, report.candidate, report.history
    assert order and candidate
    names = {party.key_id: party.trusted_as or party.name for party in report.parties}
    vouched = "which you trust" if seen.is_anchored else "NOT checked against a --key of yours"
    yield "Objective", order.objective
    start = seen.change.fork.commit if seen.change else order.base_commit
    yield "Repository", f"{order.repository or 'unnamed'}, from {start or 'no commit'}"
    yield "Work order", order.digest
    yield "Maintainer", f"{seen.terms.maintainer}, {vouched}"
    for earlier in report.rounds[:-1]:
        yield f"Round {earlier.number}", f"{earlier.objective} ({earlier.denied} denied)"
        for finding in earlier.overridden:
            yield "Overridden", f"{finding.code}: {finding.where}: {finding.message}"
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
    for one in report.decisions:
        said = f"by {names.get(one.signer)} at {one.decided_at}" + " (no longer stands)" * (
            not one.stands
        )
        yield one.decision.title(), f"{said}: {one.reason}" if one.reason else said
    for finding in seen.obstacles:
        yield finding.kind.verdict, f"{finding.code}: {finding.where}: {finding.message}"
