"""Reading a package from the single JSON file in which OpenWorkProof publishes samples."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from bundle_format.archive.members import Intake, Member, Names, in_memory
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError
from bundle_format.strict_json import decode
from owp_verify.sources import package
from owp_verify.sources.package_layers import DELIVERY, layer_of
from owp_verify.sources.repeats import note_repeated_member

_Path = Annotated[str, Meta(max_length=4096)]


class _File(Struct):
    path: _Path
    payload_b64: bytes
    sha256: str | None = None


class _Envelope(Struct):
    files: list[_File] | dict[_Path, bytes]


def read(raw: bytes, intake: Intake) -> Bundle:
    """Return the bundle for the envelope's files. Its other members are ignored."""
    try:
        listed = decode(raw, _Envelope).files
    except msgspec.DecodeError as error:
        raise FormatError("archive-damaged", "input", f"is malformed: {error}") from None
    note_repeated_member(raw, "input", intake)
    if isinstance(listed, dict):
        listed = [_File(path, content) for path, content in listed.items()]
    names = Names(intake)
    files: dict[str, Member] = {}
    for file in listed:
        intake.count(file.path, len(file.payload_b64))
        if name := names.admit(file.path):
            files[name] = in_memory(name, file.payload_b64)
            if file.sha256 not in (None, files[name].digest()):
                problem = "does not have the digest that the envelope lists for it"
                intake.add_fault("part-altered", name, problem)
    names.finish()
    return package.read(files, layer_of(files.__contains__) or DELIVERY, intake)
