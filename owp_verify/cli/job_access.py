"""Open the job and the keys that a command line names. The hook uses this, so it has no typer."""

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import Signer
from owp_verify.producer.job import Job
from owp_verify.producer.job.private_keys import party_signer
lazy from owp_verify.producer.live.admission import Admission


def open_job(job: str, keys: str) -> Job:
    """Open a job with the Sidecar's key, so that it can record."""
    with Job(job) as read_only:
        sidecar = signer_for(read_only, keys, read_only.terms.name_of[read_only.terms.sidecar])
    return Job(job, sidecar)


def signer_for(job: Job, keys: str, party_name: str) -> Signer:
    """Load a party's key, by the party's name or by a role that only one party has."""
    terms = job.terms
    names = [party_name] if party_name in terms.key_of else terms.names_of(party_name)
    if len(names) != 1:
        raise UsageError(f"the job has no party {party_name}; it has {', '.join(terms.key_of)}")
    return party_signer(keys, names[0], terms.key_of[names[0]])


def holder_of(job: Job, keys: str, grant: str | None) -> Signer:
    """Load the key of the party who holds a grant."""
    return signer_for(job, keys, job.terms.name_of[job.acting_grant(grant).holder])


def open_admission(job: str, keys: str, grant: str | None) -> Admission:
    """Open a job for admission of live calls. Requests are signed if the work order says so."""
    opened = open_job(job, keys)
    agent = holder_of(opened, keys, grant) if opened.order.level == "signed" else None
    return Admission(opened, grant=opened.acting_grant(grant).id, agent=agent, keys=keys)
