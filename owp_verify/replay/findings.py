"""The findings of one verification, and the verdict that they give for each claim. SPEC 3."""

from collections import Counter
from typing import Protocol

from bundle_format import errors
from bundle_format.errors import FormatError
from bundle_format.limits import LABEL_LENGTH
from owp_verify.codes import CODES
from owp_verify.verdict import Claim, Finding, Kind, Verdict, worst

NOBODY = ""  # as an actor: the record breaks a rule, but it does not show who is at fault


class Flag(Protocol):
    """Reports a fault in one record. The actor defaults to the record's signer."""

    def __call__(self, code: str, message: str, actor: str | None = None) -> None: ...


def shortened(text: str) -> str:
    """Cut a finding's place or message to the length limit."""
    return errors.shortened(text, LABEL_LENGTH)


class Findings:
    """A claim is VERIFIED only if it was established and nothing was found against it.

    So a code path that forgets a check gives UNKNOWN, never VERIFIED.
    """

    def __init__(self, most_per_code: int) -> None:
        self.listed: list[Finding] = []
        self.omitted = 0  # findings past `most_per_code`, which still count towards the verdict
        self.not_established: list[str] = []
        self._most_per_code = max(most_per_code, 1)
        self._established: set[Claim] = set()
        self._worst: dict[Claim, Verdict] = {}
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
        """Record a finding. `claims` replaces the claims that its code usually affects."""
        kind, usual_claims, advice = CODES[code]
        claims = claims or usual_claims
        if not self._count(code, kind, claims):
            return
        self.listed.append(
            Finding(
                code=code,
                kind=kind,
                claims=claims,
                where=shortened(where),
                message=shortened(message),
                advice=advice,
                # Damage names nobody, since anyone could have caused it. A rejection has a
                # signer but no actor, since it breaks no rule.
                signer=signer if kind in (Kind.VIOLATION, Kind.REJECTED) else None,
                actor=actor if kind is Kind.VIOLATION else None,
                receipt=receipt,
            )
        )

    def adopt(self, found: Finding) -> None:
        """Record a finding that was collected apart, as it is."""
        if self._count(found.code, found.kind, found.claims):
            self.listed.append(found)

    def _count(self, code: str, kind: Kind, claims: tuple[Claim, ...]) -> bool:
        """Let a finding affect the verdict. Returns whether there is room to list it."""
        for claim in claims:
            self._worst[claim] = worst([kind.verdict, self._worst.get(claim, Verdict.VERIFIED)])
        self._counts[code] += 1
        has_room = self._counts[code] <= self._most_per_code
        self.omitted += not has_room
        return has_room

    def add_fault(self, fault: FormatError) -> None:
        """Record a fault of the input's format as a finding."""
        self.add(fault.code, fault.where, fault.message)

    def flag_for(self, where: str, signer: str | None, receipt: int | None = None) -> Flag:
        """Return a function that records findings about one signed record."""

        def flag(code: str, message: str, actor: str | None = None) -> None:
            actor = signer if actor is None else actor or None
            self.add(code, where, message, signer=signer, actor=actor, receipt=receipt)

        return flag

    def establish(self, *claims: Claim) -> None:
        """Mark claims as fully checked. Findings against them still count."""
        self._established.update(claims)

    def note(self, limit: str) -> None:
        """List something that the bundle does not show. It does not change the verdict."""
        if limit not in self.not_established:
            self.not_established.append(limit)

    def verdict_on(self, claim: Claim) -> Verdict:
        """The verdict for one claim. No claim is VERIFIED unless `intact` is."""
        stands = claim in self._established
        if claim is not Claim.INTACT:
            stands = stands and self.verdict_on(Claim.INTACT) is Verdict.VERIFIED
        return self._worst.get(claim, Verdict.VERIFIED if stands else Verdict.UNKNOWN)
