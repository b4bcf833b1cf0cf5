"""Reading the bundle of a job's earlier rounds, so that a new round can follow it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from bundle_format.bundle import Bundle
from bundle_format.change_proofs import unpack_trees
from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.git_objects import format_of
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.wire import open_v2
from bundle_format.wire.open_order import TreeRef
from owp_verify.options import Options, read_requirements
from owp_verify.pipeline import new_context, verify_bundle
from owp_verify.producer.job import Job
from owp_verify.producer.workspace.kept import Kept, keep_blob
from owp_verify.profiles.open.changes import RoundChange
from owp_verify.profiles.open.rounds import OVERRIDABLE
from owp_verify.profiles.open.trees import BASE
from owp_verify.sources import open_bundle
from owp_verify.verdict import Claim


class EarlierRounds(NamedTuple):
    """A verified bundle, and what the next work order takes over from its last round."""

    bundle: Bundle
    order: open_v2.WorkOrder
    link: open_v2.PreviousRound
    fork: TreeRef
    change: RoundChange | None  # of the latest round that was closed

    def add_objects(self, kept: Kept) -> None:
        """Add the trees and digests of the proof, which describe a fork that git does not hold."""
        if self.change and (proof := self.change.proof):
            kept.trees |= unpack_trees(proof.trees, format_of(self.fork.tree), DEFAULT_LIMITS)
            kept.contents |= proof.contents

    def keep_base_files(self, job: Job) -> None:
        """Copy the old sides of the changed files into the new round's job."""
        differences = self.change.at_end if self.change else []
        old = {f"{BASE}/{one.path}": one.old.id for one in differences if one.old}
        for part in self.bundle.parts("file"):
            if part.name in old and (chunks := self.bundle.chunks(part)) is not None:
                keep_blob(job, old[part.name], chunks)


@contextmanager
def open_earlier(path: PathName, trust: Options) -> Iterator[EarlierRounds]:
    """Verify a bundle under the caller's trust. Raises UsageError unless a round can follow it."""
    requirements = read_requirements(**trust)
    context = new_context(requirements)
    with open_bundle(path) as bundle:
        report = verify_bundle(bundle, "", requirements, context)
    last = context.open_rounds[-1] if context.open_rounds else None
    faults = [f"{f.where}: {f.message}" for f in report.findings if Claim.INTACT in f.claims]
    if faults or not (last and last.is_whole and last.history.head):
        causes = "; ".join(faults[:3]) or "it has no history of the open profile"
        raise UsageError(f"no round can follow {path}: {causes}")
    if not isinstance(order := last.terms.order, open_v2.WorkOrder):
        raise UsageError(f"{path} is a job of version 1, which has no rounds; start a new job")
    overrides = sorted({f.code for f in report.findings if f.round is None} & OVERRIDABLE)
    link = open_v2.PreviousRound(order.digest, last.history.receipts, last.history.head, overrides)
    fork = (last.state.closing and last.state.closing.fork) or order.fork
    change = next((one.change for one in reversed(context.open_rounds) if one.change), None)
    with open_bundle(path) as bundle:
        if bundle.id != report.bundle_id:
            raise UsageError(f"{path} changed while it was read")
        yield EarlierRounds(bundle, order, link, fork, change)
