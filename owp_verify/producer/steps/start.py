"""Signing a work order and starting its job, whole or not at all."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.git_objects import SUBMODULE_MODE
from bundle_format.git_trees import Entry
from bundle_format.signatures.signing import Signer
from bundle_format.strict_json import encode
from bundle_format.wire import open_v2
from bundle_format.wire.open_order import TreeRef
from owp_verify.options import Options
from owp_verify.producer.job import Job, is_job
from owp_verify.producer.job.creation import publish_ledger
from owp_verify.producer.job.files import draft_beside
from owp_verify.producer.job.key_folder import public_keys, refuse_keys_inside, role_of
from owp_verify.producer.job.location import EXCLUDES_SETTING, is_same_kind, remember_location
from owp_verify.producer.job.private_keys import party_signer
from owp_verify.producer.orders import OrderDraft, read_order_file
from owp_verify.producer.orders.mistakes import mistake
from owp_verify.producer.orders.signed import SignedOrder
from owp_verify.producer.orders.terms import unsigned_order
from owp_verify.producer.packing import allowances
from owp_verify.producer.steps.checks import KEYS_SETTING
from owp_verify.producer.workspace.change import UNNAMED_BASE_SETTING, refuse_odd_names
from owp_verify.producer.workspace.kept import keep_blob
from owp_verify.producer.workspace.snapshots import Workspace, open_workspace
from owp_verify.profiles.open.order import Terms
from owp_verify.replay.candidate import some_of
from owp_verify.replay.roots import covers
lazy from owp_verify.producer.steps.earlier_rounds import EarlierRounds, open_earlier

_IGNORE_ALL = b"*\n"
_UNFINISHED = "starting"


class RoundOptions(NamedTuple):
    """How a round relates to earlier ones and to a target branch, and how its agent is run."""

    earlier: PathName | None = None  # the bundle of the rounds so far
    trust: Options | None = None  # under which that is verified
    # These three default to those of the round before.
    fork: str | None = None  # the revision where the whole change starts; else the base
    target: str | None = None
    branch: str | None = None
    confinement: str | None = None
    client: str | None = None


def start_job(
    order: OrderDraft | PathName,
    folder: PathName,
    keys: PathName,
    *,
    grants: bool = True,
    after: PathName | None = None,
) -> Job:
    """Sign a draft or a TOML file with the keys in a folder, and open its new job.

    With `grants`, each developer gets one named after it, with an equal share of each quota.
    `after` is the bundle of the job's earlier rounds.
    """
    draft, unsigned = _read(order)
    options = RoundOptions(after, _trust_in(keys) if after else None)
    with _opened(draft.workspace, Path(folder), options, order) as start:
        _refuse_keys_near(keys, draft.workspace, folder)
        manager = _signer(keys, unsigned, "manager") if grants else None
        sidecar = _signer(keys, unsigned, "sidecar")
        signed = start.sign(draft, unsigned, _signer(keys, unsigned, "maintainer"))
        return start.create(signed, manager, sidecar, keys)


def start_round(
    draft: OrderDraft,
    folder: PathName,
    maintainer: Signer,
    manager: Signer | None,
    sidecar: Signer,
    options: RoundOptions | None = None,
) -> Job:
    """As `start_job`, with signers that are held in memory. Without `manager` there is no grant."""
    unsigned = unsigned_order(draft)
    terms = Terms(unsigned)
    for role, signer in (("maintainer", maintainer), ("manager", manager), ("sidecar", sidecar)):
        if signer and signer.key_id != getattr(terms, role):
            raise UsageError(f"{signer.key_id} is not the work order's {role}")
    with _opened(draft.workspace, Path(folder), options or RoundOptions(), draft) as start:
        return start.create(start.sign(draft, unsigned, maintainer), manager, sidecar)


def sign_order(
    order: OrderDraft | PathName, keys: PathName, *, after: PathName | None = None
) -> bytes:
    """Sign a work order without starting it. Needs only the Maintainer's private key.

    Returns the content of a file for `start_signed`.
    """
    draft, unsigned = _read(order)
    options = RoundOptions(after, _trust_in(keys) if after else None)
    with _opened(draft.workspace, None, options, order) as start:
        return encode(start.sign(draft, unsigned, _signer(keys, unsigned, "maintainer")))


def start_signed(
    file: PathName,
    workspace: PathName,
    folder: PathName,
    keys: PathName,
    *,
    grants: bool = True,
    after: PathName | None = None,
) -> Job:
    """Start a work order that `sign_order` signed elsewhere. Needs no Maintainer's private key.

    The workspace must have the order's base, as a commit or as its files.
    """
    signed = SignedOrder.read(file)
    order = signed.work_order
    # The order's checks will run on this machine, so not just anyone may have signed it.
    if Terms(order).keys[order.signer_key_id] not in _maintainers_in(keys):
        raise UsageError(
            f"{file} is signed by {order.signer_key_id}, who is no Maintainer in {keys}; add the "
            f"public key with `owp-bundle keygen {keys} maintainer --from FILE`"
        )
    options = RoundOptions(after, _trust_in(keys) if after else None)
    with _opened(workspace, Path(folder), options, file) as start:
        _refuse_keys_near(keys, workspace, folder)
        start.adopt(order)
        manager = _signer(keys, order, "manager") if grants else None
        return start.create(signed, manager, _signer(keys, order, "sidecar"), keys)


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


class _Start:
    """The start of one round in an open workspace."""

    def __init__(
        self,
        workspace: Workspace,
        folder: Path | None,
        options: RoundOptions,
        earlier: EarlierRounds | None,
        source: str,
    ) -> None:
        self._workspace, self._folder, self._options = workspace, folder, options
        self._earlier, self._source = earlier, source
        self._not_in_git: dict[str, Entry] = {}

    def sign(self, draft: OrderDraft, order: open_v2.WorkOrder, maintainer: Signer) -> SignedOrder:
        """Fill in a work order's trees and its link to the round before, and sign it."""
        workspace, options, earlier = self._workspace, self._options, self._earlier
        if draft.base and not (workspace.git and workspace.git.resolve(draft.base)):
            raise mistake(self._source, "base", f"is not a commit in {workspace.root}")
        order.base = workspace.committed(draft.base) if draft.base else self._files_as_base()
        order.fork = earlier.fork if earlier else order.base
        if options.fork:
            order.fork = workspace.committed(options.fork)
        order.target = options.target or (earlier.order.target if earlier else None)
        order.branch = options.branch or (earlier.order.branch if earlier else None)
        order.previous = earlier.link if earlier else None
        self._require_fork(order)
        order.signature_alg = maintainer.unsigned["signature_alg"]
        maintainer.sign(order)
        return SignedOrder(order, draft.allow_secrets, bool(draft.base))

    def adopt(self, order: open_v2.WorkOrder) -> None:
        """Make sure that this workspace and these earlier rounds fit an order from elsewhere."""
        git, link = self._workspace.git, self._earlier and self._earlier.link
        if (link and link.head) != (order.previous and order.previous.head):
            raise UsageError(
                f"{self._source} follows the work order {order.previous.work_order}; "
                "give that round's bundle with --after"
                if order.previous
                else f"{self._source} is for a first round; leave --after out"
            )
        has_commit = git and order.base.commit and git.resolve(order.base.commit)
        if not has_commit and self._files_as_base().tree != order.base.tree:
            base = f"commit {order.base.commit}" if order.base.commit else "files"
            raise UsageError(f"{self._workspace.root} lacks the {base} that {self._source} names")
        self._require_fork(order)

    def create(
        self,
        signed: SignedOrder,
        manager: Signer | None,
        sidecar: Signer,
        keys: PathName | None = None,
    ) -> Job:
        """Make the job's folder and ledger, and return the open job."""
        folder, workspace, options = self._folder, self._workspace, self._options
        assert folder
        folder.mkdir(parents=True, exist_ok=True)
        if folder.resolve().is_relative_to(workspace.root):
            (folder / ".gitignore").write_bytes(_IGNORE_ALL)
        with draft_beside(folder / _UNFINISHED) as unfinished:
            job = Job.start(
                unfinished,
                signed.work_order,
                None,
                sidecar,
                allow_secrets=bool(signed.allow_secrets),
                earlier=self._earlier.bundle if self._earlier else None,
                confinement=None if options.confinement == "unconfined" else options.confinement,
                client=options.client,
            )
            with job, job.batch():
                remember_location(job.store, folder, workspace.root)
                self._keep_base(job)
                if keys:
                    job.store.set(KEYS_SETTING, os.fsencode(os.path.realpath(keys)))
                if workspace.git and not signed.is_base_named:
                    job.store.set(UNNAMED_BASE_SETTING, b"yes")
                _allow_false_alarms(job, signed.allow_secrets)
                if manager:
                    _grant_shares(job, manager)
            publish_ledger(unfinished, folder)
        return Job(folder, sidecar)

    def _files_as_base(self) -> TreeRef:
        """Take the files as they stand for the base, and note what git does not hold of them."""
        workspace, git = self._workspace, self._workspace.git
        base = workspace.snapshot()
        if base.ref.commit:
            return base.ref
        head = git.resolve("HEAD") if git else None
        if head and (untracked := [path for path in workspace.untracked if path in base.files]):
            # Once such a file is in the base, ignoring or deleting it would be a change.
            raise UsageError(
                f"git does not track {some_of(untracked)} in {workspace.root}, so no commit would "
                "match the work; `git add` what belongs to it, and list the rest in "
                ".git/info/exclude"
            )
        committed = git.objects.files_of(head) if git and head else {}
        self._not_in_git = {
            path: entry
            for path, entry in base.files.items()
            if entry != committed.get(path) and entry.mode != SUBMODULE_MODE
        }
        workspace.keep_trees()
        return base.ref

    def _require_fork(self, order: open_v2.WorkOrder) -> None:
        """Refuse now what `close` could not prove: a fork whose trees or files are gone."""
        workspace = self._workspace
        workspace.require_format_of(order.fork.tree)
        if self._earlier and not order.fork.commit:
            self._earlier.add_objects(workspace.kept)
        differences = workspace.trees.differences(order.fork.tree, order.base.tree)
        refuse_odd_names([difference.path for difference in differences])
        for path, old, _ in () if order.fork.commit else differences:
            if old and old.mode != SUBMODULE_MODE:
                workspace.content_of(path, old)

    def _keep_base(self, job: Job) -> None:
        """Store what the workspace may lose: git's settings, and the files that git lacks."""
        workspace = self._workspace
        for path, entry in self._not_in_git.items():
            workspace.kept.contents[entry.id] = workspace.content_of(path, entry)
            if covers(job.order.write_roots, path):
                keep_blob(job, entry.id, workspace.chunks(path, entry) or ())
        assert isinstance(job.order, open_v2.WorkOrder)
        if self._earlier and not job.order.fork.commit:
            self._earlier.keep_base_files(job)
        workspace.kept.save(job)


