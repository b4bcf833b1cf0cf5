"""The report as JUnit XML: a suite for each input, and a test case for each claim."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from owp_verify.reports import story, wording
from owp_verify.reports.escaping import escape
from owp_verify.verdict import Claim, Report, Verdict

_OUTCOMES = {Verdict.REFUTED: "failure", Verdict.UNKNOWN: "error"}


def render(reports: Sequence[Report]) -> str:
    """One XML document for all reports."""
    root = Element("testsuites", name="owp-verify")
    root.extend([_suite(report) for report in reports])
    _count(root)
    indent(root)
    # tostring() gives ASCII, which also prints correctly where the encoding is not UTF-8.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root).decode()}\n'


def _suite(report: Report) -> Element:
    suite = Element("testsuite", name=escape(report.input))
    properties = SubElement(suite, "properties")
    for name, value in [
        ("verdict", report.verdict),
        ("summary", wording.headline(report)),
        *story.properties(report),
        *(("not_established", limit) for limit in report.not_established),
        ("bundle_id", report.bundle_id or ""),
    ]:
        SubElement(properties, "property", name=name, value=escape(value))
    suite.extend([_case(claim, report) for claim in Claim])
    _count(suite)
    suite.set("skipped", str(len(suite.findall("testcase/skipped"))))
    return suite


def _case(claim: Claim, report: Report) -> Element:
    case = Element("testcase", classname=escape(report.input), name=claim)
    verdict = report.claims[claim]
    if verdict is Verdict.VERIFIED:
        return case
    findings = [finding for finding in report.findings if claim in finding.claims]
    codes = ", ".join(dict.fromkeys(finding.code for finding in findings))
    message = f"{verdict}: {codes or 'see the other claims'}"
    if wording.is_only_mismatch(report):
        message += f". {wording.headline(report)}"
    if claim in report.required:
        outcome = SubElement(case, _OUTCOMES[verdict], type=verdict, message=message)
    else:
        outcome = SubElement(case, "skipped", message=f"not required; {message}")
    lines = []
    for finding in findings:
        lines.append(f"{finding.kind} {finding.code}")
        lines += [f"  {k}: {escape(text)}" for k, text in wording.finding_lines(finding, report)]
    outcome.text = "\n".join(lines)
    return case


def _count(element: Element) -> None:
    for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
