"""The protocol's derived digests."""

from bundle_format.strict_json import digest_of


def derived(name: str, /, **members: object) -> str:
    return digest_of({"domain": f"openworkproof/{name}", **members})


def is_sorted(names: list[str]) -> bool:
    """Strictly ascending, hence without repeats. All such names are ASCII."""
    return names == sorted(set(names))
