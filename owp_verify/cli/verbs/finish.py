"""owp-bundle close, status"""

from collections.abc import Iterable

import click

from bundle_format.strict_json import encode
from bundle_format.wire.open_order import TreeRef
from owp_verify.cli.file_options import allow_secret_option
from owp_verify.cli.job_options import job_option, keys_option, open_job
from owp_verify.cli.program import PATH, Repeated, flag, option, repeated
from owp_verify.producer.job import Job
from owp_verify.producer.steps.close import close_job
from owp_verify.producer.steps.status import Status, job_status
from owp_verify.profiles.open.order import Terms
from owp_verify.replay.candidate import some_of
from owp_verify.reports.escaping import escape

_NEXT_STEP = {
    "open": "owp-bundle close",
    "closed": "owp-bundle accept, or `owp-bundle draft` for an Acceptor elsewhere",
}


@click.command()
@job_option
@keys_option
@flag("--anyway", help="Close as it is, although it will not verify.")
@option("--files/--no-files", default=True, help="Carry the changed files, which --replay needs.")
@repeated("--withhold", metavar="ROOT", type=PATH, help="Carry no file under this.")
@allow_secret_option
def close_command(
    job: str, keys: str, anyway: bool, files: bool, withhold: Repeated, allow_secret: Repeated
) -> None:
    """End the job, with the workspace as it stands as its candidate. This is final."""
    with open_job(job, keys) as opened:
        closing = close_job(
            opened,
            anyway=anyway,
            files=files,
            withhold=withhold or (),
            allow_secrets=allow_secret or (),
        )
    print(escape(f"Closed {job} with {len(closing.changed_paths)} changed file(s)"))
    print(f"Candidate {_candidate(closing.candidate)}")
    if closing.untracked_paths:
        untracked = some_of(closing.untracked_paths)
        print(escape(f"It has files that git does not track yet, so `git add` them: {untracked}"))
    for objection in closing.objections:
        print(escape(f"It will not verify: {objection}"))


@click.command()
@job_option
@option("--tree/--no-tree", default=True, help="Read the workspace, to see what is still needed.")
@flag("--json", "as_json", help="Print one JSON object.")
def status_command(job: str, tree: bool, as_json: bool) -> None:
    """Show where a job stands, the calls without an outcome, and what is still needed."""
    with Job(job) as opened:
        found = job_status(opened, tree=tree)
    if as_json:
        print(encode(found).decode())
        return
    for label, text in _status_rows(found, opened.terms):
        print(escape(f"{label:<12}{text}"))


def _candidate(candidate: TreeRef) -> str:
    if candidate.commit:
        return f"commit {candidate.commit}"
    return f"tree {candidate.tree}, which is not the tree of a commit at HEAD"


def _status_rows(found: Status, terms: Terms) -> Iterable[tuple[str, str]]:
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
