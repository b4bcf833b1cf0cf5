"""The `--allow-secret` values that a job remembers, so that the user gives each only once."""

import json
from collections.abc import Collection, Iterable
from typing import Self

from bundle_format.bundle import Bundle
lazy from owp_verify.producer.job.export import job_bundle
lazy from owp_verify.producer.job.job_folder import JobFolder

ALLOWED_SETTING = "allowed-secrets"
LEFT_OUT_SETTING = "left-out-files"  # the changed files that the scan kept out at the close


class JobBundle(Bundle):
    """A job's history as a bundle. It knows its job, so writing it applies the allowances."""

    job: JobFolder

    @classmethod
    def of(cls, job: JobFolder) -> Self:
        """The history so far. It reads from the job, which has to stay open."""
        bundle = cls.__new__(cls)
        with job.snapshot():
            checkpoints = job.store.checkpoints() or None
            vars(bundle).update(vars(job_bundle(job.store, checkpoints)), job=job)
        return bundle


def remembered(job: JobFolder, setting: str = ALLOWED_SETTING) -> list[str]:
    """The job's allowances, or the names under another of this module's settings."""
    return list(json.loads(job.store.setting(setting) or b"[]"))


def remember(job: JobFolder, allowed: Collection[str]) -> list[str]:
    """Add allowances to the job, and return all that it has."""
    if not allowed:
        return remembered(job)
    with job.batch():
        known = list(dict.fromkeys([*remembered(job), *allowed]))
        job.store.set(ALLOWED_SETTING, json.dumps(known).encode())
    return known


def note_left_out(job: JobFolder, names: Iterable[str]) -> None:
    """Store the names of the changed files that stay out, which a later allowance may add."""
    job.store.set(LEFT_OUT_SETTING, json.dumps(list(names)).encode())
