"""`owp-verify` and the Python API: exit codes, expectations, and what the reports print."""

import json
import os
import re
import subprocess
import sys

import pytest

import owp_verify
from fixtures.builder import shapes
from fixtures.builder.case import FIXTURES
from fixtures.builder.job import Job
from owp_verify.cli.reporting import Format
from tests.support.owp_history_tables import KEYS, awaiting, judge, verdicts

KEY = ("--key", KEYS["maintainer"].id)
GOOD = FIXTURES / "accepted/bundle.owp.tar"
OPEN, BAD = (FIXTURES / code / "bundle.owp.tar.gz" for code in ("not-accepted", "outside-roots"))
HOSTILE = "\x1b[2J\x1b]0;x\x07\x9b1m\r\nVERIFIED  forged\n::error::x ##[error]x \u202e[red]y[/red]"


@pytest.mark.parametrize("report_format", Format)
def test_exit_code_is_the_verdicts_in_every_format(run_verify, report_format):
    for path, code in ((OPEN, 3), (BAD, 4)):
        assert run_verify(path, *KEY, "--format", report_format).returncode == code


@pytest.mark.parametrize(
    ("inputs", "code"), [((GOOD, GOOD), 0), ((OPEN, GOOD), 3), ((GOOD, BAD, OPEN), 4)]
)
def test_several_inputs_give_a_line_each_and_the_worst_code(run_verify, inputs, code):
    done = run_verify(*inputs, *KEY, "--format", "json")
    assert done.returncode == code
    assert [json.loads(line)["input"] for line in done.stdout.splitlines()] == list(
        map(str, inputs)
    )


