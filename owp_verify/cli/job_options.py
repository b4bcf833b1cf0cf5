"""What the verbs that work on a job share. A hook call imports this, so it stays light."""

import sys

from bundle_format.errors import UsageError
from bundle_format.signing import Signer
from owp_verify.cli.running import PATH, Many, flag, option, repeated
from owp_verify.producer.private_keys import party_signer
from owp_verify.producer.recorder import Job

job_option = option(
    "--job", metavar="JOB", type=PATH, envvar="OWP_JOB", required=True, help="The job folder."
)
optional_job_option = option(
    "--job", metavar="JOB", type=PATH, envvar="OWP_JOB", help="The job folder."
)
keys_option = option(
    "--keys",
    metavar="KEYS",
    type=PATH,
    envvar="OWP_KEYS",
    required=True,
    help="The folder of keys.",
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


def amounts(settings: Many) -> dict[str, int]:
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
