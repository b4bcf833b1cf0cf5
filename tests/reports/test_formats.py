import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import cmarkgfm
import html5lib
import jsonschema
import pytest
import xmlschema
from google.protobuf import json_format
from in_toto_attestation.v1 import statement, statement_pb2
from junitparser import JUnitXml
from sarif_pydantic import Sarif

from fixtures.builder import case
from fixtures.builder.open_job import CANDIDATE, OpenJob
from owp_verify import Verdict, verify
from owp_verify.cli.verify import Format
from owp_verify.reports import text
from owp_verify.verdict import worst

EXPECTED = case.on_disk()
EXIT_CODES = {"open-accepted": 0, "not-accepted": 3, "outside-roots": 4}


def statements(document):
    for line in document.splitlines():
        parsed = json_format.Parse(line, statement_pb2.Statement())
        statement.Statement.copy_from_pb(parsed).validate()
        assert json_format.MessageToDict(parsed) == json.loads(line)
        yield json.loads(line)


def verdict_of_junit(document):
    root = ElementTree.fromstring(document)
    for element in [root, *root]:
        assert int(element.get("tests")) == len(element.findall(".//testcase"))
    failed, errors = root.findall(".//failure"), root.findall(".//error")
    assert (root.get("failures"), root.get("errors")) == (str(len(failed)), str(len(errors)))
    return "REFUTED" if failed else "UNKNOWN" if errors else "VERIFIED"


@pytest.mark.parametrize("name", EXPECTED)
def test_every_format_says_what_the_fixture_expects(name, render, monkeypatch):
    expected = EXPECTED[name]
    monkeypatch.chdir(case.FIXTURES / name)
    status, written = render(*expected["arguments"], "--full")
    verdict = expected["verdict"]
    assert status == Verdict(verdict).exit_code
    for form, document in written.items():
        assert all(code in document for code in expected["codes"]), form
    assert verdict_of_junit(written["junit"]) == verdict
    assert (
        worst(Verdict(s["predicate"]["verdict"]) for s in statements(written["in-toto"])) == verdict
    )
    (run,) = json.loads(written["sarif"])["runs"]
    assert run["properties"]["verdict"] == verdict
    assert any(result["level"] == "error" for result in run["results"]) == (verdict != "VERIFIED")
    assert written["markdown"].split()[1].rstrip(":") == verdict

    page = html5lib.HTMLParser(strict=True, namespaceHTMLElements=False).parse(written["html"])
    assert "".join(page.find(".//h1").itertext()).endswith(verdict)
    ids = [element.get("id") for element in page.iter() if element.get("id")]
    assert len(ids) == len(set(ids))
    assert {e.get("href")[1:] for e in page.iter() if e.get("href")} <= set(ids)
    if len(reports := written["json"].splitlines()) == 1:
        receipts = {finding["receipt"] for finding in json.loads(reports[0])["findings"]} - {None}
        assert {f"receipt-{receipt}" for receipt in receipts} <= set(ids)


@pytest.mark.parametrize("form", Format)
def test_exit_code_is_the_same_in_every_format(form, run_verify):
    for name, status in EXIT_CODES.items():
        done = run_verify(*EXPECTED[name]["arguments"], "--format", form, cwd=case.FIXTURES / name)
        assert done.returncode == status
        assert EXPECTED[name]["verdict"] in done.stdout


@pytest.fixture
def of_many(render, save, key):
    """Every verdict, no bundle at all, and an input that is named twice."""
    rogue = OpenJob().start().call("Edit", writes=["setup.py"]).outcome().finish()
    jobs = {"good": OpenJob().accepted(), "open": OpenJob().start(), "bad #1": rogue, "junk": b"x"}
    paths = [save(job, name) for name, job in jobs.items()]
    status, written = render(*paths, paths[0], "--key", key, "--require", "authorized,tested")
    assert status == 4
    return written


def test_several_inputs_give_one_document(of_many):
    verdicts = ["VERIFIED", "UNKNOWN", "REFUTED", "UNKNOWN", "VERIFIED"]
    assert [json.loads(line)["verdict"] for line in of_many["json"].splitlines()] == verdicts
    assert [s["predicate"]["verdict"] for s in statements(of_many["in-toto"])] == verdicts
    suites = ElementTree.fromstring(of_many["junit"])
    assert [suite.find(".//property").get("value") for suite in suites] == verdicts
    assert suites[1].find("testcase[@name='accepted']/skipped") is not None
    (run,) = json.loads(of_many["sarif"])["runs"]
    assert [artifact["properties"]["verdict"] for artifact in run["artifacts"]] == verdicts[:4]
    assert {r["level"] for r in run["results"] if r["ruleId"] == "not-accepted"} == {"note"}
    assert run["artifacts"][2]["location"]["uri"].endswith("/bad%20%231")
    page = html5lib.HTMLParser(strict=True, namespaceHTMLElements=False).parse(of_many["html"])
    assert [h1[0].tail for h1 in page.iter("h1")] == ["REFUTED", *verdicts]
    assert "5 inputs: 2 VERIFIED, 2 UNKNOWN, 1 REFUTED" in of_many["markdown"]


