"""Making a worker's folder, whole or not at all."""

import codecs
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec

from bundle_format.errors import UsageError
from bundle_format.files import PathName, chunks_of, open_regular
from bundle_format.wire.open_order import Slot
from owp_verify.producer.clients.tool_paths import ToolPaths
from owp_verify.producer.job.files import draft_beside
from owp_verify.producer.live.admission import Admission, refusal_text
from owp_verify.producer.paths import resolved_path
from owp_verify.producer.worker import folder as layout
from owp_verify.producer.worker.handover import Handover, inspect


class Denied(UsageError):
    """The grant or a slot does not allow the hand-over. The job has recorded the denial."""


class _Copy(NamedTuple):
    source: str
    item: layout.Item


def prepare(
    admission: Admission, folder: PathName, goal: str, context: Mapping[str, Sequence[PathName]]
) -> Handover:
    """Make `folder`, with the task and a copy of the files that `context` names for each slot."""
    target = Path(folder).absolute()
    if not goal.strip() or not goal.replace("\n", "").replace("\t", "").isprintable():
        raise UsageError("the goal is empty, or holds control characters")
    if os.path.lexists(target) and (not target.is_dir() or any(target.iterdir())):
        raise UsageError(f"{folder} exists and is not an empty folder; choose another")
    if refusal := admission.trespass(admission.resolve(ToolPaths([], [str(target)]), ".")):
        raise UsageError(refusal)
    target = target.resolve()
    with draft_beside(target) as draft:
        (draft / layout.OUTPUT).mkdir(parents=True)
        copies = _copy_context(admission, draft, context)
        with admission.job.batch():
            refusal = _record(admission, draft, goal, copies)
        if refusal:
            raise Denied(refusal)
        os.replace(draft, target)
    return inspect(admission.job, target)


def _copy_context(
    admission: Admission, draft: Path, context: Mapping[str, Sequence[PathName]]
) -> list[_Copy]:
    slots, copies, counts = admission.job.terms.slots, [], Counter[str]()
    for name, sources in context.items():
        if name not in slots:
            known = ", ".join(slots) or "none"
            raise UsageError(f"the work order has no slot {name}; its [[slots]] are: {known}")
        for given in sources:
            source = _source_path(admission, given)
            counts[name] += 1
            path = layout.context_name(name, counts[name], source)
            digest, size = _copy(admission.on_disk(source), draft / path, slots[name])
            copies.append(
                _Copy(source, layout.Item(slot=name, path=path, sha256=digest, size=size))
            )
    return copies


def _source_path(admission: Admission, given: PathName) -> str:
    source = resolved_path(os.fspath(given), os.getcwd(), admission.workspace)
    path = Path(given).expanduser().absolute()
    for step in (path, *path.parents):
        if step != path and os.path.realpath(step) == admission.workspace:
            break
        if step.is_symlink():
            raise UsageError(f"{step} is a link; name the file itself")
    if refusal := admission.trespass(ToolPaths([source], [])):
        raise UsageError(refusal)
    return source


def _copy(source: str, copy: Path, slot: Slot) -> tuple[str, int]:
    """Copy a file, and return the digest and size of the bytes that were read.

    What is too large for the slot is only hashed, since it will be denied.
    """
    if (file := open_regular(source)) is None:
        raise UsageError(f"{source} is missing, or is not a regular file")
    hasher, size, text = sha256(), 0, codecs.getincrementaldecoder("utf-8")()
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        with copy.open("xb") as output:
            for chunk in chunks_of(file):
                hasher.update(chunk)
                size += len(chunk)
                if slot.text:
                    text.decode(chunk)
                if size <= slot.max_bytes:
                    output.write(chunk)
            text.decode(b"", final=True)
    except UnicodeDecodeError:
        raise UsageError(f"{source} is not UTF-8, and the slot {slot.name} takes text") from None
    copy.chmod(0o444)
    return hasher.hexdigest(), size


def _record(admission: Admission, draft: Path, goal: str, copies: list[_Copy]) -> str | None:
    """Write the task, and record the call and each file. Return the reason for any denial."""
    job, items = admission.job, [copy.item for copy in copies]
    arguments = {"goal": goal, "context": msgspec.to_builtins(items)}
    call, refusal = admission.admit(layout.TOOL, arguments, ToolPaths([], []), ".")
    if refusal:
        return refusal
    task = layout.Task(
        id=os.urandom(16).hex(),
        call=call,
        goal=goal,
        context=items,
        tools=list(job.state.grants[admission.grant_id].tools),
        forbidden_tools=job.order.approval_tools,
    )
    raw = msgspec.json.format(msgspec.json.encode(task)) + b"\n"
    (draft / layout.TASK).write_bytes(raw)
    for source, item in copies:
        content = (item.sha256, item.size)
        answer = job.record_read(
            source, content, path=source, grant=admission.grant_id, call=call, slot=item.slot
        )
        if not answer:
            refusal = refusal_text(answer)
            break
    name = layout.TASK_DOCUMENT
    refusal = refusal or admission.use_document(name, raw, alias=name, path=None, call=call)
    if refusal:
        job.record_outcome(call, "blocked", reason=f"nothing was handed over: {refusal}")
    return refusal
