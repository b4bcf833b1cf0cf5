"""Keeping the results of checks and controls, and finding what they leave unmet. SPEC 7.4."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bundle_format.wire import open_v2
from bundle_format.wire.open_order import Check
from bundle_format.wire.open_receipts import Checked, CheckResult
from owp_verify.profiles.open.order import Terms
from owp_verify.profiles.open.state import Failure, Run, State
from owp_verify.replay.candidate import DID_NOT_RUN
from owp_verify.replay.findings import Flag
from owp_verify.replay.fold import is_postdated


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
    """Whether a result is of a check that the order has, or its control, with that command."""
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
        state.checks_confined &= isinstance(result, open_v2.CheckResult) and bool(
            result.confinement
        )


def add_run(runs: dict[str, Run], result: CheckResult, sequence: int) -> str:
    """Add a result to those on one tree, and return its key among them.

    A Verifier's latest run counts, except that a control which once passed stays passed.
    """
    key = f"{result.check} {result.signer_key_id} {result.control}"
    code, at = result.exit_code, result.finished_at
    run = Run(result.check, result.signer_key_id, result.control, code, at, sequence)
    if isinstance(result, open_v2.CheckResult):
        run.confined, run.used_ignored_files = bool(result.confinement), result.used_ignored_files
    if code and not (result.control and code in DID_NOT_RUN):
        run.failures, run.last_failure = 1, Failure(code, at, sequence, result.digest)
    if earlier := runs.get(key):
        if (earlier.exit_code == 0) if run.control else (earlier.finished_at > at):
            run, earlier = earlier, run
        run.attempts += earlier.attempts
        run.failures += earlier.failures
        failures = filter(None, (run.last_failure, earlier.last_failure))
        run.last_failure = max(failures, key=lambda one: one.finished_at, default=None)
    runs[key] = run
    return key


def standing_exit_code(run: Run) -> int:
    """The run's exit code, or that of a failure in the same second, which counts instead."""
    failure = run.last_failure
    return (
        failure.exit_code if failure and failure.finished_at >= run.finished_at else run.exit_code
    )


def shortfalls(
    required: Check, runs: Sequence[Run], tree: str = "the candidate"
) -> Iterator[Shortfall]:
    """What keeps the runs on one tree from satisfying a check."""
    name = required.name
    plain = [run for run in runs if run.check == name and not run.control]
    controls = [run for run in runs if run.check == name and run.control]
    for run in plain:
        if exit_code := standing_exit_code(run):
            problem = f"the check {name} ended with exit code {exit_code} on {tree}"
            yield Shortfall("check-failed", run, problem)
    for run in controls:
        if not run.exit_code:
            yield Shortfall("control-passed", run, f"the check {name} passed under its control")
    if len(plain) < required.verifiers:
        problem = f"{len(plain)} of the {required.verifiers} Verifier(s) required ran {name}"
        yield Shortfall("check-not-run", None, f"{problem} on {tree}")
    if required.control and all(r.exit_code in DID_NOT_RUN and not r.failures for r in controls):
        yield Shortfall("check-not-run", None, f"the control of {name} was not run on {tree}")
