"""owp-bundle check"""

import signal
import sys
from collections.abc import Iterable
from pathlib import Path

import click

from bundle_format.errors import UsageError
from owp_verify.cli.file_options import force_option
from owp_verify.cli.job_options import (
    DENIED_EXIT,
    key_option,
    keys_option,
    open_job,
    optional_job_option,
    signer_for,
    trust_option,
)
from owp_verify.cli.program import PATH, Repeated, flag, option, output_option, repeated
from owp_verify.producer.job.files import new_file, refuse_taken
from owp_verify.producer.job.private_keys import key_path, party_signer
from owp_verify.producer.steps import remote_checks
from owp_verify.producer.steps.checks import DEFAULT_TIMEOUT, CheckOptions, CheckRun, each_check
from owp_verify.profiles.open.order import Terms
from owp_verify.reports.escaping import escape

_LINES_SHOWN = 30


@click.command()
@keys_option
@optional_job_option
@repeated("--only", metavar="CHECK", help="Run just this check.")
@repeated("--as", "party", metavar="VERIFIER", help="Default: those whose keys are in KEYS.")
@flag("--in-place", help="Run in the workspace, with its ignored files.")
@option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(min=0.001),
    default=DEFAULT_TIMEOUT,
    help="For each run.",
)
@option("--draft", metavar="BUNDLE", type=PATH, help="On another machine: the job's draft.")
@option("--checkout", metavar="FOLDER", type=PATH, default=".", help="With --draft: the work.")
@output_option(default="check-results.json", help="With --draft: the results, for `receive`.")
@key_option
@trust_option
@force_option
def check_command(
    keys: str,
    job: str | None,
    only: Repeated,
    party: Repeated,
    in_place: bool,
    timeout: float,
    draft: str | None,
    checkout: str,
    output: str,
    key: Repeated,
    trust: str | None,
    force: bool,
) -> None:
    """Run the required checks and their controls on a fresh copy of the candidate, as a Verifier.

    Exits with 4 unless every check passed and every control failed.

    \b
    Examples:
      owp-bundle check --job job --keys keys
      owp-bundle check --draft draft.owp.tar --checkout repo --key maintainer.pub --keys keys
    """
    # A check has a process group of its own, which must not outlive this command.
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    options = CheckOptions(only or (), in_place, timeout, keys)
    if draft:
        order, base = remote_checks.read_draft(draft, keys=key or (), trust=trust)
        terms = Terms(order)
        name = _verifiers(terms, keys, party)[0]
        signer = party_signer(keys, name, terms.key_of[name])
        refuse_taken(Path(output), overwrite=force)
        runs = _shown(remote_checks.check_checkout(order, base, checkout, signer, options))
        with new_file(Path(output), overwrite=force) as file:
            file.write(remote_checks.results_file(runs))
        print(escape(f"Wrote {output}; `owp-bundle receive` brings it into the job."))
    elif job:
        with open_job(job, keys) as opened:
            signers = [signer_for(opened, keys, n) for n in _verifiers(opened.terms, keys, party)]
            runs = _shown(each_check(opened, signers, options))
    else:
        raise UsageError("name the job with --job, or its draft with --draft")
    if not all(run.is_as_required for run in runs):
        sys.exit(DENIED_EXIT)


def _verifiers(terms: Terms, keys: str, named: Repeated) -> list[str]:
    known = terms.names_of("verifier")
    for name in set(named or ()).difference(known):
        raise UsageError(f"{name} is no Verifier of this job; it has {', '.join(known)}")
    names = named or [name for name in known if key_path(keys, name).exists()]
    if not names:
        raise UsageError(
            f"{keys} holds the key of no Verifier of this job ({', '.join(known)}); "
            "for one on another machine, run `owp-bundle draft`"
        )
    return list(dict.fromkeys(names))


def _shown(runs: Iterable[CheckRun]) -> list[CheckRun]:
    seen = []
    for run in runs:
        seen.append(run)
        if not run.is_as_required:
            for line in run.output[-8192:].decode(errors="replace").splitlines()[-_LINES_SHOWN:]:
                print(f"  | {escape(line.expandtabs())}")
        what = f"{run.check}, control" if run.control else run.check
        print(escape(f"{what} ({run.verifier}): {_ending(run)}"), flush=True)
    return seen


def _ending(run: CheckRun) -> str:
    if run.result is None:
        return f"not recorded, since {run.problem}"
    code = run.result.exit_code
    if run.control:
        return "failed, as it must" if code else "passed, but has to fail; this tree is refuted"
    return f"failed: {run.problem or f'exit code {code}'}" if code else "passed"
