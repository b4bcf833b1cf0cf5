"""Recording an agent's work under the open profile."""

from owp_verify.producer.recorder.job import Job
from owp_verify.producer.recorder.job_folder import Contents
from owp_verify.producer.recorder.journal import Answer
from owp_verify.producer.recorder.store import is_job

__all__ = ["Answer", "Contents", "Job", "is_job"]
