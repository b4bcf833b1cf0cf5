"""Trees are what git stores, whatever the checkout converts or leaves out."""

import os
import random
import re
import shutil
import subprocess

import pytest

from bundle_format.strict_json import decode
from bundle_format.wire.open_v2 import ChangeProof, Content
from owp_verify import UsageError
from owp_verify.producer.recording import close_job, job_status, write_bundle
from owp_verify.producer.workspace.candidate_copy import export
from owp_verify.producer.workspace.change import open_change
from owp_verify.producer.workspace.snapshots import Workspace
from owp_verify.sources import open_bundle
from tests.support.recording import FILES, GIT_ENV, commit, git, new_job, new_repository, write

TOKEN = "ghp_" + "aB3dE6gH9" * 4
STATES = [
    "text",
    "-text",
    "text=auto",
    "eol=crlf",
    "eol=lf",
    "ident",
    "binary",
    "!text",
    "crlf",
    "own",
]
PIECES = [b"a", b"\n", b"\r\n", b"\r\n", b"$Id$", b"$Id: old $", b"text " * 40]


@pytest.fixture(autouse=True)
def no_users_config(monkeypatch):
    for name, value in GIT_ENV.items():
        monkeypatch.setenv(name, value)


def candidate_of(made):
    with made.open() as job:
        return job_status(job).candidate


def parts(bundle, role):
    with open_bundle(bundle) as opened:
        return {part.name: opened.read(part) for part in opened.parts(role)}


