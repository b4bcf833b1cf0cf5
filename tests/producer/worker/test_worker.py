import json
import os
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from owp_verify import UsageError
from owp_verify.producer import worker
from owp_verify.producer.orders.draft import SlotDraft
from tests.support.recorded_receipts import assert_verifies, calls
from tests.support.recording import FILES, new_job, write

MORE_FILES = {
    "docs/second.MD": "Zwölf\n",
    "docs/large.md": "x" * 101,
    "docs/latin.md": b"Zw\xf6lf",
    "docs/cut.md": "ö".encode()[:1],
    "docs/notes.txt": "n",
}
SLOTS = [SlotDraft("specs", ["docs"], 2, 100, [".md"]), SlotDraft("raw", ["."], text=False)]


@pytest.fixture
def made(tmp_path, monkeypatch):
    members = {"slots": SLOTS, "tools": ["worker", "Read", "Bash"], "approval_tools": ["Bash"]}
    made = new_job(tmp_path, FILES | MORE_FILES, **members)
    monkeypatch.chdir(made.repo)
    return made


@pytest.fixture
def job(made):
    with made.open() as job:
        yield job


@pytest.fixture
def task(tmp_path, job):
    context = {"specs": ["docs/guide.md", "docs/second.MD"], "raw": ["docs/latin.md"]}
    worker.prepare(worker.Gate(job), tmp_path / "task", "Summarise", context)
    return tmp_path / "task"


def answer(task, /, encoding="utf-8", **changes):
    result = {
        "task": json.loads((task / "task.json").read_text())["id"],
        "status": "succeeded",
        "evidence": [{"path": "output/report.md", "sha256": sha256(b"Done").hexdigest().upper()}],
        "used": {"tools": ["Read"], "reads": ["context/specs/1.md"], "writes": ["output/a"]},
    }
    text = json.dumps({k: v for k, v in (result | changes).items() if v is not None})
    write(task, {"output/report.md": "Done", "output/result.json": text.encode(encoding)})


def test_the_worker_sees_copies_and_no_source_path(task, made):
    files = {str(p.relative_to(task)): p.read_bytes() for p in task.rglob("*") if p.is_file()}
    description = files.pop("task.json").decode()
    assert files == {
        "context/specs/1.md": b"# Guide\n",
        "context/specs/2.md": "Zwölf\n".encode(),
        "context/raw/1.md": b"Zw\xf6lf",
    }
    assert not any(word in description for word in ("docs", "guide", str(made.repo)))


def test_from_prepare_to_a_verified_bundle(made, run_bundle, tmp_path):
    task = tmp_path / "task"

    def run(*arguments):
        return run_bundle("worker", *arguments, env=made.env)

    assert run("prepare", task, "--goal=Sum up", "--context=specs=README.md").returncode == 4
    assert run("prepare", task, "--goal=Sum up", "--context=specs=docs/guide.md").returncode == 0
    assert json.loads(run("inspect", task, "--json").stdout)["state"] == "prepared"
    answer(task, status="blocked", reason="No \x1b[2J access")
    with ThreadPoolExecutor() as pool:
        codes = pool.map(lambda _: run("accept", task).returncode, range(3))
    assert sorted(codes) == [0, 2, 2]
    assert "blocked: No \\x1b[2J access" in run("inspect").stdout
    (task / "output/report.md").write_text("Other")
    changed = run("inspect", task)
    assert changed.returncode == 4 and "output/report.md was changed" in changed.stdout
    assert_verifies(made)


@pytest.mark.parametrize(
    ("context", "cause", "is_recorded"),
    [
        ({"specs": ["docs/guide.md", "README.md"]}, "outside the roots of the slot", True),
        ({"specs": ["docs/guide.md"] * 3}, "at most 2", True),
        ({"specs": ["docs/large.md"]}, "101 bytes", True),
        ({"specs": ["docs/notes.txt"]}, "takes only .md", True),
        ({"specs": ["docs/guide.md", "docs/latin.md"]}, "not UTF-8", False),
        ({"specs": ["docs/cut.md"]}, "not UTF-8", False),
        ({"specs": ["docs/link.md"]}, "is a link", False),
        ({"specs": ["linked/guide.md"]}, "is a link", False),
        ({"raw": ["pipe"]}, "not a regular file", False),
        ({"raw": ["../keys/sidecar.key"]}, "the key folder", False),
        ({"other": ["docs/guide.md"]}, "no slot other", False),
    ],
)
def test_prepare_is_all_or_nothing(made, job, tmp_path, context, cause, is_recorded):
    os.symlink("guide.md", "docs/link.md")
    os.symlink("docs", "linked")
    os.mkfifo("pipe")
    before = set(tmp_path.iterdir())
    with pytest.raises(UsageError, match=cause):
        worker.prepare(worker.Gate(job, keys=made.keys), tmp_path / "task", "Goal", context)
    assert set(tmp_path.iterdir()) == before
    assert calls(made) == [("worker", "blocked")] * is_recorded


