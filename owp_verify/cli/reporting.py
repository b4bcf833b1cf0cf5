"""Verify any number of inputs, and write their reports in any number of formats."""

import os
import shlex
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from enum import StrEnum
from functools import partial
from io import StringIO

from msgspec import structs

from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS
from owp_verify.cli.inputs import STANDARD_INPUT, expand, protect, source_of
from owp_verify.cli.program import wants_colour
from owp_verify.cli.progress import progress
from owp_verify.cli.report_files import report_files
from owp_verify.many import judge_each, requirements_for
from owp_verify.options import Input, Options, Requirements, count_inputs
from owp_verify.pipeline import verify_input, verify_listed
from owp_verify.reports.documents import Document, Run
from owp_verify.verdict import Report, Verdict, worst
lazy from owp_verify.credentials.masking import masked_report
lazy from owp_verify.reports import html
lazy from owp_verify.reports.html import Observation
lazy from owp_verify.reports.html.markup import Html


class Format(StrEnum):
    """The formats in which a report can be written."""

    TEXT = "text"
    JSON = "json"
    HTML = "html"
    MARKDOWN = "markdown"
    JUNIT = "junit"
    SARIF = "sarif"
    IN_TOTO = "in-toto"


type Target = tuple[Format, str | None]  # a file, or None for standard output
type Judged = tuple[Report, Observation | None]
type Shown = tuple[Report, Html | None]  # with its part of the HTML page

_FLAGS = {"keys": "key", "bundle_id": "id", "work_order": "work-order"}


def parse_targets(given: Iterable[str] | None) -> list[Target]:
    """Parse the --also options."""
    targets: list[Target] = []
    for each in given or ():
        name, _, path = each.partition("=")
        if not path or name.strip().lower() not in set(Format):
            formats = ", ".join(Format)
            raise UsageError(f"--also takes FORMAT=FILE, where FORMAT is one of {formats}")
        targets.append((Format(name.strip().lower()), path))
    return targets


def report_on(paths: list[str], options: Options, targets: list[Target], *, full: bool) -> Verdict:
    """Verify each input, write the reports, and return the worst verdict."""
    count_inputs([source_of(path) for path in paths])
    inputs = expand(paths, options)
    protect(inputs, options, [path for _, path in targets])
    run = Run(
        count=len(inputs),
        command_for=partial(_command, words_of(options)),
        is_brief=not full and (len(inputs) > 1 or inputs != paths),
    )
    requirements = requirements_for(run.count, options)
    tasks = (
        (source_of(path), partial(_judge_to_show, targets, run, number))
        for number, path in enumerate(inputs, 1)
    )
    return write(judge_each(tasks, run.count, requirements, options), run, requirements, targets)


def _command(words: list[str], name: str) -> str:
    return shlex.join(["owp-verify", as_argument(name), *words])


def _judge_to_show(
    targets: Sequence[Target],
    run: Run,
    number: int,
    source: Input,
    requirements: Requirements,
    name: str | None = None,
) -> Shown:
    """Verify one input and render its HTML. A worker does both, since they take equally long."""
    return to_show(
        judge(source, requirements, targets, is_alone=run.count == 1, name=name), run, number
    )


def to_show(judged: Judged, run: Run, number: int) -> Shown:
    """Pair a report with its part of the HTML page, if there is to be a page."""
    report, seen = judged
    if seen is None:
        return report, None

    command = run.command_for(report.input)
    return report, html.article(masked_report(report), seen, command, number, run.count)


def judge(
    source: Input,
    requirements: Requirements,
    targets: Sequence[Target],
    *,
    is_alone: bool = True,
    name: str | None = None,
) -> Judged:
    """Verify one input, and collect the extra details that an HTML report needs."""
    seen, verify = observation_for(targets), verify_input if is_alone else verify_listed
    return verify(source, requirements, seen.begin if seen else None, name=name), seen


def observation_for(targets: Sequence[Target]) -> Observation | None:
    """Return a collector for the details of an HTML report, or None if no target is HTML."""
    if all(form is not Format.HTML for form, _ in targets):
        return None

    return Observation()


def write(
    shown: Iterable[Shown], run: Run, requirements: Requirements, targets: Sequence[Target]
) -> Verdict:
    """Write each report to every target as it arrives, and return the worst verdict."""
    verdicts: list[Verdict] = []
    with ExitStack() as stack:
        screen = sys.stdout
        if run.count > 1 and sys.stdout.isatty() and sys.stderr.isatty():
            # The lines wait for the progress bar to leave the terminal.
            screen = held = StringIO()
            stack.callback(lambda: sys.stdout.write(held.getvalue()))
        files = stack.enter_context(report_files([path for _, path in targets if path]))
        outputs = [
            (Document(form, run, requirements), files[path])
            if path
            else (_for_screen(form, run, requirements), screen.write)
            for form, path in targets
        ]
        with progress("Verifying", run.count) as show:
            for report, article in shown:
                verdicts.append(report.verdict)
                for document, add_text in outputs:
                    add_text(document.add(report, article))
                if len(verdicts) < run.count:
                    show(len(verdicts))
        for document, add_text in outputs:
            add_text(document.end())
    return worst(verdicts)


def _for_screen(form: Format, run: Run, requirements: Requirements) -> Document:
    columns = 0
    with suppress(OSError):  # it is no terminal
        columns = os.get_terminal_size(sys.stdout.fileno()).columns
    return Document(form, run, requirements, colour=wants_colour(), columns=columns)


def as_argument(path: str) -> str:
    """Spell a path so that a command does not take it for an option."""
    return f"./{path}" if path.startswith("-") and path != STANDARD_INPUT else path


def words_of(options: Options) -> list[str]:
    """Return the command-line options that reproduce a verdict."""
    words = ["--replay"] if options.get("replay") else []
    for name, given in options.items():
        if name != "scheduler" and isinstance(given, str | list):
            for value in [given] if isinstance(given, str) else given:
                words += [f"--{_FLAGS.get(name, name)}", value]
    for name, amount in structs.asdict(options.get("limits", DEFAULT_LIMITS)).items():
        if amount != getattr(DEFAULT_LIMITS, name):
            words += ["--limit", f"{name}={amount}"]
    return words
