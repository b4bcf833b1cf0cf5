"""Reports say who ordered, tested and accepted the work, and what a reader would not expect."""

import copy
import json
import os
import re
import subprocess
import sys
from html import unescape
from pathlib import Path

import pytest

from fixtures.builder import shapes
from fixtures.builder.open_job import OpenJob, moment
from owp_verify import verify
from owp_verify.reports import text

FOR_PEOPLE = ("text", "html", "markdown")


def words(written, form):
    """A document's text without markup or line breaks."""
    document = written[form]
    if form == "html":
        document = unescape(re.sub("<[^>]*>", " ", document.partition("<body>")[2]))
    return " ".join(re.sub("[`*]", "", document).split())


def test_the_work_comes_first_and_digests_last(render, save, key):
    job = OpenJob().accepted()
    status, written = render(save(job), "--key", key)
    assert status == 0
    for form in FOR_PEOPLE:
        document, position = words(written, form), 0
        for expected in [
            *("The work was authorized, tested and accepted.", "Make the answer 42."),
            *("by maintainer on 2026-03-01 00:00 UTC", "src/app.py", "python -m pytest"),
            *("passed at the first attempt", "by acceptor on 2026-03-01", "Reviewed."),
            "Not established",
        ]:
            position = document.index(expected, position)
        assert not re.search("[0-9a-f]{40}", document[:position]) and "Note" not in document
        assert job.order["digest"] in document[position:]
    for form in ("junit", "sarif", "in-toto"):
        assert "python -m pytest" in written[form] and "Reviewed." in written[form]


def test_notes_in_every_format(render, save, key):
    job, earlier = OpenJob().start(), {"finished_at": moment(1)}
    job.check(1, claim=earlier).check(1, claim=earlier).finish()
    status, written = render(save(job), "--key", key)
    assert status == 0
    for form in written.keys() - {"json"}:
        assert "passed only after 2 failed attempts on the same tree" in words(written, form)
        assert "Files changed with no call recorded" in words(written, form)


def test_notes_on_keys_dates_and_untracked_files(save, key):
    report = verify(save(OpenJob().accepted()), keys=[key])
    for party in report.parties:
        if party.role == "manager":
            party.key_id = key
    report.work_order.issued_at = moment(3600)
    report.candidate.passed_over = ["conftest.py", "notes.txt"]
    shown = " ".join(text.render(report).split())
    assert "One key held several roles: maintainer and manager." in shown
    assert "The order came after the work" in shown and "dated 2026-03-01 01:00:00 UTC" in shown
    assert "2 untracked or absent files in your folder: conftest.py, notes.txt" in shown


def test_credentials_in_commands_and_reasons_are_masked(render, save, key):
    secret = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
    checks = [OpenJob().order["checks"][0] | {"command": ["deploy", secret]}]
    job = OpenJob(checks=checks).start().check(claim={"command": ["deploy", secret]})
    _, written = render(save(job.close().decide(reason=f"Used {secret}")), "--key", key)
    assert "deploy" in written["text"] and "Used" in written["text"]
    assert [form for form in written if secret in written[form]] == []


def test_a_mismatch_does_not_read_like_tampering_or_hide_it(render, save, key):
    job, other = OpenJob().accepted(), ["--commit", "1" * 40]
    status, written = render(save(job), "--key", key, *other)
    assert status == 4
    for form in FOR_PEOPLE:
        document = words(written, form)
        assert "not the code that you asked about. The bundle itself shows no damage" in document
        assert "intact" not in document
    assert "no damage" not in render(save(job), "--key", job.keys["agent"].id, *other)[1]["text"]
    members = job.members() | {shapes.blob_name(b"edited\n"): b"forged\n"}
    shown = render(save(shapes.tar(members)), "--key", key, *other)[1]["text"]
    assert "The bundle was changed or damaged." in shown and "intact REFUTED" in shown


def test_index_has_dates_people_and_commits_in_natural_order(render, save, key):
    job = OpenJob().accepted()
    _, written = render(*[save(job, f"job-{number}") for number in (10, 2, 1)], "--key", key)
    for form in FOR_PEOPLE:
        document = words(written, form)
        for fact in ("2026-03-01 by maintainer", "accepted 2026-03-01 by acceptor"):
            assert document.count(fact) == 3
        assert job.commit.id.decode()[:12] in document
    for form in ("html", "markdown"):
        assert re.findall(r"job-(\d+)", words(written, form))[:3] == ["1", "2", "10"]


def test_index_does_not_pass_off_an_untrusted_acceptance(render, save):
    job = OpenJob().accepted()
    shown = render(save(job), save(job), "--key", job.keys["agent"].id)[1]["text"]
    assert shown.count("by acceptor (not established)") == 2


def test_colour_changes_no_word_and_reads_no_markup(save, key):
    job = OpenJob(objective="[red]x[/red] :smile: \x1b[2J").start().check(1).close()
    report = verify(save(job), keys=[key])
    coloured = text.render(report, colour=True, width=80)
    assert coloured.startswith("\x1b[1;31mREFUTED") and "[red]x[/red] :smile: \\x1b[2J" in coloured
    stripped = re.sub("\x1b\\[[0-9;]*m", "", coloured)
    assert stripped.split() == text.render(report, width=80).split()


@pytest.mark.parametrize(("form", "loads"), [("text", set()), ("in-toto", {"in_toto_attestation"})])
def test_a_pipe_loads_only_the_library_of_its_format(form, loads, save, key):
    command = [Path(sys.executable).with_name("owp-verify"), save(OpenJob().accepted())]
    command += ["--key", key, "--format", form]
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert loaded & {"rich", "in_toto_attestation"} == loads and "\x1b" not in done.stdout
    if form == "in-toto":
        assert json.dumps(json.loads(done.stdout), sort_keys=True) == json.dumps(
            json.loads(done.stdout)
        )


def test_a_maintainer_among_the_acceptors_holds_that_role_only_by_deciding(save, key):
    report = verify(save(OpenJob().accepted()), keys=[key])
    acceptor = next(party for party in report.parties if party.role == "acceptor")
    report.parties.append(copy.replace(acceptor, name="acceptor-2", key_id=key))
    assert "several roles" not in text.render(report)
    report.decisions[0].signer = key
    assert "several roles: maintainer and acceptor" in text.render(report)
