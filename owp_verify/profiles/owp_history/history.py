"""What the receipts so far have brought about. SPEC 6.4."""

from collections.abc import Iterable, Sequence
from typing import TypeGuard

from msgspec import Struct

from bundle_format.wire import owp_history_receipts as wire
from bundle_format.wire.owp_history_outcomes import PatchResultFile, Report


class Patch(Struct):
    """A patch that was applied, with its files where they are at hand."""

    call: wire.ToolCall
    targets: list[str]
    diff: bytes | None
    result: PatchResultFile | None
    is_contradicted: bool = False  # its result is that of another patch, or from another base


class History(Struct):
    receipts: list[wire.Receipt] = []
    sequence_by_id: dict[str, int] = {}
    nonces: set[str] = set()
    state: str = "issued"
    state_version: int = 0
    refused_grant_ids: set[str] = set()
    latest_read: dict[str, int] = {}  # by grant
    answered_requests: set[int] = set()
    contexts_used: set[str | None] = set()
    containers_used: set[str | None] = set()

    patches: list[Patch] = []
    patch: Patch | None = None  # the one in force
    failure: wire.ToolCall | None = None
    rollback: wire.Rollback | None = None
    passing: wire.ToolCall | None = None
    trigger: wire.SystemEvent | None = None  # the latest proof_composed
    attempt: wire.ToolCall | None = None  # at an independent run, whatever came of it
    independent: wire.ToolCall | None = None
    failed_independent: wire.ToolCall | None = None
    report: Report | None = None  # the one that `trigger` names, where it is at hand
    proof_ready: bool = False

    def find(self, receipt_id: str, digest: str) -> wire.Receipt | None:
        sequence = self.sequence_by_id.get(receipt_id)
        receipt = self.receipts[sequence - 1] if sequence else None
        return receipt if receipt and receipt.digest == digest else None

    def unanswered_compose(self) -> wire.ToolCall | None:
        last = self.receipts[-1] if self.receipts else None
        if isinstance(last, wire.ToolCall) and last.tool_name == "owp.compose_proof":
            return last if last.policy_decision == "allow" else None
        return None


def tests_result(call: wire.ToolCall) -> wire.TestsResult | None:
    return next((r for r in call.predicate_results if isinstance(r, wire.TestsResult)), None)


def tests_passed(call: wire.ToolCall) -> bool:
    result = tests_result(call)
    return result is not None and result.passed


def runs_by(receipts: Iterable[wire.Receipt], verifier: str) -> list[wire.ToolCall]:
    """Those that came to a result, in order."""
    own = (receipt for receipt in receipts if receipt.actor_key_id == verifier)
    calls = (receipt for receipt in own if isinstance(receipt, wire.ToolCall))
    return [call for call in calls if call.execution_status == "succeeded" and tests_result(call)]


def changes_candidate(receipt: wire.Receipt) -> bool:
    is_patch = getattr(receipt, "tool_name", None) == "owp.apply_patch"
    is_change = is_patch or isinstance(receipt, wire.Rollback)
    return is_change and receipt.execution_status == "succeeded"


def grounds_of_tested(receipts: Sequence[wire.Receipt], verifier: str) -> set[str]:
    """The ids of the latest change to the candidate, and of the Verifier's runs that passed."""
    changes, runs = list(filter(changes_candidate, receipts)), runs_by(receipts, verifier)
    return {receipt.receipt_id for receipt in (*changes[-1:], *filter(tests_passed, runs))}


def is_proof(receipt: wire.Receipt) -> TypeGuard[wire.SystemEvent]:
    return isinstance(receipt, wire.SystemEvent) and receipt.system_event_name == "proof_composed"


def named_report(event: wire.SystemEvent) -> str:
    return str(event.cause["composition_report_digest"])
