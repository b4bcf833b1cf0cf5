"""Every limit on input, in one place. Input past one is `limit-exceeded`, never a guess."""

from msgspec import Struct

from bundle_format.errors import FormatError

MIB = 1 << 20
CHUNK_BYTES = MIB
SEGMENT_BYTES = MIB
LABEL_LENGTH = 4096  # of a name in a manifest, and of the place and message of a finding


class Limits(Struct, frozen=True, kw_only=True):
    """What one input may cost. A caller can raise any of them."""

    members: int = 500_000  # files and folders in an archive, and parts in a manifest
    total_bytes: int = 64 * 1024 * MIB  # all members together, after decompression
    part_bytes: int = 128 * MIB  # one part that is parsed whole, or one foreign JSON file
    parsed_bytes: int = 384 * MIB  # all that is parsed whole together, but for receipts
    record_bytes: int = 4 * MIB  # one signed record
    buffer_bytes: int = 256 * MIB  # held from a stream that comes out of order
    header_bytes: int = 64 * 1024  # one extended tar header
    index_bytes: int = 128 * MIB  # the names of all members together, or the index of a zip
    window_bytes: int = 128 * MIB  # memory that an xz stream asks for; `xz -9` needs 65 MiB
    wrappers: int = 4  # compression and archive layers around a bundle
    faults: int = 10_000  # of containers and their manifests, after which reading stops
    json_depth: int = 64
    json_values: int = 2_000_000  # in one text of free form, counted as its commas and brackets
    findings_per_code: int = 100  # further ones count towards the verdict but are not listed

    def enforce(self, name: str, amount: int, where: str) -> None:
        limit = getattr(self, name)
        if amount > limit:
            raise FormatError("limit-exceeded", where, f"past the limit {name}={limit}")


DEFAULT_LIMITS = Limits()
