"""Composition reports: derive each from the receipts, and compare it with the stated one.

A composition report is the Sidecar's summary of the evidence, on which the Acceptor decides. SPEC
6.7.
"""

from collections.abc import Sequence
from hashlib import sha256
from itertools import islice

from bundle_format.bundle import Bundle
from bundle_format.strict_json import digest_of, try_decode
from bundle_format.wire import owp_history_outcomes as outcomes
from bundle_format.wire import owp_history_receipts as wire
from owp_verify.profiles.owp_history.digests import domain_digest
from owp_verify.profiles.owp_history.history import History, named_report, tests_result
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.replay.context import Context
from owp_verify.replay.findings import Flag
from owp_verify.replay.records import lines_of

_MOST_REPORTS = 64
_FACTORS = {
    "model": ("model_id", "model_version"),
    "prompt_template": ("prompt_template_digest",),
    "context_source": ("context_source_digest",),
    "toolchain": ("toolchain_id",),
    "execution_context": ("execution_context_id", "container_instance_id_digest"),
    "controller": ("controller_id",),
    "test_source": ("fixed_test_source_digest",),
}


class Reports:
    """The bundle's reports. They are unsigned, so one counts only if an event names its digest."""

    def __init__(self, bundle: Bundle, context: Context) -> None:
        self._context = context
        self._listed: dict[str, bytes] = {}
        self._cited: list[str] = []
        parts = bundle.parts("reports")
        lines = (line for part in parts for line in lines_of(bundle.read(part) or b""))
        for number, line in enumerate(islice(lines, _MOST_REPORTS), 1):
            digest = sha256(line).hexdigest()
            if digest in self._listed:
                context.findings.add(
                    "record-repeated", f"report {number}", "is in the bundle twice"
                )
            self._listed[digest] = line

    def cite(self, event: wire.SystemEvent, flag: Flag) -> None:
        """Note that an event names a report, and report it if the bundle lacks that one."""
        digest = named_report(event)
        if digest in self._listed:
            self._cited.append(digest)
        else:
            flag("report-missing", f"its report {digest[:12]} is not in the bundle")

    def named_by(self, event: wire.SystemEvent) -> outcomes.Report | None:
        """Return the report that an event names, or None if it is missing or malformed."""
        return try_decode(self._listed.get(named_report(event), b""), outcomes.Report)

    def uncited(self) -> list[str]:
        """Return the reports that no event names. Also checks the order of the others."""
        if list(dict.fromkeys(self._cited)) != [d for d in self._listed if d in self._cited]:
            self._context.findings.add(
                "chain-broken", "reports", "are not in the order of their events"
            )
        return [f"report {n}" for n, d in enumerate(self._listed, 1) if d not in self._cited]


def check(
    event: wire.SystemEvent,
    reports: Reports,
    terms: Terms,
    history: History,
    flag: Flag,
) -> None:
    """Check the report that a `proof_composed` event names, and store it in `history`."""
    derived_report = _derive_and_compare(event, reports, terms, history, flag)
    history.report = derived_report or reports.named_by(event)


def _derive_and_compare(
    event: wire.SystemEvent, reports: Reports, terms: Terms, history: History, flag: Flag
) -> outcomes.Report | None:
    """Derive the report, and return it if it is the one that the event names."""
    patch = history.patch
    if patch is None or not history.unanswered_compose():
        return None  # already reported as `cause-absent`
    # If the patch's result file is missing, take the stated candidate and derive the rest.
    result = patch.result or getattr(reports.named_by(event), "final_artifact", None)
    if result is None:
        return None
    artifact = outcomes.FinalArtifact(
        active_patch_receipt_digest=patch.call.receipt_id,
        candidate_commit=result.candidate_commit,
        workspace_manifest_digest=result.workspace_manifest_digest,
    )
    report = _derive(history.receipts, artifact, terms)
    if report is None:
        flag("report-not-derived", "its report lacks a Developer's call or a Verifier's result")
        return None
    is_named = digest_of(report) == named_report(event)
    if not is_named:
        _report_differences(reports.named_by(event), report, flag)
    if event.state_after != report.verifier_conclusion:
        conclusion = report.verifier_conclusion
        flag("impossible-state", f"ends in {event.state_after}, but the evidence is {conclusion}")
    history.proof_ready = report.verifier_conclusion == "proof_ready"
    return report if is_named else None


def evidence_snapshot(receipts: Sequence[wire.Receipt]) -> tuple[list[wire.EvidenceRef], str]:
    """Return all the receipts' evidence references, sorted by path, and their digest."""
    refs = _evidence_by_path(receipts)
    return refs, domain_digest("evidence-snapshot/0.1", refs=refs)


