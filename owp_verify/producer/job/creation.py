"""Making a job's ledger, whole or not at all."""

import os
import re
import sqlite3
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.signatures.signing import Signer, is_sound_key
from bundle_format.strict_json import encode
from bundle_format.wire.open_order import WorkOrder
from bundle_format.wire.open_receipts import Started
from owp_verify.producer import secrets
from owp_verify.producer.job.files import draft_beside, publish
from owp_verify.producer.job.journal import Journal
from owp_verify.producer.job.store import Store, is_job, ledger_in
from owp_verify.profiles.open.order import Terms, order_faults
from owp_verify.profiles.open.trees import BASE
from owp_verify.profiles.open.versions import V1, version_of
from owp_verify.replay.records import is_authentic
from owp_verify.verdict import TIMESTAMP_ROLE
lazy from bundle_format.bundle import Bundle
lazy from owp_verify.producer.job.export import ROUND_ROLES


def create_ledger(
    folder: Path,
    order: WorkOrder,
    base_tree: bytes | None,
    sidecar: Signer,
    *,
    allow_secrets: bool = False,
    earlier: Bundle | None = None,
    **start: str | None,
) -> None:
    """Make the ledger of a signed work order in `folder`, with the receipt that starts the job.

    `start` has further members for that receipt. See `Job.start` for the rest.
    """
    terms = _valid_terms(order, base_tree)
    if not allow_secrets:
        secrets.refuse(encode(order), "the work order")
    if is_job(folder):
        raise UsageError(f"{folder} holds a job already; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    with draft_beside(ledger_in(folder)) as unfinished:
        unfinished.mkdir()
        try:
            store = Store(ledger_in(unfinished), create=True)
        except sqlite3.Error as error:
            raise UsageError(f"no job was started, as its ledger cannot be made: {error}") from None
        with closing(store.sql):
            journal = Journal(store, terms, sidecar)
            with journal.transaction():
                store.set("work-order", encode(order))
                store.set("salt-key", os.urandom(32))
                if base_tree is not None:
                    store.list_part("tree", f"{BASE}.tree.json", store.add_blob([base_tree])[0])
                if earlier:
                    _keep_earlier_rounds(store, earlier)
                journal.append(journal.next_receipt(Started, **start))
        publish_ledger(unfinished, folder)


def _keep_earlier_rounds(store: Store, earlier: Bundle) -> None:
    """Copy what a later round's bundle still needs. The old candidate's files and commit go."""
    number = 0
    for part in earlier.manifest.parts:
        number += part.role == "work-order"
        if part.role in ("file", "commit", TIMESTAMP_ROLE):
            continue
        if (chunks := earlier.chunks(part)) is None:
            raise UsageError(f"the bundle of the earlier rounds withholds {part.name}")
        name = part.name
        if part.role in ROUND_ROLES:
            name = f"round-{number:04}/{re.sub(r'^round-[0-9]+/', '', name)}"
        store.list_part(part.role, name, store.add_blob(chunks)[0])


def publish_ledger(unfinished: Path, folder: Path) -> None:
    """Move a closed ledger from the folder in which it was built into its job folder."""
    # SQLite merges its write-ahead log into the ledger on closing, and is silent if that fails.
    if os.path.exists(f"{ledger_in(unfinished)}-wal"):
        raise UsageError("no job was started, as the disk has no room for its ledger")
    publish(ledger_in(unfinished), ledger_in(folder))


def _valid_terms(order: WorkOrder, base_tree: bytes | None) -> Terms:
    raw = encode(order)
    if len(raw) > DEFAULT_LIMITS.record_bytes or len(base_tree or b"") > DEFAULT_LIMITS.part_bytes:
        raise UsageError("the work order, or the list of its base's files, is too large to verify")
    if problem := version_of(order).work_order.problem_with(raw):
        raise UsageError(f"the work order is not valid: {problem}")
    for fault in order_faults(order):
        raise UsageError(f"the work order is not valid: {fault.problem}")
    terms = Terms(order)
    if not all(map(is_sound_key, terms.keys.values())) or not is_authentic(order, raw, terms.keys):
        raise UsageError("the work order has a weak key, or its signature is not valid")
    if terms.version is V1 and sha256(base_tree or b"").hexdigest() != order.base.tree:
        raise UsageError("the base is not the tree that the work order names")
    return terms