@contextmanager
def _opened(
    root: PathName, folder: Path | None, options: RoundOptions, order: OrderDraft | PathName
) -> Iterator[_Start]:
    earlier: AbstractContextManager[EarlierRounds | None] = nullcontext()
    if options.earlier:
        earlier = open_earlier(options.earlier, options.trust or {})
    with open_workspace(Path(root), without=folder) as workspace, earlier as rounds:
        if folder:
            _refuse_unfit_folder(workspace, folder)
        if workspace.kept.excludes is not None and not isinstance(order, OrderDraft):
            workspace.kept.excludes += _ignore_rule(Path(order), workspace)
        yield _Start(workspace, folder, options, rounds, _name_of(order))


def _name_of(order: OrderDraft | PathName) -> str:
    return "the work order" if isinstance(order, OrderDraft) else os.fspath(order)


def _read(order: OrderDraft | PathName) -> tuple[OrderDraft, open_v2.WorkOrder]:
    draft = order if isinstance(order, OrderDraft) else read_order_file(order)
    return draft, unsigned_order(draft, _name_of(order))


def _signer(keys: PathName, order: open_v2.WorkOrder, role: str) -> Signer:
    terms = Terms(order)
    name = terms.names_of(role)[0]
    return party_signer(keys, name, terms.key_of[name])


