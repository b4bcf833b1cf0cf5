import os
import random
import shutil
import subprocess
import sys
from hashlib import sha256

import pytest

from owp_verify import UsageError
from owp_verify.producer.recording import (
    close_job,
    draft_order,
    job_status,
    make_keys,
    start_job,
    write_bundle,
)
from owp_verify.sources import open_bundle
from tests.support.recording import FILES, Recording, commit, git, new_job, new_repository, write

TOKEN = "ghp_" + "aB3dE6gH9" * 4


def changed(made):
    with made.open() as job:
        return job_status(job).changed_paths


def carried(bundle):
    with open_bundle(bundle) as opened:
        return {part.name: opened.read(part) for part in opened.parts("file")}


def assert_delivers_head(made):
    head = git(made.repo, "rev-parse", "HEAD")
    report = made.verify(commit=head, candidate=made.repo, replay=True)
    assert (report.verdict, report.findings) == ("VERIFIED", [])


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_every_kind_of_entry(tmp_path, object_format):
    repo = new_repository(tmp_path / "repo", FILES | {"src/old": "x"}, object_format)
    library = new_repository(tmp_path / "library", {"lib.txt": "one"}, object_format)
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", library, "src/lib")
    commit(repo)
    check = "test -x src/run && test -L src/link && grep two src/lib/lib.txt && ! test -e .git"
    made = new_job(tmp_path, checks=[check])
    (repo / "src/old").unlink()
    odd = ["src/日本語 é.txt", 'src/a"b\n\tc', "src/old/now-a-folder", "src/old.x", "src/run"]
    write(repo, dict.fromkeys(odd, b"\0\xff\r\n"))
    (repo / "src/run").chmod(0o755)
    (repo / "src/link").symlink_to("../nowhere")
    commit(repo / "src/lib", {"lib.txt": "two"})
    commit(repo)
    write(repo, {"src/lib/lib.txt": "not committed"})
    assert changed(made) == sorted([*odd, "src/old", "src/link", "src/lib"])
    assert_delivers_head(made)


@pytest.mark.parametrize("seed", range(5))
def test_the_candidate_is_what_git_add_sees(tmp_path, seed):
    chance = random.Random(seed)
    made = new_job(tmp_path, FILES | {".gitignore": "*.log\nb/\n!a.log\n"}, write_roots=["."])
    for step in range(30):
        names = chance.choices(["a", "b", "a.log", "c.log", "a-b", "é"], k=chance.randint(1, 3))
        path = made.repo.joinpath(*names)
        for above in path.parents:
            if above.is_relative_to(made.repo) and (above.is_file() or above.is_symlink()):
                above.unlink()
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(made.repo / "src") if step % 7 == 3 else path.write_text(str(step))
        if step % 4 == 0:
            git(made.repo, "add", "--force", path)
    index = (made.repo / ".git/index").read_bytes()
    with made.open() as job:
        before = job_status(job).candidate
        assert before.commit is None and (made.repo / ".git/index").read_bytes() == index
        head = commit(made.repo)
        after = job_status(job).candidate
    assert (after.tree, after.commit) == (before.tree, head)


def test_the_repositorys_settings_run_nothing_and_hide_nothing(tmp_path):
    made = new_job(tmp_path, FILES | {"LICENSE": "Free\n"})
    repo, ran = made.repo, tmp_path / "ran"
    git(repo, "update-index", "--assume-unchanged", "README.md")
    git(repo, "update-index", "--skip-worktree", "docs/guide.md")
    git(repo, "update-index", "--split-index")
    script = tmp_path / "script"
    write(tmp_path, {"script": f"#!/bin/sh\ntouch {ran}\n", "ignore": "global.txt\n"})
    script.chmod(0o755)
    (repo / ".git/hooks").mkdir(exist_ok=True)
    for hook in ("post-index-change", "reference-transaction", "post-checkout"):
        shutil.copy(script, repo / ".git/hooks" / hook)
    write(repo, {".git/info/exclude": "local.txt\n", ".git/info/attributes": "* filter=x text\n"})
    write(repo, dict.fromkeys(["README.md", "docs/guide.md", "local.txt", "global.txt"], "new"))
    write(repo, {"docs/inner.txt": "new", "src/app.py": "VALUE = 1\r\n"})
    git(repo / "docs", "init", "--quiet")
    (repo / "LICENSE").chmod(0o755)
    settings = dict.fromkeys(["core.fsmonitor", "filter.x.clean", "filter.x.smudge"], script)
    settings |= {"core.pager": script, "core.excludesFile": tmp_path / "ignore"}
    settings |= {"core.fileMode": "false", "core.worktree": new_repository(tmp_path / "decoy")}
    for name, value in settings.items():
        git(repo, "config", name, value)
    hidden = ["LICENSE", "README.md", "docs/guide.md", "docs/inner.txt", "global.txt", "local.txt"]
    assert changed(made) == [*hidden, "src/app.py"]
    report = made.verify(made.finish(anyway=True))
    assert [finding.code for finding in report.findings] == ["change-outside-roots"]
    assert not ran.exists()


