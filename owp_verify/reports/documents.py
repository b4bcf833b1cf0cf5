"""Combines the reports of one run into one document. Each format is loaded only when used."""

from collections.abc import Callable

from msgspec import Struct

from owp_verify.credentials.masking import masked_report
from owp_verify.options import Requirements
from owp_verify.reports import json_line
from owp_verify.verdict import Report, Verdict
lazy from owp_verify.reports import html, in_toto, junit, markdown, sarif, text
lazy from owp_verify.reports.html.markup import Html


class Run(Struct, kw_only=True):
    """The facts about a run that some formats show besides the reports."""

    count: int  # of inputs
    command_for: Callable[[str], str]  # the command line that verifies one input again
    is_brief: bool = False  # text has one line for each input


class Document:
    """One output of a run, in the format `name`.

    Call `add` for each input and `end` once. Each returns the text that can be written at that
    point, so formats with a line per input are streamed. `columns` is the terminal's width, or 0.
    """

    def __init__(
        self,
        name: str,
        run: Run,
        requirements: Requirements,
        *,
        colour: bool = False,
        columns: int = 0,
    ) -> None:
        self._requirements = requirements
        self._name, self._run, self._colour, self._columns = name, run, colour, columns
        self._verdicts: list[Verdict] = []
        self._reports: list[Report] = []
        self._articles: list[Html] = []

    def add(self, report: Report, article: Html | None) -> str:
        """Take one input's report, with its part of the HTML page if there is one."""
        run = self._run
        self._verdicts.append(report.verdict)
        if self._name == "json":
            return json_line.render(report)
        report = masked_report(report)
        if self._name == "text":
            if run.is_brief:
                return text.one_line(report, colour=self._colour)
            width = min(self._columns or text.WIDTH, text.WIDTH)
            page = text.render(report, colour=self._colour, width=width)
            return "\n" * (len(self._verdicts) > 1) + page
        if self._name == "in-toto":
            return in_toto.render(report, self._requirements)
        self._reports.append(report)
        if article and self._name == "html":
            self._articles.append(article)
        return ""

    def end(self) -> str:
        """Return the rest of the document: all of it, for formats that need every report."""
        match self._name:
            case "text" if self._run.is_brief or self._run.count > 1:
                return text.summary(self._verdicts, colour=self._colour)
            case "html":
                return html.page(self._reports, self._articles)
            case "junit":
                return junit.render(self._reports)
            case "markdown":
                return markdown.render(self._reports)
            case "sarif":
                return sarif.render(self._reports)
        return ""
