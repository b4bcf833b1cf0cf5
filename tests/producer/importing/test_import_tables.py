"""Importing CSV, JSON Lines and SQL tables as people save them."""

import csv
import io
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from bundle_format.errors import FormatError, UsageError
from bundle_format.limits import Limits
from owp_verify.producer.ledgers.logs.times import TimeReader
from tests.support.logs import calls_in, imported, json_lines, new_job, receipts_of, staged_calls

HEADER = ["time", "tool", "arguments", "status", "writes"]
ROWS = [
    ["2026-03-02T09:00:01Z", "Read", '{"file_path": "src/é.py", "n": 1}', "ok", ""],
    ["2026-03-02T09:00:02Z", "format", "two\nlines; a, b", "error", "src/a.py;src/b.py"],
]
CALLS = [
    ("2026-03-02T09:00:01Z", "Read", ["src/é.py"], [], "succeeded"),
    ("2026-03-02T09:00:02Z", "format", [], ["src/a.py", "src/b.py"], "failed"),
]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def as_csv(rows=(HEADER, *ROWS), encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode(encoding)


@pytest.fixture
def made(tmp_path):
    return new_job(tmp_path)


TABLES = {
    "clean": as_csv(lineterminator="\n"),
    "excel": b"sep=;\r\n" + as_csv(delimiter=";"),
    "byte order mark": as_csv(encoding="utf-8-sig", quoting=csv.QUOTE_ALL),
    "unicode text": as_csv(encoding="utf-16", delimiter="\t"),
    "titles": as_csv([["Tool"], ["Calls, by tool", ""], [], HEADER, [""] * 5, *ROWS, []]),
    "letter case": as_csv([[" TimeStamp", "Tool Name", "ARGS", "Status ", "Writes"], *ROWS]),
    "more columns": as_csv([["", *HEADER, "cost", ""], *(["1", *row, "2", ""] for row in ROWS)]),
    "joined": as_csv([HEADER, ROWS[1], HEADER, ROWS[0]]),
    "epoch": as_csv([HEADER, ["1772442001", *ROWS[0][1:]], ["1772442002500", *ROWS[1][1:]]]),
    "pandas": as_csv([HEADER, [*ROWS[0][:2], repr(json.loads(ROWS[0][2])), "ok", ""], ROWS[1]]),
    "backslashes": as_csv([HEADER, ROWS[0], [*ROWS[1][:4], "src\\a.py;.\\src\\b.py"]]),
    "json lines": json_lines(OBJECTS),
    "json array": json.dumps(OBJECTS, indent=1).encode(),
}


@pytest.mark.parametrize("name", TABLES)
def test_table(made, name):
    assert imported(made, TABLES[name]).log_format == "table"
    assert calls_in(made) == CALLS


def test_sql_table_through_a_mapping(made, tmp_path, run_bundle):
    with closing(sqlite3.connect(tmp_path / "calls.db")) as sql, sql:
        sql.execute("CREATE TABLE calls (at, Action, args, status, writes, cost DEFAULT 1)")
        sql.executemany("INSERT INTO calls VALUES (?, ?, ?, ?, ?, 1)", ROWS)
    command = ["import", tmp_path / "calls.db", "--query", "SELECT * FROM calls", *made.options]
    assert "--map tool=COLUMN with one of: at, Action" in run_bundle(*command).stderr
    command += ["--map", "tool=action"]
    assert "has no column 'when'" in run_bundle(*command, "--map", "time=when").stderr
    assert "Not used: cost." in run_bundle(*command, "--map", "time=at").stdout
    assert calls_in(made) == CALLS


def test_nested_members_and_results_in_rows_of_their_own(made):
    rows = [
        {"id": 2, "status": "denied"},
        {"id": 1, "call": {"name": "Write"}, "path": "src/a.py", "status": "started"},
        {"id": 2, "call": {"name": "Read"}, "path": "docs/guide.md"},
        {"id": 1, "call": {"name": "Write"}, "exit_code": 3},
        {"note": "lunch"},
    ]
    report = imported(made, json_lines(rows), columns={"tool": "call.name"})
    assert calls_in(made) == [
        (None, "Write", [], ["src/a.py"], "failed"),
        (None, "Read", ["docs/guide.md"], [], "blocked"),
    ]
    assert report.skipped == {"a row that names no tool": 1}


def test_equal_rows_are_separate_calls(made):
    assert imported(made, as_csv([HEADER, ROWS[0], ROWS[0]])).calls == 2
    assert imported(made, as_csv([HEADER, ROWS[0], ROWS[0], ROWS[0]])).calls == 1


@pytest.mark.parametrize(
    "row",
    [
        {"tool": "Write", "path": "LICENSE", "reads": "src/a.py"},
        {"tool": "Write", "path": "src/a.py; LICENSE"},
        {"tool": "Write", "path": ["src/a.py", "LICENSE"]},
        {"tool": "Write", "path": "src/a.py", "args": {"file_path": "LICENSE"}},
        {"tool": "Write", "File name": "LICENSE"},
        {"tool": "Write", "args": "{'file_path': 'LICENSE', 'force': True}"},
        {"tool": "Edit", "args": {"filePath": "LICENSE"}},
        {"tool": "Write", "path": "src/..\\LICENSE"},
    ],
)
def test_no_written_path_is_lost(made, row):
    (breach,) = imported(made, json_lines([row])).breaches
    assert "it writes LICENSE" in breach


def test_arguments_that_are_cut_short_can_be_let_through(made):
    row = {"tool": "Write", "args": '{"content": "abc'}
    assert imported(made, json_lines([row]), allow_missing=True).calls == 1


def test_stated_reads_are_not_taken_for_writes(made):
    row = {"tool": "lint", "reads": "docs/guide.md", "args": {"file": "docs/guide.md"}}
    assert not imported(made, json_lines([row])).breaches


def test_agents_are_told_apart_and_known_in_any_letter_case(made):
    with made.open() as job:
        job.delegate(made.signer("manager"), "developer", grant="reviewer", write_roots=[])
    call = {"id": 1, "time": ROWS[0][0], "tool": "Write", "path": "src/a.py"}
    report = imported(made, json_lines([call | {"agent": n} for n in ("coder", "Reviewer")]))
    assert (report.calls, report.breaching_calls) == (2, 1)


def test_work_that_is_older_than_the_job_needs_a_named_base(tmp_path):
    with pytest.raises(UsageError, match=r"line 2: .* whose `base` names"):
        imported(new_job(tmp_path, base=None), as_csv())


def test_breach_names_the_line_of_the_file(made):
    rows = [["Title"], HEADER, ROWS[1], [], [*ROWS[1][:4], "README.md"]]
    (breach,) = imported(made, as_csv(rows)).breaches
    assert "line 6" in breach


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (as_csv()[:-32], "line 3: is cut short"),
        (as_csv() + b"2026-03-02T09:00:03Z,Wri", "line 5: is cut short"),
        (b"tool,path\nWrite,a,b\n", "line 2: lacks quotation marks"),
        (as_csv(encoding="cp1252"), "line 2: is not UTF-8"),
        (b"tool,time\nRead,2026-03-02 09:00\n", "line 2: .* has no zone"),
        (b"tool,time\nRead,02/03/2026 09:00Z\n", "line 2: .* is ambiguous"),
        (b"tool,status\nRead,0\n", "line 2: the status '0' is none of"),
        (b"tool,path\n,/etc/hosts\n", "line 2: has arguments or paths, but names no tool"),
        (b"tool,writes,writes\nWrite,a,b\n", "two columns named 'writes'"),
        (b"tool,time,timestamp\nRead,,\n", "'time' or 'timestamp' may be the time"),
        (b"tool,writes\nWrite,['a']\n", "line 2: .* is no path"),
        (b"tool,path\nWrite,a\ntool,path,status\nRead,b,ok\n", "line 3: lacks quotation marks"),
        (
            b'tool,args\nWrite,"{""file_path"": ""a"", ""te"\n',
            "line 2: its arguments are cut short",
        ),
        (b"tool,path\nWrite,/home/dev/shop/src/a.py\n", "say with --root"),
        (b"what,when\nRead,now\n", "--map tool=COLUMN"),
    ],
)
def test_bad_table(made, content, cause):
    before = receipts_of(made)
    with pytest.raises(UsageError, match=cause):
        imported(made, content)
    assert receipts_of(made) == before


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("2026-03-13T14:05:00Z", {}),
        ("2026-03-13t14:05:00z", {}),
        ("2026-03-13 09:05:00-0500", {}),
        ("2026-03-13 15:05:00 +01:00", {}),
        ("2026/03/13 14:05 UTC", {}),
        ("13.03.2026 15:05:00", {"zone": "Europe/Berlin"}),
        ("3/13/2026 2:05 PM", {"zone": "UTC"}),
        ("Fri, 13 Mar 2026 14:05:00 GMT", {}),
        ("March 13, 2026 16:05", {"zone": "+02:00"}),
        ("13/03/26 14h05", {"zone": "utc", "spelling": "%d/%m/%y %Hh%M"}),
        (1773410700, {}),
        (1773410700.0, {}),
        ("1773410700000", {}),
        ("1773410700000000000", {"zone": "Asia/Tokyo"}),
    ],
)
def test_time(text, options):
    assert TimeReader(**options).read(text, "log", 1) == datetime(2026, 3, 13, 14, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-13",
        "20260313",
        "46094.58",
        "1.77341E+12",
        "2026-03-13 14:05 CST",
        "2026-10-25 02:30",
        "2026-03-29 02:30",
        "1969-12-31T23:00:00Z",
        "0001-01-01T00:00:00+05:00",
    ],
)
def test_time_that_is_not_one_moment(text):
    with pytest.raises(UsageError, match="log line 7: the time"):
        TimeReader("Europe/Berlin").read(text, "log", 7)


