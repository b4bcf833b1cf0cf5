"""One history gives one bundle, whichever store holds its signed objects."""

import gzip
import io
import json
import os
import random
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from typing import NamedTuple

import pytest

import owp_verify
from bundle_format.errors import UsageError
from fixtures.builder import shapes
from fixtures.builder.job import Job as OwpJob
from fixtures.builder.open_job import OpenJob
from owp_verify.producer import recording
from owp_verify.producer.ledgers import Source
from owp_verify.producer.ledgers.signed import sql as signed_sql
from owp_verify.producer.packing.pack import pack
from owp_verify.sources import open_bundle
from tests.support.paths import ROOT
from tests.support.recording import commit, new_job, write

FIXTURES = ROOT / "fixtures"
OBJECT_ROLES = {"work-order", "grants", "reports", "receipts", "decision", "withdrawal"}
QUERY = "SELECT body FROM history"


class History(NamedTuple):
    bundle_id: str
    objects: list[str]
    files: dict[str, bytes]


def history_of(source):
    objects, files = [], {}
    with open_bundle(source) as bundle:
        for part in bundle.manifest.parts:
            if part.role in OBJECT_ROLES:
                objects += bundle.read(part).decode().rstrip("\n").split("\n")
            else:
                files[part.name] = bundle.read(part)
    random.Random(1).shuffle(objects)
    return History(bundle.id, objects, files)


def open_history(folder):
    made = new_job(folder, checks=["echo passed"], record_content=True)
    with made.open() as job, job.batch():
        for number in range(1300):  # more than one segment
            call = job.ask("Edit", {"text": f"é{number % 3}"}, writes=["src/app.py"])
            job.record_outcome(call.sequence)
    commit(made.repo, {"src/app.py": "VALUE = 2\n", "src/new.json": '{"event": "x"}'})
    return made, history_of(made.finish())


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return open_history(tmp_path_factory.mktemp("open"))


@pytest.fixture(scope="module", params=["open/2", "open/1", "0.1"])
def history(request, tmp_path_factory):
    if request.param == "open/2":
        return request.getfixturevalue("finished")[1]
    if request.param == "open/1":
        return history_of(io.BytesIO(OpenJob().accepted().bundle()))
    job = OwpJob().accepted()
    return history_of(shapes.write_ledger(job, tmp_path_factory.mktemp("owp")))


def as_json_lines(folder, history, objects=None):
    write(folder, {"history.jsonl": "\n".join(objects or history.objects) + "\n", **history.files})
    return folder / "history.jsonl"


def as_sqlite(path, rows):
    with closing(sqlite3.connect(path)) as sql, sql:
        sql.execute("CREATE TABLE history (file, body)")
        sql.executemany("INSERT INTO history VALUES (?, ?)", rows)
    return f"sqlite:///{path}"


def packed(source, folder, **options):
    return pack(source, folder / "out.owp.tar", overwrite=True, **options)


def test_json_lines(history, tmp_path, run_bundle):
    done = run_bundle("pack", as_json_lines(tmp_path, history), "-o", tmp_path / "out.owp.tar")
    assert history.bundle_id in done.stdout and "VERIFIED" in done.stdout


@pytest.mark.parametrize(
    "saved",
    [
        lambda objects: "\r\n\r\n".join(["", *objects]).encode("utf-8-sig"),
        lambda objects: "\n".join(objects).encode("utf-16"),
        lambda objects: gzip.compress("\n".join(objects).encode()),
        lambda objects: json.dumps(list(map(json.loads, objects)), indent=2).encode(),
    ],
    ids=["windows", "utf-16", "gzip", "array"],
)
def test_however_the_file_was_saved(history, tmp_path, saved):
    write(tmp_path, {"history": saved(history.objects), **history.files})
    assert packed(tmp_path / "history", tmp_path).bundle_id == history.bundle_id


def test_folder_of_files(history, tmp_path):
    indented = {
        f"objects/{number % 7}/{number}.json": json.dumps(json.loads(line), indent=2)
        for number, line in enumerate(history.objects)
    }
    strays = {"README.md": "Notes", ".DS_Store": "{", "evidence/private.txt": "Not cited"}
    write(tmp_path / "store", indented | history.files | strays)
    assert packed(tmp_path / "store", tmp_path).bundle_id == history.bundle_id


