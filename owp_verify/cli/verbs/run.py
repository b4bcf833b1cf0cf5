"""`owp-bundle run`: one round of work on a branch, with the agent confined and recorded."""

import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from bundle_format.errors import UsageError
from owp_verify.cli.commands import App, Command
from owp_verify.cli.job_access import holder_of, open_job
from owp_verify.cli.job_options import DENIED_EXIT
from owp_verify.cli.printing import print_lines
from owp_verify.cli.program import INTERRUPTED_EXIT
from owp_verify.git.user_checkout import Authored
from owp_verify.producer.confinement import choose_mechanism, recover
from owp_verify.producer.rounds.agent import AgentRun, refuse_missing_program, run_agent
from owp_verify.producer.rounds.ordering import Request
from owp_verify.producer.rounds.round import Outcome, run_round
from owp_verify.producer.steps.checks import CheckRun
from owp_verify.replay.candidate import some_of
from owp_verify.replay.policy import command_text
from owp_verify.verdict import Kind

_COMMAND = "agent command"  # its key in the context's `meta`
_LINES_SHOWN = 30
_COMMITS_SHOWN = 50
# A round that has just closed still waits for these, and failed checks have been shown already.
_EXPECTED_FINDINGS = ("not-accepted", "check-pending", "check-failed")


