"""Recording a worker's result. Each file is hashed here, whatever the worker says of it."""

from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from bundle_format.errors import UsageError
from bundle_format.files import PathName, chunks_of
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.strict_json import encode
from bundle_format.wire.open_receipts import Usage
from owp_verify.producer.job import Job
from owp_verify.producer.job.job_folder import Content
from owp_verify.producer.paths import resolved_path
from owp_verify.producer.worker import folder as layout
from owp_verify.producer.worker.handover import Handover, inspect, inspect_task
from owp_verify.replay.roots import covers


def accept(job: Job, folder: PathName) -> Handover:
    """Record the result in `folder`. An invalid one raises UsageError, and can be put right.

    A valid result that admits to more than the grant allows is recorded as it is, since leaving
    it out would hide a breach. The answer's `breaches` then says what verification will find.
    """
    folder = Path(folder)
    work, task = inspect_task(job, folder)
    if work.state != "prepared":
        raise UsageError(f"{folder} has its result already: {work.state}")
    if work.drift:
        raise UsageError(f"the context is not what was handed over: {'; '.join(work.drift[:5])}")
    result = layout.read_result(folder)
    if result.task.strip().lower() != task.id:
        raise UsageError(f"{folder / layout.RESULT} is for another task than {task.id}")
    answer = job.record_outcome(
        work.call,
        result.status,
        reason=result.reason,
        evidence={layout.RESULT: encode(result), **_evidence(folder, result)},
        used=_usage(job, folder, work, result.used),
    )
    accepted = inspect(job, folder)
    accepted.breaches = [breach.message for breach in answer.breaches]
    return accepted


def _evidence(folder: Path, result: layout.Result) -> dict[str, Content]:
    files: dict[str, Content] = {}
    for exhibit in result.evidence:
        name = layout.own_path(exhibit.path)
        if not name.startswith(f"{layout.OUTPUT}/") or name.lower() == layout.RESULT:
            raise UsageError(f"the evidence {exhibit.path} is no other file under {layout.OUTPUT}/")
        if name in files:
            raise UsageError(f"the evidence {name} is listed twice")
        files[name] = _checked_chunks(folder, name, exhibit.sha256)
    return files


def _checked_chunks(folder: Path, name: str, stated: str | None) -> Iterator[bytes]:
    """Read an evidence file once, so that what is checked is what is stored.

    A fault raises UsageError, which rolls the outcome back.
    """
    hasher, size, most = sha256(), 0, DEFAULT_LIMITS.part_bytes
    for chunk in chunks_of(layout.open_inside(folder, name)):
        hasher.update(chunk)
        size += len(chunk)
        if size > most:
            raise UsageError(f"the evidence {name} has more than {most} bytes")
        yield chunk
    if stated is not None and stated.strip().lower().removeprefix("sha256:") != hasher.hexdigest():
        raise UsageError(f"the evidence {name} has the SHA-256 {hasher.hexdigest()}, not {stated}")


def _usage(job: Job, folder: Path, work: Handover, used: layout.Used) -> Usage:
    """Translate the worker's paths into the job's. Its own task and output need no permission."""
    sources = {item.path: item.source for item in work.context}
    workspace = job.required_workspace()
    reads: list[str] = []
    writes: list[str] = []
    for stated, found in ((used.reads, reads), (used.writes, writes)):
        for given in map(layout.own_path, stated):
            path = resolved_path(given, folder.absolute(), folder)
            if path.startswith("/"):
                found.append(resolved_path(path, workspace, workspace))
            elif found is reads and path in sources:
                found.append(sources[path])
            elif not (covers([layout.OUTPUT], path) or (found is reads and path == layout.TASK)):
                raise UsageError(
                    f"`used` names {given}; in its folder a worker reads its task and the files "
                    f"of its context, and writes only under {layout.OUTPUT}/"
                )
    return Usage(tools=used.tools, reads=sorted(set(reads)), writes=sorted(set(writes)))
