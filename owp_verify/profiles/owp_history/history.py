"""The state of a 0.1 replay, and questions about its receipts. SPEC 6.4."""

from collections.abc import Iterable, Sequence
from typing import TypeGuard

from msgspec import Struct

from bundle_format.wire import owp_history_receipts as wire
from bundle_format.wire.owp_history_outcomes import PatchResultFile, Report

FINISHED_STATES = ("proof_ready", "awaiting_human", "rejected", "frozen")  # no patch can follow


class Patch(Struct):
    """A patch that was applied. Its diff and result are None if the bundle lacks those files."""

    call: wire.ToolCall
    targets: list[str]
    diff: bytes | None
    result: PatchResultFile | None
    is_contradicted: bool = False  # its result file is about another patch or base


class History(Struct):
    """What the receipts so far have established. The second group is SPEC 6.4's registers."""

    receipts: list[wire.Receipt] = []
    sequence_by_id: dict[str, int] = {}
    nonces: set[str] = set()
    state: str = "issued"
    state_version: int = 0
    refused_grant_ids: set[str] = set()
    latest_read: dict[str, int] = {}  # receipt number, by grant id
    answered_requests: set[int] = set()
    contexts_used: set[str | None] = set()  # an independent run needs a new context and container
    containers_used: set[str | None] = set()

    patches: list[Patch] = []
    patch: Patch | None = None  # the current patch: applied, and not rolled back
    failure: wire.ToolCall | None = None  # the Verifier's failed run on the current patch
    rollback: wire.Rollback | None = None  # the rollback after that failure
    passing: wire.ToolCall | None = None  # the Verifier's passing run on the current patch
    trigger: wire.SystemEvent | None = None  # the latest `proof_composed` event
    attempt: wire.ToolCall | None = None  # the latest try at an independent run, even if denied
    independent: wire.ToolCall | None = None  # the independent run that passed since `trigger`
    failed_independent: wire.ToolCall | None = None
    report: Report | None = None  # the report that `trigger` names, if the bundle has it
    proof_ready: bool = False

    def find(self, receipt_id: str, digest: str) -> wire.Receipt | None:
        """Return the earlier receipt with this id and digest, if there is one."""
        sequence = self.sequence_by_id.get(receipt_id)
        receipt = self.receipts[sequence - 1] if sequence else None
        return receipt if receipt and receipt.digest == digest else None

    def unanswered_compose(self) -> wire.ToolCall | None:
        """Return the last receipt if it is an allowed compose call, which an event must answer."""
        last = self.receipts[-1] if self.receipts else None
        if isinstance(last, wire.ToolCall) and last.tool_name == "owp.compose_proof":
            return last if last.policy_decision == "allow" else None
        return None


def tests_result(call: wire.ToolCall) -> wire.TestsResult | None:
    """Return the call's recorded `tests_passed` predicate, if it has one."""
    return next((r for r in call.predicate_results if isinstance(r, wire.TestsResult)), None)


def tests_passed(call: wire.ToolCall) -> bool:
    """Whether the call records a `tests_passed` predicate that passed."""
    result = tests_result(call)
    return result is not None and result.passed


def runs_by(receipts: Iterable[wire.Receipt], verifier: str) -> list[wire.ToolCall]:
    """Return the Verifier's test runs that produced a result, pass or fail, in order."""
    own = (receipt for receipt in receipts if receipt.actor_key_id == verifier)
    calls = (receipt for receipt in own if isinstance(receipt, wire.ToolCall))
    return [call for call in calls if call.execution_status == "succeeded" and tests_result(call)]


def changes_candidate(receipt: wire.Receipt) -> bool:
    """Whether a receipt is a patch or a rollback that succeeded."""
    is_patch = getattr(receipt, "tool_name", None) == "owp.apply_patch"
    is_change = is_patch or isinstance(receipt, wire.Rollback)
    return is_change and receipt.execution_status == "succeeded"


def receipts_behind_tested(receipts: Sequence[wire.Receipt], verifier: str) -> set[str]:
    """Return the ids of the latest change to the candidate and of the Verifier's passing runs.

    If one of these receipts is retracted, the claim `tested` is no longer established.
    """
    changes, runs = list(filter(changes_candidate, receipts)), runs_by(receipts, verifier)
    return {receipt.receipt_id for receipt in (*changes[-1:], *filter(tests_passed, runs))}


def is_proof(receipt: wire.Receipt) -> TypeGuard[wire.SystemEvent]:
    """Whether a receipt is a `proof_composed` event."""
    return isinstance(receipt, wire.SystemEvent) and receipt.system_event_name == "proof_composed"


def named_report(event: wire.SystemEvent) -> str:
    """Return the digest of the composition report that a `proof_composed` event names."""
    return str(event.cause["composition_report_digest"])
