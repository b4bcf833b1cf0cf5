"""Acceptances, rejections and withdrawals. SPEC 7.5, 7.9."""

from collections.abc import Sequence
from typing import Literal

from bundle_format.bundle import Bundle
from bundle_format.wire import open_v2
from bundle_format.wire.open_receipts import Decision, Withdrawal
from owp_verify.profiles.open import own_records
from owp_verify.profiles.open.rounds import ReplayedRound, workers_of
from owp_verify.profiles.open.versions import V1
from owp_verify.replay import acceptance
from owp_verify.replay.context import Context
from owp_verify.verdict import Claim, DecisionSummary


def check(bundle: Bundle, context: Context, rounds: Sequence[ReplayedRound]) -> None:
    """Establish `accepted` if enough people accepted the last round, and report who objects."""
    last = rounds[-1]
    decisions, withdrawals, lapsed, has_every_decision = _read(bundle, context, rounds)
    accepted_by, may_accept = set[str](), _acceptors(context, [last]) - workers_of(rounds)
    for decision in decisions:
        if decision.decision == "accepted":
            stands = _is_about_the_end(context, decision, last)
            stands = stands and decision.signer_key_id in may_accept
            stands = stands and not any(_takes_back(context, one, decision) for one in lapsed)
            if stands:
                accepted_by.add(person_of(context, decision.signer_key_id))
            _summarise(context, decision, "accepted", stands=stands)
        else:
            _is_about_the_end(context, decision, last)
    rejections = [decision for decision in decisions if decision.decision == "rejected"]
    for record in list[Decision | Withdrawal](rejections) + list(withdrawals):
        _check_objection(context, record, decisions, last, has_every_decision)
    needed = last.terms.acceptances
    if len(accepted_by) >= needed:
        context.findings.establish(Claim.ACCEPTED)
        context.findings.note(acceptance.LATER_WITHDRAWAL)
    elif last.terms.version is V1:
        if last.is_whole:
            acceptance.report_undecided(bundle, context)
    elif last.is_whole and has_every_decision:
        problem = f"{len(accepted_by)} of the {needed} Acceptor(s) required accepted the last round"
        context.findings.add("not-accepted", "decision", problem)


def person_of(context: Context, key_id: str) -> str:
    """Who holds a key. Without a policy, each key is a person of its own."""
    policy = context.settings.policy
    return policy.person(key_id) if policy else key_id


def counting_acceptors(context: Context) -> frozenset[str]:
    """The keys whose decisions and withdrawals count for the job that `context` has read."""
    return _acceptors(context, context.open_rounds)


def is_standing_objection(
    context: Context, record: Decision | Withdrawal, decisions: Sequence[Decision]
) -> bool:
    """Whether a rejection or withdrawal is about this job's change, and was not superseded."""
    if not isinstance(record, open_v2.Decision | open_v2.Withdrawal):
        return True
    change = context.delivery.change if context.delivery else None
    is_about_this_round = context.order and record.work_order_digest == context.order.digest
    if not (is_about_this_round or (change and record.change == change.id)):
        return False
    person = person_of(context, record.signer_key_id)
    return not any(
        isinstance(later, open_v2.Decision)
        and later.decision == "accepted"
        and later.change == record.change
        and record.digest in later.supersedes
        and person_of(context, later.signer_key_id) == person
        for later in decisions
    )


def _acceptors(context: Context, rounds: Sequence[ReplayedRound]) -> frozenset[str]:
    """Under a policy the listed Acceptors, and otherwise those that these rounds name."""
    policy = context.settings.policy
    named = frozenset(key for one in rounds for key in one.terms.acceptors)
    return policy.acceptors if policy and rounds[-1].terms.version is not V1 else named


