"""Codes that only timestamps, another party's bundle or a run of many inputs give."""

from owp_verify.codes.code import ASK_SIGNER, FRESH_COPY, INTACT, WORK, Code
from owp_verify.verdict import Kind

CODES = {
    "input-unreadable": Code(Kind.MISSING, INTACT, "Make the file readable, and verify it again."),
    "timestamp-foreign": Code(Kind.ALTERED, INTACT, FRESH_COPY),
    "history-forked": Code(
        Kind.VIOLATION, WORK, "Keep both bundles; `owp-bundle diff` shows the two receipts."
    ),
    "receipt-after-close": Code(Kind.VIOLATION, WORK, ASK_SIGNER),
    "conflict-undated": Code(
        Kind.UNTRUSTED, WORK, "Ask for a timestamp on the other bundle from the key's own time."
    ),
}
