"""A work order before it is signed, and the TOML file in which people edit it."""

from owp_verify.producer.orders.draft import (
    CheckDraft,
    ControlDraft,
    DocumentDraft,
    OrderDraft,
    PartyDraft,
    QuotaDraft,
    SlotDraft,
    draft_order,
)
from owp_verify.producer.orders.reading import read_order_file
from owp_verify.producer.orders.writing import write_order_file

__all__ = [
    "CheckDraft",
    "ControlDraft",
    "DocumentDraft",
    "OrderDraft",
    "PartyDraft",
    "QuotaDraft",
    "SlotDraft",
    "draft_order",
    "read_order_file",
    "write_order_file",
]
