"""Checking evidence files: each is in the right slot, and agrees with its receipt. SPEC 6.6."""

import msgspec
from msgspec import structs

from bundle_format import strict_json
from bundle_format.bundle import Bundle
from bundle_format.errors import shortened
from bundle_format.wire import owp_history_receipts as wire
from bundle_format.wire.owp_history_outcomes import PatchResultFile, TestResultFile
from owp_verify.profiles.owp_history.diff_headers import scan
from owp_verify.profiles.owp_history.history import History, Patch, tests_result
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.replay.candidate import some_of
from owp_verify.replay.context import Context
from owp_verify.replay.evidence import Citations
from owp_verify.replay.findings import Flag


class Results:
    """Checks each receipt's evidence files, and keeps the patches for the later rules."""

    def __init__(self, bundle: Bundle, context: Context, terms: Terms) -> None:
        self.citations = Citations(bundle, context, "evidence")
        self.patches: dict[str, Patch] = {}  # by receipt digest
        self._bundle = bundle
        self._terms = terms
        self._content: dict[str, bytes | None] = {}

    def check(self, receipt: wire.Receipt, flag: Flag) -> None:
        """Check the files that one receipt cites, without regard to the history."""
        files = {ref.media_type: self._read(ref, flag) for ref in receipt.evidence_refs}
        self._check_slots(receipt, flag)
        if not isinstance(receipt, wire.ToolCall) or receipt.execution_status != "succeeded":
            return
        arguments, result = receipt.arguments(), files.get("application/json")
        if isinstance(arguments, wire.PatchArguments):
            patch = Patch(
                receipt,
                arguments.target_paths,
                files.get("text/x-diff"),
                _parse(result, PatchResultFile, flag),
            )
            self.patches[receipt.digest] = patch
            _check_patch(patch, arguments, self._terms, flag)
        elif isinstance(arguments, wire.TestArguments):
            _check_tests(
                receipt, arguments, _parse(result, TestResultFile, flag), self._terms, flag
            )

    def _read(self, ref: wire.EvidenceRef, flag: Flag) -> bytes | None:
        part = self.citations.cite(ref.path, ref.sha256, ref.size_bytes, flag)
        slot = self._terms.slots.get(ref.path)
        if part is None or slot is None or part.size > slot.max_size_bytes:
            return None
        if ref.path not in self._content:
            self._content[ref.path] = self._bundle.read(part)
        return self._content[ref.path]

    def _check_slots(self, receipt: wire.Receipt, flag: Flag) -> None:
        ordinals = set()
        for ref in receipt.evidence_refs:
            if self.citations.optional(ref.path) is None:
                continue  # already reported as missing
            slot = self._terms.slots.get(ref.path)
            if (
                not slot
                or slot.media_type != ref.media_type
                or ref.size_bytes > slot.max_size_bytes
            ):
                flag("evidence-misfiled", f"{ref.path} fits no evidence slot of the work order")
            elif slot.purpose != _purpose(receipt, ref):
                flag("evidence-misfiled", f"{ref.path} is the slot for a {slot.purpose}")
            else:
                ordinals.add(slot.ordinal)
        if len(ordinals) > 1:
            flag("evidence-misfiled", "its diff and its result lie in slots of different ordinals")


def check_against_history(receipt: wire.Receipt, history: History, flag: Flag) -> None:
    """Check that no slot is used twice, and that tests and rollbacks name the current patch."""
    for ref in receipt.evidence_refs:
        if any(ref.path == old.path for before in history.receipts for old in before.evidence_refs):
            flag("evidence-misfiled", f"{ref.path} is already an earlier receipt's evidence")
    result = history.patch.result if history.patch else None
    if result is None or receipt.policy_decision == "deny":
        return
    candidate = (result.candidate_commit, result.workspace_manifest_digest)
    if isinstance(receipt, wire.Rollback):
        parent = (result.parent_commit, result.parent_manifest_digest)
        end = parent if receipt.execution_status == "succeeded" else candidate
        ends_there = (receipt.after_commit, receipt.after_manifest_digest) == end
        if receipt.before_commit != result.candidate_commit or not ends_there:
            flag(
                "result-contradicts-receipt",
                "starts or ends elsewhere than its patch's result says",
            )
    elif isinstance(receipt, wire.ToolCall) and receipt.execution_status == "succeeded":
        tested = receipt.arguments()
        if isinstance(tested, wire.TestArguments) and (
            (tested.candidate_commit, tested.workspace_manifest_digest) != candidate
        ):
            flag(
                "candidate-not-tested",
                f"tests commit {tested.candidate_commit[:12]} with the manifest "
                f"{tested.workspace_manifest_digest[:12]}, but the patch produced "
                f"{candidate[0][:12]} with {candidate[1][:12]}",
            )


