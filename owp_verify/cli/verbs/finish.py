"""`owp-bundle close` and `status`: end a job, and show what it still needs."""

from collections.abc import Iterable
from typing import Annotated

from typer import Option

from bundle_format.strict_json import encode
from bundle_format.wire.open_order import TreeRef
from owp_verify.cli.file_options import (
    AllowedSecrets,
)
from owp_verify.cli.job_access import open_job
from owp_verify.cli.job_options import (
    JobFolder,
    KeyFolder,
)
from owp_verify.cli.printing import print_lines, print_rows
from owp_verify.credentials.masking import clipped
from owp_verify.producer.job import Job
from owp_verify.producer.packing.changed_files import describe_left_out
from owp_verify.producer.steps.close import close_job
from owp_verify.producer.steps.status import Status, job_status
from owp_verify.profiles.open.order import Terms
from owp_verify.replay.candidate import some_of
from owp_verify.reports.escaping import escape

_NEXT_STEP = {
    "open": "owp-bundle close",
    "closed": "owp-bundle accept, or `owp-bundle draft` for an Acceptor elsewhere",
}


def close_command(
    *,
    job: JobFolder,
    keys: KeyFolder,
    anyway: Annotated[
        bool, Option("--anyway", description="Close as it is, although it will not verify.")
    ] = False,
    files: Annotated[
        bool,
        Option("--files/--no-files", description="Carry the changed files, which --replay needs."),
    ] = True,
    commit: Annotated[
        bool,
        Option(
            "--commit/--no-commit",
            description="Name the candidate's git commit. The bundle then carries its author, "
            "e-mail addresses and message, even with --no-files.",
        ),
    ] = True,
    withhold: Annotated[
        list[str] | None, Option(metavar="ROOT", description="Carry no file under this.")
    ] = None,
    allow_secret: AllowedSecrets = None,
) -> None:
    """End the job, with the workspace as it stands as its candidate. This is final."""
    with open_job(job, keys) as opened:
        closing = close_job(
            opened,
            anyway=anyway,
            files=files,
            commit=commit,
            withhold=withhold or (),
            allow_secrets=allow_secret or (),
        )
    print(escape(f"Closed {job} with {len(closing.changed_paths)} changed file(s)"))
    named = _candidate(closing.candidate) if commit else f"tree {closing.candidate.tree}"
    print(f"Candidate {named}")
    if closing.candidate.commit and (withhold or not files):
        print("The bundle still has the commit's author and message, which prove its id.")
    print_lines(describe_left_out(closing.left_out))
    if closing.untracked_paths:
        untracked = some_of(closing.untracked_paths)
        print(escape(f"It has files that git does not track yet, so `git add` them: {untracked}"))
    for objection in closing.objections:
        print(escape(f"It will not verify: {objection}"))


def status_command(
    *,
    job: JobFolder,
    tree: Annotated[
        bool,
        Option("--tree/--no-tree", description="Read the workspace, to see what is still needed."),
    ] = True,
    as_json: Annotated[bool, Option("--json", description="Print one JSON object.")] = False,
) -> None:
    """Show where a job stands, the calls without an outcome, and what is still needed."""
    with Job(job) as opened:
        found = job_status(opened, tree=tree)
    if as_json:
        print(encode(found).decode())
        return
    print_rows(_status_rows(found, opened.terms), 12)


def _candidate(candidate: TreeRef) -> str:
    if candidate.commit:
        return f"commit {candidate.commit}"
    return f"tree {candidate.tree}, which is not the tree of a commit at HEAD"


def _status_rows(found: Status, terms: Terms) -> Iterable[tuple[str, str]]:
    yield "Job", f"{found.stage}, {found.receipts} receipts, deadline {found.deadline}"
    yield "Objective", clipped(found.objective, 200)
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
