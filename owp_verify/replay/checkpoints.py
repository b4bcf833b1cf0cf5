"""Reading a history that is chained by digest, and signed a segment at a time. SPEC 7.6."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from hashlib import sha256
from typing import NamedTuple

from bundle_format.bundle import Bundle
from bundle_format.errors import shortened
from bundle_format.manifest import Part
from bundle_format.signatures.signing import SignatureCheck, Signed
from bundle_format.strict_json import encode
from bundle_format.wire.open_order import domain
from bundle_format.wire.open_v2 import Checkpoint
from owp_verify.concurrency.signatures import checked_ahead
from owp_verify.replay.context import Context
from owp_verify.replay.fold import Fold, NestedClaim, Sequenced, read_segment
from owp_verify.replay.records import Keys, RecordKind, lines_of, read_record, signature_check

CHECKPOINT = RecordKind[Checkpoint](Checkpoint, [domain("checkpoint", 2)])
_BATCH_LINES = 512  # receipts whose claims go to one worker together


class Segment(NamedTuple):
    """Receipts that a valid checkpoint covers."""

    checkpoint: Checkpoint
    lines: list[bytes]
    heads: list[bytes]  # the head of the history after each line


class _Batch[R](NamedTuple):
    segment: Segment | None  # None stands for one that is withheld or not authentic
    start: int  # the position of the first receipt in its segment
    receipts: list[R | None]  # None for a malformed one
    claims: list[NestedClaim | None]


def next_head(head: bytes, line: bytes) -> bytes:
    """The head of a history after one more receipt. The first head is the work order's digest."""
    return sha256(head + line).digest()


def split_segment(content: bytes) -> tuple[list[bytes], bytes]:
    """A segment's receipts and its checkpoint, as lines. Nothing is verified."""
    *lines, checkpoint = list(lines_of(content)) or [b""]
    return lines, checkpoint


def authentic_segment(context: Context, content: bytes, keys: Keys, where: str) -> Segment | None:
    """Verify a segment's checkpoint, and that it covers exactly its lines. Otherwise a finding."""
    limits = context.settings.limits
    limits.enforce("json_values", content.count(b"\n"), where)
    lines, last = split_segment(content)
    checkpoint = read_record(context, last, CHECKPOINT, keys, where)
    if checkpoint is None:
        return None
    head, heads = bytes.fromhex(checkpoint.previous), []
    for line in lines:
        heads.append(head := next_head(head, line))
    if head.hex() != checkpoint.head:
        context.findings.add("signature-invalid", where, "its receipts do not match its checkpoint")
        return None
    return Segment(checkpoint, lines, heads)


class CheckpointReplay[R: Sequenced]:
    """Feeds the fold with one round's receipts."""

    def __init__(self, context: Context, kind: RecordKind[R], fold: Fold[R], keys: Keys) -> None:
        self._context = context
        self._kind = kind
        self._fold = fold
        self._keys = keys
        self._head: str | None = context.order.digest if context.order else None  # None after a gap

    def run(self, bundle: Bundle, parts: Sequence[Part]) -> bool:
        """Replay these segments. True if all receipts are there, authentic and in order."""
        settings = self._context.settings
        batches = checked_ahead(self._batches(bundle, parts), settings.cores, settings.may_fork)
        with closing(batches):
            for batch in batches:
                self._take(batch)
                if self._fold.is_flooded():
                    break
        return self._fold.finish()

    def _batches(
        self, bundle: Bundle, parts: Sequence[Part]
    ) -> Iterator[tuple[_Batch[R], list[SignatureCheck]]]:
        context, sidecar = self._context, self._fold.sidecar
        for part in parts:
            content = read_segment(bundle, context, part)
            keys = {sidecar: self._keys[sidecar]}
            segment = (
                None if content is None else authentic_segment(context, content, keys, part.name)
            )
            if segment is None:
                yield _Batch(None, 0, [], []), []
                continue
            for start in range(0, len(segment.lines) or 1, _BATCH_LINES):
                lines = segment.lines[start : start + _BATCH_LINES]
                receipts = self._kind.try_decode_each(lines, context.settings.limits)
                claim_of = self._fold.rules.claim
                claims = [
                    self._to_check(*found) if one and (found := claim_of(one)) else None
                    for one in receipts
                ]
                checks = [claim.signature for claim in claims if claim]
                yield _Batch(segment, start, receipts, claims), checks

    def _to_check(self, record: Signed, at: str) -> NestedClaim:
        return NestedClaim(record, at, signature_check(record, encode(record), self._keys))

    def _take(self, batch: _Batch[R]) -> None:
        fold, segment = self._fold, batch.segment
        if segment is None:
            self._head = None
            fold.skip()
            return
        checkpoint = segment.checkpoint
        if not batch.start:
            if self._head not in (None, checkpoint.previous):
                where = f"the receipts up to {checkpoint.sequence}"
                self._context.findings.add("chain-broken", where, "do not follow those before them")
                fold.skip(is_refused=True)
            self._head = checkpoint.head
        for position, (receipt, claim) in enumerate(
            zip(batch.receipts, batch.claims, strict=True), batch.start
        ):
            if receipt is None:
                self._explain_malformed(segment.lines[position])
            else:
                fold.take(receipt, segment.heads[position].hex(), claim)
        is_last = batch.start + _BATCH_LINES >= len(segment.lines)
        if (
            is_last
            and fold.is_unbroken
            and (fold.sequence != checkpoint.sequence or not segment.lines)
        ):
            fold.flag("chain-invalid", "is not the receipt that its checkpoint names")
            fold.skip()

    def _explain_malformed(self, line: bytes) -> None:
        """The checkpoint covers this line, so the Sidecar is to blame for it."""
        fold, limits = self._fold, self._context.settings.limits
        if not fold.is_flooded():
            fold.sequence += 1
            if len(line) > limits.record_bytes:
                fold.flag("limit-exceeded", f"past the limit record_bytes={limits.record_bytes}")
            else:
                fold.flag(
                    "record-malformed",
                    f"is signed, but: {shortened(self._kind.problem_with(line), 300)}",
                )
        fold.skip(is_refused=True)
