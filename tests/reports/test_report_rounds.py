"""Every format describes the rounds of a job of version 2."""

import json
import re
from html import unescape

import pytest
from msgspec import structs

from owp_verify import verify
from owp_verify.credentials.masking import masked_report
from owp_verify.reports import index, json_line, text
from tests.support.fake_secrets import TOKEN
from tests.support.rounds_job import KEYS, RoundsJob, eventful_job


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return eventful_job(tmp_path_factory.mktemp("rounds")).save()


def test_each_format_has_the_rounds(bundle, render):
    code, written = render(bundle, "--key", *KEYS)
    assert code == 0
    for form, document in written.items():
        for fact in ("change-outside-roots", "claude", "model-7", "s-1", "bubblewrap", "notes.md"):
            assert fact in document, (form, fact)
    lines = written["text"].splitlines()
    assert "overrides findings" in lines[1] and lines[2].startswith("Overridden")
    said = " ".join(written["text"].split())
    for fact in (
        "2 calls made, 1 denied",
        "not confined; calls not recorded",
        "own work of alice: notes.md",
        "could read files that git ignores",
        "Accepted by bob",
        "Accepted by carol",
        "no longer stands, or is about other work: rejected by bob",
    ):
        assert fact in said
    statement, report = json.loads(written["in-toto"]), json.loads(written["json"])
    assert statement["subject"][1]["digest"] == {"gitTree": report["candidate"]["tree"]}
    assert [one["recorded"] for one in statement["predicate"]["rounds"]] == [True, False]
    assert sorted(one["stands"] for one in statement["predicate"]["decisions"]) == [
        False,
        True,
        True,
    ]


def test_the_timeline_has_each_round_and_no_broken_link(bundle, render, tmp_path):
    page = unescape(render(bundle, "--key", *KEYS)[1]["html"])
    first, second = page.partition("<h2>Timeline")[2].split("<h3>Round 2</h3>")[:2]
    assert "runs pytest, git; by the sub-agent explorer" in first and "outcome unknown" in first
    assert "blocked by the agent's client" in second and "explorer" not in second
    breach = RoundsJob(tmp_path).start().call(paths_known=False).close().start("More").close()
    flagged = render(breach.save(), "--key", *KEYS)[1]["html"]
    assert '<a href="#round-1-receipt-3">round 1, receipt 3</a>' in flagged
    assert '<tr id="round-1-receipt-3" class="flagged">' in flagged
    for document in (page, flagged):
        ids = re.findall(' id="(.*?)"', document)
        assert len(ids) == len(set(ids))
        assert set(re.findall('href="#(.*?)"', document)) <= set(ids)


def test_the_page_shows_the_log_of_a_result_of_its_own(render, tmp_path):
    job = RoundsJob(tmp_path).start().close()
    job.add("result", job.result(1, evidence=[job.log("ci.log", b"test_parser FAILED\n")]))
    code, written = render(job.save(), "--key", *KEYS)
    assert code == 4 and "test_parser FAILED" in written["html"]


def test_the_index_names_every_acceptor_and_the_first_objective(bundle):
    entry = index.entry_for(verify(bundle, keys=KEYS))
    assert entry.summary == "Fix the parser (1 finding overridden)"
    assert set(entry.decision.partition(" by ")[2].split(", ")) == {"bob", "carol"}


def test_a_security_key_that_was_not_touched_gets_a_note(bundle):
    report = verify(bundle, keys=KEYS)
    for party in report.parties:
        party.touched = {"bob": True, "carol": False}.get(party.name)
    said = " ".join(text.render(report).split())
    assert said.count("(security key touched)") == 2  # bob's two decisions
    assert "without being touched, so a program may have signed: carol" in said


def test_every_text_of_a_round_is_masked(bundle):
    report = verify(bundle, keys=KEYS)
    first = report.rounds[0]
    for name in ("objective", "confinement", "client", "model", "session"):
        setattr(first, name, TOKEN)
    first.write_roots = first.changed_paths = first.unrecorded_paths = [TOKEN]
    first.overridden = [structs.replace(first.overridden[0], where=TOKEN, message=TOKEN)]
    report.work_order.check_commands = [["deploy", TOKEN]]
    assert TOKEN not in json_line.render(report) + text.render(masked_report(report))
