"""Recording an agent's work under the open profile."""

from owp_verify.producer.job.job_folder import Contents
from owp_verify.producer.job.journal import Answer
from owp_verify.producer.job.recorder import Job
from owp_verify.producer.job.store import is_job

__all__ = ["Answer", "Contents", "Job", "is_job"]