def _report_differences(
    stated: outcomes.Report | None, derived_report: outcomes.Report, flag: Flag
) -> None:
    differing = [
        n
        for n in derived_report.__struct_fields__
        if stated and getattr(stated, n) != getattr(derived_report, n)
    ]
    detail = f" in {', '.join(differing)}" if differing else ""
    flag(
        "report-not-derived",
        f"its report differs from the one that the receipts give{detail}",
    )
    if stated and stated.final_artifact != derived_report.final_artifact:
        reported, patched = stated.final_artifact, derived_report.final_artifact
        flag(
            "candidate-not-tested",
            f"reports another candidate ({reported.candidate_commit[:12]}) "
            f"than the patch in force produced ({patched.candidate_commit[:12]})",
        )


def _evidence_by_path(receipts: Sequence[wire.Receipt]) -> list[wire.EvidenceRef]:
    refs = (ref for receipt in receipts for ref in receipt.evidence_refs)
    return sorted(refs, key=lambda ref: ref.path)


def _derive(
    receipts: Sequence[wire.Receipt], artifact: outcomes.FinalArtifact, terms: Terms
) -> outcomes.Report | None:
    """Build the report that these receipts lead to. None if they lack the calls that it needs."""
    order, compose = terms.order, receipts[-1]
    calls = [receipt for receipt in receipts if isinstance(receipt, wire.ToolCall)]
    verifiers = [call for call in calls if call.actor_key_id == terms.verifier]
    results = [tests_result(call) for call in verifiers if call.execution_status == "succeeded"]
    refs, snapshot = evidence_snapshot(receipts)
    cited = {terms.slots[ref.path].evidence_dimension for ref in refs if ref.path in terms.slots}
    coverage = {d: d == "authority" or d in cited for d in order.required_evidence_dimensions}
    covered = all(coverage.values())
    assessment = _independence(calls, verifiers, terms, covered)
    if assessment is None or not results or results[-1] is None:
        return None
    ready = covered and results[-1].passed
    failure = "GLOBAL_POSTCONDITION_FAILED" if covered else "MISSING_EVIDENCE_DIMENSION"
    nodes = [
        {
            "receipt_id": receipt.receipt_id,
            "receipt_digest": receipt.digest,
            "parent_receipt_ids": receipt.parent_receipt_ids,
        }
        for receipt in receipts
    ]
    return outcomes.Report(
        schema_version="openworkproof-composition-report/0.1",
        work_order_digest=order.digest,
        initiator_receipt_id=compose.receipt_id,
        initiator_receipt_digest=compose.digest,
        final_artifact=artifact,
        artifact_digests=refs,
        evidence_snapshot_digest=snapshot,
        receipt_digests=[receipt.digest for receipt in receipts],
        causal_graph_root=domain_digest("causal-graph-root/0.1", nodes=nodes),
        causal_complete=ready,
        evidence_coverage=coverage,
        independence_assessment=assessment[0],
        test_evidence_refs=_evidence_by_path(verifiers),
        unresolved_failures=[]
        if ready
        else [outcomes.Diagnostic(code=failure, subject_ref=order.digest)],
        warnings=assessment[1],
        global_postconditions=[results[-1]],
        global_postconditions_satisfied=results[-1].passed,
        verifier_conclusion="proof_ready" if ready else "evidence_incomplete",
        composed_at=compose.occurred_at,
    )


def _independence(
    calls: list[wire.ToolCall], verifiers: list[wire.ToolCall], terms: Terms, covered: bool
) -> tuple[outcomes.Independence, list[outcomes.Diagnostic]] | None:
    """Find what the Developer's and Verifier's calls share, such as a model, and warn of each."""
    developers = [call for call in calls if call.actor_key_id == terms.developer]
    slots = {p for p, slot in terms.slots.items() if slot.purpose == "verifier_independent_result"}
    independent = [call for call in verifiers if any(r.path in slots for r in call.evidence_refs)]
    references = [
        outcomes.FactorsOfCall(receipt_digest=call.digest, factors=call.correlation_factors)
        for call in developers[:1] + (independent[-1:] or verifiers[:1])
        if call.correlation_factors
    ]
    if len(references) < 2:
        return None
    shared: dict[str, object] = {}
    for factor, names in _FACTORS.items():
        ours, theirs = ({name: getattr(r.factors, name) for name in names} for r in references)
        if ours == theirs and None not in ours.values():
            shared[factor] = ours if names[1:] else ours[names[0]]
    warnings = [
        outcomes.Diagnostic(
            code=f"SHARED_{factor.upper()}",
            subject_ref=domain_digest(
                "shared-factor-ref/v0.1", factor=factor, value=shared[factor]
            ),
        )
        for factor in sorted(shared)
    ]
    assessment = outcomes.Independence(
        policy=terms.order.independence_policy,
        developer_reference=references[0],
        verifier_reference=references[1],
        shared_factors=list(shared),
        satisfied=covered,
    )
    return assessment, warnings
