"""What one verification has found so far. A claim holds only once it has been established.

SPEC 3.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from bundle_format.errors import FormatError
from bundle_format.limits import DEFAULT_LIMITS, LABEL_LENGTH, Limits
from bundle_format.signing import Signed
from owp_verify.codes import CODES
from owp_verify.replay.candidate import Delivery
from owp_verify.replay.grants import Action, Ruling
from owp_verify.verdict import Claim, Finding, History, Kind, Order, Party, Verdict, worst


class Flag(Protocol):
    """Reports a fault of the record in hand. Unless named, the actor is the record's signer."""

    def __call__(self, code: str, message: str, actor: str | None = None) -> None: ...


def shortened(text: str) -> str:
    """Cut between words where there are any, since half a credential would get past masking."""
    if len(text) <= LABEL_LENGTH:
        return text
    blank = text.rfind(" ", LABEL_LENGTH // 2, LABEL_LENGTH)
    return text[: LABEL_LENGTH if blank < 0 else blank]


class Signing:
    """How often a key signed, and the earliest and latest times that its records state."""

    __slots__ = ("count", "first", "last")

    def __init__(self, at: str) -> None:
        self.count, self.first, self.last = 0, at, at


class Audit:
    def __init__(
        self,
        limits: Limits = DEFAULT_LIMITS,
        *,
        threads: int = 1,
        may_fork: bool = False,
        replay: bool = False,
        caller_keys: Mapping[str, bytes] | None = None,
    ) -> None:
        self.limits = limits
        self.threads = threads
        self.may_fork = may_fork
        self.replay_demanded = replay
        self.caller_keys = caller_keys or {}
        # Sees each replayed receipt with what was recorded for it, and decides nothing.
        self.watcher: Callable[[Any, Action, Ruling], None] | None = None

        self.order: Order | None = None
        self.keys: Mapping[str, bytes] = {}  # those that the work order names
        self.acceptor_records: list[Signed] = []  # authentic decisions and withdrawals
        self.tested_by: set[str] = set()  # ids of the receipts and decisions that `tested` rests on
        self.verifications: list[Any] = []  # a package's authentic verification decisions
        self.parties: list[Party] = []
        self.signings: dict[str, Signing] = {}
        self.history = History()
        self.is_cut_short = False  # the bundle lists receipts that replay could not get to
        self.delivery: Delivery | None = None
        self.existed_by: str | None = None  # the time of the earliest trusted timestamp
        # The Sidecar's key id, once it has misstated a claim or its chain. From then on, what its
        # receipts say is held against nobody else.
        self.discredited: str | None = None
        self.findings: list[Finding] = []
        self.findings_omitted = 0
        self.not_established: list[str] = []
        self._established: set[Claim] = set()
        self._found: dict[Claim, Verdict] = {}
        self._counts: Counter[str] = Counter()

    def add(
        self,
        code: str,
        where: str,
        message: str,
        *,
        signer: str | None = None,
        actor: str | None = None,
        receipt: int | None = None,
        claims: tuple[Claim, ...] | None = None,
    ) -> None:
        kind, usual_claims, advice = CODES[code]
        claims = claims or usual_claims
        for claim in claims:
            self._found[claim] = worst([kind.verdict, self._found.get(claim, Verdict.VERIFIED)])
        self._counts[code] += 1
        if self._counts[code] > max(self.limits.findings_per_code, 1):
            self.findings_omitted += 1
            return
        self.findings.append(
            Finding(
                code=code,
                kind=kind,
                claims=claims,
                where=shortened(where),
                message=shortened(message),
                advice=advice,
                # What anyone could have done blames nobody, and saying no breaks no rule.
                signer=signer if kind in (Kind.VIOLATION, Kind.REJECTED) else None,
                actor=actor if kind is Kind.VIOLATION else None,
                receipt=receipt,
            )
        )

    def add_fault(self, fault: FormatError) -> None:
        self.add(fault.code, fault.where, fault.message)

    def flag_for(self, where: str, signer: str | None, receipt: int | None = None) -> Flag:
        def flag(code: str, message: str, actor: str | None = None) -> None:
            self.add(code, where, message, signer=signer, actor=actor or signer, receipt=receipt)

        return flag

    def signed(self, key_id: str, at: str) -> None:
        signing = self.signings.get(key_id) or self.signings.setdefault(key_id, Signing(at))
        signing.count += 1
        if at > signing.last:
            signing.last = at
        elif at < signing.first:
            signing.first = at

    def establish(self, *claims: Claim) -> None:
        """Say that everything these claims need was there and was checked. Findings still count."""
        self._established.update(claims)

    def note(self, limit: str) -> None:
        if limit not in self.not_established:
            self.not_established.append(limit)

    def verdict_on(self, claim: Claim) -> Verdict:
        stands = claim in self._established
        if claim is not Claim.INTACT:
            stands = stands and self.verdict_on(Claim.INTACT) is Verdict.VERIFIED
        return self._found.get(claim, Verdict.VERIFIED if stands else Verdict.UNKNOWN)
