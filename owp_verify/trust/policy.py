"""Checking a verified job of any profile against the team's policy. SPEC 15."""

from owp_verify.replay.context import Context
from owp_verify.replay.policy import Policy, command_text
from owp_verify.verdict import Claim


def apply_policy(context: Context, policy: Policy) -> None:
    """Add a finding for each demand of the policy that the job does not meet."""
    if context.order is None:
        return
    orderers = {party.key_id for party in context.parties if party.role == "maintainer"}
    for key_id in sorted(orderers - policy.maintainers):
        problem = f"{policy.person(key_id)} is not a Maintainer in the trust file, or has left"
        context.findings.add("key-untrusted", "maintainer key", problem)
    _check_commands(context, policy)
    _check_acceptances(context, policy, {policy.person(key_id) for key_id in orderers})
    _check_rounds(context, policy)


def _check_commands(context: Context, policy: Policy) -> None:
    assert context.order
    ordered = set(map(tuple, context.order.check_commands))
    for command in policy.checks:
        if command not in ordered:
            problem = f"does not require the check `{command_text(command)}`, as the policy does"
            context.findings.add("policy-unmet", "work order", problem, claims=(Claim.TESTED,))
    if not policy.unconfined:
        for check in context.checks:
            if check.attempts and not check.confined:
                problem = f"the check {check.name} ran unconfined, which the policy does not admit"
                context.findings.add("policy-unmet", "checks", problem, claims=(Claim.TESTED,))


def _check_acceptances(context: Context, policy: Policy, orderers: set[str]) -> None:
    accepted = {
        policy.person(decision.signer)
        for decision in context.decisions
        if decision.stands
        and decision.decision == "accepted"
        and decision.signer in policy.acceptors
    }
    counted = accepted - orderers if policy.independent else accepted
    needed = max(policy.acceptances, context.order.acceptances if context.order else 1)
    if len(counted) >= needed:
        return
    problem = f"{len(counted)} of the {needed} people that are needed accepted it"
    causes = [
        f"{name} ordered the work, and so cannot accept it" for name in sorted(accepted - counted)
    ]
    causes += [
        f"the acceptance by {policy.person(one.signer)} {one.lapsed}"
        for one in context.decisions
        if one.lapsed
    ]
    is_reported = any(finding.code == "not-accepted" for finding in context.findings.listed)
    if causes or not is_reported:
        context.findings.add("not-accepted", "decision", "; ".join([problem, *causes]))


def _check_rounds(context: Context, policy: Policy) -> None:
    def unmet(where: str, problem: str) -> None:
        context.findings.add("policy-unmet", where, problem, claims=(Claim.AUTHORIZED,))

    if not context.rounds and not policy.unconfined:
        unmet(
            "bundle", "its format cannot show confinement, and the policy needs `unconfined = true`"
        )
    if not context.rounds and policy.recorded and not context.history.calls and context.delivery:
        unmet("bundle", "no call was recorded, and the policy needs recorded work")
    for one in context.rounds:
        where = f"round {one.number}"
        if one.started and not (one.confinement and one.checks_confined) and not policy.unconfined:
            unmet(where, "its agent or its checks ran unconfined, which the policy does not admit")
        if policy.recorded and one.closed and (one.unrecorded_paths or not one.recorded):
            unmet(where, "it has unrecorded work, and the policy needs all work to be recorded")
