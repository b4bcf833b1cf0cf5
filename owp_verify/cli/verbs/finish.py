"""owp-bundle check, close, status"""

import signal
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bundle_format.errors import UsageError
from bundle_format.strict_json import encode
from bundle_format.wire.open_order import TreeRef
from owp_verify.cli.file_options import allow_secret_option, force_option
from owp_verify.cli.job_options import (
    job_option,
    key_option,
    keys_option,
    open_job,
    optional_job_option,
    signer_for,
    trust_option,
)
from owp_verify.cli.running import PATH, Many, flag, option, output_option, repeated
from owp_verify.producer.private_keys import key_path, party_signer
from owp_verify.producer.recorder import Job
from owp_verify.profiles.open.order import Terms
from owp_verify.replay.candidate import some_of
from owp_verify.reports.plain import inert

if TYPE_CHECKING:
    from owp_verify.producer.checking import CheckRun
    from owp_verify.producer.status import Status

FAILED_EXIT = 4
_LINES_SHOWN = 30
_NEXT_STEP = {
    "open": "owp-bundle close",
    "closed": "owp-bundle accept, or `owp-bundle draft` for an Acceptor elsewhere",
}


@click.command()
@keys_option
@optional_job_option
@repeated("--only", metavar="CHECK", help="Run just this check.")
@repeated("--as", "party", metavar="VERIFIER", help="Default: those whose keys are in KEYS.")
@flag("--in-place", help="Run in the workspace, with its ignored files.")
@option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(min=0.001),
    default=1800,
    help="For each run.",
)
@option("--draft", metavar="BUNDLE", type=PATH, help="On another machine: the job's draft.")
@option("--checkout", metavar="FOLDER", type=PATH, default=".", help="With --draft: the work.")
@output_option(default="check-results.json", help="With --draft: for `receive`.")
@key_option
@trust_option
@force_option
def check_command(
    keys: str,
    job: str | None,
    only: Many,
    party: Many,
    in_place: bool,
    timeout: float,
    draft: str | None,
    checkout: str,
    output: str,
    key: Many,
    trust: str | None,
    force: bool,
) -> None:
    """Run the required checks and their controls on a fresh copy of the candidate, as a Verifier.

    Exits with 4 unless every check passed and every control failed.

    \b
    Examples:
      owp-bundle check --job job --keys keys
      owp-bundle check --draft draft.owp.tar --checkout repo --key maintainer.pub --keys keys
    """
    from owp_verify.producer import checking, remote_checks
    from owp_verify.producer.files import new_file

    # A check has a process group of its own, which must not outlive this command.
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    options = checking.CheckOptions(only or (), in_place, timeout, keys)
    if draft:
        order, base = remote_checks.read_draft(draft, keys=key or (), trust=trust)
        terms = Terms(order)
        name = _verifiers(terms, keys, party)[0]
        signer = party_signer(keys, name, terms.key_of[name])
        if Path(output).exists() and not force:
            raise UsageError(f"{output} exists; pass --force to replace it")
        runs = _shown(remote_checks.check_checkout(order, base, checkout, signer, options))
        with new_file(Path(output), overwrite=force) as file:
            file.write(remote_checks.results_file(runs))
        print(inert(f"Wrote {output}; `owp-bundle receive` brings it into the job."))
    elif job:
        with open_job(job, keys) as opened:
            signers = [signer_for(opened, keys, n) for n in _verifiers(opened.terms, keys, party)]
            runs = _shown(checking.each_check(opened, signers, options))
    else:
        raise UsageError("name the job with --job, or its draft with --draft")
    if not all(run.is_as_required for run in runs):
        sys.exit(FAILED_EXIT)


