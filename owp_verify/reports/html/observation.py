"""Collects what the HTML page shows beyond the report, while the bundle is being verified."""

from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from bundle_format.archive.members import Member
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError
from bundle_format.limits import MIB
from owp_verify.replay.candidate import Delivery
from owp_verify.replay.context import Context
from owp_verify.replay.grants import Action, Grant, Ruling
from owp_verify.reports.html.events import awaits_outcome, call_finished_by, describe, evidence_of

MOST_EVIDENCE = 200
_PAGE_STEPS = 1024
_AWAITED = -1
# By role: the largest part whose content is kept, and the most bytes of all of them.
_KEPT = {"file": (MIB, 32 * MIB), "evidence": (MIB // 16, 4 * MIB)}


class Step(msgspec.Struct, array_like=True, gc=False):
    """A replayed receipt."""

    sequence: int
    digest: str
    at: str
    actor: str
    what: str
    detail: str
    denial: str | None
    parents: Sequence[int]
    call: int | None  # for an outcome, the call in whose row it is shown


class Cited(NamedTuple):
    """An evidence file that a replayed receipt, or a result that counts, cites."""

    round: int
    receipt: int  # 0 for a check result that is a part of its own
    name: str
    sha256: str
    size: int
    is_patch: bool


class ObservedRound:
    """The replayed receipts and the grants of one round."""

    def __init__(self) -> None:
        self.count = 0  # replay stops at a break, so these are the receipts 1 to `count`
        self.denied: list[int] = []
        self.landmarks: list[int] = []  # all but calls, their outcomes and reads
        self.calls: Counter[tuple[str, bool]] = Counter()  # by tool, and whether it was denied
        self.grants: dict[str, Grant] = {}
        self.spent: defaultdict[str, Counter[str]] = defaultdict(Counter)
        # By receipt number: a call's outcome, or _AWAITED. It is 0 for any other receipt.
        self._outcomes = array("i", [0])
        # Which receipts the page shows is known only at the end, so keep all, packed as msgpack.
        self._pages: list[bytes] = []
        self._steps: list[Step] = []

    def steps(self, sequences: set[int]) -> Mapping[int, Step]:
        """Look up replayed receipts by number. Numbers that were not replayed are left out."""
        found = {}
        for page in {(sequence - 1) // _PAGE_STEPS for sequence in sequences}:
            steps = self._steps
            if 0 <= page < len(self._pages):
                steps = msgspec.msgpack.decode(self._pages[page], type=list[Step])
            found.update({step.sequence: step for step in steps if step.sequence in sequences})
        return found

    def outcome_of(self, call: int) -> int | None:
        """The number of the receipt with a call's outcome, if one was replayed."""
        outcome = self._outcomes[call]
        return outcome if outcome > 0 else None

    def lacks_outcome(self, sequence: int) -> bool:
        """Whether a receipt is a call that went ahead and has no outcome."""
        return self._outcomes[sequence] == _AWAITED

    def add(self, receipt: Any, head: str, action: Action, ruling: Ruling) -> bool:
        """Take in the next receipt. Returns whether it is a landmark."""
        self.count = sequence = receipt.sequence
        what, detail, is_landmark = describe(receipt, action)
        call = call_finished_by(receipt)
        if call and call < len(self._outcomes) and self.lacks_outcome(call):
            self._outcomes[call] = sequence
        else:
            call = None  # an outcome that fits no call gets a row of its own
        self._outcomes.extend([0] * (sequence + 1 - len(self._outcomes)))
        if awaits_outcome(receipt) and not ruling.denial:
            self._outcomes[sequence] = _AWAITED
        self._steps.append(
            Step(
                sequence,
                head[:12],
                receipt.occurred_at,
                action.actor,
                what,
                detail,
                ruling.denial,
                ruling.parents,
                call,
            )
        )
        if len(self._steps) == _PAGE_STEPS:
            self._pages.append(msgspec.msgpack.encode(self._steps))
            self._steps = []
        if is_landmark:
            self.landmarks.append(sequence)
        if action.tool:
            self.calls[action.tool, ruling.denial is not None] += 1
        if ruling.denial:
            self.denied.append(sequence)
        elif action.issues:
            self.grants[action.issues.id] = action.issues
        if action.grant and not ruling.denial:
            spent = self.spent[action.grant]
            for quota, amount in action.cost.items():
                spent[quota] += amount
        return is_landmark


class Observation:
    """Watches one verification. It only reads, so it cannot change the verdict."""

    def __init__(self) -> None:
        self.rounds = defaultdict[int, ObservedRound](ObservedRound)  # by number
        self.evidence: list[Cited] = []
        self.evidence_count = 0
        self.contents: dict[str, bytes] = {}  # by the SHA-256 that we computed, not a stated name
        self._bundle: Bundle | None = None
        self._context: Context | None = None
        self._wanted: dict[str, int] = {}  # sizes, by digest

    @property
    def delivery(self) -> Delivery | None:
        """The candidate and its files, if a finished history names one."""
        return self._context.delivery if self._context else None

    @property
    def last_round(self) -> int:
        """The number of the round to which a finding without a round refers."""
        return self._context.round if self._context else 1

    @property
    def result_logs(self) -> list[Cited]:
        """The files that the results outside any receipt cite, such as those from CI."""
        results = self._context.own_results if self._context else []
        return [
            Cited(self.last_round, 0, log.name, log.sha256, log.size, is_patch=False)
            for result in results
            for log in result.evidence
        ]

    def begin(self, bundle: Bundle, context: Context) -> None:
        """Attach to a bundle and its replay. The pipeline calls this before it verifies."""
        self._bundle, self._context, context.watcher = bundle, context, self._see_receipt
        for role, (largest, room) in _KEPT.items():
            for part in bundle.parts(role):
                if part.size <= min(largest, room):
                    room -= part.size
                    self._wanted[part.sha256] = part.size
        bundle.tap(self._see_member)

    def is_held(self, digest: str) -> bool | None:
        """Whether the bundle's content for a digest is unaltered, or None if it has none."""
        return self._bundle.is_sound(digest) if self._bundle else None

    def _see_member(self, member: Member) -> Member:
        if member.size != self._wanted.get(member.name[-64:]):
            return member

        def chunks() -> Iterator[bytes]:
            seen = []
            for chunk in member.chunks():
                seen.append(chunk)
                yield chunk
            content = b"".join(seen)
            self.contents[sha256(content).hexdigest()] = content

        if member.sha256 and member.rereadable:
            # Its digest is known already, so verification may never read it. Read it now.
            with suppress(FormatError):
                deque(chunks(), maxlen=0)
            return member
        return msgspec.structs.replace(member, chunks=chunks)

    def _see_receipt(self, receipt: Any, action: Action, ruling: Ruling) -> None:
        assert self._context
        number, head = self._context.round, self._context.history.head or ""
        is_landmark = self.rounds[number].add(receipt, head, action, ruling)
        for file in evidence_of(receipt):
            self.evidence_count += 1
            if is_landmark or len(self.evidence) < MOST_EVIDENCE:
                self.evidence.append(Cited(number, receipt.sequence, *file))
