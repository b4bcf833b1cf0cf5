import gzip
import json
import os
import sqlite3
from contextlib import closing

import pytest

from fixtures.builder import case
from owp_verify import Verdict
from owp_verify.codes import CODES

EXPECTED = case.on_disk()
REBUILD = "run `python -m fixtures.builder`"


@pytest.mark.parametrize("name", EXPECTED)
def test_fixture_gives_its_expected_result(name, run_verify):
    expected = EXPECTED[name]
    done = run_verify(*expected["arguments"], "--format", "json", cwd=case.FIXTURES / name)
    assert done.returncode == Verdict(expected["verdict"]).exit_code, done.stdout + done.stderr
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    assert expected["verdict"] in [report["verdict"] for report in reports]
    found = {finding["code"] for report in reports for finding in report["findings"]}
    assert found == {*expected["codes"], *expected["companions"]}


def test_every_code_has_a_fixture():
    shown = {code for expected in EXPECTED.values() for code in expected["codes"]}
    # Git cannot hold a file that is unreadable, and the other two codes need a repository.
    assert shown == set(CODES) - {"input-unreadable", "change-uncovered", "trust-in-doubt"}


def comparable(content):
    """Without what differs between versions of zlib and SQLite."""
    if content.startswith(b"\x1f\x8b"):
        return gzip.decompress(content)
    if content.startswith(b"SQLite format 3\0"):
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.deserialize(content[:18] + b"\1\1" + content[20:])  # not in WAL mode
            return list(connection.iterdump())
    return content


@pytest.mark.parametrize("module", case.modules())
def test_committed_fixtures_are_what_the_builder_makes(module):
    built = case.build(module)
    assert set(built) == {n for n, e in EXPECTED.items() if e["module"] == module}, REBUILD
    for name, files in built.items():
        folder = case.FIXTURES / name
        paths = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}
        assert set(paths) == set(files), f"{name}: {REBUILD}"
        for path, content in files.items():
            same = comparable(paths[path].read_bytes()) == comparable(content)
            assert same, f"{name}/{path}: {REBUILD}"
            assert os.access(paths[path], os.X_OK) == isinstance(content, case.Executable)


def test_every_fixture_folder_has_a_module():
    assert {expected["module"] for expected in EXPECTED.values()} <= set(case.modules())