def test_sql_with_files_in_a_folder(history, tmp_path, run_bundle):
    url = as_sqlite(tmp_path / "h.db", [(None, line) for line in history.objects])
    write(tmp_path / "root", history.files)
    options = ["--query", QUERY, "--evidence-root", tmp_path / "root", "-o", tmp_path / "out"]
    assert history.bundle_id in run_bundle("pack", url, *options).stdout


def test_sql_with_files_in_rows(history, tmp_path):
    rows = [*history.files.items(), *((None, line) for line in history.objects)]
    url = as_sqlite(tmp_path / "h.db", rows)
    assert packed(url, tmp_path, query="SELECT * FROM history").bundle_id == history.bundle_id


def test_same_as_the_job_folder(finished, tmp_path):
    made, history = finished
    assert packed(made.job, tmp_path).bundle_id == history.bundle_id


def test_withdrawn_job(tmp_path):
    made = new_job(tmp_path)
    made.finish()
    with made.open() as job:
        recording.withdraw_acceptance(job, made.signer("acceptor"), "A fault came to light")
    from_job = packed(made.job, tmp_path)
    history = history_of(tmp_path / "out.owp.tar")
    assert packed(as_json_lines(tmp_path / "store", history), tmp_path)[:2] == from_job[:2]
    assert from_job.verdict.name == "REFUTED"


@pytest.mark.parametrize(
    "name", ["accepted-after-rework", "accepted-independently-tested", "accepted-with-refusals"]
)
def test_longer_stories_of_the_reference(name, tmp_path):
    history = history_of(next((FIXTURES / name).glob("*.owp.tar*")))
    assert packed(as_json_lines(tmp_path, history), tmp_path).bundle_id == history.bundle_id


def third_receipt(history):
    return next(line for line in history.objects if json.loads(line).get("sequence") == 3)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda line: [], "chain-broken"),
        (lambda line: [line, line], "chain-broken"),
        (lambda line: [line.replace('"sequence":3', '"sequence":3.0')], "signature-invalid"),
        (lambda line: ['{"sequence":4,' + line[1:]], "duplicate-key"),
    ],
)
def test_faulty_history_is_packed_as_it_is(history, tmp_path, change, code):
    third = third_receipt(history)
    objects = [line for line in history.objects if line != third] + change(third)
    source = as_json_lines(tmp_path, history, objects)
    if "signature" not in json.loads(third):  # version 2, where a checkpoint signs the segment
        if code == "signature-invalid":  # without a readable number it belongs to no segment
            with pytest.raises(UsageError, match="no checkpoint covers 1 receipt"):
                packed(source, tmp_path)
            return
        code = "signature-invalid"
    result = packed(source, tmp_path)
    assert result.verdict.name == "REFUTED"
    assert code in [finding.code for finding in result.findings]


def test_absent_evidence_is_unknown(history, tmp_path):
    result = packed(as_json_lines(tmp_path, history._replace(files={})), tmp_path)
    assert result.verdict.name == "UNKNOWN"


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ('{"event":"call","signature":"ab', "is cut short"),
        ('{"verdict":"no","signature":"ab"}', "is no work order, grant"),
        ("7", "is no JSON object"),
    ],
)
def test_line_that_is_no_signed_object(history, tmp_path, last, cause):
    source = as_json_lines(tmp_path, history, [*history.objects, last])
    with pytest.raises(UsageError, match=f"line {len(history.objects) + 1}:? {cause}"):
        packed(source, tmp_path)
    assert not (tmp_path / "out.owp.tar").exists()


def test_cited_link_is_not_followed(history, tmp_path):
    source = as_json_lines(tmp_path / "store", history)
    (tmp_path / "store/evidence").rename(tmp_path / "elsewhere")
    (tmp_path / "store/evidence").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(UsageError, match="is a link"):
        packed(source, tmp_path)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        (None, "needs --query"),
        ("SELECT 1, body FROM history", "select only the one"),
        ("SELECT body FROM nowhere", "no such table"),
        ("SELECT body FROM history WHERE 0", "no work order"),
        ("DELETE FROM history RETURNING body", "readonly"),
    ],
)
def test_bad_query(tmp_path, query, cause):
    url = as_sqlite(tmp_path / "h.db", [(None, "{}")])
    with pytest.raises(UsageError, match=cause):
        packed(url, tmp_path, query=query)


