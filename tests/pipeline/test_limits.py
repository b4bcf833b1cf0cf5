"""Input that is made to exhaust the verifier, through the real command under a cap on memory."""

import bz2
import inspect
import io
import json
import lzma
import os
import resource
import sqlite3
import struct
import sys
import tarfile
import zipfile
import zlib
from contextlib import closing
from functools import cache

import pytest

from fixtures.builder import open_job, shapes
from fixtures.builder.case import write_files
from fixtures.builder.job import Job
from fixtures.builder.repository import zip_of
from fixtures.builder.shapes import Part, gzipped, tar, tar_entry
from fixtures.builder.signing import canonical, sha
from owp_verify import verify
from tests.support.owp_history_tables import KEYS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")

MIB, TIB = 1 << 20, 1 << 40
JOB = Job().accepted()
PARTS = shapes.parts(JOB)
FILES = shapes.members(PARTS)
TAR = tar(FILES)
UNENDED, END = TAR[:-1024], TAR[-1024:]
EVIDENCE_FILE = b'{"schema_version":"openworkproof/evidence-bundle/v0.1",'


@pytest.fixture
def judge(run_verify, tmp_path):
    """The verdict, each code, and all messages."""

    def run(source, *options, mebibytes=256):
        def cap():
            resource.setrlimit(resource.RLIMIT_AS, (mebibytes * MIB,) * 2)
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

        if isinstance(source, bytes):
            source = write_files(tmp_path, {"input": source}) / "input"
        key = KEYS["maintainer"].text
        arguments = [source, "--key", key, "--format", "json", "--jobs", "1", *options]
        done = run_verify(*arguments, preexec_fn=cap)
        assert len(done.stdout) < MIB
        report = json.loads(done.stdout)
        findings = report["findings"]
        said = " ".join(finding["message"] for finding in findings)
        return report["verdict"], {finding["code"] for finding in findings}, said

    return run


