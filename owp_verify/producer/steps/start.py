"""Signing a work order and starting its job, whole or not at all."""

import os
import re
from pathlib import Path

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.git_objects import SUBMODULE_MODE
from bundle_format.signatures.signing import Signer
from owp_verify.producer.job import Contents, Job, is_job
from owp_verify.producer.job.creation import publish_ledger
from owp_verify.producer.job.files import draft_beside
from owp_verify.producer.job.key_folder import refuse_keys_inside
from owp_verify.producer.job.location import EXCLUDES_SETTING, is_same_kind, remember_location
from owp_verify.producer.job.private_keys import party_signer
from owp_verify.producer.orders import OrderDraft, read_order_file
from owp_verify.producer.orders.mistakes import mistake
from owp_verify.producer.orders.terms import unsigned_order
from owp_verify.producer.packing import allowances
from owp_verify.producer.workspace.change import KEPT_ROLE, UNNAMED_BASE_SETTING
from owp_verify.producer.workspace.entries import content_on_disk
from owp_verify.producer.workspace.snapshots import Snapshot, Workspace, open_workspace
from owp_verify.profiles.open.order import Terms
from owp_verify.replay.candidate import some_of
from owp_verify.replay.grants import covers

_IGNORE_ALL = b"*\n"
_UNFINISHED = "starting"


def start_job(
    order: OrderDraft | PathName, folder: PathName, keys: PathName, *, grants: bool = True
) -> Job:
    """Sign a draft or a TOML file, and open its new job with the Sidecar's key.

    With `grants`, each developer gets one named after it, with an equal share of each quota.
    """
    draft = order if isinstance(order, OrderDraft) else read_order_file(order)
    source = "the work order" if isinstance(order, OrderDraft) else os.fspath(order)
    signed, folder = unsigned_order(draft, source), Path(folder)
    terms = Terms(signed)

    def signer(role: str) -> Signer:
        name = terms.names_of(role)[0]
        return party_signer(keys, name, terms.key_of[name])

    with open_workspace(Path(draft.workspace), without=folder) as workspace:
        _refuse_unsafe_setup(workspace, folder, keys)
        maintainer, sidecar = signer("maintainer"), signer("sidecar")
        manager = signer("manager") if grants else None
        if not isinstance(order, OrderDraft):
            workspace.excludes += _ignore_rule(Path(order), workspace)
        if draft.base and not (workspace.git and workspace.git.resolve(draft.base)):
            raise mistake(source, "base", f"is not a commit in {workspace.root}")
        base, not_in_git = workspace.base(draft.base)
        if not draft.base:
            _refuse_untracked(workspace, base)
        signed.base = base.ref
        maintainer.sign(signed)
        folder.mkdir(parents=True, exist_ok=True)
        if folder.resolve().is_relative_to(workspace.root):
            (folder / ".gitignore").write_bytes(_IGNORE_ALL)
        with draft_beside(folder / _UNFINISHED) as unfinished:
            with (
                Job.start(
                    unfinished,
                    signed,
                    base.manifest,
                    sidecar,
                    allow_secrets=bool(draft.allow_secrets),
                ) as job,
                job.batch(),
            ):
                remember_location(job.store, folder, workspace.root)
                _keep_base(job, workspace, base, not_in_git)
                if workspace.git and not draft.base:
                    job.store.set(UNNAMED_BASE_SETTING, b"yes")
                if draft.allow_secrets:
                    _allow_false_alarms(job, draft)
                if manager:
                    _grant_shares(job, manager)
            publish_ledger(unfinished, folder)
    return Job(folder, sidecar)


def relocate_job(job: Job, workspace: PathName, keys: PathName) -> None:
    """Tell a job where its workspace is now, after a move or a copy that it cannot follow."""
    root = Path(workspace).resolve()
    if not is_same_kind(job.store, root):
        kind = (
            "a plain folder" if job.store.setting(EXCLUDES_SETTING) is None else "a git repository"
        )
        raise UsageError(f"the job was started in {kind}, which {workspace} is not")
    refuse_keys_inside(keys, root, "the workspace")
    with job.batch():
        remember_location(job.store, job.folder, root)


def _refuse_unsafe_setup(workspace: Workspace, folder: Path, keys: PathName) -> None:
    if is_job(folder):
        raise UsageError(f"{folder} holds a job already; choose another folder")
    refuse_keys_inside(keys, workspace.root, "the workspace")
    refuse_keys_inside(keys, folder, "the job folder")
    if not folder.resolve().is_relative_to(workspace.root):
        return
    # The job folder is left out of the candidate, so it must not take any of the work with it.
    if workspace.git is None:
        raise UsageError(f"{folder} lies inside the plain folder {workspace.root}; put it outside")
    if not all(map(_is_left_by_start, folder.glob("*"))):
        raise UsageError(
            f"{folder} lies inside the workspace and is not empty; choose a new folder"
        )


def _refuse_untracked(workspace: Workspace, base: Snapshot) -> None:
    """Refuse untracked files: once in the base, ignoring or deleting one would be a change."""
    if (
        (untracked := workspace.untracked_in(base))
        and workspace.git
        and workspace.git.resolve("HEAD")
    ):
        raise UsageError(
            f"git does not track {some_of(untracked)} in {workspace.root}, so no commit would "
            "match the work; `git add` what belongs to it, and list the rest in .git/info/exclude"
        )


def _is_left_by_start(path: Path) -> bool:
    if path.name == ".gitignore":
        return path.read_bytes() in (b"", _IGNORE_ALL)
    return path.name.startswith(f".{_UNFINISHED}")


def _ignore_rule(order_file: Path, workspace: Workspace) -> bytes:
    """Return a rule that ignores the work order's file, which is not part of the work unless git
    tracks it.
    """
    path = order_file.resolve()
    if not path.is_relative_to(workspace.root):
        return b""
    literal = re.sub(r"[\\*?\[ ]", r"\\\g<0>", path.relative_to(workspace.root).as_posix())
    return os.fsencode(f"/{literal}\n")


def _keep_base(job: Job, workspace: Workspace, base: Snapshot, not_in_git: list[str]) -> None:
    """Store what the workspace may lose: its ignore rules, and the base's writable files that git
    lacks.
    """
    if workspace.git:
        job.store.set(EXCLUDES_SETTING, workspace.excludes)
    for entry in map(base.entries.__getitem__, not_in_git):
        if entry.mode != SUBMODULE_MODE and covers(job.order.write_roots, entry.path):
            job.add_part(Contents(KEPT_ROLE, entry.path, content_on_disk(workspace.root, entry)))


def _allow_false_alarms(job: Job, draft: OrderDraft) -> None:
    """Let the parts that hold the work order's allowed text into the job's bundles."""
    parts = ["work-order.json"]
    if any(key.strip().startswith("checks") for key in draft.allow_secrets):
        # A result repeats its check's command. All other text in a receipt was masked or refused.
        parts.append("receipts/*")
    allowances.remember(job, parts)


def _grant_shares(job: Job, manager: Signer) -> None:
    """Give each developer a grant with an equal share of each quota."""
    count = len(job.terms.developers)
    for place, developer in enumerate(job.terms.developers):
        shares = {q.name: q.limit // count + (place < q.limit % count) for q in job.order.quotas}
        job.delegate(manager, developer, quotas=shares)
