"""All limits on input. Input past one of them gets the finding `limit-exceeded`. SPEC 12."""

from msgspec import Struct

from bundle_format.errors import FormatError

MIB = 1 << 20
CHUNK_BYTES = MIB
SEGMENT_BYTES = MIB
LABEL_LENGTH = 4096  # of a name in a manifest, and of the place and message of a finding
MAX_JSON_DEPTH = 256  # the ceiling for `json_depth`: the parsers recurse, and this fits any stack


class Limits(Struct, frozen=True, kw_only=True):
    """How much one input may make the verifier read and hold. A caller can change each limit."""

    members: int = 500_000  # files and folders in an archive, and parts in a manifest
    total_bytes: int = 64 * 1024 * MIB  # all members together, after decompression
    part_bytes: int = 128 * MIB  # one part that is parsed whole, or one foreign JSON file
    parsed_bytes: int = 384 * MIB  # all parts that are parsed whole, except receipts
    record_bytes: int = 4 * MIB  # one signed record
    buffer_bytes: int = 256 * MIB  # held in memory when a stream's members are out of order
    header_bytes: int = 64 * 1024  # one extended tar header
    index_bytes: int = 128 * MIB  # the names of all members together, or the index of a zip
    window_bytes: int = 128 * MIB  # memory for an xz or zstd stream; `xz -9` needs 65 MiB
    padding_bytes: int = 16 * MIB  # filler in one archive or compressed stream, read to no purpose
    wrappers: int = 4  # compression and archive layers around a bundle
    faults: int = 10_000  # of containers and their manifests, after which reading stops
    key_trial_bytes: int = 512 * MIB  # hashed to find which key signed a DSSE envelope
    json_depth: int = 64  # levels of arrays and objects
    json_values: int = 2_000_000  # in one JSON text, counted as commas and opening brackets
    findings_per_code: int = 100  # further ones count towards the verdict but are not listed

    def enforce(self, name: str, amount: int, where: str) -> None:
        """Raise FormatError if `amount` is past the limit called `name`."""
        limit = getattr(self, name)
        if amount > limit:
            raise FormatError("limit-exceeded", where, f"past the limit {name}={limit}")


DEFAULT_LIMITS = Limits()
