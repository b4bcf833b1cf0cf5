"""Making a job's ledger, whole or not at all."""

import os
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import Signer, is_sound_key
from bundle_format.strict_json import encode
from bundle_format.wire.open_order import WorkOrder
from bundle_format.wire.open_receipts import Started
from owp_verify.producer import secrets
from owp_verify.producer.job.files import publish
from owp_verify.producer.job.journal import Journal
from owp_verify.producer.job.store import LEDGER_NAME, Store, is_job
from owp_verify.profiles.open.order import WORK_ORDER, Terms, order_faults
from owp_verify.profiles.open.trees import BASE
from owp_verify.replay.records import is_authentic


def create_ledger(folder: Path, order: WorkOrder, base_tree: bytes, sidecar: Signer) -> None:
    terms = _valid_terms(order, base_tree)
    if is_job(folder):
        raise UsageError(f"{folder} holds a job already; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{os.urandom(6).hex()}.tmp"
    try:
        store = Store(draft, create=True)
        with closing(store.sql):
            journal = Journal(store, terms, sidecar)
            with journal.transaction():
                store.set("work-order", encode(order))
                store.set("salt-key", os.urandom(32))
                store.list_part("tree", f"{BASE}.tree.json", store.add_blob([base_tree])[0])
                journal.append(Started(**journal.link()))
        publish_ledger(draft, folder)
    finally:
        for path in folder.glob(f"{draft.name}*"):
            path.unlink()


def publish_ledger(closed: Path, folder: Path) -> None:
    # SQLite folds its log into the ledger on closing, and says nothing if there is no room.
    if os.path.exists(f"{closed}-wal"):
        raise UsageError(f"no job was started, as {folder} has no room for its ledger")
    publish(closed, folder / LEDGER_NAME)


def _valid_terms(order: WorkOrder, base_tree: bytes) -> Terms:
    raw = encode(order)
    if problem := WORK_ORDER.problem_with(raw):
        raise UsageError(f"the work order is not valid: {problem}")
    for fault in order_faults(order):
        raise UsageError(f"the work order is not valid: {fault}")
    secrets.refuse(raw, "the work order")
    terms = Terms(order)
    if not all(map(is_sound_key, terms.keys.values())) or not is_authentic(order, raw, terms.keys):
        raise UsageError("the work order has a weak key, or its signature does not hold")
    if sha256(base_tree).hexdigest() != order.base.tree:
        raise UsageError("the base is not the tree that the work order names")
    return terms
