"""Closing a job: signing its candidate, and storing the changed files for its bundle."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from bundle_format.errors import UsageError
from bundle_format.limits import LABEL_LENGTH
from bundle_format.manifest import MANIFEST_NAME
from bundle_format.strict_json import encode
from bundle_format.wire import open_v2
from bundle_format.wire.open_order import TreeRef
from owp_verify import credentials
from owp_verify.producer.job import Contents, Job
from owp_verify.producer.job.home_paths import hide_home
from owp_verify.producer.orders.terms import tidy_root
from owp_verify.producer.packing import allowances
from owp_verify.producer.packing.changed_files import LeftOut
from owp_verify.producer.packing.job_files import store_changed_files
from owp_verify.producer.packing.screen import FalseAlarms
from owp_verify.producer.workspace.change import Change, change_of, open_job_workspace
from owp_verify.producer.workspace.change_proof import Proven, prove_change
from owp_verify.producer.workspace.manifest_change import ManifestChange
from owp_verify.producer.workspace.snapshots import Workspace
from owp_verify.profiles.open.changes import change_part_name
from owp_verify.profiles.open.check_runs import shortfalls
from owp_verify.profiles.open.trees import CANDIDATE
from owp_verify.profiles.open.write_roots import granted_roots, paths_outside_roots
from owp_verify.replay.candidate import some_of
from owp_verify.replay.roots import covers


class RoundFacts(NamedTuple):
    """What the caller knows about a round of version 2, for its closing record."""

    fork: str | None = None  # the revision where the whole change starts now; needs a target
    recorded: bool | None = None  # the agent's calls were recorded; by default, if there is any
    client: str | None = None
    model: str | None = None
    session: str | None = None


class Closing(NamedTuple):
    """What closing a job did."""

    candidate: TreeRef
    changed_paths: list[str]  # of the job's whole change
    untracked_paths: list[str]  # in the candidate, and not yet known to git
    objections: list[str]  # why the job will not verify
    left_out: Sequence[LeftOut] = ()  # changed files that seem to hold credentials
    own_paths: Sequence[str] = ()  # those that this round changed


def close_job(
    job: Job,
    *,
    anyway: bool = False,
    files: bool = True,
    commit: bool = True,
    withhold: Collection[str] = (),
    allow_secrets: Collection[str] = (),
    facts: RoundFacts | None = None,
) -> Closing:
    """Close the job with the workspace as its candidate.

    Closing is final, so a job that would not verify is refused unless `anyway` is set.
    With `files`, the changed files go into the bundle, except those under the roots in `withhold`
    and those that hold a credential. With `commit`, so does the candidate's git commit, which
    has its author and message. The job remembers `allow_secrets` for its bundles.
    """
    if job.state.closing:
        raise UsageError("the job is closed already")
    facts = facts or RoundFacts()
    with open_job_workspace(job) as workspace, job.batch():
        fork = _fork(job, workspace, facts)
        change = change_of(job, workspace, fork)
        found = objections(job, change)
        if found and not anyway:
            advice = "closing is final, so fix that first, or pass --anyway"
            raise UsageError(f"not closed: {'; '.join(found)}; {advice}")
        candidate = change.candidate.ref if commit else TreeRef(change.candidate.ref.tree, None)
        allowed = allowances.remember(job, allow_secrets)
        parts = list(_commit_part(change, candidate, allowed))
        members: dict[str, Any] = {}
        step_files: dict[str, set[str]] = {}
        if isinstance(change, ManifestChange):
            parts.append(Contents("tree", f"{CANDIDATE}.tree.json", change.manifest))
        else:
            assert fork and isinstance(job.order, open_v2.WorkOrder)
            proven = prove_change(workspace, job.order, fork, candidate)
            part, digest = _proof_part(proven, allowed)
            parts.append(part)
            members, step_files = (
                _members(job, facts) | {"fork": fork, "change": digest},
                proven.step_files,
            )
        step_paths = {path for paths in step_files.values() for path in paths}
        withheld = [_withheld_root(given, change, step_paths) for given in withhold]
        carried = [path for path in change.paths if files and not covers(withheld, path)]
        objects = [
            git_id
            for git_id, paths in step_files.items()
            if files and not any(covers(withheld, path) for path in paths)
        ]
        _refuse_secret_names(carried, allowed, MANIFEST_NAME)
        left_out = store_changed_files(job, change, carried, objects)
        allowances.note_left_out(job, [part.name for part in left_out])
        job.record_close(candidate, parts, **members)
    untracked = change.untracked_paths()
    return Closing(candidate, change.paths, untracked, found, left_out, change.own_paths)


def _fork(job: Job, workspace: Workspace, facts: RoundFacts) -> TreeRef | None:
    """Where the whole change starts now. Version 1 has only a base."""
    if not isinstance(order := job.order, open_v2.WorkOrder):
        return None
    fork = workspace.committed(facts.fork) if facts.fork else order.fork
    if fork != order.fork and order.target is None:
        raise UsageError("not closed: only a job with a target branch can move its fork")
    return fork


def _members(job: Job, facts: RoundFacts) -> dict[str, Any]:
    labels = {"client": facts.client, "model": facts.model, "session": facts.session}
    return {
        "recorded": job.state.calls > 0 if facts.recorded is None else facts.recorded,
        **{
            name: credentials.mask_text(hide_home(text))[:LABEL_LENGTH]
            for name, text in labels.items()
            if text
        },
    }


def _withheld_root(given: str, change: Change, step_paths: Iterable[str]) -> str:
    """Normalize a root, and refuse one that names no file: it would withhold nothing."""
    top = change.workspace.root
    root = tidy_root(given, Path(top), "close", "--withhold")
    if not any(covers([root], p) for p in (*change.paths, *step_paths, *change.candidate.files)):
        raise UsageError(
            f"not closed: --withhold {given} names no file of the base or the candidate; "
            f"a root starts at the top of {top}"
        )
    return root


def objections(job: Job, change: Change) -> list[str]:
    """The reasons why the job would not verify if it were closed now."""
    found = []
    if outside := paths_outside_roots(job.terms, job.state, change.own_paths):
        roots = granted_roots(job.terms, job.state)
        found.append(f"the candidate changes {some_of(outside)}, outside the write roots {roots}")
    if left := _left_over(change):
        found.append(
            f"the work is committed but for {some_of(left)}, so --commit would not match; "
            "commit or delete what git does not track"
        )
    return found + unmet_checks(job, change.candidate.ref)


def unmet_checks(job: Job, candidate: TreeRef) -> list[str]:
    """What is missing or failed among the required checks of this candidate."""
    runs = list(job.state.runs.get(candidate.tree, {}).values())
    return [problem for check in job.order.checks for _, _, problem in shortfalls(check, runs)]


def _left_over(change: Change) -> list[str]:
    """The untracked files, if they are the only difference between the candidate and HEAD."""
    untracked, workspace = set(change.untracked_paths()), change.workspace
    if not untracked or untracked.issuperset(change.own_paths):
        return []
    rest = {path: e for path, e in change.candidate.files.items() if path not in untracked}
    return sorted(untracked) if workspace.head_with(workspace.tree_with(rest)) else []


def _refuse_secret_names(names: Collection[str], allowed: Collection[str], part: str) -> None:
    """Refuse a name with a credential, since `part` shows it and cannot be withheld."""
    listed = "\n".join(names)
    if FalseAlarms(allowed, [MANIFEST_NAME, part]).whole or credentials.mask_text(listed) == listed:
        return
    for name in names:
        if (masked := credentials.mask_text(name)) != name:
            raise UsageError(
                f"not closed: the name of {masked} holds what looks like a credential; rename the "
                f"file, or after a false alarm pass --allow-secret {MANIFEST_NAME}"
            )


def _proof_part(proven: Proven, allowed: Collection[str]) -> tuple[Contents, str]:
    """The part that holds a change proof, and its digest."""
    digest = sha256(raw := encode(proven.proof)).hexdigest()
    # The proof holds its names in base64, where the scan of a bundle does not see them.
    _refuse_secret_names(proven.names, allowed, name := change_part_name(digest))
    return Contents("change", name, raw), digest


def _commit_part(change: Change, ref: TreeRef, allowed: Collection[str]) -> Iterator[Contents]:
    if ref.commit and (commit := change.candidate.commit_object):
        name = f"{CANDIDATE}.commit"
        for secret in FalseAlarms(allowed, [name]).without([name], credentials.find([commit])):
            raise UsageError(
                f"not closed: {name} holds {secret}; amend the commit's message, "
                f"or after a false alarm pass --allow-secret {name}"
            )
        yield Contents("commit", name, commit)