@click.command()
@job_option
@keys_option
@flag("--anyway", help="Close as it is, although it will not verify.")
@option("--files/--no-files", default=True, help="Carry the changed files, which --replay needs.")
@repeated("--withhold", metavar="ROOT", type=PATH, help="Carry no file under this.")
@allow_secret_option
def close_command(
    job: str, keys: str, anyway: bool, files: bool, withhold: Many, allow_secret: Many
) -> None:
    """End the job, with the workspace as it stands as its candidate. This is final."""
    from owp_verify.producer.closing import close_job

    with open_job(job, keys) as opened:
        closing = close_job(
            opened,
            anyway=anyway,
            files=files,
            withhold=withhold or (),
            allow_secrets=allow_secret or (),
        )
    print(inert(f"Closed {job} with {len(closing.changed_paths)} changed file(s)"))
    print(f"Candidate {_candidate(closing.candidate)}")
    if closing.untracked_paths:
        untracked = some_of(closing.untracked_paths)
        print(inert(f"It has files that git does not track yet, so `git add` them: {untracked}"))
    for objection in closing.objections:
        print(inert(f"It will not verify: {objection}"))


@click.command()
@job_option
@option("--tree/--no-tree", default=True, help="Read the workspace, to see what is still needed.")
@flag("--json", "as_json", help="Print one JSON object.")
def status_command(job: str, tree: bool, as_json: bool) -> None:
    """Show where a job stands, the calls without an outcome, and what is still needed."""
    from owp_verify.producer.status import job_status

    with Job(job) as opened:
        found = job_status(opened, tree=tree)
    if as_json:
        print(encode(found).decode())
        return
    for label, text in _status_rows(found, opened.terms):
        print(inert(f"{label:<12}{text}"))


def _verifiers(terms: Terms, keys: str, named: Many) -> list[str]:
    known = terms.names_of("verifier")
    for name in set(named or ()).difference(known):
        raise UsageError(f"{name} is no Verifier of this job; it has {', '.join(known)}")
    names = named or [name for name in known if key_path(keys, name).exists()]
    if not names:
        raise UsageError(f"{keys} holds the key of no Verifier of this job ({', '.join(known)})")
    return list(dict.fromkeys(names))


def _shown(runs: Iterable["CheckRun"]) -> list["CheckRun"]:
    seen = []
    for run in runs:
        seen.append(run)
        if not run.is_as_required:
            for line in run.output[-8192:].decode(errors="replace").splitlines()[-_LINES_SHOWN:]:
                print(f"  | {inert(line.expandtabs())}")
        what = f"{run.check}, control" if run.control else run.check
        print(inert(f"{what} ({run.verifier}): {_ending(run)}"), flush=True)
    return seen


def _ending(run: "CheckRun") -> str:
    if run.result is None:
        return f"not recorded, since {run.problem}"
    code = run.result.exit_code
    if run.control:
        return "failed, as it must" if code else "passed, but has to fail; this tree is refuted"
    return f"failed: {run.problem or f'exit code {code}'}" if code else "passed"


def _candidate(candidate: TreeRef) -> str:
    if candidate.commit:
        return f"commit {candidate.commit}"
    return f"tree {candidate.tree}, which is not the tree of a commit at HEAD"


def _status_rows(found: "Status", terms: Terms) -> Iterable[tuple[str, str]]:
    yield "Job", f"{found.stage}, {found.receipts} receipts, deadline {found.deadline}"
    yield "Objective", found.objective[:200]
    for grant in found.grants:
        left = [f"{name} {n} of {grant.quotas[name]} left" for name, n in grant.remaining.items()]
        facts = [f"held by {terms.name_of[grant.holder]}", f"used {grant.uses} time(s)"]
        yield (
            "Grant",
            f"{grant.id}: {', '.join(facts + (['revoked'] if grant.revoked_by else left))}",
        )
    for call in found.first_without_outcome:
        yield "No outcome", f"receipt {call.receipt}: {call.tool} under {call.grant}, at {call.at}"
    if more := found.calls_without_outcome - len(found.first_without_outcome):
        yield "No outcome", f"and {more} more"
    for call in found.awaiting_approval:
        yield "Waiting", f"{call.tool} under {call.grant}: owp-bundle approve {call.receipt}"
    if found.candidate:
        yield "Candidate", _candidate(found.candidate)
    if found.changed_paths is not None:
        yield "Changed", some_of(found.changed_paths) or "nothing"
    for objection in found.objections:
        yield "To mend" if found.stage == "open" else "Falls short", objection
    if found.candidate and not found.objections and found.stage in _NEXT_STEP:
        yield "Next", _NEXT_STEP[found.stage]
