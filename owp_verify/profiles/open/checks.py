"""Whether the required checks passed on the candidate. SPEC 7.4, 7.9."""

from collections.abc import Collection, Sequence

from msgspec import structs

from bundle_format.bundle import Bundle
from bundle_format.wire import open_v2
from bundle_format.wire.open_order import Check
from bundle_format.wire.open_receipts import CheckResult
from owp_verify.profiles.open import own_records
from owp_verify.profiles.open.check_runs import (
    Shortfall,
    add_run,
    is_as_ordered,
    shortfalls,
    standing_exit_code,
)
from owp_verify.profiles.open.rounds import ReplayedRound, workers_of
from owp_verify.profiles.open.rules import evidence_part_name
from owp_verify.profiles.open.state import Run
from owp_verify.profiles.open.versions import V1
from owp_verify.replay.context import Context
from owp_verify.replay.evidence import Citations
from owp_verify.verdict import CheckSummary, Claim


def check(
    bundle: Bundle, context: Context, rounds: Sequence[ReplayedRound], evidence: Citations
) -> None:
    """Establish `tested` for a closed job, with a finding for each check that falls short."""
    last, findings, settings = rounds[-1], context.findings, context.settings
    results, has_all = _own_results(bundle, context, last, evidence)
    if not (last.is_whole and (closing := last.state.closing)):
        return
    if not last.terms.checks:
        findings.add("no-checks", "work order", "requires no check, so nothing shows a test")
        return
    trees = {closing.candidate.tree: "the candidate"}
    if settings.policy and settings.policy.retest and settings.final_tree:
        trees.setdefault(settings.final_tree, f"the final tree {settings.final_tree}")
    verifiers, workers = counting_verifiers(context, last), workers_of(rounds)
    runs_by_tree = {tree: runs_on(tree, last, verifiers, results) for tree in trees}
    unconfined = {run.check for runs in runs_by_tree.values() for run in runs if not run.confined}
    for tree, name in trees.items():
        runs = [run for run in runs_by_tree[tree] if run.verifier not in workers or _is_bad(run)]
        for required in last.terms.checks.values():
            found = list(shortfalls(required, runs, name))
            for shortfall in found:
                # A result that is withheld could supersede a failure.
                if has_all or shortfall.code == "control-passed":
                    _report(context, last, shortfall)
            if tree == closing.candidate.tree:
                _summarise(context, required, runs, found, rounds, required.name not in unconfined)
    findings.establish(Claim.TESTED)
    findings.note("That the checks are any good, or really ran: that is the Verifiers' word.")


def counting_verifiers(context: Context, last: ReplayedRound) -> Collection[str]:
    """The keys whose results count: a policy's Verifiers if it lists any, else the order's.

    A result by one of `workers_of` the job counts only against it.
    """
    policy = context.settings.policy
    if policy is None or policy.verifiers is None or last.terms.version is V1:
        return last.terms.verifiers
    return policy.verifiers


def runs_on(
    tree: str, last: ReplayedRound, verifiers: Collection[str], results: Sequence[CheckResult]
) -> list[Run]:
    """The run that counts for each Verifier and check, from the receipts and then `results`.

    No receipt dates a result of its own, so its time decides nothing: a failure stands until a
    pass by the same Verifier names it in `supersedes`, and a run is confined only if all were.
    """
    nested = last.state.runs.get(tree, {})
    runs = {key: structs.replace(run) for key, run in nested.items() if run.verifier in verifiers}
    failures = {
        key: {run.last_failure.digest: run.last_failure.exit_code}
        for key, run in runs.items()
        if run.last_failure and standing_exit_code(run)
    }
    superseded: dict[str, set[str]] = {}
    unconfined = {key for key, run in runs.items() if not run.confined}
    for result in results:
        if result.tree != tree:
            continue
        key = add_run(runs, result, sequence=0)
        if not (isinstance(result, open_v2.CheckResult) and result.confinement):
            unconfined.add(key)
        runs[key].confined = key not in unconfined
        if result.control:
            continue
        superseded.setdefault(key, set())
        if result.exit_code:
            failures.setdefault(key, {})[result.digest] = result.exit_code
        elif isinstance(result, open_v2.CheckResult):
            superseded[key].update(result.supersedes)
    for key, digests in superseded.items():
        codes = [code for digest, code in failures.get(key, {}).items() if digest not in digests]
        runs[key].exit_code, runs[key].last_failure = max(codes, default=0), None
    return list(runs.values())


