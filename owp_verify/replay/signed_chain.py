"""Reading a history in which the Sidecar signed each receipt. SPEC 5.1."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

from bundle_format.bundle import Bundle
from bundle_format.signatures.signing import Chained, SignatureCheck
from bundle_format.strict_json import encode
from owp_verify.concurrency.signatures import checked_ahead
from owp_verify.replay import records
from owp_verify.replay.context import Context
from owp_verify.replay.fold import Fold, NestedClaim, Rules, Sequenced, read_segment
from owp_verify.replay.records import Keys, RecordKind, signature_check

_BATCH_BYTES = 128 * 1024  # of receipts whose signatures go to one worker together
_LINE_OVERHEAD = 256


class _Line(NamedTuple):
    raw: bytes | None  # None stands for a segment that is not at hand
    receipt: Any = None  # None if it is malformed
    signature: SignatureCheck | None = None
    claim: NestedClaim | None = None


class SignedReplay[R: Sequenced]:
    """Feeds the fold with a history in which the Sidecar signed each receipt."""

    def __init__(
        self, context: Context, kind: RecordKind[R], rules: Rules[R], sidecar: str, keys: Keys
    ) -> None:
        self._context = context
        self._kind = kind
        self._fold = Fold(context, rules, sidecar)
        self._keys = keys
        self._sidecar_keys = {sidecar: keys[sidecar]}
        self._previous: Chained | None = None
        self._follows_previous = True  # nothing was lost between `_previous` and the next line

    def run(self, bundle: Bundle) -> bool:
        """Replay the bundle's receipts. True if all were there, authentic and in order."""
        settings = self._context.settings
        batches = checked_ahead(self._batches(bundle), settings.cores, settings.may_fork)
        with closing(batches):
            for line in chain.from_iterable(batches):
                self._take(line)
                if self._fold.is_flooded():
                    break
        return self._fold.finish()

    def _batches(self, bundle: Bundle) -> Iterator[tuple[list[_Line], list[SignatureCheck]]]:
        lines: list[_Line] = []
        checks: list[SignatureCheck] = []
        size = 0
        for part in bundle.parts("receipts"):
            segment = read_segment(bundle, self._context, part)
            for raw in [None] if segment is None else records.lines_of(segment):
                lines.append(line := self._decoded(raw))
                if line.signature:
                    checks.append(line.signature)
                if line.claim:
                    checks.append(line.claim.signature)
                size += _LINE_OVERHEAD + len(raw or b"")
                if size >= _BATCH_BYTES:
                    yield lines, checks
                    lines, checks, size = [], [], 0
        yield lines, checks

    def _decoded(self, raw: bytes | None) -> _Line:
        receipt: Any = raw and self._kind.try_decode(raw, self._context.settings.limits)
        if not (raw and receipt):
            return _Line(raw)
        signature = signature_check(receipt, raw, self._sidecar_keys)
        if (found := self._fold.rules.claim(receipt)) is None:
            return _Line(raw, receipt, signature)
        record, at = found
        claim = NestedClaim(record, at, signature_check(record, encode(record), self._keys))
        return _Line(raw, receipt, signature, claim)

    def _take(self, line: _Line) -> None:
        fold, receipt, previous = self._fold, line.receipt, self._previous
        if line.raw is None or not self._is_authentic(line, line.raw):
            fold.sequence += line.raw is not None
            fold.skip(is_refused=line.raw is not None)
            self._follows_previous = False
            return
        expected = previous.digest if previous else None
        if self._follows_previous and receipt.previous_receipt_digest != expected:
            before = f"receipt {previous.sequence}" if previous else "the start of the history"
            fold.sequence = receipt.sequence
            fold.flag("chain-broken", f"does not follow {before}, which stands before it here")
            fold.skip(is_refused=True)
        self._previous, self._follows_previous = receipt, True
        fold.take(receipt, receipt.digest, line.claim)

    def _is_authentic(self, line: _Line, raw: bytes) -> bool:
        context, receipt, keys = self._context, line.receipt, self._sidecar_keys
        sequence = self._fold.sequence + 1
        if receipt is None:
            records.explain_unreadable(
                context, raw, self._kind, lambda _: keys, f"receipt {sequence}"
            )
        elif not (line.signature and line.signature.is_valid()):
            records.explain_unsigned(context, receipt, keys, f"receipt {sequence}", sequence)
        elif context.order and receipt.work_order_digest != context.order.digest:
            records.is_foreign(context, receipt.work_order_digest, f"receipt {sequence}")
        else:
            return True
        return False
