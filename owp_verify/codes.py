"""Every finding's code, with its kind, the claims it affects and advice. See SPEC.md, "Codes"."""

from typing import NamedTuple

from owp_verify.verdict import Claim, Kind

INTACT = (Claim.INTACT,)
AUTHORIZED = (Claim.AUTHORIZED,)
TESTED = (Claim.TESTED,)
ACCEPTED = (Claim.ACCEPTED,)
WORK = AUTHORIZED + TESTED + ACCEPTED
EVERY_CLAIM = INTACT + WORK

FRESH_COPY = "Ask the sender for a fresh copy; anyone could have changed this one."
ASK_FOR_REST = "Ask the sender for the complete bundle."
ASK_SIGNER = "Do not rely on this work; take the record up with its signer."
ASK_ACTOR = "Do not rely on this work; take the action up with its actor."
LATER_BUNDLE = "Ask for a later bundle, or leave this claim out of --require."
NEW_ORDER = "This work order is over; more work needs a new one."
OBJECTED = "Read the reason. Meeting it takes a new work order, or in version 2 a new acceptance."
RIGHT_BUNDLE = "Check what you asked for, then ask the sender for the bundle of that work."


class Code(NamedTuple):
    """What all findings with one code have in common."""

    kind: Kind
    claims: tuple[Claim, ...]
    advice: str


_ALTERED = Code(Kind.ALTERED, INTACT, FRESH_COPY)
_MISSING = Code(Kind.MISSING, INTACT, ASK_FOR_REST)
_MISMATCH = Code(Kind.MISMATCH, EVERY_CLAIM, RIGHT_BUNDLE)
_CHECK_KEY = "Get the right key from its owner, not from the bundle."
_DECIDE_AGAIN = "Ask for the verification to be run and decided again."

CODES: frozendict[str, Code] = frozendict(
    {
        # The container, trust, replay, and OpenWorkProof 0.1
        "not-a-bundle": Code(
            Kind.UNSUPPORTED, INTACT, "Check that this is the file you were sent."
        ),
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
        "key-out-of-period": Code(
            Kind.UNTRUSTED, INTACT, "Check the key's period in the trust file."
        ),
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
        "rejected": Code(Kind.REJECTED, ACCEPTED, OBJECTED),
        "terminated": Code(Kind.REJECTED, ACCEPTED, NEW_ORDER),
        "frozen": Code(Kind.REJECTED, ACCEPTED, NEW_ORDER),
        "withdrawn": Code(Kind.REJECTED, ACCEPTED, OBJECTED),
        "id-mismatch": _MISMATCH,
        "work-order-mismatch": _MISMATCH,
        "commit-mismatch": _MISMATCH,
        "candidate-mismatch": _MISMATCH,
        "candidate-unknown": Code(
            Kind.UNFINISHED, EVERY_CLAIM, "Ask for a complete, later bundle."
        ),
        "replay-unavailable": Code(
            Kind.MISSING, EVERY_CLAIM, "Ask for a bundle with the source, or leave out --replay."
        ),
        "replay-failed": Code(Kind.VIOLATION, EVERY_CLAIM, ASK_SIGNER),
        # The open profile
        "level-too-weak": Code(Kind.VIOLATION, AUTHORIZED, ASK_SIGNER),
        "read-not-admitted": Code(Kind.VIOLATION, AUTHORIZED, ASK_ACTOR),
        "read-undated": Code(
            Kind.MISSING, AUTHORIZED, "Ask for a log with the times of observing and of use."
        ),
        "change-outside-roots": Code(
            Kind.VIOLATION,
            AUTHORIZED,
            "Do not merge this candidate; it changes more than was ordered.",
        ),
        "tree-invalid": Code(Kind.VIOLATION, WORK, ASK_SIGNER),
        "check-invalid": Code(Kind.VIOLATION, TESTED, ASK_SIGNER),
        "check-failed": Code(Kind.REJECTED, TESTED, NEW_ORDER),
        "check-not-run": Code(Kind.REJECTED, TESTED, NEW_ORDER),
        "control-passed": Code(
            Kind.REJECTED,
            TESTED,
            "The check passes without the work, so it shows nothing about it.",
        ),
        "check-pending": Code(
            Kind.UNFINISHED, TESTED, "Have a Verifier run the check and sign its result."
        ),
        "calls-unknown": Code(
            Kind.MISSING, AUTHORIZED, "Ask for a log that shows every call and its paths."
        ),
        "policy-unmet": Code(
            Kind.MISMATCH, AUTHORIZED + TESTED, "Run another round that meets the policy."
        ),
        "no-checks": Code(Kind.UNFINISHED, TESTED, "Leave `tested` out of --require."),
        # OpenWorkProof's packages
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
            "Ask the sender for the acceptance bundle (`owp acceptance-bundle-build`) or the "
            "ledger. `--require tested` is the most that a package of this kind can support.",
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
        # Readproof
        "readproof-malformed": _ALTERED,
        "readproof-root-wrong": _ALTERED,
        "readproof-order-wrong": _ALTERED,
        "readproof-content-wrong": _ALTERED,
        "readproof-replay-wrong": _ALTERED,
        "readproof-not-replayed": Code(
            Kind.MISSING, INTACT, "Ask for a new export, once the Readproof store is repaired."
        ),
        "readproof-only": Code(
            Kind.UNFINISHED, WORK, "Pass --require intact, or ask for the bundle of the whole job."
        ),
        # Timestamps, disputes, and runs of many inputs
        "input-unreadable": Code(
            Kind.MISSING, INTACT, "Make the file readable, and verify it again."
        ),
        "timestamp-foreign": Code(Kind.ALTERED, INTACT, FRESH_COPY),
        "history-forked": Code(
            Kind.VIOLATION, WORK, "Keep both bundles; `owp-bundle diff` shows the two receipts."
        ),
        "receipt-after-close": Code(Kind.VIOLATION, WORK, ASK_SIGNER),
        # The gate and the audit
        "change-uncovered": Code(
            Kind.MISSING,
            EVERY_CLAIM,
            "Record the branch with `owp-bundle run`, `push` it, and have it reviewed.",
        ),
        "trust-in-doubt": Code(
            Kind.UNTRUSTED,
            EVERY_CLAIM,
            "Check that change to the trust file, then audit from after it or give --trust.",
        ),
        "against-unreadable": Code(
            Kind.UNSUPPORTED, INTACT, "Check the file that you gave with --against."
        ),
        "conflict-undated": Code(
            Kind.UNTRUSTED, WORK, "Ask for a timestamp on the other bundle from the key's own time."
        ),
    }
)
