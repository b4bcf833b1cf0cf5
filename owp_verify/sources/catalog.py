"""Finding out, once for any number of inputs, which work each file under `--against` is about.

A catalog only chooses the files to read for an input. Nothing in it has been verified.
"""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec import Struct

from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError, UsageError, quoted
from bundle_format.limits import Limits
from owp_verify.sources import open_bundle
from owp_verify.sources.folders import inputs_at, is_damaged_evidence

# The roles of the records that can count against another bundle.
SIGNED_ROLES = frozenset(
    {
        "receipts",
        "decision",
        "withdrawal",
        "result",
        "retraction",
        "arm-result",
        "verification-decision",
    }
)

# Only a record in canonical form counts, and that has one spelling of these members.
_WORK_ORDER = re.compile(rb'"work_order_digest":"([0-9a-f]{64})"')
_CHANGE = re.compile(rb'"change":"([0-9a-f]{64})"')
_ANY_SUBJECT = ""  # stands for all the subjects of a file that has too many to list
_MOST_SUBJECTS = 1000
_STOPS_READING = ("archive-truncated", "archive-damaged", "limit-exceeded")
_HEAD_BYTES = 64 * 1024


class OtherFile(Struct, frozen=True):
    """One bundle or record."""

    name: str  # as the caller would spell it
    path: str  # absolute, since a worker may be in another folder
    bundle_id: str


class Catalog(Struct):
    """The evidence in one file or folder that the caller named."""

    name: str
    files: list[OtherFile] = []
    by_subject: dict[str, list[int]] = {}  # positions in `files`, by work order or change id
    unreadable: dict[str, str] = {}  # the problem, by the file's name

    def about(self, subjects: Iterable[str]) -> list[OtherFile]:
        """The files with a record that names one of these work orders or changes."""
        found = {n for one in (*subjects, _ANY_SUBJECT) for n in self.by_subject.get(one, ())}
        return [self.files[position] for position in sorted(found)]


def read_catalog(top: str, limits: Limits, profile_named: Callable[[str], object]) -> Catalog:
    """Read a file, or every file in a folder. In a folder, unrelated files are passed over."""
    catalog = Catalog(top)
    for name in inputs_at(top):
        try:
            with open_bundle(name, limits) as bundle:
                if not profile_named(profile := bundle.manifest.profile):
                    problem = f"has the profile {quoted(profile)}, which this release cannot read"
                    raise FormatError("version-unsupported", "input", problem)
                _add(catalog, name, bundle)
        except FormatError as fault:
            if name == top or is_damaged_evidence(name, fault) or _looks_like_a_record(name):
                catalog.unreadable[name] = fault.message if fault.where == "input" else str(fault)
        except (UsageError, OSError) as error:
            catalog.unreadable[name] = str(error)
    if not (catalog.files or catalog.unreadable):
        catalog.unreadable[top] = "holds no bundle or signed record"
    return catalog


def _add(catalog: Catalog, name: str, bundle: Bundle) -> None:
    """List a bundle. If it cannot be read to its end, list what was read, and then raise."""
    position, subjects = len(catalog.files), set[str]()
    catalog.files.append(OtherFile(name, os.path.join(os.getcwd(), name), bundle.id))
    bundle.skim({part.role for part in bundle.manifest.parts} - SIGNED_ROLES)
    try:
        for part in bundle.manifest.parts:
            if part.role in SIGNED_ROLES and len(subjects) <= _MOST_SUBJECTS:
                subjects |= _subjects_in(part.role, bundle.read(part) or b"")
    finally:
        for subject in subjects if len(subjects) <= _MOST_SUBJECTS else [_ANY_SUBJECT]:
            catalog.by_subject.setdefault(subject, []).append(position)
    for fault in bundle.finish():
        if fault.code in _STOPS_READING:
            raise fault


def _subjects_in(role: str, content: bytes) -> set[str]:
    """The work orders that a part names, and the change that it can affect in another job."""
    found = set(_WORK_ORDER.findall(content))
    # Many jobs can make one change, and an acceptance that supersedes nothing affects no other.
    is_plain_acceptance = b'"decision":"accepted"' in content and b'"supersedes":[]' in content
    if role in ("decision", "withdrawal") and not is_plain_acceptance:
        found.update(_CHANGE.findall(content))
    return set(map(bytes.decode, found))


def _looks_like_a_record(path: str) -> bool:
    """Whether a file holds a signed record or bundles, or is named `.json` and holds no JSON."""
    with suppress(IsADirectoryError), open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
        is_misnamed = path.endswith(".json") and not re.search(rb"[{\[]", head.lstrip()[:8])
        is_archive_of_bundles = b"\0" in head and b".owp.tar" in head
        return is_misnamed or is_archive_of_bundles or b'"signer_key_id"' in head
    return False