def test_absent_database_is_not_created(tmp_path):
    with pytest.raises(UsageError, match="is no database file"):
        packed(f"sqlite:///{tmp_path}/typo.db", tmp_path, query=QUERY)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "url",
    [
        "nosuchdialect://me:hunter2@/db",
        "postgresql://me:hunter2@hunter2@/db",
        "postgresql://me:hunter2/db",
        "jdbc:postgresql:///db?password=hunter2",
        "sqlite://me:hunter2@/db",
        "dbname=db password=hunter2",
    ],
)
def test_password_in_a_mistyped_url(url, tmp_path, run_bundle):
    done = run_bundle("pack", url, "--query", QUERY, "-o", tmp_path / "out")
    assert done.returncode == 2 and "hunter2" not in done.stdout + done.stderr


PLUG_IN = """
from owp_verify.producer.ledgers import Call, EndOfLog, SignedObject, TextFile

class Hex:
    SIGNED = True

    def recognises(self, source):
        return source.head.startswith("7b22")

    def records(self, source):
        for number, line in enumerate(TextFile(source.location).lines(), 1):
            yield SignedObject(bytes.fromhex(line), f"line {number}")

class Words:
    SIGNED = False

    def recognises(self, source):
        return source.head.startswith("ran ")

    def records(self, source):
        file = TextFile(source.location)
        for number, line in enumerate(file.lines(), 1):
            yield Call(line=number, tool=line.split()[1])
        yield EndOfLog(file.name, file.sha256, file.size)

hex_lines, words = Hex(), Words()
"""
ENTRY_POINTS = """[owp_verify.ledgers]
broken = no_such_module
hex = shop_ledgers:hex_lines
words = shop_ledgers:words
"""


