"""What a job keeps of its workspace from the start, because the work may change or remove it."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct, msgpack, structs

from bundle_format.archive.members import Member
from bundle_format.wire.open_v2 import Content
from owp_verify.checkout.settings import Settings
from owp_verify.producer.job import Contents
from owp_verify.producer.job.job_folder import JobFolder
from owp_verify.producer.job.location import EXCLUDES_SETTING

_ROLE = "kept"  # no bundle has this role
_SETTING = "kept-objects"


class _Saved(Struct):
    settings: Settings | None = None
    trees: dict[str, bytes] = {}
    contents: dict[str, Content] = {}
    filters: list[str] = []


class Kept:
    """Objects that git lacks, and its settings as they were, so that no later one hides a file."""

    def __init__(self) -> None:
        self.excludes: bytes | None = None  # the ignore rules from outside the tree
        self.settings: Settings | None = None
        self.filters: list[str] = []  # that are configured to change what git stores
        self.trees: dict[str, bytes] = {}
        self.contents: dict[str, Content] = {}
        self.blobs: dict[str, Member] = {}  # by git id; in a job of version 1, by path

    @classmethod
    def of(cls, job: JobFolder) -> Self:
        """Read what a job has kept. The job has to stay open."""
        kept = cls()
        with job.snapshot():
            raw = job.store.setting(_SETTING)
            saved = msgpack.decode(raw, type=_Saved) if raw else _Saved()
            kept.settings, kept.trees, kept.contents, kept.filters = structs.astuple(saved)
            kept.excludes = job.store.setting(EXCLUDES_SETTING)
            kept.blobs = {part.name: part for part in job.store.parts(_ROLE)}
        return kept

    def save(self, job: JobFolder) -> None:
        """Store everything but the blobs in a job."""
        if self.excludes is not None:
            job.store.set(EXCLUDES_SETTING, self.excludes)
        saved = _Saved(self.settings, self.trees, self.contents, self.filters)
        job.store.set(_SETTING, msgpack.encode(saved))


def keep_blob(job: JobFolder, git_id: str, chunks: Iterable[bytes]) -> None:
    """Store a file's content in a job, for a control and for the bundle's view of the change."""
    job.add_part(Contents(_ROLE, git_id, chunks))