def test_prepare_replaces_nothing(task, job):
    with pytest.raises(UsageError, match="exists"):
        worker.prepare(worker.Gate(job), task, "Again", {})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"status": "done"}, "status"),
        ({"status": "failed", "reason": " "}, "has to give a `reason`"),
        ({"task": "0" * 32}, "another task"),
        ({"used": None}, "used"),
        ({"used": {"tool": ["Bash"]}}, "unknown field"),
        ({"used": {"writes": ["context/specs/1.md"]}}, "writes only under output/"),
        ({"evidence": []}, "evidence"),
        ({"evidence": [{"path": "output/result.json"}]}, "no other file"),
        ({"evidence": [{"path": "output/../../keys/sidecar.key"}]}, "no other file"),
        ({"evidence": [{"path": "output/link/sidecar.key"}]}, "is a link"),
        ({"evidence": [{"path": "output/absent"}]}, "is missing"),
        ({"evidence": [{"path": "output/report.md", "sha256": "0" * 64}]}, "has the SHA-256"),
    ],
)
def test_an_invalid_result_records_nothing_and_can_be_put_right(task, made, job, changes, cause):
    (task / "output/link").symlink_to(made.keys)
    answer(task, **changes)
    with pytest.raises(UsageError, match=cause):
        worker.accept(job, task)
    answer(task)
    accepted = worker.accept(job, task)
    assert (accepted.state, accepted.drift, accepted.breaches) == ("succeeded", [], [])
    assert (accepted.used.reads, accepted.used.writes) == (["docs/guide.md"], [])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("context/specs/2.md", "2.md was changed"),
        ("context/specs/3.md", "3.md was not handed over"),
        ("task.json", "was changed, or is not a task"),
    ],
)
def test_accept_hashes_the_context_and_the_task_again(task, job, name, cause):
    answer(task)
    description = (task / "task.json").read_text()
    (task / name).unlink(missing_ok=True)
    (task / name).write_text(description.replace("Summarise", "Do nothing"))
    with pytest.raises(UsageError, match=cause):
        worker.accept(job, task)


@pytest.mark.parametrize(
    ("used", "code"),
    [
        ({"tools": ["WebFetch"]}, "not-authorized"),
        ({"tools": ["Bash"]}, "not-authorized"),
        ({"writes": ["../repo/README.md"]}, "outside-roots"),
        ({"reads": ["/elsewhere"]}, "outside-roots"),
    ],
)
def test_an_admitted_breach_is_recorded_and_refutes_the_job(task, made, job, used, code):
    answer(task, used=used)
    assert worker.accept(job, task).breaches
    report = made.verify(made.finish(anyway=True))
    assert (report.verdict.name, [f.code for f in report.findings]) == ("REFUTED", [code])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_result_as_windows_writes_it(task, job, encoding):
    answer(task, encoding, status="Succeeded", evidence=[{"path": ".\\output\\report.md"}])
    accepted = worker.accept(job, task)
    assert [file.name for file in accepted.evidence] == ["output/result.json", "output/report.md"]


def test_a_result_in_a_code_fence_is_refused_by_name(task, job):
    (task / "output/result.json").write_text("```json\n{}\n```")
    with pytest.raises(UsageError, match=r"'```json.* at line 1"):
        worker.accept(job, task)


def test_a_credential_in_evidence_is_masked_and_is_no_drift(task, made, job):
    token = "ghp_" + "aB3dE6gH9" * 4
    answer(task, evidence=[{"path": "output/log"}], summary=f"used {token}")
    (task / "output/log").write_text(f"token {token}\n")
    assert worker.accept(job, task).drift == []
    assert token.encode() not in made.finish().read_bytes()