def _maintainers_in(keys: PathName) -> list[bytes]:
    return [key for name, key in public_keys(keys).items() if role_of(name) == "maintainer"]


def _trust_in(keys: PathName) -> Options:
    return {"trust": Path(keys, "trust.toml")}


def _refuse_keys_near(keys: PathName, workspace: PathName, folder: PathName) -> None:
    refuse_keys_inside(keys, Path(workspace).resolve(), "the workspace")
    refuse_keys_inside(keys, folder, "the job folder")


def _refuse_unfit_folder(workspace: Workspace, folder: Path) -> None:
    if is_job(folder):
        raise UsageError(f"{folder} holds a job already; choose another folder")
    if not folder.resolve().is_relative_to(workspace.root):
        return
    if workspace.git and folder.resolve().is_relative_to(f"{workspace.root}/.git"):
        return
    # The job folder is left out of the candidate, so it must not take any of the work with it.
    if workspace.git is None:
        raise UsageError(f"{folder} lies inside the plain folder {workspace.root}; put it outside")
    if not all(map(_is_left_by_start, folder.glob("*"))):
        raise UsageError(
            f"{folder} lies inside the workspace and is not empty; choose a new folder"
        )


def _is_left_by_start(path: Path) -> bool:
    if path.name == ".gitignore":
        return path.read_bytes() in (b"", _IGNORE_ALL)
    return path.name.startswith(f".{_UNFINISHED}")


def _ignore_rule(order_file: Path, workspace: Workspace) -> bytes:
    """A rule that ignores the work order's file, which is no part of the work unless tracked."""
    path = order_file.resolve()
    if not path.is_relative_to(workspace.root):
        return b""
    literal = re.sub(r"[\\*?\[ ]", r"\\\g<0>", path.relative_to(workspace.root).as_posix())
    return os.fsencode(f"/{literal}\n")


def _allow_false_alarms(job: Job, allowed_keys: list[str]) -> None:
    """Let the parts that hold the work order's allowed text into the job's bundles."""
    parts = ["work-order.json"] if allowed_keys else []
    if any(key.strip().startswith("checks") for key in allowed_keys):
        # A result repeats its check's command. All other text in a receipt was masked or refused.
        parts.append("receipts/*")
    if parts and job.store.parts("work-order"):  # earlier rounds, which usually have the same text
        parts += [f"round-*/{name}" for name in parts]
    allowances.remember(job, parts)


def _grant_shares(job: Job, manager: Signer) -> None:
    """Give each developer a grant with an equal share of each quota."""
    count = len(job.terms.developers)
    for place, developer in enumerate(job.terms.developers):
        shares = {q.name: q.limit // count + (place < q.limit % count) for q in job.order.quotas}
        job.delegate(manager, developer, quotas=shares)
