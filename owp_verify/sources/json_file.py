"""Evidence that comes as one JSON file: recognise its format, and pass it to that reader."""

import codecs
import io
import json
import re

import msgspec

from bundle_format import strict_json
from bundle_format.archive.members import Intake
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError, quoted
from bundle_format.limits import CHUNK_BYTES
from bundle_format.strict_json import Members, text_member
lazy from owp_verify.sources import bare_records, package_envelope, readproof, reference_json

_ENVELOPES = (
    *(f"openworkproof/delivery-package-envelope/{version}" for version in ("0.2", "0.3", "0.5")),
    "openworkproof-evidence-bundle/0.4",
)
# A string without its closing quote, or the start of a number, a keyword or an escape.
_UNFINISHED_TOKEN = r'"(?:[^"\\]++|\\.)*+\\?|[\w.+\\-]*+'


def looks_like_json(head: bytes) -> bool:
    """Whether a file that starts with these bytes could be a JSON object."""
    text = head.decode(json.detect_encoding(head), errors="replace")
    return text.lstrip()[:1] == "{" or text.isspace()


def read(raw: bytes, intake: Intake) -> Bundle:
    """Read an evidence file or a signed record as a bundle. Raises FormatError for other JSON."""
    try:
        raw = _as_utf8(raw)
        strict_json.enforce_limits(raw, "input", intake.limits)
        raw = strict_json.without_layout(raw)  # so that each later pass reads fewer bytes
        members = strict_json.decode(raw, Members)
    except (msgspec.DecodeError, UnicodeError) as error:
        is_cut = isinstance(error, msgspec.DecodeError) and _is_cut_short(raw)
        code = "archive-truncated" if is_cut else "json-invalid"
        raise FormatError(code, "input", f"is not a whole JSON object: {error}") from None
    if "_type" in members or "payloadType" in members:
        return readproof.read(raw, members, intake)
    version = text_member(members, "schema_version")
    if version == "openworkproof/evidence-bundle/v0.1":
        return reference_json.read(raw, members, intake)
    if version in _ENVELOPES:
        return package_envelope.read(raw, intake)
    if bundle := bare_records.read(raw, members, intake):
        return bundle
    if version.startswith("openworkproof-") and "files" not in members:
        problem = f"is a single {quoted(version)} object; give the package's folder or the ledger"
        raise FormatError("not-a-bundle", "input", problem)
    if version.startswith("openworkproof"):
        raise FormatError("version-unsupported", "input", f"has the schema {quoted(version)}")
    raise FormatError("not-a-bundle", "input", "is JSON, but not evidence in a known form")


def _as_utf8(raw: bytes) -> bytes:
    """Convert JSON from any encoding that `json` accepts; PowerShell saves UTF-16, for example.

    This goes chunk by chunk: as one Python string, a text with a single emoji takes four bytes
    for each character.
    """
    decoder = codecs.getincrementaldecoder(json.detect_encoding(raw))()
    converted = io.BytesIO()
    for start in range(0, len(raw), CHUNK_BYTES):
        converted.write(decoder.decode(raw[start : start + CHUNK_BYTES]).encode())
    unfinished_character, _ = decoder.getstate()
    if unfinished_character:
        raise FormatError("archive-truncated", "input", "is cut short within a character")
    return converted.getvalue()


def _is_cut_short(raw: bytes) -> bool:
    """Whether invalid JSON is valid up to its last token, so that only its end is missing."""
    text = raw.lstrip().decode("latin-1")  # one byte for each character; only the syntax matters
    try:
        json.JSONDecoder(parse_int=len).raw_decode(text)
    except json.JSONDecodeError as error:
        return re.compile(_UNFINISHED_TOKEN).fullmatch(text, error.pos) is not None
    return False
