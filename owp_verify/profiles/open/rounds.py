"""Replaying a job's rounds, and checking that each follows the one before. SPEC 7.8.

A job of version 1 has exactly one round.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct, structs

from bundle_format.bundle import Bundle
from bundle_format.manifest import Part
from bundle_format.wire import open_v2
from owp_verify.profiles.open import changes
from owp_verify.profiles.open.changes import RoundChange
from owp_verify.profiles.open.order import Terms, read_order
from owp_verify.profiles.open.rules import Rules
from owp_verify.profiles.open.state import State
from owp_verify.profiles.open.versions import V1, Version
from owp_verify.profiles.open.write_roots import check_roots
from owp_verify.replay.checkpoints import CheckpointReplay
from owp_verify.replay.context import Context
from owp_verify.replay.evidence import Citations
from owp_verify.replay.findings import Findings
from owp_verify.replay.fold import Fold
from owp_verify.replay.signed_chain import SignedReplay
from owp_verify.verdict import Claim, History, Round

# What a later work order can override: an agent's breach, or a round that was cut off.
OVERRIDABLE = frozenset(
    {
        "calls-unknown",
        "change-outside-roots",
        "history-open",
        "not-authorized",
        "outside-roots",
        "quota-exceeded",
        "read-not-admitted",
        "read-undated",
    }
)


class ReplayedRound(Struct):
    """One round, as far as it could be replayed."""

    terms: Terms
    rules: Rules
    history: History
    is_whole: bool
    has_head: bool  # every receipt was read, even if replay stopped at one that breaks a rule
    is_discredited: bool = False  # its Sidecar broke a rule
    change: RoundChange | None = None  # of a closed round of version 2

    @property
    def state(self) -> State:
        """What its receipts add up to."""
        return self.rules.state

    @property
    def open_calls(self) -> Collection[int]:
        """The numbers of its allowed calls that have no outcome."""
        return self.rules.open_calls


def workers_of(rounds: Sequence[ReplayedRound]) -> set[str]:
    """The keys that did or recorded the work in any round of version 2.

    Their word cannot count for the work. It still counts against it: an order can name any key
    as a Developer's, and must not silence an Acceptor or a Verifier that way.
    """
    terms = (one.terms for one in rounds if one.terms.version is not V1)
    return {key for one in terms for key in (one.sidecar, *one.developers.values())}


def rounds_in(bundle: Bundle) -> Iterator[tuple[Part | None, list[Part]]]:
    """Each work order's part, with the segments that follow it in the manifest."""
    order: Part | None = None
    segments: list[Part] = []
    for part in bundle.manifest.parts:
        if part.role == "work-order":
            if order or segments:
                yield order, segments
            order, segments = part, []
        elif part.role == "receipts":
            segments.append(part)
    yield order, segments


def replay_rounds(
    bundle: Bundle, context: Context, version: Version, cited: Mapping[str, Citations]
) -> list[ReplayedRound]:
    """Replay every round. Returns those with a valid work order, or none if the last has none.

    Afterwards `context` describes the last round, and has the findings of all.
    """
    groups = [(None, [])] if version is V1 else list(rounds_in(bundle))
    job_findings = context.findings
    rounds: list[ReplayedRound] = []
    previous: ReplayedRound | None = None
    previous_findings: Findings | None = None
    spent = Counter[str]()
    try:
        for number, (part, segments) in enumerate(groups, 1):
            # An earlier round's findings wait for the next work order, which may override them.
            if number < len(groups):
                context.findings = Findings(context.settings.limits.findings_per_code)
            else:
                context.findings = job_findings
            context.begin_round(number)
            terms = None
            if part or version is V1:
                terms = read_order(bundle, context, version, part)
            else:
                context.findings.add("work-order-missing", "work order", "is not in the bundle")
            overrides = _check_link(context, terms, previous, is_first=number == 1)
            if previous_findings:
                _merge(context, previous_findings, job_findings, number - 1, previous, overrides)
            previous_findings = context.findings
            previous = (
                _replay(bundle, context, terms, segments, cited, rounds, spent) if terms else None
            )
            if previous:
                rounds.append(previous)
            context.has_every_record &= previous is not None
    finally:
        context.findings = job_findings
    return rounds if previous else []


