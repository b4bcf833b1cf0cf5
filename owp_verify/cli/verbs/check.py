"""`owp-bundle check`: run the required checks as a Verifier."""

import signal
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from bundle_format.errors import UsageError
from owp_verify.cli.file_options import (
    Force,
    check_output,
)
from owp_verify.cli.job_access import open_job, signer_for
from owp_verify.cli.job_options import (
    DENIED_EXIT,
    KeyFolder,
    OptionalJobFolder,
)
from owp_verify.cli.verdict_options import (
    TrustedKeys,
    TrustFile,
)
from owp_verify.producer.job.files import new_file
from owp_verify.producer.job.private_keys import has_key, party_signer
from owp_verify.producer.steps import remote_checks
from owp_verify.producer.steps.checks import DEFAULT_TIMEOUT, CheckOptions, CheckRun, each_check
from owp_verify.profiles.open.order import Terms
from owp_verify.replay.candidate import some_of
from owp_verify.reports.escaping import escape

_LINES_SHOWN = 30


def check_command(
    *,
    keys: KeyFolder,
    job: OptionalJobFolder = None,
    only: Annotated[
        list[str] | None, Option(metavar="CHECK", description="Run just this check.")
    ] = None,
    party: Annotated[
        list[str] | None,
        Option("--as", metavar="VERIFIER", description="Default: those whose keys are in KEYS."),
    ] = None,
    in_place: Annotated[
        bool, Option("--in-place", description="Give it .git and all ignored files too.")
    ] = False,
    unconfined: Annotated[
        bool,
        Option("--unconfined", description="Run it with all your rights. The result says so."),
    ] = False,
    timeout: Annotated[
        float, Option(metavar="SECONDS", min=0.001, description="For each run.")
    ] = DEFAULT_TIMEOUT,
    draft: Annotated[
        str | None, Option(metavar="BUNDLE", description="On another machine: the job's draft.")
    ] = None,
    checkout: Annotated[str, Option(metavar="FOLDER", description="With --draft: the work.")] = ".",
    output: Annotated[
        str,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            description="With --draft: the results, for `receive`.",
        ),
    ] = "check-results.json",
    key: TrustedKeys = None,
    trust: TrustFile = None,
    force: Force = False,
) -> None:
    """Run the required checks and their controls on a fresh copy of the candidate, as a Verifier.

    Each runs confined, so it can read no key and cannot change the workspace.
    Exits with 4 unless every check passed and every control failed.

    \b
    Examples:
      owp-bundle check --job job --keys keys
      owp-bundle check --draft draft.owp.tar --checkout repo --key maintainer.pub --keys keys
    """
    # Exit normally on a signal, so that the check's processes are stopped too.
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    options = CheckOptions(only or (), in_place, timeout, keys, unconfined=unconfined)
    if draft:
        order, base = remote_checks.read_draft(draft, keys=key or (), trust=trust)
        terms = Terms(order)
        name = _verifiers(terms, keys, party)[0]
        signer = party_signer(keys, name, terms.key_of[name])
        check_output(output, force)
        runs = _print_runs(remote_checks.check_checkout(order, base, checkout, signer, options))
        with new_file(Path(output), overwrite=force) as file:
            file.write(remote_checks.results_file(runs))
        print(escape(f"Wrote {output}; `owp-bundle receive` brings it into the job."))
    elif job:
        with open_job(job, keys) as opened:
            signers = [signer_for(opened, keys, n) for n in _verifiers(opened.terms, keys, party)]
            runs = _print_runs(each_check(opened, signers, options))
    else:
        raise UsageError("name the job with --job, or its draft with --draft")
    if not all(run.is_as_required for run in runs):
        sys.exit(DENIED_EXIT)


def _verifiers(terms: Terms, keys: str, named: list[str] | None) -> list[str]:
    """Return the Verifiers named with --as, or else those whose keys are in the folder."""
    known = terms.names_of("verifier")
    for name in set(named or ()).difference(known):
        raise UsageError(f"{name} is no Verifier of this job; it has {', '.join(known)}")
    names = named or [name for name in known if has_key(keys, name)]
    if not names:
        raise UsageError(
            f"{keys} holds the key of no Verifier of this job ({', '.join(known)}); "
            "for one on another machine, run `owp-bundle draft`"
        )
    return list(dict.fromkeys(names))


def _print_runs(runs: Iterable[CheckRun]) -> list[CheckRun]:
    """Print each run as it ends, with the last lines of output if it went wrong."""
    seen = []
    for run in runs:
        seen.append(run)
        if not run.is_as_required:
            for line in run.output[-8192:].decode(errors="replace").splitlines()[-_LINES_SHOWN:]:
                print(f"  | {escape(line.expandtabs())}")
        what = f"{run.check}, control" if run.control else run.check
        print(escape(f"{what} ({run.verifier}): {_describe_result(run)}"), flush=True)
    if ignored := sorted({path for run in seen for path in run.ignored}):
        print(escape(f"Ignored files took part, and are not delivered: {some_of(ignored)}"))
    return seen


def _describe_result(run: CheckRun) -> str:
    if run.result is None:
        return f"not recorded, since {run.problem}"
    code = run.result.exit_code
    if run.control:
        return "failed, as it must" if code else "passed, but has to fail; this tree is refuted"
    return f"failed: {run.problem or f'exit code {code}'}" if code else "passed"
