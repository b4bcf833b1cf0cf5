"""The manifest: a bundle's unsigned index, whose SHA-256 is the bundle id."""

from typing import Annotated, Final, Literal

import msgspec
from msgspec import Meta

from bundle_format import strict_json
from bundle_format.errors import FormatError
from bundle_format.limits import LABEL_LENGTH, Limits
from bundle_format.values import Count, Digest, Wire

FORMAT: Final = "owp-bundle/1"
MANIFEST_NAME = "manifest.json"
BLOB_FOLDER = "blobs/sha256/"
FORMAT_MARK = b'"owp-bundle/'

Label = Annotated[str, Meta(max_length=LABEL_LENGTH)]
DAMAGE_CODES = (
    "archive-ambiguous",
    "archive-damaged",
    "archive-truncated",
    "duplicate-key",
    "manifest-invalid",
    "member-unlisted",
    "part-altered",
    "part-missing",
)


class Part(Wire):
    role: Label
    name: Label
    sha256: Digest
    size: Count


class Damage(Wire):
    """A fault in the wrapper that the parts were packed from. It can only worsen a verdict."""

    code: Annotated[str, Meta(pattern=f"^({'|'.join(DAMAGE_CODES)})$(?!\\n)")]
    where: Label
    message: Label


class Manifest(Wire):
    format: Literal["owp-bundle/1"]
    profile: Label
    parts: list[Part]
    damage: list[Damage]


class _Version(msgspec.Struct):
    format: str


def parse_manifest(raw: bytes, limits: Limits) -> Manifest:
    try:
        version = msgspec.json.decode(raw, type=_Version).format
        if version != FORMAT:
            problem = f"has the format {version[:40]!r}; this release reads {FORMAT}"
            raise FormatError("version-unsupported", MANIFEST_NAME, problem)
        manifest = msgspec.json.decode(raw, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise FormatError("manifest-invalid", MANIFEST_NAME, f"cannot be read: {error}") from None
    limits.enforce("members", len(manifest.parts), MANIFEST_NAME)
    limits.enforce("faults", len(manifest.damage), MANIFEST_NAME)
    if strict_json.encode(manifest) != raw:
        strict_json.parse(raw, MANIFEST_NAME, limits)
        raise FormatError("manifest-invalid", MANIFEST_NAME, "is not in its RFC 8785 form")
    sizes = {part.sha256: part.size for part in manifest.parts}
    if any(sizes[part.sha256] != part.size for part in manifest.parts):
        raise FormatError("manifest-invalid", MANIFEST_NAME, "gives one content two sizes")
    return manifest