@pytest.mark.parametrize(
    "content",
    [
        b'{"tool":"a","args":[' + b"{}," * 2000 + b"{}]}\n",
        b"[" + b"{}," * 2000 + b'{"tool":"a"}]',
        b'{"resourceSpans":[{"scopeSpans":[{"spans":[' + b"1," * 2000 + b"1]}]}]}\n",
        b"tool,time\na" + b"," * 2000 + b"\n",
        b'tool,writes\na,"' + b"a\n" * 2000 + b'"\n',
    ],
    ids=["line", "array", "otlp", "cells", "paths"],
)
def test_a_flood_of_values_is_refused_before_it_is_parsed(made, content):
    with pytest.raises(FormatError, match=r"line \d: past the limit json_values=1000"):
        imported(made, content, limits=Limits(json_values=1000))


@pytest.mark.parametrize(
    "content",
    [json.dumps(OBJECTS * 50).encode(), as_csv([HEADER, *ROWS * 50])],
    ids=["json", "csv"],
)
def test_the_limit_on_values_is_for_each_row(made, content):
    assert imported(made, content, limits=Limits(json_values=100)).records_read == 100


def test_a_comment_above_json_lines_is_named_as_the_cause(made):
    with pytest.raises(UsageError, match="has JSON from line 2 on"):
        imported(made, b"# calls\n" + json_lines(OBJECTS))


@pytest.mark.parametrize("is_still_open", [False, True])
def test_sqlite_file_and_its_folder_stay_as_they_are(tmp_path, is_still_open):
    def files():
        return {file.name: file.read_bytes() for file in tmp_path.iterdir()}

    with closing(sqlite3.connect(path := tmp_path / "calls.db", isolation_level=None)) as sql:
        sql.execute("PRAGMA journal_mode = WAL")
        sql.execute("CREATE TABLE calls AS SELECT 'make' AS tool, 'ok' AS status")
        if not is_still_open:
            sql.close()
        before = files()
        for location in (path, f"sqlite:///file:{path}?uri=true&mode=rw"):
            calls, _ = staged_calls(location, query="SELECT * FROM calls")
            assert calls == [("make", [], "succeeded")]
            with pytest.raises(UsageError, match="readonly"):
                staged_calls(location, query="DELETE FROM calls RETURNING tool")
        assert files() == before
