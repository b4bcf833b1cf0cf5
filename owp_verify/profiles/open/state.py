"""What the receipts so far have brought about. It stays small, so that a recorder can store it."""

from msgspec import Struct

from bundle_format.wire.open_order import TreeRef
from owp_verify.replay.fold import is_postdated
from owp_verify.replay.grants import Grants


class StandingApproval(Struct):
    """An approval that no call has used yet."""

    sequence: int
    expires_at: str
    decided_at: str = ""

    def covers(self, at: str) -> bool:
        """Whether a call at this time came after the approval and before it expired."""
        return at <= self.expires_at and not is_postdated(self.decided_at, at)


class Run(Struct):
    """The result that counts for one Verifier, one check or control, and one tree."""

    check: str
    verifier: str  # key id
    control: bool
    exit_code: int
    finished_at: str
    sequence: int
    attempts: int = 1  # this result and the earlier ones
    failures: int = 0  # among those; for a control, the runs that failed as it should
    last_failure: Failure | None = None
    confined: bool = False
    used_ignored_files: bool = False


class Failure(Struct):
    """A failed run of a check."""

    exit_code: int
    finished_at: str
    sequence: int  # 0 for a result that is a record of its own
    digest: str


class Closing(Struct):
    """What a closing record says. The members after `candidate` are those of version 2."""

    sequence: int
    occurred_at: str
    candidate: TreeRef
    fork: TreeRef | None = None
    change: str | None = None
    recorded: bool = False
    client: str | None = None
    model: str | None = None
    session: str | None = None


class State(Struct):
    """Everything that a later receipt's rules depend on, apart from open calls and used claims."""

    grants: Grants = {}
    approvals: dict[str, StandingApproval] = {}  # by actor, arguments and tool
    # Approvals that were replaced before they were used. A log imported later may need one.
    replaced_approvals: dict[str, list[StandingApproval]] = {}
    runs: dict[str, dict[str, Run]] = {}  # by tree
    slot_items: dict[int, dict[str, int]] = {}  # by open call, then slot
    last_used: dict[str, str] = {}  # of each document that has to be fresh
    started_at: str = ""
    unsealed_logs: set[str] = set()  # cited by actions, and their import record is still to come
    log_formats: set[str] = set()
    first_logged_at: str | None = None  # the earliest time in an imported log
    level: str | None = None
    calls: int = 0  # that went ahead
    client: str | None = None
    confinement: str | None = None
    checks_confined: bool = True
    closing: Closing | None = None
