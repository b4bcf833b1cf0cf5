"""The candidate: --commit, --candidate and --replay, held against real git."""

import os
import subprocess
import zipfile

import pytest

from fixtures.builder import repository, shapes, stories
from fixtures.builder.case import write_files
from fixtures.builder.chain import seconds
from fixtures.builder.job import Job
from fixtures.builder.repository import FIXED, SOURCE, STILL_BROKEN
from fixtures.builder.shapes import Part
from fixtures.builder.signing import canonical, sha
from tests.support.owp_history_tables import (
    OTHER,
    OTHER_COMMIT,
    assert_finding,
    codes,
    judge,
    outcome,
)

JOB = Job().accepted()
COMMIT = JOB.patch_result["candidate_commit"]
WHOLE = shapes.parts(JOB, candidate=True, source=True)
MEMBERS = repository.source_members(SOURCE)


def git(
    folder, *arguments, stdin=None, name="Example", email="example@example.invalid", at=1767000000
):
    identity = {"NAME": name, "EMAIL": email, "DATE": f"{at} +0000"}
    env = {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in identity.items()}
    env |= {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(
        ["git", *arguments], cwd=folder, env=env, input=stdin, check=True, capture_output=True
    )
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """The source committed, then the job's patch applied and committed, all by git."""
    folder, patch = (
        write_files(tmp_path / "slug", SOURCE),
        JOB.evidence["evidence/patch-input/01.diff"],
    )
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Add slug")
    git(folder, "apply", "--index", stdin=patch)
    sidecar = {"name": "OpenWorkProof Sidecar", "email": "sidecar@openworkproof.invalid"}
    at = seconds(JOB.active_patch["occurred_at"])
    git(folder, "commit", "-m", f"OpenWorkProof patch {sha(patch)}", at=at, **sidecar)
    return folder


def test_git_makes_the_same_commits_and_patch(checkout):
    assert git(checkout, "rev-list", "HEAD").decode().split() == [COMMIT, JOB.source_commit]
    assert git(checkout, "diff", "--full-index", "HEAD~") == repository.diff(SOURCE, FIXED)


def test_checkout_commit_and_replay_all_match(checkout):
    (checkout / "untracked.log").write_text("not part of the tree")
    report = judge(WHOLE, candidate=checkout, commit=COMMIT.upper(), replay=True)
    assert outcome(report) == ("VERIFIED", set())
    assert report.candidate.compared == ["commit", "candidate", "replay"]
    assert report.candidate.changed_paths == ["src/legacy.txt", "src/notes.txt", "src/slug.py"]
    assert not [limit for limit in report.not_established if "candidate" in limit]


def test_unreplayed_patch_is_listed_as_not_established():
    assert any("not replayed" in limit for limit in judge(JOB).not_established)
    assert not any("not replayed" in limit for limit in judge(WHOLE).not_established)
    assert not any("not replayed" in limit for limit in judge(Job().start()).not_established)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda root: (root / "src/slug.py").write_text("pass\n"), "src/slug.py (content)"),
        (lambda root: (root / "src/notes.txt").unlink(), "src/notes.txt (not in the folder)"),
        (lambda root: (root / "src/new").touch(), "src/new (only in the folder)"),
        (lambda root: (root / "run-tests").chmod(0o644), "run-tests (mode 100644, not 100755)"),
        (lambda root: (root / "src/link").symlink_to("slug.py"), "src/link (only in the folder)"),
        (
            lambda root: (root / "README.md").write_bytes(
                FIXED["README.md"].replace(b"\n", b"\r\n")
            ),
            "README.md (line endings)",
        ),
    ],
)
def test_folder_that_differs_is_refuted_and_the_file_named(tmp_path, change, named):
    write_files(tmp_path, FIXED)
    assert outcome(judge(JOB, candidate=tmp_path)) == ("VERIFIED", set())
    change(tmp_path)
    assert outcome(judge(JOB, candidate=tmp_path)) == ("REFUTED", {"candidate-mismatch"})
    by_manifest = judge(shapes.parts(JOB, candidate=True), candidate=tmp_path)
    assert_finding(by_manifest, "candidate-mismatch", named)
    by_replay = judge(shapes.parts(JOB, source=True), candidate=tmp_path, replay=True)
    assert_finding(by_replay, "candidate-mismatch", named)


def test_uncommitted_edit_in_a_checkout_counts(checkout):
    (checkout / "src/slug.py").write_text("pass\n")
    assert_finding(judge(WHOLE, candidate=checkout), "candidate-mismatch", "src/slug.py")


def test_after_rework_the_second_patch_is_the_candidate(tmp_path):
    job = stories.reworked(Job())
    listed = shapes.parts(job, source=True)
    assert outcome(judge(listed, candidate=write_files(tmp_path / "new", FIXED), replay=True)) == (
        "VERIFIED",
        set(),
    )
    report = judge(listed, candidate=write_files(tmp_path / "old", STILL_BROKEN), replay=True)
    assert codes(report) == {"candidate-mismatch"}


def test_rolled_back_patch_is_no_candidate():
    job = Job().start().patch().tests(1).rollback().terminate()
    report = judge(shapes.parts(job, candidate=True, source=True), replay=True)
    assert codes(report) == {"terminated", "candidate-unknown"}


