"""Reading a work order's TOML file."""

import os
from pathlib import Path

import msgspec

from bundle_format.errors import UsageError
from bundle_format.files import PathName
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.toml_files import BadValue, Mistake, Mistakes, read_toml
from bundle_format.values import to_base64url
from owp_verify.producer.orders.draft import OrderDraft
from owp_verify.producer.orders.terms import mistakes_in
from owp_verify.trust.trust_file import read_key


def read_order_file(path: PathName) -> OrderDraft:
    """Read a work order as a draft. The paths of its workspace and keys start at its own folder.

    If it cannot be read as one, raises UsageError with all of its mistakes.
    """
    path = Path(path)
    try:
        table = read_toml(path, "work order", DEFAULT_LIMITS.record_bytes)
    except UsageError as error:
        if isinstance(error.__cause__, FileNotFoundError):
            raise UsageError(f"{error}; `owp-bundle order` writes one") from None
        raise
    if isinstance(workspace := table.get("workspace"), str):
        table["workspace"] = str(path.parent / os.path.expanduser(workspace))

    def public_key(given: object) -> str:
        if (key := read_key(str(given), path.parent)[1]) is None:
            raise BadValue("is only a key id")
        return to_base64url(key)

    try:
        draft = msgspec.convert(table, OrderDraft)
        for party in draft.parties:
            party.key = public_key(party.key)
    except (msgspec.ValidationError, BadValue) as error:
        found = mistakes_in(table, {"public-key": public_key})
        raise Mistakes(path, found or [Mistake("it", "is not valid", str(error))]) from None
    return draft
