"""Readers for the stores of an agent's history. docs/ledgers.md says how to add one."""

from owp_verify.producer.ledgers.protocol import (
    Call,
    EndOfLog,
    File,
    Ledger,
    Outcome,
    Record,
    Result,
    SignedObject,
    Skipped,
    Source,
)
from owp_verify.producer.ledgers.text.lines import TextFile

__all__ = [
    "Call",
    "EndOfLog",
    "File",
    "Ledger",
    "Outcome",
    "Record",
    "Result",
    "SignedObject",
    "Skipped",
    "Source",
    "TextFile",
]