def test_nothing_to_verify_is_never_success(run_verify, tmp_path):
    assert run_verify(*KEY).returncode == 2
    assert run_verify(tmp_path, *KEY).returncode == 3
    assert run_verify("-", *KEY).returncode == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.tar"], "absent.tar"),
        (["--commit", ""], "--commit"),
        (["--commit", "abc1234"], "whole id"),
        (["--commit", "1" * 40, "--commit", "2" * 40], "more than once"),
        (["--id", ""], "--id"),
        (["--work-order", ""], "--work-order"),
        (["--candidate", ""], "--candidate"),
        (["--trust", ""], "trust file"),
        (["--require", ""], "--require"),
        (["--require", "intact,signed"], "'signed'"),
        (["--limit", "members"], "NAME=NUMBER"),
        (["--jobs", "0"], "--jobs"),
    ],
)
def test_callers_mistake_exits_2(run_verify, tmp_path, arguments, message):
    done = run_verify(GOOD, *KEY, *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_output_goes_to_a_file_but_never_over_an_input(run_verify, tmp_path):
    copy = tmp_path / "job.tar"
    copy.write_bytes(GOOD.read_bytes())
    assert run_verify(copy, *KEY, "--output", copy).returncode == 2
    assert run_verify(copy, *KEY, "--output", tmp_path / "report").returncode == 0
    assert (tmp_path / "report").read_text().startswith("VERIFIED")


def test_only_required_claims_decide_and_intact_always_does():
    job = awaiting(Job()).reject()
    report = judge(job, require=["Authorized, tested"])
    assert (report.verdict.name, verdicts(report)) == ("VERIFIED", "VVVR")
    assert judge(job, require=["tested"], keys=[]).verdict.name == "UNKNOWN"
    assert judge(job, require=["intact"], commit="1" * 40).verdict.name == "REFUTED"


def test_python_api():
    reports = owp_verify.verify_many(
        [GOOD, str(BAD), OPEN], keys=[GOOD.with_name("maintainer.pub")]
    )
    assert [report.verdict.name for report in reports] == ["VERIFIED", "REFUTED", "UNKNOWN"]
    with pytest.raises(owp_verify.UsageError, match="absent"):
        owp_verify.verify("absent.tar")
    with pytest.raises(TypeError, match="comit"):
        owp_verify.verify(GOOD, comit="1" * 40)


def test_report_states_the_order_history_and_limits():
    job = Job().start().read("docs/a", denied="CAPABILITY_DENIED").patch().tests().finish()
    report = judge(job)
    order, history = report.work_order, report.history
    assert (order.digest, order.base_commit) == (job.order["digest"], job.source_commit)
    assert (history.receipts, history.denied, history.level) == (9, 1, "signed")
    assert history.head == job.receipts[-1]["digest"]
    for topic in ("withdrawn since", "tests are any good", "through the Sidecar", "own word"):
        assert sum(topic in limit for limit in report.not_established) == 1


def test_text_for_a_good_bundle_fits_one_screen(run_verify):
    text = run_verify(GOOD, *KEY).stdout
    assert text.startswith("VERIFIED")
    assert len(text.splitlines()) <= 23  # the prompt takes the 24th
    assert "\x1b" not in text
    assert Job().order["objective"] in text
    assert "yours: maintainer; from the bundle: 5 others" in text


def test_text_for_a_bad_bundle_says_where_who_and_what_next(run_verify):
    text = run_verify(BAD, *KEY).stdout
    assert text.startswith("REFUTED")
    for line in (
        "Where +receipt 5",
        "What .*tests/titles.txt",
        "Signer +sidecar",
        "Rules broken by sidecar",
        "Next +Do not",
    ):
        assert re.search(line, text)


def test_untrusted_bundle_is_unknown_in_headline_findings_and_exit_code(run_verify):
    done = run_verify(GOOD, "--key", KEYS["acceptor"].id)
    assert (done.returncode, done.stdout.split()[0]) == (3, "UNKNOWN")
    assert "key-untrusted" in done.stdout
    assert "VERIFIED" not in done.stdout


@pytest.mark.parametrize("report_format", ["text", "json"])
def test_text_from_a_bundle_stays_text(run_verify, tmp_path, report_format):
    changes = {"objective": HOSTILE, "repository": HOSTILE, "key_bindings.5.subject_id": HOSTILE}
    job = awaiting(Job({"order": changes})).reject(HOSTILE)
    path = tmp_path / HOSTILE.replace("/", "")
    path.write_bytes(shapes.tar(shapes.members(shapes.parts(job)) | {HOSTILE: b"x"}))
    done = run_verify(path, *KEY, "--format", report_format)
    assert done.returncode == 4
    for line in done.stdout.removesuffix("\n").split("\n"):
        assert line.isprintable()
        assert not line.lstrip().startswith(("::", "VERIFIED"))
        assert "##[" not in line
    assert "[red]y[/red]" in done.stdout
    if report_format == "json":
        assert json.loads(done.stdout)["work_order"]["objective"] == HOSTILE


WATCHED = """
import os, sys
from owp_verify.cli.verify import main

def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event.startswith(("socket.", "subprocess.", "os.exec", "os.mkdir", "os.system")):
        print(event, arguments, file=sys.stderr, flush=True)
        os._exit(9)

sys.addaudithook(watch)
main()
"""


@pytest.mark.parametrize("name", ["accepted", "accepted-json", "accepted-ledger"])
def test_verifying_opens_no_socket_starts_nothing_and_writes_nothing(name, tmp_path):
    arguments = json.loads((FIXTURES / name / "expected.json").read_text())["arguments"]
    env = os.environ | {"HOME": str(tmp_path / "absent"), "TZ": "Asia/Kathmandu", "LC_ALL": "C"}
    command = [sys.executable, "-B", "-c", WATCHED, *arguments]
    done = subprocess.run(command, cwd=FIXTURES / name, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_text_lists_the_claims_unless_the_headline_has_them_all(run_verify):
    assert "\nClaims" not in run_verify(GOOD, *KEY).stdout
    assert "authorized REFUTED  tested VERIFIED" in run_verify(BAD, *KEY).stdout
    assert "VERIFIED (not required)" in run_verify(GOOD, *KEY, "--require", "tested").stdout


def test_the_outputs_ending_chooses_the_format_unless_one_is_named(run_verify, tmp_path):
    for name, options, start in [
        ("a.HTML", [], "<!"),
        ("a.json", [], "{"),
        ("b.json", ["--format", "text"], "VERIFIED"),
        ("a.txt", [], "VERIFIED"),
    ]:
        assert run_verify(GOOD, *KEY, *options, "-o", tmp_path / name).returncode == 0
        assert (tmp_path / name).read_text().startswith(start)