@cache
def mebibyte_of(unit):
    return gzipped(unit * (MIB // len(unit)))


def bomb(before, unit, mebibytes, after=b""):
    """Joined gzip streams, which cost nothing to make."""
    return gzipped(before) + mebibyte_of(unit) * mebibytes + gzipped(after)


def listing(*entries, parts=PARTS, **more):
    """The files of a bundle whose manifest also lists these entries."""
    files = shapes.members(parts, **more)
    manifest = json.loads(files["manifest.json"])
    manifest["parts"] += entries
    return files | {"manifest.json": canonical(manifest)}


def entry(role, content):
    return {"role": role, "name": "more", "sha256": sha(content), "size": len(content)}


def xz_with_dictionary(content, size_code):
    packed = bytearray(lzma.compress(content, preset=0))
    packed[16] = size_code  # the block header is bytes 12 to 20, and its CRC follows
    packed[20:24] = struct.pack("<I", zlib.crc32(packed[12:20]))
    return bytes(packed)


def zip_with_entries(count):
    one = zip_of({"a": b""})
    start, end = one.index(b"PK\x01\x02"), one.index(b"PK\x05\x06")
    index = one[start:end] * count
    return one[:start] + index + one[end : end + 12] + struct.pack("<IIH", len(index), start, 0)


def long_names(count):
    """Each name is near the limit for one header."""
    start, length = tar_entry("x", b"a" * 64000, type=tarfile.GNUTYPE_LONGNAME), 512 + 63990
    packed, folder = gzipped(start[:length]), tar_entry("x", type=tarfile.DIRTYPE)
    return b"".join(packed + gzipped(b"%010d" % number + folder) for number in range(count))


PAST_A_LIMIT = {
    "a member of a terabyte": (lambda: gzipped(tar_entry("a", size=TIB)), "total_bytes"),
    "compression in compression": (lambda: _nested(gzipped, 50), "wrappers"),
    "zip in zip": (lambda: _nested(lambda content: zip_of({"a": content}), 50), "wrappers"),
    "an xz dictionary of 4 GiB": (lambda: xz_with_dictionary(TAR, 40), "window_bytes"),
    "a zstd window of 1 GiB": (lambda: b"\x28\xb5\x2f\xfd\0\xa0" + bytes(9), "window_bytes"),
    "zeros after the archive": (lambda: bomb(TAR, b"\0", 2048), "padding_bytes"),
    "zeros after a stream": (lambda: bomb(gzipped(TAR), b"\0", 2048), "padding_bytes"),
    "a huge .DS_Store": (
        lambda: bomb(tar_entry(".DS_Store", size=2048 * MIB), b"\0", 2048, TAR),
        "padding_bytes",
    ),
    "a million entries in a zip": (lambda: zip_with_entries(10**6), "members"),
    "a million links": (
        lambda: bomb(b"", tar_entry("a", type=tarfile.SYMTYPE), 500, END),
        "faults",
    ),
    "long names": (lambda: long_names(5000), "index_bytes"),
    "long comments": (
        lambda: gzipped(tarfile.TarInfo.create_pax_global_header({"comment": "a" * 64000})) * 9000,
        "padding_bytes",
    ),
    "a huge tar header": (
        lambda: bomb(tar_entry("a", type=tarfile.XHDTYPE, size=1024 * MIB), b"9", 1024),
        "header_bytes",
    ),
    "a huge manifest": (
        lambda: bomb(tar_entry("manifest.json", size=1024 * MIB), b" ", 1024, END),
        "part_bytes",
    ),
    "a huge JSON file": (lambda: bomb(b'{"a":"', b"a", 1024), "part_bytes"),
    "deep nesting": (lambda: bomb(b"", b'{"a":[', 1), "json_depth"),
    "many small values": (lambda: bomb(EVIDENCE_FILE + b'"metadata":[', b"[],", 50), "json_values"),
    "many small receipts": (
        lambda: bomb(EVIDENCE_FILE + b'"receipts":[', b"1,", 50, b"1]}"),
        "json_values",
    ),
    "many unknown members": (
        lambda: EVIDENCE_FILE + json.dumps(dict.fromkeys(range(200_000), 0))[1:].encode(),
        "faults",
    ),
    "a manifest full of damage": (
        lambda: tar(listing(damage=[{"code": "part-missing", "where": "", "message": ""}] * 10**5)),
        "faults",
    ),
    "small values in a package": (
        lambda: tar({"verification-decision.json": b"[%b1]" % (b"[]," * 5 * MIB)}),
        "json_values",
    ),
    "a huge line": (
        lambda: tar(shapes.members([*PARTS, Part("receipts", "more", b"1" * 30 * MIB)])),
        "record_bytes",
    ),
    "one content listed again and again": (
        lambda: tar(
            listing(*[entry("anchor", bytes(MIB))] * 50_000, **PACKAGE)
            | {shapes.blob_name(bytes(MIB)): bytes(MIB)}
        ),
        "parsed_bytes",
    ),
}
PACKAGE = {"profile": "openworkproof/package"}


def _nested(wrap, depth):
    content = TAR
    for _ in range(depth):
        content = wrap(content)
    return content


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused(judge, name):
    make, limit = PAST_A_LIMIT[name]
    verdict, codes, said = judge(make(), mebibytes=512 if limit == "parsed_bytes" else 256)
    assert (verdict, codes) == ("UNKNOWN", {"limit-exceeded"})
    assert f"past the limit {limit}=" in said


def test_the_caller_can_raise_a_limit(judge):
    content = xz_with_dictionary(TAR, 32)  # 256 MiB
    assert "window_bytes" in judge(content)[2]
    assert judge(content, "--limit", f"window_bytes={300 * MIB}", mebibytes=512)[0] == "VERIFIED"


def test_the_best_xz_compression_is_within_the_limit(judge):
    assert judge(xz_with_dictionary(TAR, 28))[0] == "VERIFIED"  # 64 MiB, as `xz -9` asks for


def test_a_bomb_below_the_limits_takes_no_memory(judge):
    content = bomb(UNENDED + tar_entry("a", size=512 * MIB), b"\0", 512, END)
    assert judge(content, mebibytes=128)[:2] == ("REFUTED", {"member-unlisted"})


def test_many_manifests_of_other_programs_are_not_all_held(judge):
    headers = (tar_entry(f"{number}/manifest.json", size=8 * MIB) for number in range(200))
    content = b"".join(bomb(header, b" ", 8) for header in headers)
    assert "parsed_bytes" in judge(content, mebibytes=512)[2]


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_zip_that_cannot_be_unpacked_in_steps_is_refused(judge, method):
    assert judge(zip_of(FILES, method))[:2] == ("UNKNOWN", {"not-a-bundle"})


@pytest.mark.parametrize("pack", [gzipped, bz2.compress, lzma.compress])
def test_streams_that_yield_nothing_are_counted(judge, pack):
    content = gzipped(pack(b"") * 10_000 + pack(TAR))
    assert "members=1000" in judge(content, "--limit", "members=1000")[2]


def test_a_million_unlisted_members_stop_the_reading(judge):
    first = UNENDED + b"".join(tar_entry(str(number)) for number in range(2000))
    verdict, codes, _ = judge(bomb(first, tar_entry("0"), 500, END))
    assert (verdict, codes) == (
        "REFUTED",
        {"archive-ambiguous", "member-unlisted", "limit-exceeded"},
    )


def test_a_flood_of_bad_receipts_stops_the_replay(judge):
    flood = Part("receipts", "more", b"{}\n" * 5 * MIB)
    assert judge(tar(shapes.members([*PARTS, flood])))[:2] == ("REFUTED", {"signature-invalid"})


def test_an_altered_segment_is_hashed_once(judge):
    listed = entry("receipts", b"x" * 8 * MIB)
    files = listing(*[listed] * 50_000) | {f"blobs/sha256/{listed['sha256']}": bytes(8 * MIB)}
    assert judge(tar(files))[:2] == ("REFUTED", {"part-altered"})


def test_a_message_does_not_grow_with_the_input(judge):
    files = shapes.members(PARTS, **{"a" * 8 * MIB: 1})
    assert judge(tar(files))[:2] == ("REFUTED", {"manifest-invalid"})


def test_a_sparse_member_is_not_expanded(judge):
    sparse = tar_entry("a", pax_headers={"GNU.sparse.realsize": str(TIB)})
    assert judge(tar(FILES, sparse))[:2] == ("REFUTED", {"archive-ambiguous"})


def test_a_sparse_file_in_a_folder_is_not_read(judge, tmp_path):
    folder = write_files(tmp_path / "job", FILES | {"z": b""})
    os.truncate(folder / "z", TIB)
    assert "total_bytes" in judge(folder)[2]


@pytest.mark.parametrize("name", ["a-pipe", "manifest.json", shapes.blob_name(PARTS[0].content)])
def test_a_pipe_in_a_folder_is_not_opened(judge, tmp_path, name):
    folder = write_files(tmp_path / "job", {n: file for n, file in FILES.items() if n != name})
    os.mkfifo(folder / name)
    verdict, codes, _ = judge(folder)
    assert verdict != "VERIFIED"
    assert ("part-missing" if name == "manifest.json" else "archive-ambiguous") in codes


def test_a_pipe_beside_a_ledger_is_not_opened(judge, tmp_path):
    ledger = shapes.write_ledger(JOB, tmp_path)
    (evidence := tmp_path / min(JOB.evidence)).unlink()
    for path in (evidence, f"{ledger}-wal", f"{ledger}-journal", tmp_path / "other.db"):
        os.mkfifo(path)
    assert judge(tmp_path)[:2] == ("REFUTED", {"archive-ambiguous", "evidence-missing"})


_ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"
_VIEW = f"CREATE VIEW receipts AS {_ENDLESS} SELECT i AS sequence, i AS receipt_json FROM n;"
_ROWS = f"""CREATE TABLE receipts (sequence);
    INSERT INTO receipts {_ENDLESS} SELECT -i FROM n LIMIT 10000;"""
_ADD = "ALTER TABLE receipts ADD COLUMN receipt_json"
LEDGERS = {
    "an endless view": (_VIEW, "archive-ambiguous"),
    "a computed column": (f"{_ROWS} {_ADD} AS (hex(zeroblob(50000000)))", "archive-ambiguous"),
    "a large default": (f"{_ROWS} {_ADD} DEFAULT '{'a' * 900_000}'", "limit-exceeded"),
}


@pytest.mark.parametrize("name", LEDGERS)
def test_a_ledger_computes_nothing(judge, tmp_path, name):
    script, code = LEDGERS[name]
    with closing(sqlite3.connect(ledger := shapes.write_ledger(JOB, tmp_path))) as connection:
        connection.executescript(f"DROP TABLE receipts; {script}")
    assert judge(ledger, mebibytes=512)[1] == {code}


def test_ledger_pages_that_repeat_their_rows_are_not_followed_for_ever(judge, tmp_path):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(
            "PRAGMA page_size=512; CREATE TABLE work_orders (work_order_json);"
            "INSERT INTO work_orders VALUES (1)"
        )
        first, leaf = connection.serialize()[:512], connection.serialize()[512:]

    def fork(child):  # an interior page whose 60 cells all lead to one child
        cell = struct.pack(">IB", child, 1)
        head = struct.pack(">BHHHBI", 5, 0, 60, 512 - len(cell), 0, child)
        return (head + struct.pack(">H", 512 - len(cell)) * 60).ljust(512 - len(cell), b"\0") + cell

    pages = [*map(fork, range(3, 12)), leaf]
    content = first[:28] + struct.pack(">I", len(pages) + 1) + first[32:] + b"".join(pages)
    assert judge(content)[:2] == ("UNKNOWN", {"limit-exceeded"})


def test_a_huge_ledger_with_a_log_is_not_copied(judge, tmp_path):
    ledger = shapes.write_ledger(JOB, tmp_path)
    write_files(tmp_path, {f"{ledger.name}-wal": b"x"})
    os.truncate(ledger, TIB)
    assert "part_bytes" in judge(ledger)[2]


@pytest.mark.parametrize("start", [b"--- ", b"--- a", b"rename from ", b"diff ", b"Binary files "])
def test_a_long_diff_header_is_read_in_one_pass(judge, start):
    job = Job().start().read().patch(diff=start + b" " * 65000 + b'"\n').tests().finish()
    assert judge(shapes.bundle(job))[:2] == ("UNKNOWN", {"patch-header-unreadable"})


def test_deep_paths_in_a_tree_take_no_more_than_their_length(judge):
    job = open_job.OpenJob()
    files = {f"src/{number}/{'a/' * 2000}b": b"" for number in range(100)}
    job.tree = open_job.tree_manifest(open_job.BASE | files)
    job.files, job.commit = open_job.BASE, None
    options = ["--work-order", job.order["digest"]]
    assert judge(job.accepted().bundle(), *options)[1] == {"key-untrusted"}


def test_a_deep_top_folder_is_taken_off_in_one_step(judge):
    files = {f"{'a/' * 30_000}{number}": b"" for number in range(200)}
    assert judge(gzipped(tar(files)))[:2] == ("UNKNOWN", {"not-a-bundle"})


def test_a_huge_trust_file_is_not_read(run_verify, tmp_path):
    os.truncate(trust := write_files(tmp_path, {"trust.toml": b""}) / "trust.toml", TIB)
    done = run_verify("-", "--trust", trust, stdin=TAR)
    assert (done.returncode, "too large" in done.stderr) == (2, True)


@pytest.mark.parametrize("pack", [gzipped, bz2.compress, lzma.compress])
def test_joined_streams_are_read_to_their_very_end(judge, pack):
    joined = pack(TAR[:5000]) + bytes(4) + pack(TAR[5000:]) + bytes(512)
    assert judge(joined)[0] == "VERIFIED"
    assert judge(joined + b"data after the last stream")[:2] == ("REFUTED", {"archive-damaged"})


def test_nesting_at_the_edge_of_the_stack_gets_a_verdict():
    statement = b'{"_type":"x","predicateType":"urn:readproof:evidence:v0.3","x":%b}'
    edge = sys.getrecursionlimit() - len(inspect.stack(0))
    for depth in range(edge - 30, edge + 5):
        nested = b"[" * depth + b"]" * depth
        for content in (statement % nested, EVIDENCE_FILE + b'"receipts":[%b]}' % nested):
            assert verify(io.BytesIO(content)).verdict == "UNKNOWN"
