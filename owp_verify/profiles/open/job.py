"""Verifying a job of the open profile: its rounds, its change, its checks and its decisions."""

from bundle_format.bundle import Bundle
from owp_verify.profiles.open import changes, checks, decision, trees
from owp_verify.profiles.open.rounds import ReplayedRound, replay_rounds
from owp_verify.profiles.open.versions import V1, VERSIONS, Version
from owp_verify.replay.context import Context
from owp_verify.replay.evidence import Citations, report_uncited
from owp_verify.verdict import Claim

_LIMITS_OF_FORMAT = {
    "agent-os-worker": "The Agent OS ledger's own hash chain: we could not get its definition.",
    "readproof": "The times and policies in Readproof evidence: its Merkle root covers neither.",
}
_CITED_ROLES = ("tree", "change", "commit", "file", "evidence")


class OpenProfile:
    """One version of the open profile, as the pipeline calls it."""

    def __init__(self, version: Version) -> None:
        self.ROLES = version.roles
        self._version = version

    def check(self, bundle: Bundle, context: Context) -> None:
        """Run steps 2 to 5 of SPEC 4."""
        bundle.skim(["evidence"])
        if not context.settings.reads_carried_files:
            bundle.skim(["file"])
        elif self._version is V1:
            bundle.skim(["file"], f"{trees.BASE}/")  # these may be converted, so have no git id
        cited = {role: Citations(bundle, context, role) for role in _CITED_ROLES}
        rounds = replay_rounds(bundle, context, self._version, cited)
        if not rounds:
            return
        context.open_rounds, last = rounds, rounds[-1]
        if self._version is V1:  # its decision comes before its trees in a bundle
            decision.check(bundle, context, rounds)
            if last.is_whole:
                trees.check(bundle, context, last.terms, last.state, cited)
        else:
            changes.deliver(bundle, context, last, cited)
        checks.check(bundle, context, rounds, cited["evidence"])
        if self._version is not V1:
            decision.check(bundle, context, rounds)
        if last.is_whole:
            _conclude(context, rounds, cited)


def open_profile(name: str) -> OpenProfile:
    """The version that a manifest names."""
    return OpenProfile(VERSIONS[name])


def _conclude(context: Context, rounds: list[ReplayedRound], cited: dict[str, Citations]) -> None:
    last, findings = rounds[-1], context.findings
    closing, delivery = last.state.closing, context.delivery
    has_change = delivery is not None and delivery.files is not None
    # Only a job that was read in full shows what it cites.
    if context.has_every_record and all(one.is_whole for one in rounds):
        roles = [role for role in _CITED_ROLES if role != "file" or has_change or not closing]
        uncited = [name for role in roles for name in cited[role].uncited()]
        report_uncited(context, uncited, history_is_sealed=closing is not None)
    if closing and has_change:
        findings.establish(Claim.AUTHORIZED)
    if closing and closing.occurred_at > last.terms.order.deadline:
        findings.note("That the candidate was ready by the deadline: the job was closed after it.")
    findings.note("What a tool did beyond its recorded paths, outside the delivered tree.")
    for one in rounds:
        _note_limits(context, one)


def _note_limits(context: Context, replayed: ReplayedRound) -> None:
    state, note = replayed.state, context.findings.note
    if state.level == "observed":
        note("That the agents asked for just these calls: that is the Sidecar's word.")
    if state.level == "imported":
        note("That the imported logs are true and complete: nobody signed them at the time.")
    if state.first_logged_at and state.first_logged_at < replayed.terms.order.issued_at:
        note("That the work followed the order: some calls were logged before its issue.")
    for log_format, limit in _LIMITS_OF_FORMAT.items():
        if log_format in state.log_formats:
            note(limit)
    if calls := replayed.open_calls:
        note(f"How {len(calls)} allowed call(s) ended: no outcome, first receipt {min(calls)}.")
