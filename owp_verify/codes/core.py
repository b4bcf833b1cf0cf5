"""Codes of the container, of trust, of the replay core and of OpenWorkProof 0.1."""

from owp_verify.codes.code import (
    ACCEPTED,
    ASK_ACTOR,
    ASK_FOR_REST,
    ASK_SIGNER,
    AUTHORIZED,
    EVERY_CLAIM,
    FRESH_COPY,
    INTACT,
    LATER_BUNDLE,
    NEW_ORDER,
    RIGHT_BUNDLE,
    TESTED,
    WORK,
    Code,
)
from owp_verify.verdict import Kind

_ALTERED = Code(Kind.ALTERED, INTACT, FRESH_COPY)
_MISSING = Code(Kind.MISSING, INTACT, ASK_FOR_REST)
_MISMATCH = Code(Kind.MISMATCH, EVERY_CLAIM, RIGHT_BUNDLE)
_CHECK_KEY = "Get the right key from its owner, not from the bundle."

CODES = {
    "not-a-bundle": Code(Kind.UNSUPPORTED, INTACT, "Check that this is the file you were sent."),
    "json-invalid": Code(
        Kind.UNSUPPORTED,
        INTACT,
        "Ask for a fresh copy. A JSON Lines ledger needs `owp-bundle pack` first.",
    ),
    "version-unsupported": Code(Kind.UNSUPPORTED, INTACT, "Try a later release of owp-verify."),
    "limit-exceeded": Code(
        Kind.UNSUPPORTED, INTACT, "If you expected this size, raise it with --limit NAME=VALUE."
    ),
    "archive-truncated": _MISSING,
    "archive-damaged": _ALTERED,
    "archive-ambiguous": _ALTERED,
    "member-unlisted": _ALTERED,
    "manifest-invalid": _ALTERED,
    "part-missing": _MISSING,
    "part-altered": _ALTERED,
    "part-uncited": _ALTERED,
    "duplicate-key": _ALTERED,
    "signature-invalid": _ALTERED,
    "record-foreign": _ALTERED,
    "record-repeated": _ALTERED,
    "record-malformed": Code(Kind.VIOLATION, EVERY_CLAIM, ASK_SIGNER),
    "work-order-missing": _MISSING,
    "work-order-invalid": Code(Kind.VIOLATION, EVERY_CLAIM, ASK_SIGNER),
    "weak-key": Code(Kind.VIOLATION, EVERY_CLAIM, "Anyone can sign for this key. " + NEW_ORDER),
    "no-anchor": Code(Kind.UNTRUSTED, INTACT, _CHECK_KEY),
    "key-untrusted": Code(Kind.UNTRUSTED, INTACT, _CHECK_KEY),
    "key-out-of-period": Code(Kind.UNTRUSTED, INTACT, "Check the key's period in the trust file."),
    "key-revoked": Code(
        Kind.UNTRUSTED, INTACT, "Ask for a timestamp that shows the bundle to be older."
    ),
    "history-missing": _MISSING,
    "chain-broken": _ALTERED,
    "chain-invalid": Code(Kind.VIOLATION, WORK, ASK_SIGNER),
    "claim-invalid": Code(Kind.VIOLATION, WORK, ASK_SIGNER),
    "receipt-inconsistent": Code(Kind.VIOLATION, WORK, ASK_SIGNER),
    "request-stale": Code(Kind.VIOLATION, AUTHORIZED, ASK_SIGNER),
    "grant-missing": _MISSING,
    "grant-invalid": Code(Kind.VIOLATION, AUTHORIZED, ASK_SIGNER),
    "not-authorized": Code(Kind.VIOLATION, AUTHORIZED, ASK_ACTOR),
    "outside-roots": Code(Kind.VIOLATION, AUTHORIZED, ASK_ACTOR),
    "quota-exceeded": Code(Kind.VIOLATION, AUTHORIZED, ASK_ACTOR),
    "denial-unfounded": Code(Kind.VIOLATION, AUTHORIZED, ASK_SIGNER),
    "charge-wrong": Code(Kind.VIOLATION, AUTHORIZED, ASK_SIGNER),
    "parents-wrong": Code(Kind.VIOLATION, AUTHORIZED, ASK_SIGNER),
    "cause-absent": Code(Kind.VIOLATION, AUTHORIZED + TESTED, ASK_SIGNER),
    "approval-invalid": Code(Kind.VIOLATION, AUTHORIZED, ASK_SIGNER),
    "predicate-wrong": Code(Kind.VIOLATION, AUTHORIZED + TESTED, ASK_SIGNER),
    "impossible-state": Code(Kind.VIOLATION, WORK, ASK_SIGNER),
    "evidence-missing": _MISSING,
    "evidence-altered": _ALTERED,
    "evidence-misfiled": Code(Kind.VIOLATION, AUTHORIZED + TESTED, ASK_SIGNER),
    "result-contradicts-receipt": Code(Kind.VIOLATION, TESTED, ASK_SIGNER),
    "candidate-not-tested": Code(Kind.VIOLATION, TESTED + ACCEPTED, ASK_SIGNER),
    "patch-outside-targets": Code(Kind.VIOLATION, AUTHORIZED, ASK_ACTOR),
    "patch-header-unreadable": Code(
        Kind.UNSUPPORTED,
        AUTHORIZED,
        "Read the diff yourself, or ask for one as `git diff` writes it.",
    ),
    "report-missing": _MISSING,
    "report-not-derived": Code(Kind.VIOLATION, TESTED + ACCEPTED, ASK_SIGNER),
    "decision-unmatched": _ALTERED,
    "decision-invalid": Code(Kind.VIOLATION, ACCEPTED, ASK_SIGNER),
    "history-open": Code(Kind.UNFINISHED, AUTHORIZED + TESTED, LATER_BUNDLE),
    "not-accepted": Code(Kind.UNFINISHED, ACCEPTED, LATER_BUNDLE),
    "tests-failed": Code(Kind.REJECTED, TESTED + ACCEPTED, NEW_ORDER),
    "rejected": Code(Kind.REJECTED, ACCEPTED, NEW_ORDER),
    "terminated": Code(Kind.REJECTED, ACCEPTED, NEW_ORDER),
    "frozen": Code(Kind.REJECTED, ACCEPTED, NEW_ORDER),
    "withdrawn": Code(Kind.REJECTED, ACCEPTED, NEW_ORDER),
    "id-mismatch": _MISMATCH,
    "work-order-mismatch": _MISMATCH,
    "commit-mismatch": _MISMATCH,
    "candidate-mismatch": _MISMATCH,
    "candidate-unknown": Code(Kind.UNFINISHED, EVERY_CLAIM, "Ask for a complete, later bundle."),
    "replay-unavailable": Code(
        Kind.MISSING, EVERY_CLAIM, "Ask for a bundle with the source, or leave out --replay."
    ),
    "replay-failed": Code(Kind.VIOLATION, EVERY_CLAIM, ASK_SIGNER),
}