def files_in(folder):
    paths = (p for p in folder.rglob("*") if p.is_file() and ".git" not in p.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def findings(made, bundle, folder):
    return " ".join(
        f"{f.code}: {f.message}" for f in made.verify(bundle, candidate=folder).findings
    )


@pytest.mark.parametrize("seed", range(6))
def test_conversions_agree_with_git_in_both_directions(tmp_path, seed):
    chance = random.Random(seed)
    names = [
        f"{folder}{n}.{kind}" for folder in ("", "d/", "d/e/") for n in "xyz" for kind in "abc"
    ]

    def contents():
        pieces = [*PIECES, *chance.choice([[], [], [b"\r"], [b"\0"], [b"\1"]])]
        return {name: b"".join(chance.choices(pieces, k=6)) for name in names}

    def rules():
        patterns = chance.choices(["*", "*.a", "*.b", "/x.*", "e/*", "**/y.c", '"z.c"'], k=4)
        return "".join(f"{one} {' '.join(chance.sample(STATES, 2))}\n" for one in patterns)

    repo = new_repository(tmp_path / "repo", contents())
    autocrlf = ["false", "true", "input"][seed % 3]
    git(repo, "config", "core.autocrlf", autocrlf)
    made = new_job(tmp_path, write_roots=["."])
    own = ".gitattributes -text -ident\n"
    write(repo, {".gitattributes": f"[attr]own text eol=crlf\n{rules()}{own}"})
    write(repo, contents() | {"d/.gitattributes": rules() + own})
    ours = candidate_of(made).tree
    commit(repo)
    assert ours == git(repo, "rev-parse", "HEAD^{tree}")

    (copy := tmp_path / "copy").mkdir()
    with made.open() as job, open_change(job) as change:
        export(change, copy)
    git(tmp_path, "clone", repo, "plain")
    assert files_in(copy) == files_in(tmp_path / "plain")
    git(tmp_path, "clone", "-c", f"core.autocrlf={autocrlf}", repo, "configured")
    # Some contents do not survive a checkout and an add. Git then calls them modified too.
    for name in names:
        os.utime(tmp_path / "configured" / name, (0, 0))
    modified = git(tmp_path / "configured", "diff", "--name-only").split()
    said = findings(made, made.finish(), tmp_path / "configured")
    assert re.findall(r"(\S+) \((?:content|line endings)\)", said) == modified
    assert bool(said) == bool(modified)


def test_a_conversion_counts_only_if_called_for_and_exact(tmp_path):
    rules = "*.c ident\n*.bat eol=crlf\n*.ps1 working-tree-encoding=UTF-16LE-BOM\n"
    made = new_job(tmp_path, FILES | {".gitattributes": rules})
    script = "\ufeffé\n".encode("utf-16-le")
    commit(made.repo, {"src/a.c": "$Id$", "src/a.bat": "1\r\n2\r\n", "src/a.ps1": script})
    bundle, clone = made.finish(), tmp_path / "clone"
    git(tmp_path, "clone", made.repo, clone)
    assert findings(made, bundle, clone) == ""
    for name, content, said in [
        ("src/a.c", "$Id: */ evil(); /* $", "src/a.c (content)"),
        ("src/a.bat", "1\r\n2\n", "src/a.bat (line endings)"),
        ("src/app.py", "VALUE = 1\r\n", "src/app.py (content)"),
        ("docs/guide.md", "Other", "docs/guide.md (content, going by git's index)"),
    ]:
        before = (clone / name).read_bytes()
        write(clone, {name: content})
        assert said in findings(made, bundle, clone)
        write(clone, {name: before})
    (clone / "README.md").chmod(0o755)
    assert "README.md (mode 100755" in findings(made, bundle, clone)
    git(clone, "config", "core.fileMode", "false")
    assert findings(made, bundle, clone) == ""
    commit(clone, {"docs/guide.md": "Other"})
    assert "docs/ (something in this folder" in findings(made, bundle, clone)


def test_only_a_sparse_checkout_may_lack_files(tmp_path):
    git(new_repository(tmp_path / "repo"), "sparse-checkout", "set", "--cone", "src")
    made = new_job(tmp_path, checks=["test -e docs/guide.md"])
    head = commit(made.repo, {"src/app.py": "2", "src/.gitignore": "*.log\n"})
    bundle = made.finish()
    write(made.repo, {"src/new/notes.txt": "", "src/a.log": "", "src/__pycache__/a.pyc": ""})
    report = made.verify(bundle, commit=head, candidate=made.repo)
    assert report.verdict == "VERIFIED"
    assert report.candidate.passed_over == ["docs/guide.md", "src/new/notes.txt"]
    git(made.repo, "sparse-checkout", "set", "docs")
    assert "candidate-unknown: changes src/" in findings(made, bundle, made.repo)
    git(made.repo, "sparse-checkout", "disable")
    git(made.repo, "update-index", "--skip-worktree", "README.md")
    (made.repo / "README.md").unlink()
    assert "README.md (not in the folder)" in findings(made, bundle, made.repo)


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_lfs_content_is_checked_and_its_pointer_is_carried(tmp_path):
    repo = new_repository(tmp_path / "repo", FILES | {".gitattributes": "*.png filter=lfs -text\n"})
    git(repo, "lfs", "install", "--local", "--skip-repo")
    made = new_job(tmp_path, checks=["grep -q picture src/a.png"])
    write(repo, {"src/a.png": "picture"})
    uncommitted = candidate_of(made).tree
    head, bundle = commit(repo), made.finish()
    assert uncommitted == git(repo, "rev-parse", "HEAD^{tree}")
    assert parts(bundle, "file")["candidate/src/a.png"].startswith(b"version https://git-lfs")
    assert made.verify(bundle, commit=head, candidate=repo, replay=True).verdict == "VERIFIED"
    write(repo, {"src/a.png": "pictura"})
    assert "src/a.png (content)" in findings(made, bundle, repo)


def test_what_a_filter_hides_stays_out_of_the_bundle(tmp_path):
    repo = new_repository(tmp_path / "repo", FILES | {".gitattributes": "*.key filter=hide\n"})
    git(repo, "config", "filter.hide.clean", "tr a-z n-za-m")
    commit(repo, {"private.key": "plain"})
    made = new_job(tmp_path, base="HEAD")
    write(repo, {"src/new.key": "plain"})
    with pytest.raises(UsageError, match=r"src/new\.key through a filter"):
        made.finish()
    commit(repo)
    assert parts(made.finish(), "file") == {"candidate/src/new.key": b"cynva"}


def test_a_changed_file_is_held_to_its_signed_sha256(tmp_path, monkeypatch, run_bundle):
    made = new_job(tmp_path)
    git(made.repo, "switch", "-c", "work")
    commit(made.repo, {"src/app.py": "2"})
    monkeypatch.setattr(Workspace, "content_of", lambda *_: Content("0" * 64, 1))
    with made.open() as job:
        close_job(job, anyway=True, files=False)
        write_bundle(job.bundle(), bundle := tmp_path / "job.owp.tar")
    assert "wrong git id for src/app.py" in findings(made, bundle, made.repo)
    done = run_bundle("gate", bundle, "--target", "main", "--trust", made.trust, cwd=made.repo)
    assert done.returncode == 4 and "replay-failed" in done.stdout


def test_steps_are_proven_and_their_files_screened(tmp_path):
    made, trees = new_job(tmp_path), []
    drafts = [{"src/app.py": "draft", "src/own": "mine"}, {"src/app.py": f"T = '{TOKEN}'"}]
    for files in drafts:
        trees.append(git(made.repo, "rev-parse", commit(made.repo, files) + "^{tree}"))
    (made.repo / "src/own").unlink()
    commit(made.repo, {"src/app.py": "2"})
    draft, leak = git(made.repo, "rev-parse", "HEAD~2:src/app.py", "HEAD~:src/app.py").split()
    with made.open() as job:
        closing = close_job(job, anyway=True, withhold=["src/own"])
        assert [part.name for part in closing.left_out] == [f"object/{leak}"]
        write_bundle(job.bundle(), bundle := tmp_path / "job.owp.tar")
        write_bundle(job.bundle(), tmp_path / "more.tar", allow_secrets=[f"object/{leak}"])
    [proof] = [decode(raw, ChangeProof) for raw in parts(bundle, "change").values()]
    assert (proof.steps, len(proof.contents)) == (trees, 5)
    names = {"base/src/app.py", "candidate/src/app.py", f"object/{draft}"}
    assert parts(bundle, "file").keys() == names
    assert parts(tmp_path / "more.tar", "file").keys() == names | {f"object/{leak}"}


def test_a_name_in_the_proof_is_scanned_too(tmp_path):
    made = new_job(tmp_path, FILES | {f"src/{TOKEN}": ""})
    write(made.repo, {"src/app.py": "2"})
    with made.open() as job, pytest.raises(UsageError, match="looks like a credential"):
        close_job(job, anyway=True, files=False)


def test_a_large_file_is_read_from_gits_objects_and_checked(tmp_path):
    content = random.Random(0).randbytes(9 << 20)
    made = new_job(tmp_path, FILES | {"src/large": content}, checks=[])
    blob = git(made.repo, "rev-parse", "HEAD:src/large")
    write(made.repo, {"src/large": "small"})
    with made.open() as job, open_change(job) as change:
        [(path, old, _)] = change.differences
        assert b"".join(change.chunks(path, old)) == content
        (loose := made.repo / ".git/objects" / blob[:2] / blob[2:]).chmod(0o644)
        os.truncate(loose, loose.stat().st_size - 1000)
        with pytest.raises(UsageError, match="is damaged"):
            b"".join(change.chunks(path, old))


def test_one_line_in_10000_files_takes_at_most_40_kb(tmp_path):
    repo = new_repository(tmp_path / "repo")
    files = [f"M 644 inline src/d{n // 100}/f{n}.py\ndata <<E\nx = {n}\nE\n" for n in range(10_000)]
    header = "commit refs/heads/main\ncommitter T <t@example.invalid> 0 +0000\ndata 0\n"
    command = ["git", "-C", repo, "fast-import", "--quiet", "--force"]
    subprocess.run(command, input=header + "".join(files), text=True, check=True)
    git(repo, "reset", "--hard")
    made = new_job(tmp_path)
    commit(repo, {"src/d5/f500.py": "x = 0\n"})
    bundle = made.finish()
    assert made.verify(bundle, replay=True).verdict == "VERIFIED"
    assert bundle.stat().st_size <= 40_000
