"""Codes that only packages give."""

from owp_verify.codes.code import Code

CODES: dict[str, Code] = {}
