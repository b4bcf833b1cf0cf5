"""The reference's JSON file and ledger, and packing them."""

import json
import sqlite3
from contextlib import closing

import pytest

import owp_verify
from fixtures.builder import shapes, stories
from fixtures.builder.case import write_files
from fixtures.builder.job import Job
from fixtures.builder.repository import FIXED, SOURCE
from fixtures.builder.signing import Key, canonical
from tests.support.owp_history_tables import KEYS, awaiting, codes, judge, outcome

JOB = Job().accepted()
ID = shapes.bundle_id(shapes.members(shapes.parts(JOB)))
OBJECTS = shapes.reference_objects(JOB)
TEXT = json.dumps(OBJECTS, indent=2)
KEY = KEYS["maintainer"].id


def verify(path, **options):
    return owp_verify.verify(path, keys=[KEY], **options)


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


SAVED = {
    "compact": canonical(OBJECTS),
    "tabs, sorted": json.dumps(OBJECTS, indent="\t", sort_keys=True).encode(),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "BOM": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "UTF-16 big-endian": TEXT.encode("utf-16-be"),
    "blank lines around": b"\n" * 600 + TEXT.encode() + b"\n\n",
    "escaped slashes": TEXT.replace("/", "\\/").encode(),
    "gzip": shapes.gzipped(TEXT.encode()),
    "other decoration": canonical(
        OBJECTS | {"metadata": {"verdict": "bad", "at": 1.5}, "public_keys": {}}
    ),
    "grants in another order": canonical(
        OBJECTS | {"effective_grants": OBJECTS["effective_grants"][::-1]}
    ),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_json_file_however_saved_is_the_same_bundle(content):
    report = judge(content)
    assert (*outcome(report), report.bundle_id) == ("VERIFIED", set(), ID)


@pytest.mark.parametrize("ascii_only", [True, False])
def test_escapes_in_signed_text_are_not_signed(ascii_only):
    job = Job({"order": {"objective": 'é \U0001f600 \u2028 \x7f \x1f "'}}).accepted()
    text = json.dumps(shapes.reference_objects(job), ensure_ascii=ascii_only)
    assert outcome(judge(text.encode())) == ("VERIFIED", set())


@pytest.mark.parametrize(
    ("old", "new", "verdict", "code"),
    [
        ('"receipts": [', '"receipts": [], "receipts": [', "REFUTED", "duplicate-key"),
        ('"metadata": {}', '"metadata": {"a": 1, "a": 2}', "REFUTED", "duplicate-key"),
        ('"payload_b64":', '"payload_b64": "", "payload_b64":', "REFUTED", "duplicate-key"),
        ('"sequence": 9', '"sequence": 1, "s\\u0065quence": 9', "REFUTED", "duplicate-key"),
        ('"sequence": 9', '"sequence": 9.0', "REFUTED", "signature-invalid"),
        ('"sequence": 9', '"sequence": 9007199254740992', "REFUTED", "signature-invalid"),
        ('"metadata": {}', '"Receipts": []', "REFUTED", "archive-ambiguous"),
        ('"grant_attempts": []', '"grant_attempts": 1', "REFUTED", "archive-damaged"),
        ('"payload_b64": "', '"payload_b64": "AAAA', "REFUTED", "evidence-altered"),
        ("evidence-bundle/v0.1", "evidence-bundle/v0.9", "UNKNOWN", "version-unsupported"),
        ('"sequence": 9', '"sequence": NaN', "UNKNOWN", "json-invalid"),
        ("any run", "any \\ud800", "UNKNOWN", "json-invalid"),
    ],
)
def test_edited_json_file_is_refused(old, new, verdict, code):
    assert old in TEXT
    assert outcome(judge(TEXT.replace(old, new, 1).encode())) == (verdict, {code})


def test_keys_inside_the_file_vouch_for_nothing():
    forged = shapes.reference_objects(Job(seed="forger").accepted())
    content = canonical(forged | {"public_keys": OBJECTS["public_keys"]})
    assert outcome(judge(content)) == ("UNKNOWN", {"key-untrusted"})
    assert judge(content, keys=[Key("forgermaintainer").id]).verdict.name == "VERIFIED"


def test_refused_grant_filed_as_issued_is_altered():
    file = shapes.reference_objects(stories.with_refusals(Job()))
    file["effective_grants"].append(file["grant_attempts"].pop())
    assert outcome(judge(canonical(file))) == ("REFUTED", {"archive-ambiguous"})


def test_ledger_as_file_or_folder_is_the_same_bundle_and_is_never_changed(tmp_path):
    ledger = shapes.write_ledger(JOB, tmp_path / "a?b #c%20")
    with closing(sqlite3.connect(ledger)) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("UPDATE receipts SET receipt_json = CAST(receipt_json AS BLOB)")
        connection.commit()
    before = snapshot(tmp_path)
    for path in (ledger, ledger.parent):
        report = verify(path)
        assert (*outcome(report), report.bundle_id) == ("VERIFIED", set(), ID)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("suffix", ["", "_v03", "_v05"])
def test_withdrawal_that_is_only_in_the_live_log_refutes(tmp_path, suffix):
    ledger = shapes.write_ledger(JOB, tmp_path)
    with closing(sqlite3.connect(ledger)) as writer:
        writer.execute("PRAGMA journal_mode=WAL")
        shapes.fill_ledger(writer, Job().accepted().withdraw(), f"acceptance_transitions{suffix}")
        before = snapshot(tmp_path)
        assert b"MANUAL_WITHDRAWAL" not in ledger.read_bytes()
        assert outcome(verify(ledger)) == ("REFUTED", {"withdrawn"})
        assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("script", "verdict", "code"),
    [
        ("DROP TABLE work_orders", "UNKNOWN", "not-a-bundle"),
        ("DELETE FROM work_orders", "UNKNOWN", "work-order-missing"),
        ("DELETE FROM acceptance_receipts", "UNKNOWN", "not-accepted"),
        ("DELETE FROM receipts WHERE sequence = 4", "REFUTED", "chain-broken"),
        (
            "UPDATE receipts SET receipt_json = NULL WHERE sequence = 4",
            "REFUTED",
            "signature-invalid",
        ),
        ("ALTER TABLE receipts DROP COLUMN receipt_json", "UNKNOWN", "version-unsupported"),
        (
            "DROP TABLE receipts; CREATE VIEW receipts AS SELECT 1 receipt_json",
            "REFUTED",
            "archive-ambiguous",
        ),
    ],
)
def test_edited_ledger_is_refused(tmp_path, script, verdict, code):
    ledger = shapes.write_ledger(JOB, tmp_path)
    with closing(sqlite3.connect(ledger)) as connection:
        connection.executescript(script)
    assert outcome(verify(ledger)) == (verdict, {code})


