"""The state of a piece of work, rebuilt from the ledger. The folder is only compared with it."""

import os
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

import msgspec

from bundle_format.errors import UsageError
from bundle_format.files import PathName, chunks_of
from bundle_format.strict_json import encode, try_decode
from bundle_format.wire import open_receipts as wire
from owp_verify.producer import secrets
from owp_verify.producer.job import Job
from owp_verify.producer.worker import folder as layout


class Source(msgspec.Struct):
    """One file that was handed over, and where it came from."""

    slot: str
    path: str  # in the worker's folder
    source: str
    sha256: str


class Handover(msgspec.Struct):
    """One piece of work that was handed to a worker, as the ledger has it."""

    call: int
    grant: str
    state: str = "prepared"  # then succeeded, failed or blocked
    reason: str | None = None
    task_sha256: str | None = None
    context: list[Source] = []
    evidence: list[wire.Evidence] = []
    used: wire.Usage | None = None
    drift: list[str] = []  # how the folder differs from the ledger
    breaches: list[str] = []  # only from `accept`: what the worker used beyond its grant


def handovers(job: Job, first: int = 1) -> Iterator[Handover]:
    """Yield every piece of work from receipt `first` on, the finished ones first."""
    unfinished: dict[int, tuple[Handover, Counter[str]]] = {}
    for receipt in job.receipts(first):
        if isinstance(receipt, wire.Called):
            if receipt.request.tool == layout.TOOL and not receipt.denial:
                started = Handover(receipt.sequence, receipt.request.grant)
                unfinished[receipt.sequence] = started, Counter()
        elif isinstance(receipt, wire.DocumentRead):
            if receipt.call in unfinished and not receipt.denial:
                _note_read(*unfinished[receipt.call], receipt)
        elif isinstance(receipt, wire.Finished) and receipt.call in unfinished:
            work, _ = unfinished.pop(receipt.call)
            work.state, work.reason = receipt.status, receipt.reason
            work.evidence, work.used = receipt.evidence, receipt.used
            yield work
    yield from (work for work, _ in unfinished.values())


def inspect(job: Job, folder: PathName) -> Handover:
    """Return what the ledger says of the work in `folder`, and how the folder differs from it."""
    return inspect_task(job, Path(folder))[0]


def inspect_task(job: Job, folder: Path) -> tuple[Handover, layout.Task]:
    """Do as `inspect` does, and also return the task, which must be the recorded one."""
    raw = layout.read_small(folder, layout.TASK)
    foreign = UsageError(f"{folder / layout.TASK} was changed, or is not a task of this job")
    if (task := try_decode(raw, layout.Task)) is None:
        raise foreign
    work = next((found for found in handovers(job, task.call) if found.call == task.call), None)
    if work is None or work.task_sha256 != sha256(raw).hexdigest():
        raise foreign
    work.drift = list(_drift(work, folder))
    return work, task


def _note_read(work: Handover, counts: Counter[str], read: wire.DocumentRead) -> None:
    if read.slot and read.path:
        counts[read.slot] += 1
        path = layout.context_name(read.slot, counts[read.slot], read.path)
        work.context.append(Source(read.slot, path, read.path, read.sha256))
    elif read.name == layout.TASK_DOCUMENT:
        work.task_sha256 = read.sha256


def _drift(work: Handover, folder: Path) -> Iterator[str]:
    expected = {item.path: item.sha256 for item in work.context}
    for parent, _, names in os.walk(folder / layout.CONTEXT):
        for name in sorted(names):
            path = Path(parent, name).relative_to(folder).as_posix()
            if path not in expected and name not in (".DS_Store", "Thumbs.db"):
                yield f"{path} was not handed over"
    expected |= {f.name: f.sha256 for f in work.evidence if f.name.startswith(f"{layout.OUTPUT}/")}
    for path, digest in expected.items():
        try:
            if _digest_as_recorded(folder, path) != digest:
                yield f"{path} was changed"
        except UsageError as error:
            yield str(error)


def _digest_as_recorded(folder: Path, path: str) -> str:
    if path == layout.RESULT:
        chunks = iter([encode(layout.read_result(folder))])
    else:
        chunks = chunks_of(layout.open_inside(folder, path))
    hasher = sha256()
    for chunk in chunks if path.startswith(layout.CONTEXT) else secrets.mask_stream(chunks):
        hasher.update(chunk)
    return hasher.hexdigest()
