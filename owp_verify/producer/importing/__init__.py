"""Turns an unsigned log into receipts at the level `imported`."""

from owp_verify.producer.importing.receipts import Imported, import_log
from owp_verify.producer.importing.staging import LogReading

__all__ = ["Imported", "LogReading", "import_log"]