def test_open_history_names_no_candidate():
    report = judge(shapes.parts(Job().tested(), source=True), commit=COMMIT, replay=True)
    assert outcome(report) == ("UNKNOWN", {"history-open", "not-accepted", "candidate-unknown"})


@pytest.mark.parametrize(
    "content",
    [
        canonical(repository.workspace_manifest(STILL_BROKEN, COMMIT)),
        canonical(repository.workspace_manifest(FIXED, COMMIT)) + b"\n",
        b"[]",
    ],
)
def test_unsigned_candidate_manifest_is_held_to_the_signed_digest(tmp_path, content):
    planted = Part("candidate-manifest", "candidate-manifest.json", content)
    report = judge([*shapes.parts(JOB), planted], candidate=write_files(tmp_path, STILL_BROKEN))
    assert codes(report) == {"evidence-altered", "candidate-mismatch"}
    assert "history-missing" in codes(judge([*shapes.parts(Job().tested()), planted]))


def test_another_source_archive_is_altered_and_never_replayed():
    planted = Part(
        "source", "source/base.owpsrc", repository.zip_of(repository.source_members(FIXED))
    )
    report = judge([*shapes.parts(JOB), planted], replay=True)
    assert codes(report) == {"evidence-altered", "replay-unavailable"}


@pytest.mark.parametrize("name", ["patch-input/01.diff", "patch-result/01.json"])
def test_replay_without_the_patch_is_unknown(name):
    listed = [part for part in WHOLE if part.name != f"evidence/{name}"]
    assert judge(listed, replay=True).verdict.name == "UNKNOWN"


@pytest.mark.parametrize(
    "edits",
    [
        {"candidate_commit": OTHER_COMMIT},
        {"workspace_manifest_digest": OTHER},
        {"parent_manifest_digest": OTHER},
    ],
)
def test_result_that_replay_does_not_give_is_the_sidecars_fault(edits):
    listed = shapes.parts(Job({"patch.result": edits}).accepted(), source=True)
    assert outcome(judge(listed)) == ("REFUTED", {"replay-failed"})
    report = judge(listed, replay=True)
    assert_finding(report, "replay-failed", "replay gives", signer="sidecar", actor="sidecar")
    assert report.candidate.compared == []


def test_patch_that_does_not_apply_is_the_sidecars_fault():
    job = Job().start().patch(diff=b"0123456789").tests().finish()
    report = judge(shapes.parts(job, source=True), replay=True)
    assert_finding(report, "replay-failed", "does not apply", signer="sidecar", actor="sidecar")


@pytest.mark.parametrize(
    ("archive", "message"),
    [
        (b"no zip", "cannot be read"),
        (repository.zip_of(MEMBERS, zipfile.ZIP_DEFLATED), "compressed"),
        (repository.zip_of(MEMBERS | {f"files/{n}": b"" for n in range(122)}), "too many"),
        (repository.zip_of(MEMBERS | {"files/more": b""}), "its own manifest"),
        (repository.zip_of(MEMBERS | {"files/README.md": b"other\n"}), "its own manifest"),
        (repository.zip_of(repository.source_members(FIXED)), "not the tree of commit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsound_source_archive_is_the_maintainers_fault(archive, message):
    report = judge(shapes.parts(Job(archive=archive).accepted(), source=True), replay=True)
    assert_finding(report, "replay-failed", message, signer="maintainer", actor="maintainer")


def test_source_files_must_be_the_tree_of_their_commit():
    members = repository.source_members(FIXED) | {"commit.raw": MEMBERS["commit.raw"]}
    own_commit = repository.git_id("commit", repository.source_commit(FIXED))
    listing = members["source-manifest.json"].replace(
        own_commit.encode(), JOB.source_commit.encode()
    )
    job = Job(archive=repository.zip_of(members | {"source-manifest.json": listing})).accepted()
    report = judge(shapes.parts(job, source=True), replay=True)
    assert_finding(report, "replay-failed", "not the tree", signer="maintainer", actor="maintainer")


def test_largest_source_replays():
    source = {**SOURCE, **{f"src.d/{n}/a-b": b"" for n in range(121)}}
    job = Job(source=source).start().patch({**source, "src/slug.py": b"pass\n"}).tests().finish()
    assert outcome(judge(shapes.parts(job, source=True), replay=True)) == ("VERIFIED", set())


def test_replay_of_a_rolled_back_patch_does_not_stand_in_for_the_candidate(tmp_path):
    job = stories.reworked(Job())
    del job.evidence["evidence/patch-input/02.diff"]
    folder = write_files(tmp_path, STILL_BROKEN)
    report = judge(shapes.parts(job, source=True), candidate=folder, replay=True)
    assert codes(report) == {"evidence-missing", "replay-unavailable", "candidate-mismatch"}


def test_candidate_manifest_without_the_patch_result_is_only_unknown():
    listed = [part for part in WHOLE if part.name != "evidence/patch-result/01.json"]
    assert outcome(judge(listed)) == ("UNKNOWN", {"evidence-missing"})