def _read(
    bundle: Bundle, context: Context, rounds: Sequence[ReplayedRound]
) -> tuple[list[Decision], list[Withdrawal], list[Decision | Withdrawal], bool]:
    """The decisions and withdrawals that count, those that do not, and whether every listed
    decision was read."""
    uncounted: list[Decision | Withdrawal] = []
    terms, signers = rounds[-1].terms, _acceptors(context, rounds)
    version = terms.version
    if version is V1:
        keys = {key_id: terms.keys[key_id] for key_id in signers}
        decisions = acceptance.read_each(bundle, context, "decision", version.decision, keys)
        withdrawals = acceptance.read_each(bundle, context, "withdrawal", version.withdrawal, keys)
        has_all = len(decisions) == len(bundle.parts("decision"))
    else:
        found, has_all = own_records.read_own_records(bundle, context, "decision", version.decision)
        decisions, ignored = own_records.counted(found, signers)
        taken_back, _ = own_records.read_own_records(
            bundle, context, "withdrawal", version.withdrawal
        )
        withdrawals, also_ignored = own_records.counted(taken_back, signers)
        uncounted = [*ignored, *also_ignored]
        own_records.note_ignored(context, [*ignored, *also_ignored], "decision(s) or withdrawal(s)")
        context.acceptor_records += [*decisions, *withdrawals]
    for record in list[Decision | Withdrawal](decisions) + list(withdrawals):
        own_records.count_signature(context, record, "acceptor", record.decided_at)
    return decisions, withdrawals, uncounted, has_all


def _takes_back(context: Context, record: Decision | Withdrawal, acceptance: Decision) -> bool:
    """Whether a record by a key that no longer counts took its holder's acceptance back.

    Otherwise revoking one of a person's keys would revive what they had accepted with another.
    """
    if person_of(context, record.signer_key_id) != person_of(context, acceptance.signer_key_id):
        return False
    if isinstance(record, Withdrawal):
        return record.acceptance == acceptance.digest
    return (
        record.decision == "rejected"
        and record.work_order_digest == acceptance.work_order_digest
        and record.decided_at >= acceptance.decided_at
        and is_standing_objection(context, record, [acceptance])
    )


def _is_about_the_end(context: Context, decision: Decision, last: ReplayedRound) -> bool:
    """Whether a decision names the last round's closing record. Reports one that misstates it."""
    closing, flag = (
        last.state.closing,
        context.findings.flag_for("decision", decision.signer_key_id),
    )
    change = context.delivery.change if context.delivery else None
    if not last.is_whole or decision.work_order_digest != last.terms.order.digest:
        return False
    if decision.head != last.history.head:
        acceptance.report_unmatched(context, decision.receipts)
    elif not closing or decision.receipts != closing.sequence:
        flag("decision-invalid", "the history that it names is not closed, or not that long")
    elif decision.candidate != closing.candidate:
        flag("candidate-not-tested", "it names another candidate than the closing record")
    elif isinstance(decision, open_v2.Decision) and change and decision.change != change.id:
        flag("decision-invalid", "it names another change than the closing record proves")
    else:
        return True
    return False


def _check_objection(
    context: Context,
    record: Decision | Withdrawal,
    decisions: Sequence[Decision],
    last: ReplayedRound,
    has_every_decision: bool,
) -> None:
    stands, is_v1 = is_standing_objection(context, record, decisions), last.terms.version is V1
    where = "withdrawal" if isinstance(record, Withdrawal) else "decision"
    flag = context.findings.flag_for(where, record.signer_key_id)
    _summarise(context, record, "rejected" if where == "decision" else "withdrawn", stands=stands)
    # A decision that is withheld could supersede it, or be the one that it withdraws.
    if not stands or not (has_every_decision or (is_v1 and where == "decision")):
        return
    if not isinstance(record, Withdrawal):
        flag("rejected", f"the Acceptor rejected the work: {record.reason}")
    elif is_v1 and decisions and all(record.acceptance != one.digest for one in decisions):
        flag("record-foreign", "is genuine, but is about an acceptance that is not here")
    else:
        when, reason = record.decided_at, record.reason
        flag("withdrawn", f"the Acceptor withdrew the acceptance at {when}: {reason}")


def _summarise(
    context: Context,
    record: Decision | Withdrawal,
    said: Literal["accepted", "rejected", "withdrawn"],
    *,
    stands: bool,
) -> None:
    target = record.target if isinstance(record, open_v2.Decision) else None
    context.decisions.append(
        DecisionSummary(
            decision=said,
            signer=record.signer_key_id,
            decided_at=record.decided_at,
            reason=record.reason,
            stands=stands,
            digest=record.digest,
            target=target.name if target else None,
            target_tip=target.tip if target else None,
        )
    )
