"""Verdicts, claims, findings and the report that holds them."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal

from msgspec import Struct

TIMESTAMP_ROLE = "timestamp"  # of a part that any profile admits


class Verdict(StrEnum):
    """The answer for one claim, or for a whole bundle."""

    VERIFIED = "VERIFIED"
    UNKNOWN = "UNKNOWN"
    REFUTED = "REFUTED"

    @property
    def exit_code(self) -> int:
        """The command's exit code for this verdict."""
        return _EXIT_CODES[self]


_EXIT_CODES = {Verdict.VERIFIED: 0, Verdict.UNKNOWN: 3, Verdict.REFUTED: 4}


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The worst of some verdicts. With none it is UNKNOWN, since nothing was established."""
    return max(verdicts, key=_EXIT_CODES.__getitem__, default=Verdict.UNKNOWN)


class Claim(StrEnum):
    """The four things that a bundle can establish."""

    INTACT = "intact"
    AUTHORIZED = "authorized"
    TESTED = "tested"
    ACCEPTED = "accepted"


class Kind(StrEnum):
    """What sort of problem a finding is. SPEC 3 defines each."""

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
        """The verdict that a finding of this kind gives its claims."""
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
    round: int | None = None  # set if it is about a round before the last


class Party(Struct, kw_only=True):
    """A holder of a role, as the work order names them."""

    role: str
    name: str
    key_id: str
    signed: int = 0  # records whose signatures are valid
    trusted: bool = False  # the caller gave this key for this role
    trusted_as: str | None = None  # the caller's own name for the key
    touched: bool | None = None  # for a FIDO key: a person touched it for each signature


class Order(Struct, kw_only=True):
    """What the validly signed work order asks for."""

    digest: str
    objective: str
    repository: str | None
    base_commit: str | None
    write_roots: list[str]
    issued_at: str
    deadline: str
    acceptances: int = 1
    check_commands: list[list[str]] = []


class Candidate(Struct, kw_only=True):
    """What the signed history delivers."""

    commit: str | None
    manifest_digest: str | None
    tree: str | None = None  # the git tree id, in place of a manifest
    changed_paths: list[str] = []
    compared: list[
        str
    ] = []  # which of "commit", "candidate" and "replay" were asked for and matched
    passed_over: list[str] = []  # untracked files in the caller's checkout, which were not compared


class History(Struct, kw_only=True):
    """The receipts whose signatures are valid; in a job of several rounds, those of the last."""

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
    confined: bool = False  # every result that counts is from a confined run
    used_ignored_files: bool = False  # such as a virtual environment, which is no part of the tree


class DecisionSummary(Struct, kw_only=True):
    """An authentic acceptance, rejection or withdrawal."""

    decision: Literal["accepted", "rejected", "withdrawn"]
    signer: str  # key id
    decided_at: str
    reason: str
    stands: bool = True  # False if it was superseded, or is about an earlier round
    digest: str | None = None
    target: str | None = None  # the branch that an acceptance is for, and that branch's tip then
    target_tip: str | None = None
    lapsed: str | None = None  # why it does not count at a gate or in an audit


class Round(Struct, kw_only=True):
    """One work order of a job, and what was done under it."""

    number: int
    work_order: str  # digest
    objective: str
    ordered_by: str  # key id
    issued_at: str
    write_roots: list[str]
    started: bool
    closed: bool
    confinement: str | None  # the agent's mechanism; None if it was not confined
    checks_confined: bool
    recorded: bool  # the agent's calls passed through the Sidecar
    client: str | None
    model: str | None
    session: str | None
    calls: int
    denied: int
    changed_paths: list[str]  # by this round
    unrecorded_paths: list[str]  # changed before it started: the own work of whoever ordered it
    overridden: list[Finding] = []  # breaches that the next work order names, and goes on despite


class Timestamp(Struct, kw_only=True):
    """A valid RFC 3161 timestamp from an authority that the caller trusts."""

    existed_by: str  # the authority's time, plus the inaccuracy that it states
    authority: str  # the caller's name for its root


class OtherBundle(Struct, kw_only=True):
    """A bundle that the input was checked against (`--against`)."""

    input: str
    bundle_id: str | None = None
    taken: list[str] = []  # its records that became findings
    left: list[str] = []  # what else it holds, and why that changes nothing


class Report(Struct, kw_only=True):
    """The result of verifying one input. Every report format is a view of this."""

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
    rounds: list[Round] = []  # only version 2 of the open profile has them
    checks: list[CheckSummary] = []
    decisions: list[DecisionSummary] = []  # oldest first
    timestamps: list[Timestamp] = []  # earliest first
    against: list[OtherBundle] = []