class _RunCommand(Command):
    """Takes only what follows `--` as the command, so an unquoted objective starts no program."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[_COMMAND] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


app = App()


@typer.Typer.command(app, cls=_RunCommand)
def run_command(
    context: typer.Context,
    objective: Annotated[
        str | None, Argument(metavar="OBJECTIVE", description="What the work is for, in quotes.")
    ] = None,
    *,
    write: Annotated[
        list[str] | None,
        Option(
            metavar="ROOT",
            description="May be changed, from the top of the repository. "
            "Default: all but the trust file and the workflows.",
        ),
    ] = None,
    read: Annotated[
        list[str] | None,
        Option(metavar="ROOT", description="A folder outside the repository that may be read."),
    ] = None,
    approve: Annotated[
        list[str] | None,
        Option(metavar="TOOL", description="Each call of it waits for `owp-bundle approve`."),
    ] = None,
    adopt: Annotated[
        bool, Option("--adopt", description="Take other authors' commits as your own work.")
    ] = False,
    unconfined: Annotated[
        bool, Option("--unconfined", description="Run without confinement. This is recorded.")
    ] = False,
    allow_secret: Annotated[
        list[str] | None,
        Option(metavar="PART", description="Keep this part of the bundle, after a false alarm."),
    ] = None,
    job: Annotated[
        str | None,
        Option("--job", metavar="JOB", description="Only run the agent, in a job made by `start`."),
    ] = None,
    keys: Annotated[
        str | None,
        Option("--keys", metavar="KEYS", envvar="OWP_KEYS", description="With --job: its keys."),
    ] = None,
) -> None:
    """Order one round of work on this branch, run the agent confined, check the work, and close.

    Without a command, the branch is recorded as your own work. Exits with 4 if a check failed,
    or if the change lies outside the roots.

    \b
    Examples:
      owp-bundle run "Fix the parser" -- claude
      owp-bundle run "Fix the parser" --write src --write tests -- codex
      owp-bundle run "Resolve the conflict"
    """
    # Exit normally on a signal, so that the agent is stopped and its work is brought back.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    command = context.meta[_COMMAND]
    if job is not None:
        if objective is not None or write or read or approve or adopt or allow_secret:
            raise UsageError("a job has its work order already; --job takes only --keys")
        if not (keys and command):
            raise UsageError("write: owp-bundle run --job JOB --keys KEYS -- COMMAND")
        sys.exit(_run_in_job(job, keys, command, unconfined))
    if not (objective and objective.strip()):
        raise UsageError('say what the work is for, as in: owp-bundle run "Fix the parser"')
    request = Request(
        objective,
        command,
        write or ["."],
        read or (),
        approve or (),
        allow_secret or (),
        unconfined,
    )
    outcome = run_round(Path.cwd(), request, _Terminal(adopt))
    print_lines(_summary(outcome))
    if outcome.was_interrupted:
        sys.exit(INTERRUPTED_EXIT)
    if not (outcome.checks_passed and outcome.kept_to_roots and outcome.is_committed):
        sys.exit(DENIED_EXIT)


def _run_in_job(job: str, keys: str, command: Sequence[str], unconfined: bool) -> int:
    """Run the agent in a job that `start` made, and return its exit code."""
    mechanism, terminal = choose_mechanism(unconfined=unconfined), _Terminal(adopts=False)
    with open_job(job, keys) as opened:
        if opened.state.closing:
            raise UsageError(f"the job {job} is closed, so no call could be recorded")
        workspace = Path(opened.required_workspace())
        print_lines(f"Note: {note}" for note in recover(workspace))
        refuse_missing_program(command, workspace)
        developer = holder_of(opened, keys, None) if opened.order.level == "signed" else None
        hidden = [Path(job).resolve(), Path(keys).resolve()]
        agent = run_agent(opened, command, mechanism, hidden, terminal.tell, developer=developer)
    print_lines([*_agent_lines(agent), "Next: `owp-bundle check`, then `owp-bundle close`."])
    return agent.exit_code


class _Terminal:
    """Prints what a round has to say, and asks only if there is a terminal."""

    def __init__(self, adopts: bool) -> None:
        self._adopts = adopts

    def tell(self, line: str) -> None:
        print_lines([line])

    def show_check(self, run: CheckRun) -> None:
        name = f"`{command_text(run.result.command)}`" if run.result else run.check
        if run.is_as_required:
            self.tell(f"The check {name} passed.")
            return
        lines = run.output[-8192:].decode(errors="replace").splitlines()[-_LINES_SHOWN:]
        print_lines(f"  | {line.expandtabs()}" for line in lines)
        cause = run.problem or f"exit code {run.result and run.result.exit_code}"
        self.tell(f"The check {name} failed: {cause}.")

    def confirm_adoption(self, commits: Sequence[Authored]) -> None:
        self.tell(f"This branch has {len(commits)} commit(s) by others that no round has recorded:")
        print_lines(
            f"  {commit.id[:10]} {commit.author} <{commit.email}>: {commit.subject}"
            for commit in commits[:_COMMITS_SHOWN]
        )
        if rest := commits[_COMMITS_SHOWN:]:
            self.tell(f"  and more by {some_of(sorted({commit.author for commit in rest}))}")
        if not (self._adopts or _agrees("Sign for them as your own work?")):
            raise UsageError("nothing was signed; to sign for them as your own work, add --adopt")


def _agrees(question: str) -> bool:
    if not sys.stdin.isatty():
        return False
    print(f"{question} [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _agent_lines(agent: AgentRun) -> Iterator[str]:
    if agent.exit_code:
        yield f"The agent ended with exit code {agent.exit_code}."
    if (seen := agent.summary) is None:
        yield "Not recorded: only the calls of claude, codex and gemini can be."
        return
    if seen.calls:
        yield f"{seen.client} made {seen.calls} call(s), of which {seen.denied} were denied."
    yield from (f"Not recorded: {gap}" for gap in seen.gaps)


def _summary(outcome: Outcome) -> Iterator[str]:
    """Say what happened, what the gate will object to, and what to do next."""
    report = outcome.report
    *earlier, last = report.rounds
    if outcome.agent:
        yield from _agent_lines(outcome.agent)
    for finding in earlier[-1].overridden if earlier else ():
        what = "it was cut off" if finding.code == "history-open" else finding.message
        yield f"This round overrides round {last.number - 1}, as reviewers will see: {what}."
    if last.unrecorded_paths:
        yield f"Your own work, not recorded: {some_of(last.unrecorded_paths)}."
    for part in outcome.closing.left_out:
        yield f"Left out of the bundle, as it seems to hold a credential: {part.name}."
    whole = outcome.closing.changed_paths
    yield (
        f"Closed round {last.number} on {outcome.branch}, which changes "
        f"{len(whole)} file(s) of {outcome.target}."
    )
    problems = [one for one in report.findings if one.code not in _EXPECTED_FINDINGS]
    yield from (f"Problem: {one.where}: {one.message}." for one in problems)
    if outcome.was_interrupted:
        yield "Interrupted before the checks ended. Next: `owp-bundle run` again to go on."
    elif not outcome.kept_to_roots:
        yield "Next: undo that change and `owp-bundle run` again, or run again to keep it."
    elif not outcome.is_committed:
        yield "The branch was committed to while the checks ran. Next: `owp-bundle run` again."
    elif not outcome.checks_passed:
        yield "Next: `owp-bundle run` again, with the agent or after your own fix."
    elif any(one.kind is Kind.REJECTED for one in problems):
        yield "Next: change the work, or ask the reviewer to look again."
    elif problems:
        yield "The gate will refuse this job. To start a new one, run again on a new branch."
    elif not whole:
        yield "Nothing has changed yet. Next: `owp-bundle run` again."
    else:
        yield f"Next: `owp-bundle push`, then a reviewer runs `owp-bundle review {outcome.branch}`."
