"""The gate's report on a change that needs no evidence. It is never called VERIFIED."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from owp_verify import __version__
from owp_verify.credentials import mask_text
from owp_verify.replay.candidate import some_of
from owp_verify.reports.escaping import escape
from owp_verify.reports.json_line import line_of
lazy from owp_verify.reports import in_toto, markdown
lazy from owp_verify.reports.html.markup import tag

EXEMPT = "EXEMPT"
_MOST_PATHS = 50


def render(form: str, commits: Sequence[str], paths: Sequence[str], notes: Sequence[str]) -> str:
    """The whole report in one of the formats. `commits` are ids, oldest first."""
    paths = list(map(mask_text, paths))
    name = f"commit {commits[-1][:12]}"
    summary = "Every changed path is exempt, so nothing was verified." if paths else "No change."
    details = [f"Changed: {some_of(paths, _MOST_PATHS)}"] * bool(paths) + list(notes)
    facts = {"verdict": EXEMPT, "commits": commits, "paths": paths, "findings": [], "notes": notes}
    match form:
        case "json":
            return line_of({"input": name, **facts})
        case "markdown":
            listed = "".join(f"- {markdown.code_span(line)}\n" for line in details)
            return f"## {EXEMPT}: `{name}`\n\n**{summary}**\n\n{listed}"
        case "html":
            title = f"{EXEMPT}: {name}"
            body = tag("body", tag("h1", title), [tag("p", line) for line in (summary, *details)])
            head = f'<head><meta charset="utf-8">{tag("title", title)}</head>'
            return f'<!doctype html>\n<html lang="en">{head}{body}</html>\n'
        case "junit":
            return _junit(name, summary, details)
        case "sarif":
            run = {
                "tool": {"driver": {"name": "owp-verify", "version": __version__}},
                "invocations": [{"executionSuccessful": True, "exitCode": 0}],
                "results": [],
                "properties": facts,
            }
            return line_of({"version": "2.1.0", "runs": [run]})
        case "in-toto":
            subjects = {"candidate": {"gitCommit": commits[-1]}}
            return in_toto.statement_line(subjects, in_toto.PREDICATE_TYPE, facts)
        case "text":
            return "".join(f"{escape(line)}\n" for line in (f"{EXEMPT}  {name}", summary, *details))
    raise ValueError(f"there is no report on an exempt change in the format {form}")


def _junit(name: str, summary: str, details: Sequence[str]) -> str:
    counts = {"tests": "1", "failures": "0", "errors": "0"}
    root = Element("testsuites", counts, name="owp-verify")
    suite = SubElement(root, "testsuite", counts, name=name, skipped="1")
    SubElement(SubElement(suite, "properties"), "property", name="verdict", value=EXEMPT)
    case = SubElement(suite, "testcase", classname=name, name="evidence")
    SubElement(case, "skipped", message=f"{EXEMPT}: {summary}").text = "\n".join(
        map(escape, details)
    )
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root).decode()}\n'
