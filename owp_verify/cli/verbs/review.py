"""`owp-bundle review`: look at a branch's job, and sign a decision or check results about it."""

import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import Signer, key_id
from owp_verify.cli.job_options import Yes, confirm
from owp_verify.cli.printing import print_lines, print_rows
from owp_verify.cli.program import print_message
from owp_verify.cli.review_screen import LABEL_WIDTH, show_proposal
from owp_verify.git.clone import open_clone
from owp_verify.git.remote import NAME, Remote
from owp_verify.producer.job.private_keys import public_key_of
from owp_verify.producer.job.user_key import UserKey, locate_user_key
from owp_verify.producer.team import reviewing
from owp_verify.producer.team.reviewing import Proposal
from owp_verify.producer.team.team_clone import TeamClone
from owp_verify.replay.candidate import some_of
from owp_verify.replay.policy import command_text
from owp_verify.repository.evidence_branch import BRANCH
from owp_verify.repository.team_gate import gate
from owp_verify.repository.team_trust import DEFAULT_TRUST
from owp_verify.verdict import Verdict
lazy from owp_verify.producer.steps.checks import CheckOptions
lazy from owp_verify.producer.team import verifying

_LOG_LINES_SHOWN = 30


def review_command(
    *,
    branch: Annotated[
        str,
        Argument(
            metavar="BRANCH", description="As the remote has it. For --withdraw, also a commit."
        ),
    ],
    yes: Yes = False,
    reject: Annotated[bool, Option("--reject", description="Ask for changes.")] = False,
    withdraw: Annotated[
        bool, Option("--withdraw", description="Take your acceptance back.")
    ] = False,
    reason: Annotated[
        str, Option(metavar="TEXT", description="Why. Needed to reject or withdraw.")
    ] = "",
    as_verifier: Annotated[
        bool, Option("--as-verifier", description="Run the checks, and sign their results.")
    ] = False,
    key: Annotated[
        str | None,
        Option("--key", metavar="FILE", description="Sign with this key. Default: your SSH key."),
    ] = None,
    unconfined: Annotated[
        bool, Option("--unconfined", description="With --as-verifier: use no confinement.")
    ] = False,
) -> None:
    """Show a branch's change and how it was made, then sign a decision and push it.

    Without a terminal it asks nothing, and accepts only with --yes.

    \b
    Examples:
      owp-bundle review fix-parser
      owp-bundle review fix-parser --reject --reason "It needs a test"
      owp-bundle review 3f2a9c1 --withdraw --reason "It loses data"
      owp-bundle review fix-parser --as-verifier --key ci-key
    """
    if reject + withdraw + as_verifier > 1:
        raise UsageError("give only one of --reject, --withdraw and --as-verifier")
    if (reject or withdraw) and not reason.strip():
        raise UsageError("say why with --reason TEXT")
    if unconfined and not as_verifier:
        raise UsageError("--unconfined goes with --as-verifier")
    yes = yes or ((reject or withdraw) and not sys.stdin.isatty())
    with open_clone() as clone:
        remote, short_name = Remote(clone), branch.removeprefix(f"{NAME}/")
        team = TeamClone.fetch(remote, branch, short_name, warn=print_message)
        branch = short_name if branch not in team.tips and short_name in team.tips else branch
        role = "verifier" if as_verifier else "acceptor"
        if withdraw:
            _withdraw(team, remote, branch, _listed_key(team, key, role).signer(), reason, yes)
        elif (proposal := reviewing.find_proposal(team, branch)) is None:
            print_lines([f"{branch} changes only exempt paths, so it needs no review."])
        elif as_verifier:
            _verify(team, remote, proposal, _listed_key(team, key, role), unconfined)
        else:
            _decide(team, remote, proposal, _listed_key(team, key, role), not reject, reason, yes)


def _listed_key(team: TeamClone, file: str | None, role: str) -> UserKey:
    """The key to sign with. Raises UsageError unless its records would count in this role."""
    if file:
        path = Path(file).expanduser().absolute()
        key = UserKey(public_key_of(path), path)
    else:
        key = locate_user_key(team.clone.root, team.trust, role)
    if key_id(key.public_key) not in team.trust.counting(role):
        raise UsageError(
            f"your key {key_id(key.public_key)} would not count: {DEFAULT_TRUST} on "
            f"{team.target.name} does not list it as {role}, or says that you have left"
        )
    return key


def _decide(
    team: TeamClone,
    remote: Remote,
    proposal: Proposal,
    key: UserKey,
    accept: bool,
    reason: str,
    yes: bool,
) -> None:
    show_proposal(team, proposal, key_id(key.public_key))
    signer = key.signer()
    person = team.jobs.policy.person(signer.key_id)
    question = f"{'Accept' if accept else 'Reject'} exactly this change, as {person}?"
    if accept and reviewing.own_objections(team, proposal, signer):
        print_lines(["Accepting lifts your own objection."])
    ask = partial(confirm, question, yes)
    reviewing.decide(team, remote, proposal, signer, accept=accept, reason=reason, confirm=ask)
    print_lines([f"{'Accepted' if accept else 'Rejected'} {proposal.branch}, on {BRANCH}."])
    if not accept:
        print_lines(['Its author goes on with: owp-bundle run "OBJECTIVE"'])
        return
    changes = gate(team.clone, team.target.tip, proposal.head, target_name=team.target.name)
    lacks = [f"The gate still fails: {f.message}" for change in changes for f in change.findings]
    print_lines(lacks if any(change.exit_code for change in changes) else ["The gate now passes."])


def _withdraw(
    team: TeamClone, remote: Remote, name: str, signer: Signer, reason: str, yes: bool
) -> None:
    accepted = reviewing.find_acceptances(team, name, signer)
    for job, seen in accepted:
        last, paths = job.context.rounds[-1], [one.path for one in job.change.differences]
        rows = [(f"Round {last.number}", last.objective), ("Changed", some_of(paths))]
        print_rows([*rows, ("Change", job.change.id)], LABEL_WIDTH)
        ask = partial(confirm, "Withdraw your acceptance of this change?", yes)
        reviewing.withdraw(remote, job, seen, signer, reason=reason, confirm=ask)
    if not accepted:
        raise UsageError(
            f"no acceptance of yours stands for {name}; to object to it, run "
            f"`owp-bundle review {shlex.quote(name)} --reject --reason TEXT`"
        )
    print_lines(
        [
            f"Withdrew your acceptance, on {BRANCH}.",
            "A gate that has passed stays green until it runs again, so start it on the forge.",
        ]
    )


def _verify(
    team: TeamClone, remote: Remote, proposal: Proposal, key: UserKey, unconfined: bool
) -> None:
    options = CheckOptions(unconfined=unconfined, hidden=[key.file] if key.file else [])
    runs = []
    for run in verifying.run_as_verifier(team, proposal, key.signer(), options):
        runs.append(run)
        if result := run.result:
            what = f"{'The control of ' * run.control}{command_text(result.command)}"
            print_lines([f"{what}: exit code {result.exit_code} on the tree {result.tree[:12]}"])
        if run.problem:
            print_lines([f"{run.check}: {run.problem}"])
        if not run.is_as_required:
            tail = run.output.decode(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
            print_lines(f"  {line}" for line in tail)
    if any(run.result for run in runs):
        verifying.publish_results(remote, proposal, runs)
        print_lines([f"The signed results are on {BRANCH}."])
    if not all(run.is_as_required for run in runs):
        sys.exit(Verdict.REFUTED.exit_code)
