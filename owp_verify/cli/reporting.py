"""One run over any number of inputs, written in any number of formats."""

import os
import shlex
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from io import StringIO
from typing import TYPE_CHECKING

from msgspec import structs

from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS
from owp_verify.cli.inputs import STANDARD_INPUT, expand, protect, source_of
from owp_verify.cli.progress import progress
from owp_verify.cli.running import wants_colour
from owp_verify.cli.verify import Format
from owp_verify.demands import Demands, Input, Options, count_inputs, read_demands
from owp_verify.reports.documents import Document, Run
from owp_verify.verdict import Report, Verdict, worst
from owp_verify.verify import verify_input, verify_listed, verify_many

if TYPE_CHECKING:
    from owp_verify.reports.html import Observation

Target = tuple[Format, str | None]  # a file, or None for standard output
Judged = tuple[Report, "Observation | None"]

_FLAGS = {"keys": "key", "bundle_id": "id", "work_order": "work-order"}


def parse_targets(given: Iterable[str] | None) -> list[Target]:
    targets: list[Target] = []
    for each in given or ():
        name, _, path = each.partition("=")
        if not path or name.strip().lower() not in set(Format):
            formats = ", ".join(Format)
            raise UsageError(f"--also takes FORMAT=FILE, where FORMAT is one of {formats}")
        targets.append((Format(name.strip().lower()), path))
    return targets


def report_on(paths: list[str], options: Options, targets: list[Target], *, full: bool) -> Verdict:
    count_inputs([source_of(path) for path in paths])
    inputs = expand(paths, options)
    protect(inputs, options, [path for _, path in targets])
    sources, forms = [source_of(path) for path in inputs], {form for form, _ in targets}
    run = Run(
        count=len(inputs),
        command_for=lambda name: shlex.join(["owp-verify", as_argument(name), *words_of(options)]),
        is_brief=not full and (len(inputs) > 1 or inputs != paths),
    )
    judged: Iterable[Judged]
    if forms.isdisjoint([Format.HTML, Format.IN_TOTO]):
        reports = verify_many(sources, **options)
        judged = ((report, None) for report in reports)
    elif options.get("scheduler"):
        raise UsageError("html and in-toto reports are made on this machine; leave out --scheduler")
    else:
        run.demands = demands = read_demands(**options)
        judged = (judge(each, demands, targets, is_alone=run.count == 1) for each in sources)
    return write(judged, run, targets)


def judge(
    source: Input,
    demands: Demands,
    targets: Sequence[Target],
    *,
    is_alone: bool = True,
    name: str | None = None,
) -> Judged:
    seen, verify = observation_for(targets), verify_input if is_alone else verify_listed
    return verify(source, demands, seen.begin if seen else None, name=name), seen


def observation_for(targets: Sequence[Target]) -> "Observation | None":
    if all(form is not Format.HTML for form, _ in targets):
        return None
    from owp_verify.reports.html import Observation

    return Observation()


def write(judged: Iterable[Judged], run: Run, targets: Sequence[Target]) -> Verdict:
    verdicts: list[Verdict] = []
    with ExitStack() as stack:
        screen = sys.stdout
        if run.count > 1 and sys.stdout.isatty() and sys.stderr.isatty():
            # The lines wait for the progress bar to leave the terminal.
            screen = held = StringIO()
            stack.callback(lambda: sys.stdout.write(held.getvalue()))
        # Appending first finds a file that cannot be written, before any is emptied.
        for path in filter(None, (path for _, path in targets)):
            stack.enter_context(open(path, "a"))
        outputs = [
            (
                Document(form, run) if path else _for_screen(form, run),
                stack.enter_context(open(path, "w", encoding="utf-8")) if path else screen,
            )
            for form, path in targets
        ]
        with progress("Verifying", run.count) as show:
            for report, seen in judged:
                verdicts.append(report.verdict)
                for document, file in outputs:
                    file.write(document.add(report, seen))
                if len(verdicts) < run.count:
                    show(len(verdicts))
        for document, file in outputs:
            file.write(document.end())
    return worst(verdicts)


def _for_screen(form: Format, run: Run) -> Document:
    columns = 0
    with suppress(OSError):  # it is no terminal
        columns = os.get_terminal_size(sys.stdout.fileno()).columns
    return Document(form, run, colour=wants_colour(), columns=columns)


def as_argument(path: str) -> str:
    return f"./{path}" if path.startswith("-") and path != STANDARD_INPUT else path


def words_of(options: Options) -> list[str]:
    """The command-line options that a verdict depends on."""
    words = ["--replay"] if options.get("replay") else []
    for name, given in options.items():
        if name != "scheduler" and isinstance(given, str | list):
            for value in [given] if isinstance(given, str) else given:
                words += [f"--{_FLAGS.get(name, name)}", value]
    for name, amount in structs.asdict(options.get("limits", DEFAULT_LIMITS)).items():
        if amount != getattr(DEFAULT_LIMITS, name):
            words += ["--limit", f"{name}={amount}"]
    return words
