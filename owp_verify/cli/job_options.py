"""What the verbs that work on a job share. A hook call imports this, so it stays light."""

import json
import sys
from functools import partial

import click

from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.signatures.signing import Signer
from owp_verify.cli.program import PATH, Repeated, flag, option, print_message, repeated
from owp_verify.producer.job import Answer, Job
from owp_verify.producer.job.private_keys import party_signer

DENIED_EXIT = 4  # also for a check that fails, and a worker that went too far

_job_option = partial(
    option, "--job", metavar="JOB", type=PATH, envvar="OWP_JOB", help="The job folder."
)
job_option = _job_option(required=True)
optional_job_option = _job_option()
keys_option_with = partial(option, "--keys", metavar="KEYS", type=PATH, envvar="OWP_KEYS")
keys_option = keys_option_with(required=True, help="The folder of keys.")
grant_option = option(
    "--grant", metavar="GRANT", help="The grant that acts. Default: the only developer's."
)
receipt_argument = click.argument(
    "call", metavar="RECEIPT", type=click.IntRange(1, 2**53), help="As `ask` printed it."
)
arguments_option = option(
    "--arguments", metavar="JSON", help="The call's arguments; - reads standard input."
)
yes_option = flag("--yes", help="Sign without asking.")
key_option = repeated("--key", metavar="[ROLE=]KEY", type=PATH, help="A public key that you trust.")
trust_option = option("--trust", metavar="FILE", type=PATH, help="A trust file.")


def open_job(job: str, keys: str) -> Job:
    """With the Sidecar's key, ready to record."""
    with Job(job) as read_only:
        sidecar = signer_for(read_only, keys, read_only.terms.name_of[read_only.terms.sidecar])
    return Job(job, sidecar)


def signer_for(job: Job, keys: str, party_name: str) -> Signer:
    """By a party's name, or by a role that only one party holds."""
    terms = job.terms
    names = [party_name] if party_name in terms.key_of else terms.names_of(party_name)
    if len(names) != 1:
        raise UsageError(f"the job has no party {party_name}; it has {', '.join(terms.key_of)}")
    return party_signer(keys, names[0], terms.key_of[names[0]])


def holder_of(job: Job, keys: str, grant: str | None) -> Signer:
    return signer_for(job, keys, job.terms.name_of[job.acting_grant(grant).holder])


def print_answer(answer: Answer) -> None:
    print(answer.sequence)
    if answer.denial:
        print_message(f"Denied, {answer.denial}: {answer.reason}")
        sys.exit(DENIED_EXIT)


def content_of(file: str) -> bytes:
    """A file that is needed whole; `-` is standard input."""
    with sys.stdin.buffer if file == "-" else open(file, "rb") as source:
        content = source.read(DEFAULT_LIMITS.part_bytes + 1)
    DEFAULT_LIMITS.enforce("part_bytes", len(content), file)
    return content


def call_arguments(given: str | None) -> object:
    """What --arguments says."""
    try:
        return None if given is None else json.loads(content_of("-") if given == "-" else given)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--arguments is not JSON: {error}") from None


def amounts(settings: Repeated) -> dict[str, int]:
    """What the --quota options say."""
    pairs = [setting.partition("=")[::2] for setting in settings or ()]
    if not all(name.strip() and value.strip().isdecimal() for name, value in pairs):
        raise UsageError("--quota takes NAME=NUMBER")
    return {name.strip(): int(value) for name, value in pairs}


def confirm(question: str, yes: bool) -> None:
    """Before a signature on what was just shown."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise UsageError("nothing was signed; read the above, then run this again with --yes")
    if input(f"{question} [y/N] ").strip().lower() not in ("y", "yes"):
        raise UsageError("nothing was signed")
