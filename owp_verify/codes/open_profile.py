"""Codes that only the open profile gives."""

from owp_verify.codes.code import (
    ASK_ACTOR,
    ASK_SIGNER,
    AUTHORIZED,
    NEW_ORDER,
    TESTED,
    WORK,
    Code,
)
from owp_verify.verdict import Kind

CODES = {
    "level-too-weak": Code(Kind.VIOLATION, AUTHORIZED, ASK_SIGNER),
    "read-not-admitted": Code(Kind.VIOLATION, AUTHORIZED, ASK_ACTOR),
    "read-undated": Code(
        Kind.MISSING, AUTHORIZED, "Ask for a log with the times of observing and of use."
    ),
    "change-outside-roots": Code(
        Kind.VIOLATION, AUTHORIZED, "Do not merge this candidate; it changes more than was ordered."
    ),
    "tree-invalid": Code(Kind.VIOLATION, WORK, ASK_SIGNER),
    "check-invalid": Code(Kind.VIOLATION, TESTED, ASK_SIGNER),
    "check-failed": Code(Kind.REJECTED, TESTED, NEW_ORDER),
    "check-not-run": Code(Kind.REJECTED, TESTED, NEW_ORDER),
    "control-passed": Code(
        Kind.REJECTED, TESTED, "The check passes without the work, so it shows nothing about it."
    ),
    "no-checks": Code(Kind.UNFINISHED, TESTED, "Leave `tested` out of --require."),
}
