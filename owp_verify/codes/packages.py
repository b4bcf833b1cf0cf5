"""Codes that only OpenWorkProof's packages and later verification objects give."""

from owp_verify.codes.code import (
    ACCEPTED,
    ASK_FOR_REST,
    ASK_SIGNER,
    AUTHORIZED,
    INTACT,
    TESTED,
    Code,
)
from owp_verify.verdict import Kind

_DECIDE_AGAIN = "Ask for the verification to be run and decided again."

CODES = {
    "package-unsigned": Code(
        Kind.UNTRUSTED,
        INTACT,
        "Ask the sender for the acceptance bundle, or for the customer_private view of a "
        "version 0.5 delivery package.",
    ),
    "agency-bundle": Code(
        Kind.UNSUPPORTED, INTACT, "Ask the sender for the acceptance bundle of the work."
    ),
    "history-not-packaged": Code(
        Kind.MISSING,
        AUTHORIZED + ACCEPTED,
        "Ask the sender for the acceptance bundle (`owp acceptance-bundle-build`) or the ledger. "
        "`--require tested` is the most that a package of this kind can support.",
    ),
    "record-missing": Code(Kind.MISSING, INTACT, ASK_FOR_REST),
    "plan-invalid": Code(Kind.VIOLATION, TESTED, ASK_SIGNER),
    "arm-result-invalid": Code(Kind.VIOLATION, TESTED, ASK_SIGNER),
    "decision-not-derived": Code(Kind.VIOLATION, TESTED, ASK_SIGNER),
    "binding-invalid": Code(Kind.VIOLATION, ACCEPTED, ASK_SIGNER),
    "tests-inconclusive": Code(Kind.UNFINISHED, TESTED, _DECIDE_AGAIN),
    "result-undecided": Code(Kind.UNFINISHED, TESTED, _DECIDE_AGAIN),
    "receipt-retracted": Code(Kind.UNFINISHED, TESTED, _DECIDE_AGAIN),
    "other-base-tested": Code(
        Kind.UNFINISHED, TESTED, "Ask for a verification from the work order's base commit."
    ),
    "other-candidate-tested": Code(
        Kind.UNFINISHED, TESTED, "Ask for a verification of the commit that is delivered."
    ),
    "verifier-not-ordered": Code(
        Kind.UNTRUSTED, TESTED, "Ask for a decision that the work order's Verifier signs."
    ),
    "environment-unproven": Code(
        Kind.UNTRUSTED, TESTED, "Ask each verifier for a complete, signed fingerprint."
    ),
}