def test_ledger_cut_short_is_never_verified(tmp_path):
    ledger = shapes.write_ledger(JOB, tmp_path)
    whole = ledger.read_bytes()
    for size in (16, 100, 600, len(whole) // 2, len(whole) - 512):
        ledger.write_bytes(whole[:size])
        assert verify(ledger).verdict.name != "VERIFIED"


def test_evidence_beside_a_ledger_is_not_reached_through_a_link(tmp_path):
    ledger = shapes.write_ledger(JOB, tmp_path / "job")
    (tmp_path / "job/evidence").rename(tmp_path / "elsewhere")
    assert outcome(verify(ledger)) == ("UNKNOWN", {"evidence-missing"})
    (tmp_path / "job/evidence").symlink_to(tmp_path / "elsewhere")
    assert codes(verify(ledger)) == {"archive-ambiguous", "evidence-missing"}


@pytest.mark.parametrize("story", [stories.with_refusals, lambda job: awaiting(job).reject()])
def test_every_shape_packs_to_the_same_bytes(tmp_path, run_bundle, story):
    job = story(Job())
    shapes.write_ledger(job, tmp_path / "ledger")
    bundle = shapes.bundle(job)
    write_files(
        tmp_path, {"job.json": shapes.reference_json(job), "job.gz": shapes.gzipped(bundle)}
    )
    for source in ("job.json", "ledger", "job.gz"):
        done = run_bundle("pack", source, "-o", f"{source}.tar", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert (tmp_path / f"{source}.tar").read_bytes() == bundle
        assert verify(tmp_path / source).bundle_id in done.stdout


@pytest.fixture
def pack(tmp_path, run_bundle):
    write_files(tmp_path, {"job.json": TEXT.encode(), "base.owpsrc": JOB.archive})
    return lambda *arguments: run_bundle("pack", *arguments, cwd=tmp_path)


def test_pack_adds_candidate_manifest_and_source(pack, tmp_path):
    ledger = shapes.write_ledger(JOB, tmp_path)
    (tmp_path / "evidence").rename(tmp_path / "root")
    write_files(tmp_path / "tree", FIXED)
    options = ["--evidence-root", "root", "--candidate", "tree", "--source-archive", "base.owpsrc"]
    assert "VERIFIED" in pack(ledger, "-o", "out", *options).stdout
    assert (tmp_path / "out").read_bytes() == shapes.bundle(JOB, candidate=True, source=True)


def test_pack_overwrites_only_when_asked(pack, tmp_path):
    (tmp_path / "out").write_text("mine")
    done = pack("job.json", "-o", "out")
    assert (done.returncode, (tmp_path / "out").read_text()) == (2, "mine")
    assert "--force" in done.stderr
    assert pack("job.json", "-o", "out", "--force").returncode == 0
    assert verify(tmp_path / "out").bundle_id == ID


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("job.json -o out --candidate old", "does not hold the files"),
        ("job.json -o out --source-archive job.json", "not the source archive"),
        ("job.json -o job.json", "is the source"),
        ("absent.json -o out", "absent.json"),
        ("out -o new", "no bundle"),
        ("unlisted.tar -o out", "would hide that"),
        ("job.json -o absent/out", "cannot write"),
    ],
)
def test_failed_pack_leaves_every_file_as_it_was(pack, tmp_path, arguments, message):
    unlisted = shapes.tar(shapes.members(shapes.parts(JOB)) | {"notes.txt": b"x"})
    write_files(tmp_path, {"out": b"mine", "unlisted.tar": unlisted})
    write_files(tmp_path / "old", SOURCE)
    before = snapshot(tmp_path)
    done = pack(*arguments.split(), "--force")
    assert (done.returncode, snapshot(tmp_path)) == (2, before)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (
            shapes.reference_json(Job({"tests.result": {"actual_exit_code": 1}}).accepted()),
            "result-contradicts-receipt",
        ),
        (TEXT.replace('"sequence": 4', '"sequence": 1,\n"sequence": 4').encode(), "duplicate-key"),
        (TEXT.replace('"metadata"', '"receipts": [], "metadata"').encode(), "duplicate-key"),
    ],
    ids=["signed lie", "repeat inside a record", "repeat around the records"],
)
def test_faulty_history_is_packed_as_it_is(pack, tmp_path, content, code):
    (tmp_path / "job.json").write_bytes(content)
    done = pack("job.json", "-o", "out")
    assert done.returncode == 0
    assert "REFUTED" in done.stdout
    assert code in done.stdout
    packed, source = verify(tmp_path / "out"), judge(content)
    assert (packed.bundle_id, packed.findings) == (source.bundle_id, source.findings)
