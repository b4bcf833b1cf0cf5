"""Arranges the objects of a job of version 2, round by round, as the parts of a bundle."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

from bundle_format import strict_json
from bundle_format.archive.members import Intake, Member
from bundle_format.bundle import Bundle
from bundle_format.change_proofs import unpack_trees
from bundle_format.errors import UsageError
from bundle_format.git_objects import format_of
from bundle_format.git_trees import Trees
from bundle_format.manifest import Part
from bundle_format.values import MAX_INTEGER, Digest
from bundle_format.wire.open_v2 import ChangeProof, Closed
from owp_verify.producer.job.export import job_bundle
from owp_verify.producer.ledgers.signed.arrangement import CitedFiles, citations, named_by_digest
from owp_verify.producer.ledgers.signed.spool import Spool
from owp_verify.profiles.open.changes import OBJECT, change_part_name
from owp_verify.profiles.open.rules import evidence_part_name
from owp_verify.profiles.open.trees import BASE, CANDIDATE
from owp_verify.replay.checkpoints import CHECKPOINT
from owp_verify.sources.signed_objects import CHECKPOINT_ROLE, read_header

_KEEP_ROUNDS_APART = "with several rounds, each segment must stand directly before its checkpoint"


class _Round:
    """One round. It has the interface of a job's store, so that the same code exports both."""

    def __init__(self, spool: Spool, order: bytes, *, is_alone: bool) -> None:
        self.digest: str = read_header(order).get("digest", str, "")
        self.checkpoints: dict[str, tuple[int, bytes]] = {}  # by the head before the segment
        self.by_role: dict[str, list[Member]] = {}
        self._order = order
        self._numbered = partial(spool.numbered, None if is_alone else self.digest)

    def setting(self, name: str) -> bytes | None:
        return self._order if name == "work-order" else None

    def lines(self, first: int = 0, last: int = MAX_INTEGER) -> Iterator[bytes]:
        return self._numbered(first, last)

    def parts(self, role: str) -> list[Member]:
        return self.by_role.get(role, [])

    def covered(self) -> int:
        """The number of the last receipt that a checkpoint covers."""
        return max((sequence for sequence, _ in self.checkpoints.values()), default=0)

    def bundle(self) -> Bundle:
        return job_bundle(self, [line for _, line in sorted(self.checkpoints.values())])


def rounds_history(spool: Spool, files: CitedFiles, intake: Intake) -> Bundle:
    """Arrange a job of version 2. Raises UsageError for a receipt that has no place in it."""
    orders = _in_order(spool.objects("work-order"))
    rounds = [_Round(spool, order, is_alone=len(orders) == 1) for order in orders]
    _assign_checkpoints(spool, rounds)
    _refuse_unplaced(spool, rounds)
    *earlier, last = rounds
    for number, one in enumerate(earlier, 1):
        for part in (bundle := one.bundle()).manifest.parts:
            name = f"round-{number:04}/{part.name}"
            member = Member(name, part.size, partial(_chunks, bundle, part), sha256=part.sha256)
            last.by_role.setdefault(part.role, []).append(member)
    for role in ("result", "decision", "withdrawal"):
        last.by_role[role] = [named_by_digest(role, line) for line in spool.objects(role)]
    _add_cited_files(spool, last, files, intake)
    bundle = last.bundle()
    bundle.limits = intake.limits
    return bundle


def _in_order(orders: list[bytes]) -> list[bytes]:
    """Sort work orders so that each follows the one that it names."""
    digests = {order: read_header(order).get("digest", str, "") for order in orders}
    known, following = set(digests.values()), {}
    for order in orders:
        named = str(read_header(order).get("previous", dict, {}).get("work_order"))
        following[named if named in known else None] = order
    chained: list[bytes] = []
    while found := following.pop(digests[chained[-1]] if chained else None, None):
        chained.append(found)
    if len(chained) < len(orders):
        raise UsageError(
            "the work orders are not the rounds of one job; a bundle holds one history"
        )
    return chained


def _assign_checkpoints(spool: Spool, rounds: list[_Round]) -> None:
    """Give each round its checkpoints. Of those that one growing segment got, the last is kept."""
    by_digest = {one.digest: one for one in rounds}
    for line in spool.objects(CHECKPOINT_ROLE):
        if (checkpoint := CHECKPOINT.try_decode(line)) is None:
            raise UsageError(f"a checkpoint is malformed: {CHECKPOINT.problem_with(line)}")
        if (one := by_digest.get(checkpoint.work_order_digest)) is None:
            raise UsageError(
                f"the work order {checkpoint.work_order_digest} of a checkpoint is missing"
            )
        one.checkpoints[checkpoint.previous] = (checkpoint.sequence, line)


def _refuse_unplaced(spool: Spool, rounds: list[_Round]) -> None:
    """A receipt does not name its round, and only a checkpoint gives it a place in a bundle."""
    placed = [sum(1 for _ in one.lines(1, one.covered())) for one in rounds]
    if len(rounds) > 1 and placed != [one.covered() for one in rounds]:
        raise UsageError(f"the receipts do not fit the checkpoints; {_KEEP_ROUNDS_APART}")
    if unplaced := sum(1 for _ in spool.lines()) - sum(placed):
        raise UsageError(f"no checkpoint covers {unplaced} receipt(s), so nothing signs them")


def _chunks(bundle: Bundle, part: Part) -> Iterator[bytes]:
    yield from bundle.chunks(part) or ()


def _add_cited_files(spool: Spool, last: _Round, files: CitedFiles, intake: Intake) -> None:
    evidence, closings = citations(chain(spool.lines(), spool.objects("result")))
    proofs = {closing.get("change", Digest, "") for closing in closings}
    last.by_role["evidence"] = files.named(*map(evidence_part_name, evidence))
    last.by_role["change"] = files.named(*map(change_part_name, proofs))
    end = last.covered()
    if closing := strict_json.try_decode(next(last.lines(end, end), b""), Closed):
        commits = [f"{CANDIDATE}.commit"] if closing.candidate.commit else []
        last.by_role["commit"] = files.named(*commits)
        for proof in files.named(change_part_name(closing.change)):
            last.by_role["file"] = files.named(*_carried_names(closing, proof, intake))


def _carried_names(closing: Closed, member: Member, intake: Intake) -> list[str]:
    """The names of the files that a bundle may carry. The verifier reports a faulty proof."""
    if proof := strict_json.try_decode(member.read(intake.limits), ChangeProof):
        with suppress(ValueError):
            bodies = unpack_trees(proof.trees, format_of(closing.fork.tree), intake.limits)
            trees = Trees(bodies.get, intake.limits)
            return [
                f"{side}/{path}"
                for path, old, new in trees.differences(closing.fork.tree, closing.candidate.tree)
                for side, entry in ((BASE, old), (CANDIDATE, new))
                if entry
            ] + [f"{OBJECT}/{git_id}" for git_id in proof.contents]
    return []