def _purpose(receipt: wire.Receipt, ref: wire.EvidenceRef) -> str | None:
    """Return the purpose of the slot in which this file of this receipt belongs."""
    if not isinstance(receipt, wire.ToolCall):
        return None
    if ref.media_type == "text/x-diff":
        return "patch_denial_audit" if receipt.policy_decision == "deny" else "patch_input"
    if receipt.tool_name == "owp.apply_patch":
        return "patch_result"
    if getattr(receipt.arguments(), "test_mode", None) == "developer":
        return "developer_test_result"
    is_independent = receipt.state_before == "evidence_incomplete"
    return "verifier_independent_result" if is_independent else "verifier_result"


def _parse[F: (PatchResultFile, TestResultFile)](
    content: bytes | None, file_type: type[F], flag: Flag
) -> F | None:
    if content is None:
        return None
    try:
        return strict_json.decode_canonical(content, file_type)
    except strict_json.NotCanonical:
        flag("result-contradicts-receipt", "its result file is not in its RFC 8785 form")
        return strict_json.decode(content, file_type)
    except msgspec.DecodeError as error:
        problem = f"its result file states no result: {shortened(str(error), 200)}"
        flag("result-contradicts-receipt", problem)
        return None


def _check_patch(patch: Patch, arguments: wire.PatchArguments, terms: Terms, flag: Flag) -> None:
    if patch.diff is not None:
        headers = scan(patch.diff, patch.targets)
        if headers.undeclared:
            flag(
                "patch-outside-targets",
                f"its diff touches {some_of(headers.undeclared)}, "
                f"but it declares only {some_of(patch.targets)}",
                patch.call.actor_key_id,
            )
        if headers.unreadable:
            flag("patch-header-unreadable", f"its diff has the header {headers.unreadable[0]!r}")
    if patch.result:
        expected = {
            "patch_digest": arguments.patch_digest,
            "patch_size_bytes": arguments.patch_size_bytes,
            "replay_profile_digest": terms.order.replay_profile_digest,
            "parent_commit": terms.order.source_commit,
        }
        patch.is_contradicted = _report_differences(patch.result, expected, "its result file", flag)


def _check_tests(
    call: wire.ToolCall,
    arguments: wire.TestArguments,
    result: TestResultFile | None,
    terms: Terms,
    flag: Flag,
) -> None:
    profile = terms.tests.get(arguments.test_mode)
    ordered = ("command_digest", "container_image_digest", "fixed_test_source_digest")
    expected: dict[str, object] = {name: getattr(profile, name, None) for name in ordered}
    expected["source_commit"] = terms.order.source_commit
    # The requester signed these arguments, and the protocol gives the Sidecar no denial for them.
    _report_differences(arguments, expected, "its test run", flag, call.actor_key_id)
    predicate = tests_result(call)
    if predicate:
        _report_differences(
            predicate.input, {"test_evidence_digest": call.output_digest}, "tests_passed", flag
        )
    if result:
        expected = structs.asdict(arguments)
        if predicate:
            expected["actual_exit_code"] = predicate.input.actual_exit_code
        _report_differences(result, expected, "its result file", flag)


def _report_differences(
    stated: object, expected: dict[str, object], what: str, flag: Flag, actor: str | None = None
) -> bool:
    """Report each member of `stated` that differs from `expected`. True if any does."""
    differing = [name for name, value in expected.items() if getattr(stated, name) != value]
    for name in differing:
        problem = (
            f"{what} has {name} {getattr(stated, name)}, where the record has {expected[name]}"
        )
        flag("result-contradicts-receipt", problem, actor)
    return bool(differing)
