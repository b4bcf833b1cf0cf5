"""What the verbs that work on a job share. A hook call imports this, so it stays light."""

import sys
from typing import Annotated

from typer import Option

from bundle_format.errors import UsageError
from bundle_format.signing import Signer
from owp_verify.producer.private_keys import party_signer
from owp_verify.producer.recorder import Job

JobOption = Annotated[str, Option("--job", envvar="OWP_JOB", metavar="JOB", help="The job folder.")]
KeysOption = Annotated[
    str, Option("--keys", envvar="OWP_KEYS", metavar="KEYS", help="The folder of keys.")
]
ForceOption = Annotated[bool, Option("--force", help="Replace the file if it exists.")]
YesOption = Annotated[bool, Option("--yes", help="Sign without asking.")]
KeyOption = Annotated[
    list[str] | None, Option("--key", metavar="[ROLE=]KEY", help="A public key that you trust.")
]
TrustOption = Annotated[str | None, Option("--trust", metavar="FILE", help="A trust file.")]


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


def amounts(settings: list[str] | None) -> dict[str, int]:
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
