"""Drafts a work order from what a log shows."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bundle_format.errors import UsageError
from owp_verify.git.repository import is_repository
from owp_verify.producer import secrets
from owp_verify.producer.importing.staging import LogReading, Progress, staged
from owp_verify.producer.orders import OrderDraft, draft_order
from owp_verify.replay.roots import WHOLE_TREE, covers

_MOST_ITEMS = 256  # in a list of a work order
_LEFT_OUT_LISTED = 20


class Drafted(NamedTuple):
    """A drafted work order, with what the user should be told about it."""

    order: OrderDraft
    calls: int
    left_out: list[str]  # the first few paths that only a person should allow


def draft_from_log(
    reading: LogReading,
    workspace: str,
    keys: str,
    *,
    base: str | None,
    objective: str | None = None,
    checks: Sequence[str] = (),
    show: Progress = lambda done, total: None,
) -> Drafted:
    """Draft a work order that allows the log's tools, and the top folders in which they wrote."""
    if base is None and is_repository(Path(workspace)):
        raise UsageError("say with --base which revision the logged work started from")
    order = draft_order(workspace, keys, objective or "", checks, level="imported", base=base)
    tools, roots, calls = set[str](), set[str](), 0
    left_out: dict[str, None] = {}
    with staged(reading, order.workspace, show) as stage:
        for call, _ in stage.calls():
            calls += 1
            if call.was_blocked:
                continue
            tools.add(call.tool)
            roots.update(path.partition("/")[0] for path in filter(_is_below_top, call.writes))
            if len(left_out) < _LEFT_OUT_LISTED:
                left_out.update(dict.fromkeys(_outside(call.reads, call.writes)))
        order.objective = objective or f"The work logged in {stage.logs[0].end.name}"
    if max(len(tools), len(roots)) > _MOST_ITEMS:
        raise UsageError(
            f"the log has over {_MOST_ITEMS} tools or top folders; write the work order with "
            "`owp-bundle order` and patterns"
        )
    # A name with a star would be a pattern, which allows more than the log shows.
    order.tools = sorted({secrets.mask_text(tool) for tool in tools if "*" not in tool})
    order.write_roots = sorted(set(map(secrets.mask_text, roots)))
    return Drafted(order, calls, list(map(secrets.mask_text, left_out))[:_LEFT_OUT_LISTED])


def _is_below_top(path: str) -> bool:
    return path != WHOLE_TREE and covers([WHOLE_TREE], path)


def _outside(reads: list[str], writes: list[str]) -> Iterator[str]:
    yield from (f"reads {path}" for path in reads if not covers([WHOLE_TREE], path))
    yield from (f"writes {path}" for path in writes if not _is_below_top(path))
