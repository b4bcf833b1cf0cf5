"""Codes that only readproof give."""

from owp_verify.codes.code import Code

CODES: dict[str, Code] = {}