def test_a_missing_object_is_never_fetched(tmp_path):
    made, ran = new_job(tmp_path), tmp_path / "ran"
    for name, value in {
        "core.repositoryFormatVersion": "1",
        "extensions.partialClone": "origin",
        "remote.origin.url": str(new_repository(tmp_path / "origin")),
        "remote.origin.uploadpack": f"touch {ran};",
        "protocol.file.allow": "always",
    }.items():
        git(made.repo, "config", name, value)
    write(made.repo, {".git/refs/heads/main": "1" * 40 + "\n"})
    assert changed(made) == [] and not ran.exists()


@pytest.mark.parametrize("path", ["docs", "docs/guide.md"])
def test_an_object_that_was_swapped_does_not_pass_for_the_base(tmp_path, path):
    commit(repo := new_repository(tmp_path / "repo"), {"docs/guide.md": "changed"})
    ids = git(repo, "rev-parse", f"HEAD~1:{path}", f"HEAD:{path}").split()
    old, new = (repo / ".git/objects" / found[:2] / found[2:] for found in ids)
    old.unlink()
    shutil.copy(new, old)
    with pytest.raises(UsageError, match="is damaged"):
        new_job(tmp_path, base="HEAD~1").finish(anyway=True)


def test_a_replaced_commit_is_not_named(tmp_path):
    made = new_job(tmp_path)
    good, bad = git(made.repo, "rev-parse", "HEAD"), commit(made.repo, {"README.md": "bad"})
    git(made.repo, "replace", bad, good)
    write(made.repo, FILES)
    assert made.verify().candidate.commit is None


def test_files_that_checkout_converts_keep_their_commit(tmp_path):
    big = b"the real content"
    oid = f"oid sha256:{sha256(big).hexdigest()}\nsize {len(big)}\n"
    files = {"run.bat": "a\r\n", "big.bin": f"version https://git-lfs.github.com/spec/v1\n{oid}"}
    rules = {".gitattributes": "*.bat text eol=crlf\n*.bin filter=lfs\n"}
    write(repo := new_repository(tmp_path / "repo", FILES | files | rules), {"big.bin": big})
    made = new_job(tmp_path)
    write(repo, {"src/app.py": "VALUE = 2\n"})
    git(repo, "commit", "-m", "Change", "src/app.py")
    assert_delivers_head(made)


def test_a_linked_worktree(tmp_path):
    git(new_repository(tmp_path / "main"), "worktree", "add", tmp_path / "repo")
    made = new_job(tmp_path)
    commit(made.repo, {"src/app.py": "2"})
    assert_delivers_head(made)


def test_the_base_can_be_an_earlier_commit(tmp_path):
    commit(new_repository(tmp_path / "repo"), {"src/app.py": "2"})
    made = new_job(tmp_path, base="HEAD~1")
    assert changed(made) == ["src/app.py"]
    assert_delivers_head(made)


@pytest.mark.parametrize("kind", ["plain", "no commit", "dirty"])
def test_a_base_that_git_does_not_hold(tmp_path, kind):
    repo = tmp_path / "repo"
    new_repository(repo) if kind == "dirty" else repo.mkdir()
    if kind == "no commit":
        git(repo, "init")
    write(repo, FILES | {"src/app.py": "before"})
    made = new_job(tmp_path)
    write(repo, {"src/app.py": "after"})
    bundle = made.finish()
    assert carried(bundle) == {"base/src/app.py": b"before", "candidate/src/app.py": b"after"}
    if kind != "plain":
        git(repo, "add", "-A")
    report = made.verify(bundle, candidate=repo, replay=True)
    assert (report.verdict, report.work_order.base_commit) == ("VERIFIED", None)


