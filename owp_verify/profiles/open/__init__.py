"""The open profile: any agent's work, of any length. SPEC 7."""

from bundle_format.bundle import Bundle
from owp_verify.profiles.open import checks, decision, trees
from owp_verify.profiles.open.order import read_order
from owp_verify.profiles.open.rules import RECEIPT, Rules
from owp_verify.profiles.open.state import State
from owp_verify.replay.context import Context
from owp_verify.replay.evidence import Citations, report_uncited
from owp_verify.replay.fold import Replay
from owp_verify.verdict import Claim

# In the order in which they are read.
ROLES = (
    "work-order",
    "receipts",
    "decision",
    "withdrawal",
    "tree",
    "commit",
    "file",
    "evidence",
)
_LIMITS_OF_FORMAT = {
    "agent-os-worker": "The Agent OS ledger's own hash chain: its event hash is not published.",
    "readproof": "The times and policies in Readproof evidence: its Merkle root covers neither.",
}


def check(bundle: Bundle, context: Context) -> None:
    bundle.skim(["evidence"])
    bundle.skim(["file"], f"{trees.BASE}/" if context.settings.reads_carried_files else "")
    terms = read_order(bundle, context)
    if terms is None:
        return
    evidence = Citations(bundle, context, "evidence")
    rules = Rules(terms, State(), set(), {}, evidence)
    whole = Replay(context, RECEIPT, rules, terms.sidecar, terms.keys).run(bundle)
    state, history = rules.state, context.history
    history.level, history.calls = state.level, state.calls
    history.began_at = min(filter(None, (state.started_at, state.first_logged_at)), default=None)
    history.closed_at = state.closing and state.closing.occurred_at
    decision.check(bundle, context, terms, rules.state if whole else None)
    if not whole:
        return
    closing = rules.state.closing
    uncited = trees.check(bundle, context, terms, state) + evidence.uncited()
    report_uncited(context, uncited, history_is_sealed=closing is not None)
    if closing is None:
        where = f"after receipt {context.history.receipts}"
        context.findings.add("history-open", where, "no closing record says that the work is over")
    else:
        checks.check(context, terms, rules.state, closing)
        if context.delivery and context.delivery.files is not None:
            context.findings.establish(Claim.AUTHORIZED)
        if closing.occurred_at > terms.order.deadline:
            context.findings.note(
                "That the candidate was ready by the deadline: the job was closed after it."
            )
    _note_limits(context, rules)


def _note_limits(context: Context, rules: Rules) -> None:
    state = rules.state
    context.findings.note("What a tool did beyond its recorded paths, outside the delivered tree.")
    if state.level == "observed":
        context.findings.note(
            "That the agents asked for just these calls: that is the Sidecar's word."
        )
    if state.level == "imported":
        context.findings.note(
            "That the imported logs are true and complete: nobody signed them at the time."
        )
    if state.first_logged_at and state.first_logged_at < rules.terms.order.issued_at:
        context.findings.note(
            "That the work followed the order: some calls were logged before its issue."
        )
    for log_format, limit in _LIMITS_OF_FORMAT.items():
        if log_format in state.log_formats:
            context.findings.note(limit)
    if unfinished := len(rules.open_calls):
        first = min(rules.open_calls)
        context.findings.note(
            f"How {unfinished} allowed call(s) ended: no outcome, first receipt {first}."
        )
