"""The derived digests of versions 0.3 and 0.5."""

from collections.abc import Collection

import msgspec

from bundle_format.signatures.signing import Signed
from owp_verify.profiles.owp_history.digests import derived


def payload_digest(name: str, payload: object) -> str:
    return derived(name, payload=payload)


def members_of(record: msgspec.Struct, *, without: Collection[str]) -> dict[str, object]:
    members: dict[str, object] = msgspec.to_builtins(record)
    return {name: value for name, value in members.items() if name not in without}


def has_derived_id(record: msgspec.Struct, id_member: str, name: str) -> bool:
    """An id is the digest of its object without itself and without the signature's members."""
    content = members_of(record, without=(id_member, *Signed.__struct_fields__))
    return bool(getattr(record, id_member) == payload_digest(name, content))
