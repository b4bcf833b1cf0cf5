import base64
import json
import os

import pytest

from fixtures.builder import shapes
from fixtures.builder.job import Job
from fixtures.builder.open_job import CANDIDATE, OpenJob
from fixtures.builder.signing import sha

HOSTILE = "\x1b[2J\x1b]0;x\x07\r\n::error::owned ##[group]\u202e"


def reading(job, name, content):
    cited = job.file(content) | {"name": name}
    return job.read(name, sha256=sha(content), size=len(content), evidence=[cited])


def files_in(folder):
    paths = (path for path in folder.rglob("*") if not path.is_dir())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def readproof(**documents):
    entries = [
        {
            "position": position,
            "uri": f"readproof://demo/{name}",
            "content_hash": f"sha256:{sha(content)}",
            "bytes": len(content),
            "observed_at": "2026-03-01T00:00:00Z",
            "content_b64": base64.b64encode(content).decode(),
        }
        for position, (name, content) in enumerate(documents.items())
    ]
    predicate = dict.fromkeys(["manifest_created_at", "generated_at"], "2026-03-01T00:00:00Z")
    predicate |= {"manifest_id": "m", "merkle": dict.fromkeys(["algorithm", "leaf", "root"], "")}
    predicate |= {"entries": entries, "replay": {"all_match": True, "entries": []}}
    kinds = {"_type": "https://in-toto.io/Statement/v1"}
    kinds |= {"predicateType": "urn:readproof:evidence:v0.3"}
    return json.dumps(kinds | {"subject": [], "predicate": predicate})


def test_overviews(save, run_bundle):
    for content, facts in [
        (OpenJob().accepted().withdraw(), ["the answer 42", "9 receipts, 1 denied", "withdrew"]),
        (Job().accepted(), ["example/slug", "owp.apply_patch 1", "accepted 9 receipts"]),
        (readproof(policy=b"x"), ["1 documents", "readproof://demo/policy"]),
    ]:
        shown = run_bundle("show", "-", stdin=save(content).read_bytes()).stdout
        assert shown.startswith("UNVERIFIED")
        assert [fact for fact in facts if fact not in shown] == []


@pytest.mark.parametrize(
    ("job", "options", "due"),
    [
        (OpenJob(), ["--tool", "edit"], [5, 6, 7]),
        (OpenJob(), ["--tool", "Edit", "--path", "./src/"], [6, 7]),
        (OpenJob(), ["--path", "*.md", "--path", "setup.py"], [3, 4, 5]),
        (OpenJob(), ["--path", "sr"], []),
        (OpenJob(), ["--actor", "verifier"], [8]),
        (Job(), ["--actor", "Developer"], [4, 5]),
        (Job(), ["--path", "src/notes.txt"], [5]),
    ],
)
def test_filters(job, options, due, save, run_bundle):
    lines = run_bundle("show", save(job.accepted()), *options).stdout.splitlines()
    assert [int(line.split()[0]) for line in lines[1:-1]] == due


def test_one_receipt(save, run_bundle):
    job = OpenJob().accepted()
    shown = run_bundle("show", save(job), "--receipt", 3).stdout
    assert json.loads(shown.partition("\n")[2]) == job.receipts[2]
    assert run_bundle("show", save(job), "--receipt", 99).returncode == 2


def test_hostile_text_stays_text(save, run_bundle, tmp_path):
    def job(ending):
        job = OpenJob(objective=HOSTILE + ending).start().call(HOSTILE, reads=[HOSTILE])
        reading(job.outcome(reason=HOSTILE), HOSTILE, (HOSTILE + ending).encode())
        return save(job.check().close().decide(reason=HOSTILE))

    one, other = job("1"), job("2")
    for arguments in (
        ["show", one],
        ["show", one, "--receipts"],
        ["show", one, "--receipt", 3],
        ["diff", one, other],
        ["extract", one, "-o", tmp_path / "out"],
    ):
        done = run_bundle(*arguments)
        printed = done.stdout + done.stderr
        assert "owned" in printed
        assert printed.replace("\n", "").isprintable()
        assert "::error" not in printed
        assert "##[" not in printed


def test_extract_gives_back_the_bytes(save, run_bundle, tmp_path):
    job, binary = OpenJob().start(), bytes(range(256))
    reading(reading(job, "https://example.org/policy.md", b"one\r\n"), "data", binary)
    reading(job, "https://example.org/policy.md", b"two")
    job.call().outcome(evidence=[job.file(binary)]).finish()
    out = tmp_path / "open"
    done = run_bundle("extract", "-", "-o", out, stdin=shapes.gzipped(job.bundle()))
    files = files_in(out)
    assert done.returncode == 0
    assert files["read/data"] == files["evidence/000007-outcome/output.txt"] == binary
    assert files["changed/candidate/src/né.py"] == CANDIDATE["src/né.py"]
    policies = {files[name] for name in files if name.startswith("read/example.org/policy")}
    assert policies == {b"one\r\n", b"two"}

    old = Job().accepted()
    run_bundle("extract", save(old), "-o", tmp_path / "old")
    assert files_in(tmp_path / "old") == old.evidence
    run_bundle("extract", save(readproof(a=binary, b=b"")), "-o", tmp_path / "readproof")
    assert files_in(tmp_path / "readproof" / "read") == {"demo/a": binary, "demo/b": b""}


