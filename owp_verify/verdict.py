"""Verdicts, claims, findings and the report that holds them."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal

from msgspec import Struct

TIMESTAMP_ROLE = "timestamp"  # of a part that any profile admits


class Verdict(StrEnum):
    VERIFIED = "VERIFIED"
    UNKNOWN = "UNKNOWN"
    REFUTED = "REFUTED"

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self]


_EXIT_CODES = {Verdict.VERIFIED: 0, Verdict.UNKNOWN: 3, Verdict.REFUTED: 4}


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Nothing to judge is never VERIFIED."""
    return max(verdicts, key=_EXIT_CODES.__getitem__, default=Verdict.UNKNOWN)


class Claim(StrEnum):
    INTACT = "intact"
    AUTHORIZED = "authorized"
    TESTED = "tested"
    ACCEPTED = "accepted"


class Kind(StrEnum):
    MISSING = "missing"
    UNTRUSTED = "untrusted"
    UNFINISHED = "unfinished"
    UNSUPPORTED = "unsupported"
    ALTERED = "altered"
    VIOLATION = "violation"
    REJECTED = "rejected"
    MISMATCH = "mismatch"

    @property
    def verdict(self) -> Verdict:
        refutes = self in (Kind.ALTERED, Kind.VIOLATION, Kind.REJECTED, Kind.MISMATCH)
        return Verdict.REFUTED if refutes else Verdict.UNKNOWN


class Finding(Struct, frozen=True, kw_only=True):
    """One reason why a claim is not VERIFIED."""

    code: str
    kind: Kind
    claims: tuple[Claim, ...]
    where: str
    message: str
    advice: str
    signer: str | None = None  # key id of whoever signed the record
    actor: str | None = None  # key id of whoever broke the rule
    receipt: int | None = None


class Party(Struct, kw_only=True):
    """A holder of a role, as the work order names them."""

    role: str
    name: str
    key_id: str
    signed: int = 0  # records whose signatures were checked and hold
    trusted: bool = False  # the caller gave this key for this role
    trusted_as: str | None = None  # the caller's own name for the key


class Order(Struct, kw_only=True):
    """What the validly signed work order asks for."""

    digest: str
    objective: str
    repository: str | None
    base_commit: str | None
    write_roots: list[str]
    issued_at: str
    deadline: str


class Candidate(Struct, kw_only=True):
    """What the signed history delivers."""

    commit: str | None
    manifest_digest: str | None
    changed_paths: list[str] = []
    compared: list[str] = []  # which of "commit", "candidate" and "replay" were asked for and held
    passed_over: list[str] = []  # untracked files in the caller's checkout, which were not compared


class History(Struct, kw_only=True):
    """The receipts whose signatures hold."""

    receipts: int = 0
    denied: int = 0
    head: str | None = None
    level: str | None = None  # the weakest way in which an action is known
    calls: int = 0  # tool calls that went ahead
    began_at: str | None = None  # the earliest time that a receipt or an imported log states
    closed_at: str | None = None


class CheckSummary(Struct, kw_only=True):
    """A required check, and the signed results for it on the candidate."""

    name: str
    command: list[str]
    passed: bool | None = None  # None if no result counts
    attempts: int = 0  # runs on the candidate's tree, without those under the control
    failed_attempts: int = 0
    verifiers: list[str] = []  # key ids
    finished_at: str | None = None  # of the last run


class DecisionSummary(Struct, kw_only=True):
    """An authentic acceptance, rejection or withdrawal."""

    decision: Literal["accepted", "rejected", "withdrawn"]
    signer: str  # key id
    decided_at: str
    reason: str


class Timestamp(Struct, kw_only=True):
    """An RFC 3161 timestamp that holds, from an authority that the caller trusts."""

    existed_by: str  # the authority's time, plus the inaccuracy that it states
    authority: str  # the caller's name for its root


class OtherBundle(Struct, kw_only=True):
    """A bundle that the input was held against."""

    input: str
    bundle_id: str | None = None
    taken: list[str] = []  # its records that became findings
    left: list[str] = []  # what else it holds, and why that changes nothing


class Report(Struct, kw_only=True):
    input: str
    bundle_id: str | None
    verdict: Verdict
    claims: dict[Claim, Verdict]
    required: tuple[Claim, ...]
    findings: list[Finding]
    findings_omitted: int
    not_established: list[str]
    profile: str | None
    work_order: Order | None
    parties: list[Party]
    candidate: Candidate | None
    history: History
    checks: list[CheckSummary] = []
    decisions: list[DecisionSummary] = []  # oldest first
    timestamps: list[Timestamp] = []  # earliest first
    against: list[OtherBundle] = []
