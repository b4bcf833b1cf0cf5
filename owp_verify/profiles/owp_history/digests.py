"""Helpers for the digests and sorted lists that OpenWorkProof's records hold."""

from bundle_format.strict_json import digest_of


def domain_digest(name: str, /, **members: object) -> str:
    """Return the digest of these members in the domain `openworkproof/NAME`: SPEC 6's `D`."""
    return digest_of({"domain": f"openworkproof/{name}", **members})


def is_sorted(names: list[str]) -> bool:
    """Whether a list is strictly ascending, and so has no repeats."""
    return names == sorted(set(names))
