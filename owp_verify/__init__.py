"""Verify, offline, that an agent's work was authorized, tested and accepted.

report = owp_verify.verify("job.owp.tar", keys=["maintainer.pub"])
report.verdict.name  # "VERIFIED", "UNKNOWN" or "REFUTED"
"""

from bundle_format.errors import UsageError
from bundle_format.limits import Limits
from owp_verify.verdict import Claim, Finding, Kind, Report, Verdict
lazy from owp_verify.many import verify_many
lazy from owp_verify.pipeline import verify

__version__ = "0.2.0"
__all__ = [
    "Claim",
    "Finding",
    "Kind",
    "Limits",
    "Report",
    "UsageError",
    "Verdict",
    "verify",
    "verify_many",
]
