"""The state of one verification: its settings, its findings, and the facts learned so far."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from bundle_format.limits import DEFAULT_LIMITS, Limits
from bundle_format.signatures.signing import Signed
from owp_verify.replay.candidate import Delivery, some_of
from owp_verify.replay.findings import Findings
from owp_verify.replay.grants import Action, Ruling
from owp_verify.replay.policy import Policy
from owp_verify.verdict import (
    Candidate,
    CheckSummary,
    DecisionSummary,
    History,
    Order,
    OtherBundle,
    Party,
    Round,
    Timestamp,
)


class Settings(Struct, frozen=True):
    """How the caller wants a bundle to be read. Nothing in a bundle changes these."""

    limits: Limits = DEFAULT_LIMITS
    cores: int = 1
    may_fork: bool = False
    replay: bool = False  # rebuild the candidate from the bundle's files
    caller_keys: Mapping[str, bytes] = {}  # public keys by id
    has_own_files: bool = False  # the caller compares the candidate with files of their own
    policy: Policy | None = None
    final_tree: str | None = None  # the tree that the change gives when it lands, for `retest`

    @property
    def reads_carried_files(self) -> bool:
        """Whether to hash the bundle's files: with `--replay`, or if the caller gave none."""
        return self.replay or not self.has_own_files


class Signing:
    """How many records a key signed, and the earliest and latest time that they state."""

    __slots__ = ("count", "first", "last")

    def __init__(self, at: str) -> None:
        self.count, self.first, self.last = 0, at, at


class Context:
    """Passed to every rule. A profile fills in the facts, and later steps read them."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.findings = Findings(self.settings.limits.findings_per_code)
        # Called with each replayed receipt, for reports and disputes. It decides nothing.
        self.watcher: Callable[[Any, Action, Ruling], None] | None = None

        self.bundle_id: str | None = None  # None if the input is no bundle
        self.profile: str | None = None
        self.round = 1  # the one that is being replayed, and afterwards the last
        self.rounds: list[Round] = []
        self.open_rounds: list[Any] = []  # the open profile's ReplayedRound for each
        self.has_every_record = True  # no work order, change proof or signed part is missing
        self.order: Order | None = None
        self.keys: Mapping[str, bytes] = {}  # the public keys that the work order names
        self.parties: list[Party] = []
        # Roles for which the profile chooses whose records count. A party in such a role that
        # signed nothing need not be in the caller's list, and under a policy none need be.
        self.open_roles: tuple[str, ...] = ()
        self.signings: dict[str, Signing] = {}  # by key id
        self.history = History()
        self.is_cut_short = False  # the bundle lists receipts that replay did not reach
        # The Sidecar's key id, once it has broken a rule itself. From then on its receipts
        # are no evidence against anyone else.
        self.discredited: str | None = None
        self.acceptor_records: list[Signed] = []  # authentic decisions and withdrawals
        self.own_results: list[Any] = []  # check results that count and stand in no receipt
        self.tested_by: set[str] = set()  # ids of the records that `tested` rests on
        self.verifications: list[Any] = []  # a package's authentic verification decisions
        self.checks: list[CheckSummary] = []
        self.decisions: list[DecisionSummary] = []
        self.delivery: Delivery | None = None
        self.candidate: Candidate | None = None  # the delivery, compared with the caller's files
        self.timestamps: list[Timestamp] = []
        self.existed_by: str | None = None  # the time of the earliest trusted timestamp
        self.against: list[OtherBundle] = []

    def aside(self) -> Context:
        """A new context for reading another bundle, whose findings must not count here."""
        return Context(Settings(self.settings.limits, self.settings.cores))

    def begin_round(self, number: int) -> None:
        """Forget the facts that belong to one round only."""
        self.round, self.order, self.history, self.discredited = number, None, History(), None

    def signed(self, key_id: str, at: str) -> None:
        """Count a valid signature by this key on a record that is dated `at`."""
        signing = self.signings.get(key_id) or self.signings.setdefault(key_id, Signing(at))
        signing.count += 1
        if at > signing.last:
            signing.last = at
        elif at < signing.first:
            signing.first = at


def report_wrong_ids(context: Context, paths: Sequence[str]) -> None:
    """Blame the Sidecar for files whose signed SHA-256 and git id belong to different contents.

    The checks would have run on one content, and the commit would hold another.
    """
    if paths:
        sidecar = [party.key_id for party in context.parties if party.role == "sidecar"][-1]
        context.discredited = sidecar
        flag = context.findings.flag_for("candidate", sidecar)
        flag("replay-failed", f"the closing record has the wrong git id for {some_of(paths)}")
