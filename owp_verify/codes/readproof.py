"""Codes that only Readproof evidence gives."""

from owp_verify.codes.code import FRESH_COPY, INTACT, WORK, Code
from owp_verify.verdict import Kind

_ALTERED = Code(Kind.ALTERED, INTACT, FRESH_COPY)

CODES = {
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
}