def _replay(
    bundle: Bundle,
    context: Context,
    terms: Terms,
    segments: list[Part],
    cited: Mapping[str, Citations],
    earlier: list[ReplayedRound],
    spent: Counter[str],
) -> ReplayedRound:
    state, history, kind = State(), context.history, terms.version.receipt
    rules = Rules(terms, state, set(), {}, cited["evidence"])
    if terms.version is V1:
        is_whole = SignedReplay(context, kind, rules, terms.sidecar, terms.keys).run(bundle)
    else:
        fold = Fold(context, rules, terms.sidecar)
        is_whole = CheckpointReplay(context, kind, fold, terms.keys).run(bundle, segments)
    history.level, history.calls = state.level, state.calls
    history.began_at = min(filter(None, (state.started_at, state.first_logged_at)), default=None)
    history.closed_at = state.closing.occurred_at if state.closing else None
    has_head = is_whole or (
        all(bundle.is_sound(part.sha256) for part in segments)
        and all(Claim.INTACT not in finding.claims for finding in context.findings.listed)
    )
    replayed = ReplayedRound(terms, rules, history, is_whole, has_head)
    if is_whole and not state.closing:
        where = f"after receipt {history.receipts}"
        context.findings.add("history-open", where, "no closing record says that the work is over")
    if isinstance(order := terms.order, open_v2.WorkOrder):
        if is_whole and state.closing:
            replayed.change = changes.read(
                bundle, context, terms, state.closing, cited["change"], spent
            )
            context.has_every_record &= replayed.change is not None
        if replayed.change:
            check_roots(context, terms, state, replayed.change.own_paths)
        context.rounds.append(_summary(context, order, replayed, earlier))
    replayed.is_discredited = context.discredited is not None
    return replayed


def _check_link(
    context: Context, terms: Terms | None, previous: ReplayedRound | None, *, is_first: bool
) -> Collection[str] | None:
    """Check that a work order names the round before it.

    Returns the codes that it overrides, or None if the bundle does not show that.
    """
    if terms is None or not isinstance(terms.order, open_v2.WorkOrder):
        return None
    link, add = terms.order.previous, context.findings.add
    if is_first and link:
        add("work-order-missing", "work order", "follows a round that is not in the bundle")
        context.has_every_record = False
    if previous is None:
        return None
    if link is None or link.work_order != previous.terms.order.digest:
        add("record-foreign", "work order", "is genuine, but does not follow the round before it")
    elif not previous.has_head:
        pass  # what is missing or altered has been reported
    elif link.receipts > previous.history.receipts:
        add("history-missing", "work order", "follows receipts that are not in the bundle")
        context.has_every_record = False
    elif (link.receipts, link.head) != (previous.history.receipts, previous.history.head):
        add("chain-broken", "work order", "does not follow the last receipt of the round before it")
    else:
        return link.overrides
    return None


def _merge(
    context: Context,
    found: Findings,
    into: Findings,
    number: int,
    replayed: ReplayedRound | None,
    overrides: Collection[str] | None,
) -> None:
    """Make an earlier round's findings the job's, but for those that the next order overrides."""
    for finding in found.listed:
        finding = structs.replace(finding, where=f"round {number}, {finding.where}", round=number)
        if finding.code not in OVERRIDABLE or replayed is None or replayed.is_discredited:
            into.adopt(finding)
        elif overrides is None:
            continue  # the missing order might override it, and its absence is a finding already
        elif finding.code in overrides:
            context.rounds[-1].overridden.append(finding)
        else:
            into.adopt(finding)
    into.omitted += found.omitted
    for limit in found.not_established:
        into.note(limit)


def _summary(
    context: Context,
    order: open_v2.WorkOrder,
    replayed: ReplayedRound,
    earlier: list[ReplayedRound],
) -> Round:
    state, change, closing = replayed.state, replayed.change, replayed.state.closing
    before = next((one.change for one in reversed(earlier) if one.change), None)
    # A part that is withheld could show that an earlier round made these changes.
    knows_before = context.has_every_record and all(one.is_whole for one in earlier)
    return Round(
        number=context.round,
        work_order=order.digest,
        objective=order.objective,
        ordered_by=order.signer_key_id,
        issued_at=order.issued_at,
        write_roots=order.write_roots,
        started=bool(state.started_at),
        closed=closing is not None,
        confinement=state.confinement,
        checks_confined=state.checks_confined,
        recorded=closing is not None and closing.recorded,
        client=(closing and closing.client) or state.client,
        model=closing.model if closing else None,
        session=closing.session if closing else None,
        calls=state.calls,
        denied=replayed.history.denied,
        changed_paths=change.own_paths if change else [],
        unrecorded_paths=change.paths_changed_since(before) if change and knows_before else [],
    )
