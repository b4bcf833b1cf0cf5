"""What the receipts so far have brought about. It stays small, so a recorder can store it."""

from msgspec import Struct

from bundle_format.wire.open_receipts import Closed
from owp_verify.replay.fold import is_stale
from owp_verify.replay.grants import Grants


class StandingApproval(Struct):
    sequence: int
    expires_at: str
    decided_at: str = ""

    def covers(self, at: str, *, is_logged: bool) -> bool:
        """A live call follows the approval in the chain. A logged one may have run long before."""
        is_early = is_logged and at < self.decided_at and is_stale(at, self.decided_at)
        return at <= self.expires_at and not is_early


class Run(Struct):
    """One Verifier's result that counts, for one check or control on one tree."""

    check: str
    verifier: str  # key id
    control: bool
    exit_code: int
    finished_at: str
    sequence: int
    follows_failure: bool = False


class State(Struct):
    grants: Grants = {}
    approvals: dict[str, StandingApproval] = {}  # by actor, arguments and tool
    runs: dict[str, dict[str, Run]] = {}  # by tree
    slot_items: dict[int, dict[str, int]] = {}  # by open call, then slot
    last_used: dict[str, str] = {}  # of each document that has to be fresh
    started_at: str = ""
    unsealed_logs: set[str] = set()  # cited by actions, and their import record is still to come
    log_formats: set[str] = set()
    logged_before_order: bool = False
    level: str | None = None
    closing: Closed | None = None