def _is_bad(run: Run) -> bool:
    return not run.exit_code if run.control else bool(standing_exit_code(run))


def _own_results(
    bundle: Bundle, context: Context, last: ReplayedRound, evidence: Citations
) -> tuple[list[CheckResult], bool]:
    """The results of their own that count, and whether every listed one was read."""
    if last.terms.version is V1:
        return [], True
    found, has_all = own_records.read_own_records(
        bundle, context, "result", last.terms.version.result
    )
    verifiers = counting_verifiers(context, last)
    for result in found:
        flag = context.findings.flag_for("result", result.signer_key_id)
        for file in result.evidence:
            if result.signer_key_id in verifiers:
                evidence.cite(evidence_part_name(file.sha256), file.sha256, file.size, flag)
            else:
                evidence.optional(evidence_part_name(file.sha256))
    if not last.is_whole:  # any of them could stand in a receipt that is withheld
        return [], False
    order = last.terms.order.digest
    new = [
        one
        for one in found
        if one.work_order_digest == order and not last.rules.has_seen(one.digest)
    ]
    results, ignored = own_records.counted(new, verifiers)
    own_records.note_ignored(context, ignored, "result(s)")
    for result in results:
        own_records.count_signature(context, result, "verifier", result.finished_at)
        if not is_as_ordered(result, last.terms):
            problem = f"is not a result for the check {result.check} as the work order has it"
            context.findings.flag_for("result", result.signer_key_id)("check-invalid", problem)
    context.own_results = [result for result in results if is_as_ordered(result, last.terms)]
    return context.own_results, has_all


def _report(context: Context, last: ReplayedRound, shortfall: Shortfall) -> None:
    code, run, problem = shortfall
    if run is None and last.terms.version is not V1:  # a result can still follow the close
        context.findings.add("check-pending", "checks", problem)
    elif run and not run.sequence:
        context.findings.flag_for("result", run.verifier)(code, problem)
    else:
        sequence = run.sequence if run else last.history.receipts
        signer = (context.discredited or run.verifier) if run else last.terms.sidecar
        context.findings.flag_for(f"receipt {sequence}", signer, sequence)(code, problem)


def _summarise(
    context: Context,
    required: Check,
    runs: Sequence[Run],
    found: Sequence[Shortfall],
    rounds: Sequence[ReplayedRound],
    is_confined: bool,
) -> None:
    """Add a check's summary to the report. Attempts in earlier rounds on the same tree count."""
    closing = rounds[-1].state.closing
    assert closing
    earlier = [
        run
        for one in rounds[:-1]
        for run in one.state.runs.get(closing.candidate.tree, {}).values()
    ]
    plain, before = (
        [r for r in some if r.check == required.name and not r.control] for some in (runs, earlier)
    )
    has_failed = any(shortfall.run for shortfall in found)
    summary = CheckSummary(
        name=required.name,
        command=required.command,
        passed=False if has_failed else None if found else True,
        attempts=sum(run.attempts for run in plain + before),
        failed_attempts=sum(run.failures for run in plain + before),
        verifiers=[run.verifier for run in plain],
        finished_at=max((run.finished_at for run in plain), default=None),
        confined=is_confined,
        used_ignored_files=any(run.used_ignored_files for run in plain),
    )
    context.checks.append(summary)
    if summary.passed and summary.failed_attempts:
        context.findings.note(
            f"That the check {required.name} always passes: it also failed on this tree, "
            f"in {summary.failed_attempts} of {summary.attempts} attempts."
        )
