"""Reads signed objects from a JSON Lines file, or from a folder of JSON and JSON Lines files."""

import os
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from msgspec import structs

from bundle_format.archive.members import is_litter
from bundle_format.errors import FormatError, UsageError
from owp_verify.producer.ledgers.protocol import Record, SignedObject, Source
from owp_verify.producer.ledgers.text.json_text import json_texts, parse
from owp_verify.producer.ledgers.text.lines import TextFile, head_of
from owp_verify.sources import is_one_input
from owp_verify.sources.signed_objects import read_header

SIGNED = True
# Files that the objects cite. They may be JSON too, but are no signed objects.
_CITED_FOLDERS = {"evidence", "base", "candidate", "changes", "object", "source"}
_CITED_FILES = {"base.tree.json", "candidate.tree.json", "candidate-manifest.json"}
_FILES_LOOKED_AT = 20


def recognises(source: Source) -> bool:
    """Look for a file that starts with a signed object."""
    if os.path.isdir(source.location):
        if is_one_input(source.location):
            return False
    elif not _is_json(source.head):
        return False
    return any(map(_starts_signed, islice(_files(source), _FILES_LOOKED_AT)))


def records(source: Source) -> Iterator[Record]:
    """Yield each JSON value of each file."""
    for file in _files(source):
        for number, text in json_texts(file):
            if text.rstrip()[-1] != "}":
                parse(file, number, text)  # names the cause
            yield SignedObject(text.rstrip().encode(), f"{file.name} line {number}")


def _files(source: Source) -> Iterator[TextFile]:
    if not os.path.isdir(source.location):
        yield TextFile(source.location, source.limits)
        return
    folders = [(source.location, "")]
    for folder, prefix in folders:
        with os.scandir(folder) as entries:
            for entry in entries:
                name = prefix + entry.name
                if entry.name[0] == "." or is_litter([entry.name]):
                    continue
                if name in _CITED_FOLDERS or name in _CITED_FILES:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append((entry.path, name + "/"))
                elif not entry.is_file(follow_symlinks=False):
                    raise UsageError(f"{name} is a link or a device, which is never followed")
                elif ".json" in entry.name.lower() or head_of(entry.path).lstrip()[:1] == "{":
                    yield TextFile(entry.path, source.limits, name)


def _is_json(head: str) -> bool:
    return head.lstrip()[:1] in ("{", "[")


def _starts_signed(file: TextFile) -> bool:
    if _is_json(head := head_of(file.path)) and head.lstrip()[0] == "{":
        file.limits = structs.replace(file.limits, part_bytes=file.limits.record_bytes)
    try:
        with closing(json_texts(file)) as texts:
            return any(read_header(text.encode()).kind() for _, text in islice(texts, 1))
    except UsageError, FormatError:
        return False
