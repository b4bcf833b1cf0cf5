"""The manifest: a bundle's unsigned index, whose SHA-256 is the bundle id."""

from typing import Annotated, Final, Literal

import msgspec
from msgspec import Meta

from bundle_format import strict_json
from bundle_format.errors import FormatError, quoted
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
    """One file of a bundle. Its role tells the profile what the file is."""

    role: Label
    name: Label
    sha256: Digest
    size: Count


class Damage(Wire):
    """A fault in the archive or package that the parts came from. It can only worsen a verdict."""

    code: Annotated[str, Meta(pattern=f"^({'|'.join(DAMAGE_CODES)})$(?!\\n)")]
    where: Label
    message: Label


class Manifest(Wire):
    """Lists a bundle's parts, in the order in which a verifier reads them."""

    format: Literal["owp-bundle/1"]
    profile: Label
    parts: list[Part]
    damage: list[Damage]


class _Version(msgspec.Struct):
    format: str


def parse_manifest(raw: bytes, limits: Limits) -> Manifest:
    """Decode a manifest, which must be in its canonical form. Raises FormatError."""
    try:
        version = strict_json.decode(raw, _Version).format
        if version != FORMAT:
            problem = f"has the format {quoted(version)}; this release reads {FORMAT}"
            raise FormatError("version-unsupported", MANIFEST_NAME, problem)
        manifest = strict_json.decode_canonical(raw, Manifest)
    except strict_json.NotCanonical:
        strict_json.parse(raw, MANIFEST_NAME, limits)  # a repeated member has a code of its own
        problem = "is not in its RFC 8785 form"
        raise FormatError("manifest-invalid", MANIFEST_NAME, problem) from None
    except msgspec.DecodeError as error:
        raise FormatError("manifest-invalid", MANIFEST_NAME, f"cannot be read: {error}") from None
    limits.enforce("members", len(manifest.parts), MANIFEST_NAME)
    limits.enforce("faults", len(manifest.damage), MANIFEST_NAME)
    sizes = {part.sha256: part.size for part in manifest.parts}
    if any(sizes[part.sha256] != part.size for part in manifest.parts):
        raise FormatError("manifest-invalid", MANIFEST_NAME, "gives one content two sizes")
    return manifest