def test_junit_is_read_by_junitparser(of_many):
    suites = JUnitXml.fromstring(of_many["junit"].encode())
    outcomes = [[type(r).__name__ for case in suite for r in case.result] for suite in suites]
    assert outcomes[:2] == [[], ["Error", "Error", "Skipped"]]
    assert "Failure" in outcomes[2]
    written = [(suite.tests, suite.failures, suite.errors, suite.skipped) for suite in suites]
    suites.update_statistics()
    assert [(s.tests, s.failures, s.errors, s.skipped) for s in suites] == written


def test_sarif_is_read_by_sarif_pydantic(of_many):
    (run,) = Sarif.model_validate_json(of_many["sarif"]).runs
    assert {result.rule_id for result in run.results} == {rule.id for rule in run.tool.driver.rules}


def schema_named_by(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} does not name a copy of the schema")
    return Path(os.environ[variable])


def test_sarif_fits_the_oasis_schema(of_many):
    schema = json.loads(schema_named_by("OWP_SARIF_SCHEMA").read_bytes())
    log = json.loads(of_many["sarif"])
    jsonschema.validate(log, schema, format_checker=jsonschema.FormatChecker())
    assert log["$schema"] == schema["id"]


def test_junit_fits_the_schema_that_jenkins_has(of_many):
    xmlschema.validate(of_many["junit"], str(schema_named_by("OWP_JUNIT_SCHEMA")))


def test_statement_is_about_the_bundle_and_the_candidate(render, save, key):
    job = OpenJob().accepted()
    _, written = render(save(job), "--key", key)
    (made,), report = statements(written["in-toto"]), json.loads(written["json"])
    assert [subject["digest"] for subject in made["subject"]] == [
        {"sha256": report["bundle_id"].removeprefix("sha256:")},
        {"gitCommit": job.commit.id.decode(), "owpTree": job.receipts[-1]["candidate"]["tree"]},
    ]


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_findings_are_grouped_by_party_apart_from_damage(form, render, save, key):
    job, logged = OpenJob(level="imported").start().delegate("helper"), {"level": "imported"}
    job.call("Edit", writes=["setup.py"], **logged).call("Bash", by="helper", **logged)
    job.call("Edit", writes=["x"], **logged)
    job.outcome(evidence=[job.file(b"lost")]).deliver(CANDIDATE | {"README.md": b""})
    log = {"source": "session.jsonl", "format": "x", "sha256": "0" * 64, "size": 1, "evidence": []}
    job.add("import", **log, records_read=7, records_skipped=0)
    job.check().close().decide("rejected").evidence.clear()
    document = render(save(job), "--key", key)[1][form].replace("`", "")
    position = 0
    for expected in [
        *("Rules broken by agent (developer", "writes setup.py", "writes x"),
        *("Rules broken by helper (developer", "the tool Bash"),
        *("Negative result, signed by acceptor", "the Acceptor rejected"),
        *("unidentified party, as recorded by sidecar", "change-outside-roots"),
        *("Missing or damaged (nobody is blamed)", "evidence-missing"),
    ]:
        position = document.index(expected, position)
    assert "Rules broken by sidecar" not in document


def test_markdown_fits_a_job_summary_and_a_flood_hides_no_code(render, save, key):
    job = OpenJob(quotas=[]).start()
    for number in range(120):
        job.call("Edit", writes=[f"{number}" + "é" * 4000])
    path = save(job.check().close().decide("rejected"))
    document = render(path, "--key", key)[1]["markdown"]
    assert "the Acceptor rejected" in document and "Left out: 71 more findings" in document
    assert cmarkgfm.github_flavored_markdown_to_html(document).count("<table>") == 2
    assert len(render(*[path] * 12, "--key", key)[1]["markdown"].encode()) < 1 << 20


def test_json_for_one_bundle_loads_no_other_format():
    command = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("owp-verify")]
    arguments = [*EXPECTED["open-accepted"]["arguments"], "--format", "json"]
    folder = case.FIXTURES / "open-accepted"
    done = subprocess.run([*command, *arguments], cwd=folder, capture_output=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    others = ["html", "markdown", "junit", "sarif", "in_toto"]
    assert loaded.isdisjoint(f"owp_verify.reports.{name}" for name in others)
    assert loaded.isdisjoint(["rich", "xml", "html", "owp_verify.producer"])


def test_a_good_text_report_fits_a_small_terminal():
    folder = case.FIXTURES / "accepted"
    report = verify(folder / "bundle.owp.tar", keys=[str(folder / "maintainer.pub")])
    report.input = "job.owp.tar"
    lines = text.render(report, width=80).splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80
    assert report.bundle_id in lines[-1]
