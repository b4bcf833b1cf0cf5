"""Finding the rejections, withdrawals and failed checks that other bundles hold. SPEC 10.

Whether one counts is decided by the open profile's own rules, as if it were in the input.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from msgspec import structs

from bundle_format.bundle import Bundle
from bundle_format.wire.open_receipts import CheckResult, Decision
from owp_verify.disputes.histories import Chain
from owp_verify.disputes.other import Conflict, Other, key_in_role
from owp_verify.disputes.records import (
    OPEN_V2,
    OWP_HISTORY,
    Decided,
    Dialect,
    Withdrawn,
    meaning_of,
)
from owp_verify.profiles.open.check_runs import Shortfall, add_run, is_as_ordered, shortfalls
from owp_verify.profiles.open.checks import counting_verifiers, runs_on
from owp_verify.profiles.open.decision import counting_acceptors, is_standing_objection
from owp_verify.profiles.open.rounds import ReplayedRound
from owp_verify.profiles.open.versions import V1
from owp_verify.replay.context import Context

# Whether the caller's trust counts a key, in a role, for a record of this date in this bundle.
type Counts = Callable[[Other, str, str, str], bool]

_ACCEPTANCE = "Its acceptance: another bundle can only count against the input."


def on_this_history(
    context: Context, dialect: Dialect, chain: Chain, later_head: str | None, other: Other
) -> Iterator[Conflict]:
    """Yield the one Acceptor's objections, in a protocol where a decision names only a history.

    `later_head` is the last receipt with which the history goes on in the other bundle.
    """
    acceptor = key_in_role(context, "acceptor")
    own = {record.digest: meaning_of(record) for record in context.acceptor_records}
    theirs = {r.digest: meaning_of(r) for r in _acceptor_records(other, dialect, [acceptor])}
    decisions = {
        digest: said
        for digest, said in (own | theirs).items()
        if isinstance(said, Decided)
        and (
            digest in own or (said.head and said.head in (chain.head_at(said.receipts), later_head))
        )
    }
    heads = {said.head for digest, said in decisions.items() if digest in own}
    for digest, said in theirs.items():
        if digest in own or said is None:
            continue
        if (said.acceptance if isinstance(said, Withdrawn) else digest) not in decisions:
            other.leave("The Acceptor's word on another history or acceptance.")
            continue
        if isinstance(said, Decided) and said.accepted:
            other.leave(_ACCEPTANCE)
        else:
            yield _objection(said, acceptor)
        if isinstance(said, Decided) and said.head in heads and dialect is OWP_HISTORY:
            message = "the Acceptor decided twice on the same history"
            yield Conflict("decision-invalid", "decision", message, "acceptor", acceptor, said.at)


def add_for_this_change(
    bundle: Bundle, context: Context, others: Sequence[Other], counts: Counts
) -> None:
    """Add to each other bundle its standing objections to a change of version 2, from any job.

    An acceptance in one file can supersede an objection in another, so all are weighed together.
    """
    acceptors = counting_acceptors(context)
    own = {record.digest for record in context.acceptor_records}
    found = [
        (other, record)
        for other in others
        for record in _acceptor_records(other, OPEN_V2, acceptors)
        if record.digest not in own
    ]
    decisions = [record for record in context.acceptor_records if isinstance(record, Decision)]
    decisions += [
        record
        for other, record in found
        if isinstance(record, Decision)
        and counts(other, "acceptor", record.signer_key_id, record.decided_at)
    ]
    has_every_decision = _has_every_part(bundle, "decision")
    for other, record in found:
        said = meaning_of(record)
        if said is None or (isinstance(said, Decided) and said.accepted):
            other.leave(_ACCEPTANCE)
        elif not is_standing_objection(context, record, decisions):
            other.leave("An objection that was superseded, or is about another change.")
        elif not has_every_decision:
            other.leave("An objection that a decision missing from the input might supersede.")
        else:
            other.conflicts.append(_objection(said, record.signer_key_id))


def add_failed_checks(
    bundle: Bundle, context: Context, others: Sequence[Other], counts: Counts
) -> None:
    """Add to each other bundle its failed checks and passed controls that the input lacks."""
    last: ReplayedRound = context.open_rounds[-1]
    verifiers = counting_verifiers(context, last)
    own = {result.digest for result in context.own_results}
    found = [
        (other, result)
        for other in others
        for result in other.signed("result", last.terms.version.result, verifiers)
        if result.digest not in own and not last.rules.has_seen(result.digest)
    ]
    passes = [
        result
        for other, result in found
        if not (result.exit_code or result.control or last.terms.version is V1)
        and is_as_ordered(result, last.terms)
        and counts(other, "verifier", result.signer_key_id, result.finished_at)
    ]
    for other, result in found:
        shortfall = _shortfall_from(context, last, verifiers, passes, result)
        if shortfall is None:
            other.leave("A result that passed, was superseded, or is not for this candidate.")
        elif shortfall.code == "check-failed" and not _has_every_part(bundle, "result"):
            other.leave("A failure that a result missing from the input might supersede.")
        else:
            key = ("verifier", result.signer_key_id, result.finished_at)
            other.conflicts.append(Conflict(shortfall.code, "result", shortfall.problem, *key))


def _shortfall_from(
    context: Context,
    last: ReplayedRound,
    verifiers: Collection[str],
    passes: Sequence[CheckResult],
    result: CheckResult,
) -> Shortfall | None:
    """What this result would make its check fall short of, if it were added to the input."""
    closing = last.state.closing
    is_bad = bool(result.exit_code) != result.control
    if not (is_bad and last.is_whole and closing and is_as_ordered(result, last.terms)):
        return None
    if (tree := closing.candidate.tree) != result.tree:
        return None
    if last.terms.version is V1:  # there it would stand in a receipt, and the latest run counts
        by_key = {key: structs.replace(run) for key, run in last.state.runs.get(tree, {}).items()}
        runs = [by_key[add_run(by_key, result, sequence=0)]]
    else:
        runs = runs_on(tree, last, verifiers, [*context.own_results, *passes, result])
    runs = [r for r in runs if (r.verifier, r.control) == (result.signer_key_id, result.control)]
    return next((one for one in shortfalls(last.terms.checks[result.check], runs) if one.run), None)


def _acceptor_records(other: Other, dialect: Dialect, acceptors: Collection[str]) -> Iterator[Any]:
    for role, kind in (("decision", dialect.decision), ("withdrawal", dialect.withdrawal)):
        yield from other.signed(role, kind, acceptors, any_order=dialect is OPEN_V2)


def _objection(said: Decided | Withdrawn, acceptor: str) -> Conflict:
    if isinstance(said, Withdrawn):
        code, where, what = "withdrawn", "withdrawal", "withdrew the acceptance"
    else:
        code, where, what = "rejected", "decision", "rejected the work"
    message = f"the Acceptor {what} at {said.at}: {said.reason}"
    return Conflict(code, where, message, "acceptor", acceptor, said.at)


def _has_every_part(bundle: Bundle, role: str) -> bool:
    return all(bundle.is_sound(part.sha256) for part in bundle.parts(role))
