"""The reports of one run as one document. A format is imported only when it is asked for."""

from collections.abc import Callable
from importlib import import_module

from msgspec import Struct

from owp_verify.credentials.masking import masked_report
from owp_verify.options import Requirements
from owp_verify.reports import json_line
from owp_verify.verdict import Report, Verdict
lazy from owp_verify.reports import html, in_toto, text
lazy from owp_verify.reports.html.markup import Html


class Run(Struct, kw_only=True):
    """What some formats show besides the reports."""

    count: int  # of inputs
    command_for: Callable[[str], str]  # gives an input's verdict again
    is_brief: bool = False  # text has one line for each input


class Document:
    """`add` and `end` each return what can be written at that point."""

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
        if self._name == "html":
            return html.page(self._reports, self._articles)
        if self._name == "text" and (self._run.is_brief or self._run.count > 1):
            return text.summary(self._verdicts, colour=self._colour)
        if not self._reports:
            return ""
        return str(import_module(f"owp_verify.reports.{self._name}").render(self._reports))
