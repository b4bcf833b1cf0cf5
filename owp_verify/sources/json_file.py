"""Evidence that comes as one JSON file, however an editor or a shell saved it."""

import json

import msgspec
from msgspec import Raw

from bundle_format import strict_json
from bundle_format.archive.members import Intake
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError
from bundle_format.strict_json import try_decode
lazy from owp_verify.sources import package_envelope, readproof, reference_json

Members = dict[str, Raw]

_ENVELOPES = (
    *(f"openworkproof/delivery-package-envelope/{version}" for version in ("0.2", "0.3", "0.5")),
    "openworkproof-evidence-bundle/0.4",
)


def looks_like_json(head: bytes) -> bool:
    text = head.decode(json.detect_encoding(head), errors="replace")
    return text.lstrip()[:1] == "{" or text.isspace()


def read(content: bytes, intake: Intake) -> Bundle:
    strict_json.limit_values(content, "input", intake.limits)
    try:
        raw = content.decode(json.detect_encoding(content)).encode()
        raw = msgspec.json.format(raw, indent=-1)  # every later pass is over fewer bytes
        members = msgspec.json.decode(raw, type=Members)
    except (msgspec.DecodeError, UnicodeError) as error:
        code = "archive-truncated" if "truncated" in str(error) else "json-invalid"
        raise FormatError(code, "input", f"is not a whole JSON object: {error}") from None
    if "_type" in members or "payloadType" in members:
        return readproof.read(raw, members, intake)
    version = text_of(members, "schema_version")
    if version == "openworkproof/evidence-bundle/v0.1":
        return reference_json.read(raw, members, intake)
    if version in _ENVELOPES:
        return package_envelope.read(raw, intake)
    if version.startswith("openworkproof-") and "files" not in members:
        problem = f"is a single {version[:80]!r} object; give the package's folder or the ledger"
        raise FormatError("not-a-bundle", "input", problem)
    if version.startswith("openworkproof"):
        raise FormatError("version-unsupported", "input", f"has the schema {version[:80]!r}")
    raise FormatError("not-a-bundle", "input", "is JSON, but not evidence in a known form")


def text_of(members: Members, name: str) -> str:
    return try_decode(bytes(members.get(name, b"")), str) or ""
