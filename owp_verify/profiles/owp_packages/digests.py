"""The digests and content-derived ids of versions 0.3 and 0.5."""

from collections.abc import Collection

import msgspec

from bundle_format.signatures.signing import Signed
from owp_verify.profiles.owp_history.digests import domain_digest


def payload_digest(name: str, payload: object) -> str:
    """Return the digest of a payload in the domain `openworkproof/NAME`: SPEC 8's `DP`."""
    return domain_digest(name, payload=payload)


def members_of(record: msgspec.Struct, *, without: Collection[str]) -> dict[str, object]:
    """Return a record as plain JSON values, except for the members named in `without`."""
    members: dict[str, object] = msgspec.to_builtins(record)
    return {name: value for name, value in members.items() if name not in without}


def has_derived_id(record: msgspec.Struct, id_member: str, name: str) -> bool:
    """Whether a record's id is the digest of its members, except the id and signature members."""
    content = members_of(record, without=(id_member, *Signed.__struct_fields__))
    return bool(getattr(record, id_member) == payload_digest(name, content))