def test_installed_plug_in(finished, tmp_path, run_bundle):
    wheel, info = tmp_path / "shop_ledgers-1-py3-none-any.whl", "shop_ledgers-1.dist-info"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("shop_ledgers.py", PLUG_IN)
        archive.writestr(f"{info}/entry_points.txt", ENTRY_POINTS)
        archive.writestr(
            f"{info}/METADATA", "Metadata-Version: 2.1\nName: shop-ledgers\nVersion: 1"
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    install = ["install", "--no-index", "--no-deps", "--target", tmp_path / "site", wheel]
    subprocess.run([sys.executable, "-m", "pip", "--isolated", "-q", *install], check=True)
    env, history = os.environ | {"PYTHONPATH": str(tmp_path / "site")}, finished[1]

    source = as_json_lines(tmp_path, history, [line.encode().hex() for line in history.objects])
    assert history.bundle_id in run_bundle("pack", source, "-o", tmp_path / "out", env=env).stdout
    done = run_bundle("pack", source, "--format", "broken", "-o", tmp_path / "other", env=env)
    assert done.returncode == 2 and "the plug-in broken cannot be loaded" in done.stderr

    made = new_job(tmp_path / "import", level="imported")
    write(tmp_path, {"log.txt": "ran make\nran lint\n"})
    done = run_bundle("import", tmp_path / "log.txt", *made.options, env=env)
    assert "Format words" in done.stdout and "Recorded 2 call(s)" in done.stdout
    assert owp_verify.verify(made.finish(), trust=made.trust).verdict.name == "VERIFIED"


POSTGRES = os.environ.get("OWP_TEST_POSTGRES")


@pytest.fixture
def postgres():
    """A connection, and the name of a table that is this test's own."""
    if not POSTGRES:
        pytest.skip("OWP_TEST_POSTGRES names no server; .ci/postgres starts one")
    import psycopg

    table = f"history_{os.urandom(6).hex()}"
    with psycopg.connect(POSTGRES, autocommit=True) as connection:
        yield connection, table
        connection.execute(f"DROP TABLE IF EXISTS {table}")


def fill(postgres, column_type, objects):
    connection, table = postgres
    connection.execute(f"CREATE TABLE {table} (body {column_type})")
    with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for line in objects:
            copy.write_row([line.encode() if column_type == "bytea" else line])
    return f"SELECT body FROM {table} WHERE 'a:b' LIKE '%:b' ORDER BY random()"


@pytest.mark.parametrize("column_type", ["text", "json", "jsonb", "bytea"])
def test_postgres(history, postgres, tmp_path, column_type):
    query = fill(postgres, column_type, history.objects)
    write(tmp_path, history.files)
    result = packed(POSTGRES, tmp_path, query=query, evidence_root=tmp_path)
    assert result.bundle_id == history.bundle_id


def test_postgres_json_keeps_a_repeated_member(history, postgres, tmp_path):
    third = third_receipt(history)
    objects = ['{"sequence":4,' + line[1:] if line == third else line for line in history.objects]
    result = packed(POSTGRES, tmp_path, query=fill(postgres, "json", objects))
    code = "duplicate-key" if "signature" in json.loads(third) else "signature-invalid"
    assert code in [finding.code for finding in result.findings]


def test_postgres_is_read_in_one_snapshot(postgres):
    connection, table = postgres
    fill(postgres, "text", ["{}"] * 5000)
    records = signed_sql.records(Source(POSTGRES, f"SELECT body FROM {table}"))
    next(records)
    connection.execute(f"DELETE FROM {table}")
    assert sum(1 for _ in records) == 4999


def test_postgres_is_streamed(postgres):
    """The last row fails on the server, so a reader that fetched all would yield none."""
    query = "SELECT (1 / (5000 - n))::text FROM generate_series(1, 5000) n"
    records = signed_sql.records(Source(POSTGRES, query))
    assert next(records).json == b"0"
    with pytest.raises(UsageError, match="division by zero"):
        list(records)


def test_postgres_is_not_changed(postgres, tmp_path):
    connection, table = postgres
    fill(postgres, "text", ["{}"])
    for query in (f"DELETE FROM {table} RETURNING body", f"SELECT 1; DELETE FROM {table}"):
        with pytest.raises(UsageError):
            packed(POSTGRES, tmp_path, query=query)
    assert connection.execute(f"SELECT count(*) FROM {table}").fetchone() == (1,)


def test_postgres_errors_show_no_password(postgres, tmp_path, run_bundle):
    from sqlalchemy import make_url

    url = make_url(POSTGRES)
    wrong = url.set(username="hunter/2", password="hunter/2").render_as_string(False)
    for location, query in ((wrong, QUERY), (POSTGRES, f'SELECT "{url.password}"')):
        done = run_bundle("pack", location, "--query", query, "-o", tmp_path / "out")
        assert done.returncode == 2 and "***" in done.stderr
        assert "hunter" not in done.stderr and url.password not in done.stderr


def test_postgres_table_of_calls(postgres, tmp_path, run_bundle):
    connection, table = postgres
    connection.execute(f"CREATE TABLE {table} (ts timestamptz, tool text, args jsonb, ok boolean)")
    row = ("2026-03-02 10:00:00+01", "Write", '{"file_path": "src/a.py"}', False)
    connection.execute(f"INSERT INTO {table} VALUES (%s, %s, %s, %s)", row)
    made = new_job(tmp_path, level="imported", base="HEAD")
    done = run_bundle("import", POSTGRES, "--query", f"TABLE {table}", *made.options)
    assert done.returncode == 0, done.stderr
    with made.open() as job:
        call, outcome, _ = list(job.receipts())[-3:]
    assert call.request.origin.logged_at == "2026-03-02T09:00:00Z"
    assert (call.request.writes, outcome.status) == (["src/a.py"], "failed")
    stored = b"".join(path.read_bytes() for path in made.job.iterdir()) + done.stdout.encode()
    assert connection.info.password.encode() not in stored


def test_postgres_with_files_in_rows(history, postgres, tmp_path):
    connection, table = postgres
    connection.execute(f"CREATE TABLE {table} (name text, content bytea, body jsonb)")
    rows = [(*file, None) for file in history.files.items()]
    rows += [(None, None, line) for line in history.objects]
    connection.cursor().executemany(f"INSERT INTO {table} VALUES (%s, %s, %s)", rows)
    query = (
        f"SELECT NULL AS file, convert_to(body::text, 'UTF8') FROM {table} WHERE name IS NULL "
        f"UNION ALL SELECT name, content FROM {table} WHERE name IS NOT NULL"
    )
    assert packed(POSTGRES, tmp_path, query=query).bundle_id == history.bundle_id
