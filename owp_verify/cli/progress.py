"""A progress bar on standard error, for a run that lasts and a person who watches it."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

lazy from rich import progress as bars
lazy from rich.console import Console

from owp_verify.reports.escaping import escape

_QUIET_SECONDS = 0.5


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yield `show(done, total=None)`, which is cheap enough to call for every record.

    Nothing appears in a short run, or where standard error is not a terminal.
    """
    due = time.monotonic() + _QUIET_SECONDS if sys.stderr.isatty() else float("inf")
    update: Callable[[int, int | None], None] | None = None
    usual_total = total

    with ExitStack() as shown:

        def show(done: int, total: int | None = None) -> None:
            nonlocal due, update
            if (now := time.monotonic()) >= due:
                due = now + 0.1
                update = update or shown.enter_context(_bar(label))
                update(done, total or usual_total)

        yield show


@contextmanager
def _bar(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """Draw the bar until the block ends, and yield a function that updates it."""
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(text_format_no_percentage="{task.completed:,}"),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(escape(label), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
