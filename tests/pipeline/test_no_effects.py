"""Verifying opens no socket, starts no program and writes no file."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from fixtures.builder import repository, shapes
from fixtures.builder.case import FIXTURES, write_files
from fixtures.builder.job import Job
from fixtures.builder.open_job import OpenJob
from tests.support.paths import SUPPORT
from tests.support.recording import commit, git

KEY = str(FIXTURES / "accepted/maintainer.pub")
BUNDLE = FIXTURES / "accepted/bundle.owp.tar"


def audited(*arguments, stdin=b""):
    """The exit code, and what the hook saw. `-B` keeps Python from caching bytecode."""
    command = [sys.executable, "-B", SUPPORT / "audited.py", *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=60)
    return done.returncode, set(done.stderr.decode().splitlines())


def by_api(source, **options):
    return audited("api", source, json.dumps({"keys": [KEY], **options}))


def by_command(source, **options):
    return audited("command", source, "--key", KEY, *(f"--{o}={v}" for o, v in options.items()))


either_way = pytest.mark.parametrize("verify", [by_api, by_command])


@either_way
@pytest.mark.parametrize(
    "source",
    [
        "accepted/bundle.owp.tar",
        "accepted-after-rework/bundle.owp.tar.gz",
        "accepted-json/evidence.json",
        "accepted-ledger/ledger.sqlite3",
        "package-accepted/package.tar.gz",
        "package-ledger/package",
    ],
)
def test_no_shape_has_an_effect(verify, source):
    assert verify(FIXTURES / source) == (0, set())


@either_way
def test_a_candidate_in_git_is_read_without_git(verify, tmp_path):
    git(write_files(tmp_path, repository.FIXED), "init", "--quiet")
    commit(tmp_path)
    assert verify(BUNDLE, candidate=str(tmp_path)) == (0, set())


@pytest.mark.parametrize("form", ["json", "html", "markdown", "junit", "sarif", "in-toto"])
def test_no_report_has_an_effect(form):
    arguments = ["--replay", "--candidate", FIXTURES / "accepted/candidate", "--format", form]
    assert audited("command", BUNDLE, "--key", KEY, *arguments) == (0, set())


def test_a_zipped_ledger_from_a_pipe_is_not_unpacked():
    zipped = repository.zip_of(shapes.ledger_files(Job().accepted()))
    assert audited("command", "-", "--key", KEY, stdin=zipped) == (0, set())


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere no process is forked")
def test_many_inputs_only_fork(tmp_path):
    for number in range(40):
        shutil.copy(BUNDLE, tmp_path / f"{number}.owp.tar")
    assert by_command(tmp_path, jobs=2) == (0, {"forked"})


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere no process is forked")
def test_a_long_history_only_forks(tmp_path):
    job = OpenJob(quotas=[]).start()
    for _ in range(1000):
        job.call().outcome()
    source = write_files(tmp_path, {"long.owp.tar": job.finish().bundle()}) / "long.owp.tar"
    key = job.keys["maintainer"].text
    assert audited("command", source, f"--key={key}", "--jobs=2") == (0, {"forked"})
    assert by_api(source, keys=[key], jobs=2) == (0, set())


def test_the_one_exception_is_a_copy_of_a_ledger_that_has_a_log(tmp_path):
    """This also shows that the hook sees an effect."""
    ledger = shapes.write_ledger(Job().accepted(), tmp_path)
    with closing(sqlite3.connect(ledger)) as writer:
        writer.executescript("PRAGMA journal_mode=WAL; CREATE TABLE later (a)")
        before = {path: path.read_bytes() for path in tmp_path.glob("ledger*")}
        exit_code, seen = by_api(ledger)
        assert {path: path.read_bytes() for path in tmp_path.glob("ledger*")} == before
    events = {line.split()[1] for line in seen}
    assert exit_code == 0
    assert {"open", "sqlite3.connect", "tempfile.mkdtemp", "shutil.rmtree"} <= events
