"""pack, redact, merge and timestamp for a job of version 2 with two rounds."""

import sqlite3
from contextlib import closing

import pytest

from bundle_format.errors import UsageError
from owp_verify import verify
from owp_verify.producer.packing.pack import pack
from owp_verify.producer.redact import merge, redact
from owp_verify.sources import open_bundle
from tests.support.recording import write
from tests.support.rounds_job import KEYS, RoundsJob, eventful_job

OBJECT_ROLES = ("work-order", "receipts", "result", "decision", "withdrawal")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    job = eventful_job(tmp_path_factory.mktemp("rounds"))
    log = job.log("ci.log", b"passed again\n")
    return job.add("result", job.result(0, evidence=[log]))


def taken_apart(path):
    objects, files = [], {}
    with open_bundle(path) as bundle:
        for part in bundle.manifest.parts:
            if part.role in OBJECT_ROLES:
                objects += bundle.read(part).splitlines()
            else:
                files[part.name] = bundle.read(part)
    return bundle.id, objects, files


def packed(folder, objects, files):
    write(folder, {"history.jsonl": b"\n".join(objects), **files})
    return pack(folder / "history.jsonl", folder / "out.owp.tar", overwrite=True)


def test_every_store_gives_the_same_bundle(job, tmp_path):
    bundle_id, objects, files = taken_apart(job.save())
    with closing(sqlite3.connect(tmp_path / "jobs.db")) as sql, sql:
        sql.execute("CREATE TABLE history (file, body)")
        rows = [*((None, line) for line in objects), *files.items()]
        sql.executemany("INSERT INTO history VALUES (?, ?)", rows)
    results = [
        pack(job.job.folder, tmp_path / "a.owp.tar"),
        pack(tmp_path / "jobs.db", tmp_path / "b.owp.tar", query="SELECT * FROM history"),
        packed(tmp_path / "files", objects, files),
    ]
    assert {(one.bundle_id, one.verdict) for one in results} == {(bundle_id, "VERIFIED")}
    with pytest.raises(UsageError, match="directly before its checkpoint"):
        packed(tmp_path / "files", sorted(objects), files)


def test_one_round_needs_no_order_but_a_checkpoint_for_each_receipt(tmp_path):
    job = RoundsJob(tmp_path).start()
    [early] = job.job.store.checkpoints()
    bundle_id, objects, files = taken_apart(job.close().accept().save())
    assert packed(tmp_path, [*objects[::-1], early], files).bundle_id == bundle_id
    [last] = job.job.store.checkpoints()
    with pytest.raises(UsageError, match="no checkpoint covers 2 receipt"):
        packed(tmp_path, [early if line == last else line for line in objects], files)


def test_redact_merge_and_timestamp(job, tmp_path, authority, run_bundle, save):
    whole, copies = job.save(), [tmp_path / "a.owp.tar", tmp_path / "b.owp.tar"]
    assert redact(whole, copies[0], parts=["round-0001/*"]).verdict == "UNKNOWN"
    assert redact(whole, copies[1], roles=["change", "result"]).verdict == "UNKNOWN"
    merge(copies, merged := tmp_path / "merged.owp.tar")
    assert merged.read_bytes() == whole.read_bytes()
    reply = save(authority.stamp(verify(whole, keys=KEYS).bundle_id))
    run_bundle("timestamp", "attach", whole, reply, "-o", stamped := tmp_path / "stamped.owp.tar")
    report = verify(stamped, keys=KEYS, trust=save(authority.entry))
    assert (report.verdict, len(report.timestamps)) == ("VERIFIED", 1)