def test_no_name_leaves_the_folder_or_loses_a_file(save, run_bundle, tmp_path):
    names = ["../../x", f"{tmp_path}/x", "..\\x", ".git/config", "a", "a/b", "A", "..", "-rf"]
    names += ["NUL", "é" * 2000, "d/" * 1000]
    job = OpenJob().start()
    for name in names:
        reading(job, name, name.encode())
    bundle, out = save(job), tmp_path / "deep" / "out"
    assert run_bundle("extract", bundle, "-o", out).returncode == 0
    written = files_in(out / "read")
    assert sorted(written.values()) == sorted(name.encode() for name in names)
    assert not any(step[0] in ".-" for name in written for step in name.split("/"))
    assert sorted(os.listdir(tmp_path)) == ["deep", bundle.name]
    assert os.listdir(out.parent) == ["out"]


def test_extract_takes_no_link_and_no_used_folder(save, run_bundle, tmp_path):
    for name in ("empty", "used"):
        (tmp_path / name).mkdir()
    (tmp_path / "link").symlink_to("empty")
    (tmp_path / "used" / "evidence").symlink_to("../empty")
    for name in ("link", "used"):
        assert run_bundle("extract", save(Job().accepted()), "-o", tmp_path / name).returncode == 2
    assert os.listdir(tmp_path / "empty") == []


def test_extract_keeps_nothing_that_fails_its_digest(save, run_bundle, tmp_path):
    job = OpenJob().accepted()
    altered, withheld, swapped = job.members(), job.members(), Job().accepted()
    altered[shapes.blob_name(b"edited\n")] = b"forged\n"
    del withheld[shapes.blob_name(b"edited\n")]
    swapped.evidence["evidence/patch-input/01.diff"] = b"forged\n"
    forged = readproof(a=b"edited\n").replace("ZWRpdGVkCg==", "Zm9yZ2VkCg==")
    cases = [(shapes.tar(altered), 4), (shapes.tar(withheld), 3), (swapped, 3), (forged, 4)]
    for number, (content, status) in enumerate(cases):
        done = run_bundle("extract", save(content), "-o", tmp_path / str(number))
        assert (done.returncode, done.stderr.count("Not extracted")) == (status, 1), done.stderr
        files = files_in(tmp_path / str(number))
        assert files
        assert all(name.startswith("uncited/") for name in files if files[name] == b"forged\n")


def edited():
    job = OpenJob().accepted()
    job.receipts[2]["occurred_at"] = "2026-03-02T00:00:00Z"
    return job


def with_a_gap():
    job = OpenJob().accepted()
    del job.receipts[2]
    return job


def without_receipts(job):
    files = job.members()
    del files[shapes.blob_name(shapes.lines(job.receipts))]
    return shapes.tar(files)


@pytest.mark.parametrize(
    ("other", "relation", "status"),
    [
        (shapes.gzipped(OpenJob().accepted().bundle()), "SAME:", 0),
        (OpenJob().accepted().withdraw(), "SAME HISTORY", 0),
        (OpenJob().start(), "A EXTENDS B", 0),
        (OpenJob().accepted().call(), "B EXTENDS A", 0),
        (OpenJob().start().finish(), "FORK", 4),
        (OpenJob(nonce="1" * 32).accepted(), "SEPARATE", 0),
        (Job().accepted(), "SEPARATE", 0),
        (edited(), "UNCLEAR", 3),
        (with_a_gap(), "UNCLEAR", 3),
        (without_receipts(OpenJob().accepted()), "SAME ID", 3),
        (without_receipts(OpenJob().accepted().withdraw()), "UNCLEAR", 3),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_relations(other, relation, status, save, run_bundle):
    done = run_bundle("diff", save(OpenJob().accepted()), save(other))
    assert (done.stdout[: len(relation)], done.returncode) == (relation, status)


def test_diff_says_when_validly_signed_decisions_differ(save, run_bundle):
    def closed():
        return OpenJob().start().check().close()

    accepted = save(closed().decide())
    for other, line in [
        (closed().decide("rejected"), "B: rejected"),
        (closed().decide().withdraw(), "B: accepted, then withdrawn"),
        (closed().decide(by="agent"), "B: no decision with a valid signature"),
        (closed().decide(reason="Other words."), "signed different records"),
    ]:
        shown = run_bundle("diff", accepted, save(other)).stdout
        assert shown.startswith("SAME HISTORY: the same receipts, but THE DECISIONS DIFFER")
        assert "A: accepted" in shown and line in shown
    other_job = save(OpenJob(nonce="1" * 32).start().finish())
    assert "decisions differ" not in run_bundle("diff", accepted, other_job).stdout.lower()


def test_a_fork_shows_both_records(save, run_bundle):
    one, other = Job().accepted(), Job().start().patch().tests()
    shown = run_bundle("diff", save(one), "-", stdin=shapes.bundle(other)).stdout
    records = [json.loads(line) for line in shown.splitlines() if line.startswith("  {")]
    assert records == [one.receipts[3], other.receipts[3]]
    assert one.keys["sidecar"].id in shown


def test_two_runs_of_one_task(save, run_bundle):
    def run(policy, answer, **terms):
        job = reading(OpenJob(**terms).start(), "policy.md", b"Refunds\n%b days\n" % policy)
        return shapes.gzipped(job.deliver(CANDIDATE | {"src/app.py": answer}).finish().bundle())

    one, other = run(b"30", b"a = 1\n"), run(b"14", b"a = 1", write_roots=["src", "lib"])
    shown = run_bundle("diff", save(one), save(other)).stdout
    lines = [line.strip() for line in shown.splitlines()]
    for line in ('B: ["src","lib"]', "-30 days", "+14 days", "+a = 1  (no final line feed)"):
        assert line in lines
    assert "README.md" not in shown
    shown = run_bundle("diff", save(readproof(p=b"30\n")), save(readproof(p=b"14\n"))).stdout
    assert "    -30\n    +14\n" in shown