def test_the_job_and_its_order_can_lie_in_the_repository(tmp_path, run_bundle):
    repo = new_repository(tmp_path / "repo")
    made = Recording(repo, tmp_path / "keys", repo / ".owp")
    make_keys(made.keys)
    run_bundle("order", ".", "--objective", "Fix", "--check", "true", cwd=repo, env=made.env)
    with pytest.raises(UsageError, match="is not empty"):
        start_job(repo / "work-order.toml", repo / "docs", made.keys)
    assert run_bundle("start", "work-order.toml", cwd=repo, env=made.env).returncode == 0
    write(repo, {"src/app.py": "2"})
    git(repo, "commit", "-am", "Change")
    (made.job / ".gitignore").unlink()
    assert_delivers_head(made)


def test_close_refuses_what_would_not_verify(tmp_path, run_bundle):
    made = new_job(tmp_path)
    run_bundle("check", *made.options)
    write(made.repo, {"README.md": "changed"})
    refused = run_bundle("close", *made.options)
    assert refused.returncode == 2
    assert "README.md, outside the write roots" in refused.stderr and "0 of the 1" in refused.stderr
    assert run_bundle("close", *made.options, "--anyway").returncode == 0
    assert "closed already" in run_bundle("close", *made.options).stderr


def test_the_changed_files_can_be_left_out(tmp_path, run_bundle):
    made, bundle = new_job(tmp_path), tmp_path / "job.owp.tar"
    write(made.repo, {"src/app.py": "2"})
    for step in (["check"], ["close", "--no-files"], ["accept", "-o", bundle]):
        assert run_bundle(*step, *made.options).returncode == 0
    assert carried(bundle) == {} and made.verify(bundle).verdict == "VERIFIED"
    assert made.verify(bundle, replay=True).verdict == "UNKNOWN"


def test_trees_that_cannot_be_listed(tmp_path):
    def assert_refused(cause):
        with made.open() as job, pytest.raises(UsageError, match=cause):
            close_job(job, anyway=True)
        with made.open() as job:
            assert cause in job_status(job).objections[0]

    made = new_job(tmp_path)
    (odd := made.repo / os.fsdecode(b"src/\xff")).write_text("")
    assert_refused("is not UTF-8")
    odd.unlink()
    git(made.repo, "init", "src/inner")
    assert_refused("src/inner is a repository without")
    shutil.rmtree(made.repo / ".git")
    assert_refused("was a git repository")


def test_what_tools_leave_behind_is_no_part_of_the_work(tmp_path):
    files = FILES | {"tests/test_app.py": "import src.app", "docs/.DS_Store": "tracked"}
    made = new_job(tmp_path, files, checks=[f"{sys.executable} -c 'import tests.test_app'"])
    commit(made.repo, {"src/app.py": "VALUE = 2\n"})
    subprocess.run([sys.executable, "-E", "-c", "import tests.test_app"], cwd=made.repo, check=True)
    assert (made.repo / "tests/__pycache__").is_dir()
    write(
        made.repo,
        {".DS_Store": "new", ".claude/settings.local.json": "{}", "docs/.DS_Store": "changed"},
    )
    assert changed(made) == ["docs/.DS_Store", "src/app.py"]
    write(made.repo, {"docs/.DS_Store": "tracked"})
    assert_delivers_head(made)


def test_an_untracked_file_does_not_get_into_the_base_unasked(tmp_path):
    write(repo := new_repository(tmp_path / "repo"), {"notes.txt": "mine"})
    make_keys(keys := tmp_path / "keys")
    draft = draft_order(repo, keys, "Fix", ["true"], write_roots=["src"])
    with pytest.raises(UsageError, match=r"git does not track notes\.txt"):
        start_job(draft, tmp_path / "job", keys)
    write(repo, {".git/info/exclude": "notes.txt\n"})
    with start_job(draft, tmp_path / "job", keys):
        commit(repo, {"src/app.py": "2"})
    assert_delivers_head(Recording(repo, keys, tmp_path / "job"))


def test_a_leftover_file_does_not_cost_committed_work_its_commit(tmp_path):
    made = new_job(tmp_path)
    commit(made.repo, {"src/app.py": "2"})
    write(made.repo, {"src/debug.log": "left over"})
    with pytest.raises(UsageError, match=r"not closed: .*src/debug\.log"):
        made.finish()
    (made.repo / "src/debug.log").unlink()
    assert_delivers_head(made)


@pytest.mark.parametrize("allowed", ["candidate/src/*", "candidate/src/new.py:1"])
def test_closing_takes_a_false_alarm_as_packing_does(tmp_path, allowed):
    made = new_job(tmp_path, checks=[])
    write(made.repo, {"src/new.py": f"T = '{TOKEN}'"})
    with made.open() as job:
        close_job(job, allow_secrets=[allowed])
        assert not write_bundle(job.bundle(), tmp_path / "out", allow_secrets=[allowed]).withheld
