"""Verifying a closed job for someone who is about to sign a record about it."""

from typing import NamedTuple, Unpack

from msgspec import structs

from bundle_format.bundle import Bundle
from bundle_format.errors import UsageError
from bundle_format.wire.open_order import TreeRef
from bundle_format.wire.open_receipts import Checked, CheckResult, Decision, Receipt, Withdrawal
from owp_verify.options import Options, Requirements, read_requirements
from owp_verify.pipeline import new_context, verify_bundle
from owp_verify.profiles.open.decision import is_standing_objection, person_of
from owp_verify.profiles.open.order import Terms
from owp_verify.profiles.open.versions import V1, VERSIONS
from owp_verify.replay.candidate import GitChange
from owp_verify.replay.context import Context
from owp_verify.verdict import Finding, Report

FILES_MISSING = "replay-unavailable"
# Findings that never stand in the way of accepting.
_NO_OBSTACLE = (
    "not-accepted",  # the Acceptor is about to change that
    "no-checks",  # the work order itself leads to these two
    "read-undated",
    "no-anchor",  # the Acceptor is told, and need not bring a key
)


class Review(NamedTuple):
    """What the signed records of a closed job say, for an Acceptor or a Verifier to act on."""

    report: Report
    work_order: str  # the last round's digest
    head: str
    candidate: TreeRef
    results: list[CheckResult]  # on the candidate
    obstacles: list[Finding]  # to accepting it
    is_anchored: bool  # the caller trusts the work order's key or digest
    is_decided: bool  # the bundle lists a decision
    closed_at: str
    all_results: list[CheckResult]  # of the last round, on any tree
    context: Context  # all that verifying learned

    @property
    def terms(self) -> Terms:
        """The last round's work order."""
        terms: Terms = self.context.open_rounds[-1].terms
        return terms

    @property
    def change(self) -> GitChange | None:
        """The job's whole change. A job of version 1 has none."""
        return self.context.delivery.change if self.context.delivery else None

    def records(self, key_id: str | None = None) -> list[Decision | Withdrawal]:
        """The decisions and withdrawals that count: all, or those of this key's person."""
        person = key_id and person_of(self.context, key_id)
        return [
            record
            for record in self.context.acceptor_records
            if isinstance(record, Decision | Withdrawal)
            and person in (None, person_of(self.context, record.signer_key_id))
        ]

    def objections(self, key_id: str | None = None) -> list[Decision | Withdrawal]:
        """The rejections and withdrawals that stand: all, or those of this key's person."""
        decisions = [record for record in self.records() if isinstance(record, Decision)]
        return [
            record
            for record in self.records(key_id)
            if not is_acceptance(record) and is_standing_objection(self.context, record, decisions)
        ]

    def is_accepted_by(self, key_id: str) -> bool:
        """Whether this key's person accepted the last round, and has no objection that stands."""
        return not self.objections(key_id) and any(
            is_acceptance(record) and record.work_order_digest == self.work_order
            for record in self.records(key_id)
        )


def is_acceptance(record: Decision | Withdrawal) -> bool:
    """Whether a record is an acceptance, and not a rejection or a withdrawal."""
    return isinstance(record, Decision) and record.decision == "accepted"


def review(bundle: Bundle, **options: Unpack[Options]) -> Review:
    """Verify a bundle before signing anything about it. The options are those of `verify`."""
    return review_under(bundle, read_requirements(**options))


def review_under(bundle: Bundle, requirements: Requirements) -> Review:
    """As `review`, with options that were read before."""
    if bundle.manifest.profile not in VERSIONS:
        raise UsageError(f"only work recorded under {' or '.join(VERSIONS)} is decided on here")
    # Only a replay ties the files that the Acceptor is shown to the commit that is signed for.
    report, context, results = verify_with_results(
        bundle, structs.replace(requirements, replay=True)
    )
    last = context.open_rounds[-1] if context.open_rounds else None
    closing = last.state.closing if last and last.is_whole else None
    order, head, delivery = report.work_order, report.history.head, context.delivery
    if not (order and head and closing and delivery and (delivery.change or not delivery.tree)):
        faults = [f for f in report.findings if f.code not in (*_NO_OBSTACLE, FILES_MISSING)]
        causes = "; ".join(f"{finding.where}: {finding.message}" for finding in faults[:3])
        raise UsageError(f"there is no whole, closed history to decide on ({causes})")
    return Review(
        report,
        order.digest,
        head,
        closing.candidate,
        [result for result in results if result.tree == closing.candidate.tree],
        _obstacles(report, context),
        is_anchored=requirements.work_order == order.digest
        or all(party.trusted for party in report.parties if party.role == "maintainer"),
        is_decided=bool(bundle.parts("decision")),
        closed_at=closing.occurred_at,
        all_results=results,
        context=context,
    )


def verify_with_results(
    bundle: Bundle, requirements: Requirements
) -> tuple[Report, Context, list[CheckResult]]:
    """Verify a bundle, and also return what was learned and the last round's check results."""
    results = []

    def watch(receipt: Receipt, *_: object) -> None:
        if isinstance(receipt, Checked):
            results.append(receipt.result)

    context = new_context(requirements)
    context.watcher = watch
    report = verify_bundle(bundle, "", requirements, context)
    order = report.work_order.digest if report.work_order else None
    every = results + context.own_results
    return report, context, [result for result in every if result.work_order_digest == order]


def _obstacles(report: Report, context: Context) -> list[Finding]:
    """The findings that an Acceptor has to override on purpose."""
    harmless, candidate, policy = set(_NO_OBSTACLE), report.candidate, context.settings.policy
    assert candidate
    if context.open_rounds[-1].terms.version is not V1:
        # Each Acceptor decides alone. Another's objection is shown, and stands all the same.
        harmless |= {FILES_MISSING, "rejected", "withdrawn"}
        if policy and policy.verifiers is not None:
            harmless.add("check-pending")  # CI's result may come later, and is still required
    elif candidate.commit is None or "candidate" in candidate.compared:
        # Otherwise only the Sidecar's word says that the commit holds the files that are listed.
        harmless.add(FILES_MISSING)
    return [finding for finding in report.findings if finding.code not in harmless]
