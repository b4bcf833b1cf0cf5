"""One other party's bundle while it is compared with the input, and what it can show."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from bundle_format.archive.members import printable
from bundle_format.signatures.signing import Signed
from owp_verify.profiles.open.own_records import stated_key
from owp_verify.replay.context import Context
from owp_verify.replay.records import RecordKind, is_authentic
from owp_verify.sources.catalog import OtherFile
from owp_verify.verdict import Claim, OtherBundle


class Conflict(NamedTuple):
    """What a record in the other bundle shows, if the key that signed it counts."""

    code: str
    where: str
    message: str
    role: str  # of the key that this rests on
    key_id: str
    signed_at: str
    signer: str | None = None  # where that is not `key_id`
    actor: str | None = None
    receipt: int | None = None
    claims: tuple[Claim, ...] | None = None


class Other:
    """What has been learned from one other bundle."""

    def __init__(self, file: OtherFile, context: Context) -> None:
        self.path = file.path
        self.summary = OtherBundle(input=printable(file.name), bundle_id=file.bundle_id)
        self.records: dict[str, list[bytes]] = {}  # by role; not verified yet
        self.conflicts: list[Conflict] = []
        self.refused = 0  # records that do not count
        self.existed_by: str | None = None
        self._context = context

    def leave(self, what: str) -> None:
        """Say in the report that something in this bundle was not counted."""
        if what not in self.summary.left:
            self.summary.left.append(what)

    def signed(
        self, role: str, kind: RecordKind[Any], signers: Collection[str], *, any_order: bool = False
    ) -> Iterator[Any]:
        """Yield each record of a role that one of `signers` signed for the input's work order."""
        context = self._context
        for raw in dict.fromkeys(self.records.get(role, ())):
            record: Any = kind.try_decode(raw, context.settings.limits)
            is_ours = record is not None and (
                any_order or (context.order and record.work_order_digest == context.order.digest)
            )
            if is_ours and record.signer_key_id in signers and self._is_valid(record, raw):
                yield record
            else:
                self.refused += 1

    def _is_valid(self, record: Signed, raw: bytes) -> bool:
        states_key = hasattr(record, "public_key")
        return is_authentic(record, raw, stated_key(record) if states_key else self._context.keys)


def key_in_role(context: Context, role: str) -> str:
    """The key that the work order names for a role, in a protocol that has one for each."""
    # The work order's parties stand first, before any verifier that a profile adds.
    return next(party.key_id for party in context.parties if party.role == role)
