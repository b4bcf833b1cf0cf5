"""Required checks and their negative controls. SPEC 7.4."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bundle_format.wire.open_order import Check
from bundle_format.wire.open_receipts import Checked, CheckResult, Closed
from owp_verify.profiles.open.order import Terms
from owp_verify.profiles.open.state import Failure, Run, State
from owp_verify.replay.context import Context
from owp_verify.replay.findings import Flag
from owp_verify.replay.fold import is_postdated
from owp_verify.verdict import CheckSummary, Claim

# Timed out, not executable, not found. A control that ends so does not show that a check can fail.
_DID_NOT_RUN = (124, 126, 127)


class Shortfall(NamedTuple):
    """One reason why a check is not satisfied."""

    code: str
    run: Run | None  # the run that shows it; None if a run is missing
    problem: str


def check_alone(receipt: Checked, terms: Terms, flag: Flag) -> None:
    """Check that a receipt's result is for a check as ordered, and is not dated in the future."""
    result = receipt.result
    if result.signer_key_id in terms.verifiers and not is_as_ordered(result, terms):
        problem = f"is not a result for the check {result.check} as the work order has it"
        flag("check-invalid", problem, result.signer_key_id)
    if is_postdated(result.finished_at, receipt.occurred_at):
        flag("check-invalid", f"holds a result that is dated later, {result.finished_at}")


def is_as_ordered(result: CheckResult, terms: Terms) -> bool:
    """Whether a result names a check of the work order, with exactly its command."""
    ordered = terms.checks.get(result.check)
    return (
        ordered is not None
        and result.command == ordered.command
        and (ordered.control is not None or not result.control)
    )


def note_run(receipt: Checked, terms: Terms, state: State) -> None:
    """Store a receipt's result, if it is a Verifier's and is for a check as ordered."""
    result = receipt.result
    if result.signer_key_id in terms.verifiers and is_as_ordered(result, terms):
        add_run(state.runs.setdefault(result.tree, {}), result, receipt.sequence)


def add_run(runs: dict[str, Run], result: CheckResult, sequence: int) -> None:
    """Add a result to those on one tree.

    A Verifier's latest run counts, except that a control which once passed stays passed.
    """
    key = f"{result.check} {result.signer_key_id} {result.control}"
    code, at = result.exit_code, result.finished_at
    run = Run(result.check, result.signer_key_id, result.control, code, at, sequence)
    if code and not (result.control and code in _DID_NOT_RUN):
        run.failures, run.last_failure = 1, Failure(code, at, sequence, result.digest)
    if earlier := runs.get(key):
        if (earlier.exit_code == 0) if run.control else (earlier.finished_at > at):
            run, earlier = earlier, run
        run.attempts += earlier.attempts
        run.failures += earlier.failures
        failures = filter(None, (run.last_failure, earlier.last_failure))
        run.last_failure = max(failures, key=lambda one: one.finished_at, default=None)
    runs[key] = run


def standing_exit_code(run: Run) -> int:
    """The run's exit code, or that of a failure in the same second, which counts instead."""
    failure = run.last_failure
    return (
        failure.exit_code if failure and failure.finished_at >= run.finished_at else run.exit_code
    )


def shortfalls(required: Check, runs: Sequence[Run]) -> Iterator[Shortfall]:
    """What keeps the runs on one tree from satisfying a check."""
    name = required.name
    plain = [run for run in runs if run.check == name and not run.control]
    controls = [run for run in runs if run.check == name and run.control]
    for run in plain:
        if exit_code := standing_exit_code(run):
            problem = f"the check {name} ended with exit code {exit_code} on the candidate"
            yield Shortfall("check-failed", run, problem)
    for run in controls:
        if not run.exit_code:
            yield Shortfall("control-passed", run, f"the check {name} passed under its control")
    if len(plain) < required.verifiers:
        problem = f"{len(plain)} of the {required.verifiers} Verifier(s) required ran {name}"
        yield Shortfall("check-not-run", None, f"{problem} on the candidate")
    if required.control and all(r.exit_code in _DID_NOT_RUN and not r.failures for r in controls):
        yield Shortfall(
            "check-not-run", None, f"the control of {name} was not run on the candidate"
        )


def check(context: Context, terms: Terms, state: State, closing: Closed) -> None:
    """Establish `tested` for a closed history, with a finding for each shortfall."""
    findings = context.findings
    if not terms.checks:
        findings.add("no-checks", "work order", "requires no check, so nothing shows a test")
        return
    runs = list(state.runs.get(closing.candidate.tree, {}).values())
    for required in terms.checks.values():
        found = list(shortfalls(required, runs))
        for code, run, problem in found:
            sequence = run.sequence if run else closing.sequence
            signer = (context.discredited or run.verifier) if run else terms.sidecar
            findings.flag_for(f"receipt {sequence}", signer, sequence)(code, problem)
        context.checks.append(summary := _summary(required, runs, found))
        if summary.passed and summary.failed_attempts:
            findings.note(
                f"That the check {required.name} always passes: it also failed on this tree, "
                f"in {summary.failed_attempts} of {summary.attempts} attempts."
            )
    findings.establish(Claim.TESTED)
    findings.note("That the checks are any good, or really ran: that is the Verifiers' word.")


def _summary(required: Check, runs: Sequence[Run], found: Sequence[Shortfall]) -> CheckSummary:
    plain = [run for run in runs if run.check == required.name and not run.control]
    has_failed = any(shortfall.run for shortfall in found)
    return CheckSummary(
        name=required.name,
        command=required.command,
        passed=False if has_failed else None if found else True,
        attempts=sum(run.attempts for run in plain),
        failed_attempts=sum(run.failures for run in plain),
        verifiers=[run.verifier for run in plain],
        finished_at=max((run.finished_at for run in plain), default=None),
    )
