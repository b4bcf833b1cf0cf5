"""A changed file with a credential stays out of the bundle, and does not stop the job."""

import pytest

from owp_verify import UsageError
from owp_verify.producer.packing.changed_files import describe_left_out
from owp_verify.producer.packing.pack import pack
from owp_verify.producer.recording import accept_job, close_job, run_checks
from owp_verify.sources import open_bundle
from tests.support.fake_secrets import TOKEN, some
from tests.support.recording import commit, new_job, write

NEW_TOKEN = TOKEN[:4] + some(36)
BASE = {"src/a.py": f"T = '{TOKEN}'\n", "src/cleaned.py": TOKEN, "src/z.py": f"{TOKEN}\n"}
WORK = {
    "src/a.py": f"# moved down\nT = '{TOKEN}'\n",
    "src/cleaned.py": "",
    "src/z.py": f"{TOKEN}\n{NEW_TOKEN}\n",
}


def finished(tmp_path, **options):
    made = new_job(tmp_path, BASE)
    commit(made.repo, WORK)
    with made.open() as job:
        run_checks(job, [made.signer("verifier")])
        closing = close_job(job, **options)
        accept_job(job, made.signer("acceptor"))
    return made, closing


def packed_files(made, *allowed):
    out = made.job.with_name("out")
    packed = pack(made.job, out, allow_secrets=allowed, overwrite=True)
    assert (packed.verdict, packed.withheld) == ("VERIFIED", [])
    with open_bundle(out) as bundle:
        return [part.name for part in bundle.parts("file")]


def test_all_files_are_told_of_once_with_the_added_lines_first(tmp_path):
    made, closing = finished(tmp_path)
    assert list(describe_left_out(closing.left_out))[1:-2] == [
        "Added by this work:",
        "  candidate/src/z.py: line 2 (github-token)",
        "In the base already:",
        "  base/src/a.py: line 1 (github-token)",
        "  candidate/src/a.py: line 2 (github-token)",
        "  base/src/cleaned.py: line 1 (github-token)",
        "  base/src/z.py: line 1 (github-token)",
        "  candidate/src/z.py: line 1 (github-token)",
    ]
    assert packed_files(made) == ["candidate/src/cleaned.py"]
    for file in [tmp_path / "out", *made.job.iterdir()]:
        assert TOKEN[:4].encode() not in file.read_bytes()


def test_allowances_are_remembered_and_can_come_after_the_close(tmp_path):
    made, _ = finished(tmp_path, allow_secrets=["candidate/src/a.py:2"])
    first = ["candidate/src/a.py", "candidate/src/cleaned.py"]
    assert packed_files(made) == packed_files(made, "candidate/src/z.py:1") == first
    with pytest.raises(UsageError, match="typo names no part"):
        packed_files(made, "typo")
    write(made.repo, {"src/z.py": "later work"})
    with pytest.raises(UsageError, match="the workspace has changed"):
        packed_files(made, "candidate/src/z.py:2")
    assert packed_files(made) == first
    write(made.repo, WORK)
    then = [*first, "candidate/src/z.py"]
    assert packed_files(made, "candidate/src/z.py:2") == packed_files(made) == then


def test_the_commit_with_its_author_can_be_left_out(tmp_path):
    made, closing = finished(tmp_path, files=False, commit=False)
    assert (packed_files(made), closing.candidate.commit) == ([], None)
    assert b"test@example.invalid" not in (tmp_path / "out").read_bytes()


def test_a_credential_in_a_file_name_stops_the_close_until_it_is_allowed(tmp_path):
    made = new_job(tmp_path, checks=[])
    write(made.repo, {f"src/{TOKEN}": ""})
    with made.open() as job:
        with pytest.raises(UsageError, match=r"the name of \[masked:github-token\]"):
            close_job(job)
        close_job(job, allow_secrets=["manifest.json"])
    assert pack(made.job, tmp_path / "out").withheld == []


def test_the_commands_tell_once_and_need_an_allowance_once(tmp_path, run_bundle):
    made, out = new_job(tmp_path, BASE), tmp_path / "out"
    commit(made.repo, WORK)
    closing = ["close", "--allow-secret", "candidate/src/a.py", "--withhold", "src/cleaned.py"]
    steps = [["check"], closing, ["accept", "-o", out]]
    _, closed, accepted = (run_bundle(*step, *made.options).stdout for step in steps)
    assert "Added by this work:\n  candidate/src/z.py: line 2 (github-token)\n" in closed
    assert "the commit's author and message" in closed
    assert "src/" not in accepted and made.verify(out).verdict == "VERIFIED"
    assert TOKEN.encode() in out.read_bytes() and NEW_TOKEN.encode() not in out.read_bytes()
