"""Required checks and their negative controls. SPEC 7.4."""

from bundle_format.wire.open_order import Check
from bundle_format.wire.open_receipts import Checked, CheckResult, Closed
from owp_verify.profiles.open.order import Terms
from owp_verify.profiles.open.state import Run, State
from owp_verify.replay.context import Context
from owp_verify.replay.findings import Flag
from owp_verify.verdict import Claim


def check_alone(result: CheckResult, terms: Terms, flag: Flag) -> None:
    if not _is_ordered(result, terms):
        problem = f"is no Verifier's result for the check {result.check} as the work order has it"
        flag("check-invalid", problem)


def note_run(receipt: Checked, terms: Terms, state: State) -> None:
    """A Verifier's latest run counts, except that a control which once passed stays passed."""
    result = receipt.result
    if not _is_ordered(result, terms):
        return
    runs = state.runs.setdefault(result.tree, {})
    key = f"{result.check} {result.signer_key_id} {result.control}"
    run = Run(
        check=result.check,
        verifier=result.signer_key_id,
        control=result.control,
        exit_code=result.exit_code,
        finished_at=result.finished_at,
        sequence=receipt.sequence,
    )
    if before := runs.get(key):
        if (before.exit_code == 0) if run.control else (before.finished_at > run.finished_at):
            run, before = before, run
        run.follows_failure |= before.follows_failure or before.exit_code != 0
    runs[key] = run


def check(context: Context, terms: Terms, state: State, closing: Closed) -> None:
    if not terms.checks:
        context.findings.add(
            "no-checks", "work order", "requires no check, so nothing shows a test"
        )
        return
    runs = list(state.runs.get(closing.candidate.tree, {}).values())
    for required in terms.checks.values():
        for code, run, problem in shortfalls(required, runs):
            sequence = run.sequence if run else closing.sequence
            signer = (context.discredited or run.verifier) if run else terms.sidecar
            context.findings.flag_for(f"receipt {sequence}", signer, sequence)(code, problem)
    for run in runs:
        if run.follows_failure and not run.control and run.exit_code == 0:
            context.findings.note(
                f"That the check {run.check} always passes: it also failed on this tree."
            )
    context.findings.establish(Claim.TESTED)
    context.findings.note(
        "That the checks are any good, or really ran: that is the Verifiers' word."
    )


def shortfalls(required: Check, runs: list[Run]) -> list[tuple[str, Run | None, str]]:
    """What keeps the runs on one tree from satisfying a check: a code, a run and a message."""
    name, found = required.name, list[tuple[str, Run | None, str]]()
    plain = [run for run in runs if run.check == name and not run.control]
    controls = [run for run in runs if run.check == name and run.control]
    for run in plain:
        if run.exit_code:
            problem = f"the check {name} ended with exit code {run.exit_code} on the candidate"
            found.append(("check-failed", run, problem))
    for run in controls:
        if not run.exit_code:
            found.append(("control-passed", run, f"the check {name} passed under its control"))
    if len(plain) < required.verifiers:
        problem = f"{len(plain)} of the {required.verifiers} Verifier(s) required ran {name}"
        found.append(("check-not-run", None, f"{problem} on the candidate"))
    if required.control and not controls:
        found.append(("check-not-run", None, f"the control of {name} was not run on the candidate"))
    return found


def _is_ordered(result: CheckResult, terms: Terms) -> bool:
    ordered = terms.checks.get(result.check)
    return (
        ordered is not None
        and result.command == ordered.command
        and result.signer_key_id in terms.verifiers
        and (ordered.control is not None or not result.control)
    )
