"""What the page shows beyond the report, gathered while the bundle is verified."""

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
from owp_verify.reports.html.events import describe, evidence_of

MOST_EVIDENCE = 200
_PAGE_STEPS = 1024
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


class Cited(NamedTuple):
    """A file that a replayed receipt signs for."""

    receipt: int
    name: str
    sha256: str
    size: int
    is_patch: bool


class Observation:
    """Decides nothing, and changes nothing that verification sees."""

    def __init__(self) -> None:
        self.count = 0  # replay stops at a break, so these are the receipts 1 to `count`
        self.denied: list[int] = []
        self.landmarks: list[int] = []  # all but calls, their outcomes and reads
        self.calls: Counter[tuple[str, bool]] = Counter()  # by tool, and whether it was denied
        self.grants: dict[str, Grant] = {}
        self.spent: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.evidence: list[Cited] = []
        self.evidence_count = 0
        self.contents: dict[str, bytes] = {}  # by their own SHA-256, never by a name
        self._bundle: Bundle | None = None
        self._context: Context | None = None
        self._wanted: dict[str, int] = {}  # sizes, by digest
        # Which receipts matter is known only at the end, so all are kept, packed.
        self._pages: list[bytes] = []
        self._steps: list[Step] = []

    @property
    def delivery(self) -> Delivery | None:
        return self._context.delivery if self._context else None

    def begin(self, bundle: Bundle, context: Context) -> None:
        self._bundle, self._context, context.watcher = bundle, context, self._see_receipt
        for role, (largest, room) in _KEPT.items():
            for part in bundle.parts(role):
                if part.size <= min(largest, room):
                    room -= part.size
                    self._wanted[part.sha256] = part.size
        bundle.tap(self._see_member)

    def steps(self, sequences: set[int]) -> Mapping[int, Step]:
        found = {}
        for page in {(sequence - 1) // _PAGE_STEPS for sequence in sequences}:
            steps = self._steps
            if 0 <= page < len(self._pages):
                steps = msgspec.msgpack.decode(self._pages[page], type=list[Step])
            found.update({step.sequence: step for step in steps if step.sequence in sequences})
        return found

    def is_held(self, digest: str) -> bool | None:
        """Whether the bundle has just this content; None if it has none for the digest."""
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
            # Its source has hashed it, so verification may never read it.
            with suppress(FormatError):
                deque(chunks(), maxlen=0)
            return member
        return msgspec.structs.replace(member, chunks=chunks)

    def _see_receipt(self, receipt: Any, action: Action, ruling: Ruling) -> None:
        self.count = sequence = receipt.sequence
        what, detail, is_landmark = describe(receipt, action)
        self._steps.append(
            Step(
                sequence,
                receipt.digest[:12],
                receipt.occurred_at,
                action.actor,
                what,
                detail,
                ruling.denial,
                ruling.parents,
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
        for file in evidence_of(receipt):
            self.evidence_count += 1
            if is_landmark or len(self.evidence) < MOST_EVIDENCE:
                self.evidence.append(Cited(sequence, *file))
