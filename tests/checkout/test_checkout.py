"""--candidate reads the files that real git says are tracked."""

import random
import subprocess

import pytest

from bundle_format.errors import UsageError
from bundle_format.git_objects import object_id, tree_id
from fixtures.builder.case import write_files
from fixtures.builder.open_job import CANDIDATE, OpenJob
from owp_verify.checkout.attributes import Attributes
from owp_verify.checkout.settings import Settings
from owp_verify.checkout.working_tree import read_checkout

FILES = {"a": b"1", "deep/" + "x" * 200 + "/né.py": b"2", "deep/z": b"3", "abcdefgh/ij": b""}


def git(folder, *arguments):
    return subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True).stdout


def checkout(folder, *options):
    git(write_files(folder, FILES), "init", *options)
    git(folder, "add", ".")
    return write_files(folder, {"untracked": b"4"})


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
@pytest.mark.parametrize("version", ["2", "3", "4"])
def test_every_index_version(tmp_path, version, object_format):
    checkout(tmp_path, f"--object-format={object_format}")
    if version != "2":
        git(tmp_path, "update-index", "--skip-worktree", "a")  # needs the extended flags
    git(tmp_path, "update-index", "--index-version", version)
    (tmp_path / "a").write_bytes(b"changed")
    files = read_checkout(str(tmp_path)).files
    assert {path: file.size for path, file in files.items()} == {
        path: len(content) for path, content in (FILES | {"a": b"changed"}).items()
    }


def test_split_index_is_refused(tmp_path):
    git(checkout(tmp_path), "update-index", "--split-index")
    with pytest.raises(UsageError, match="split or sparse"):
        read_checkout(str(tmp_path))


def test_damaged_index_is_refused_unless_it_has_no_checksum(tmp_path):
    index = checkout(tmp_path) / ".git/index"
    whole = index.read_bytes()
    index.write_bytes(whole.replace(b"deep/z", b"deep/y"))
    with pytest.raises(UsageError, match="checksum"):
        read_checkout(str(tmp_path))
    index.write_bytes(whole[:-20] + bytes(20))
    assert read_checkout(str(tmp_path)).files.keys() == FILES.keys()


def test_unknown_repository_extension_is_named(tmp_path):
    git(checkout(tmp_path), "config", "core.repositoryFormatVersion", "1")
    git(tmp_path, "config", "extensions.later", "true")
    with pytest.raises(UsageError, match="extension later"):
        read_checkout(str(tmp_path))


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_tree_id_is_gits(tmp_path, object_format):
    names = ("a.b", "a/b", "a/b-c/d", "a/b.c", "a0", "a-/é", "\U00010000/x", "\uffff")
    git(write_files(tmp_path, dict.fromkeys(names, b"1")), "init", "--object-format", object_format)
    git(tmp_path, "add", ".")
    entries = [(name, "100644", object_id("blob", b"1", object_format)) for name in names]
    assert tree_id(entries, object_format) == git(tmp_path, "write-tree").decode().strip()


def test_linked_folder_lends_no_files(tmp_path):
    repository = checkout(tmp_path / "repository")
    (repository / "deep").rename(tmp_path / "elsewhere")
    (repository / "deep").symlink_to(tmp_path / "elsewhere")
    assert set(read_checkout(str(repository)).files) == {"a", "abcdefgh/ij"}


def test_submodule_is_its_commit_only_while_nothing_else_is_in_its_place(tmp_path):
    git(checkout(tmp_path), "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    (tmp_path / "module").mkdir()
    assert read_checkout(str(tmp_path)).files["module"].mode == "160000"
    (tmp_path / "module" / "planted.py").touch()
    assert read_checkout(str(tmp_path)).files["module"].mode != "160000"


def test_large_checkout_is_read_beside_the_bundle(tmp_path, run_verify):
    many = {f"src/{'x' * 200}{number}": b"%d" % number for number in range(1000)}
    job = OpenJob().deliver(CANDIDATE | many).accepted()
    git(write_files(tmp_path / "repo", job.files), "init")
    git(tmp_path / "repo", "add", ".")
    write_files(tmp_path, {"job.tar": job.bundle()})
    arguments = ["job.tar", "--key", job.keys["maintainer"].text, "--candidate=repo", "--jobs=2"]
    assert run_verify(*arguments, cwd=tmp_path).returncode == 0
    write_files(tmp_path / "repo", {"src/app.py": b"changed"})
    assert "src/app.py (content)" in run_verify(*arguments, cwd=tmp_path).stdout
    (tmp_path / "repo/.git/index").write_bytes(bytes(1 << 20))
    assert run_verify(*arguments, cwd=tmp_path).returncode == 2


@pytest.mark.parametrize("seed", range(4))
def test_the_files_passed_over_are_those_that_git_calls_untracked(tmp_path, seed):
    chance, names = random.Random(seed), ["a", "b.log", "c d", "é"]
    patterns = ["a/", "/a", "*.log", "!b.log", "!a", "a/**/é", "c?d", "**/a/b.log", "[b-c]*", "["]
    paths = {"/".join(chance.choices(names, k=depth)) for depth in (3, 3, 3) * 10}
    rules = {
        f"{folder}.gitignore": "\n".join(chance.sample(patterns, 3)).encode()
        for folder in ("", "a/", "é/a/")
    }
    write_files(checkout(tmp_path / "repo") / "more", dict.fromkeys(paths, b"") | rules)
    git(tmp_path / "repo", "add", "--force", f"more/{min(paths)}")
    listed = git(tmp_path / "repo", "ls-files", "-z", "--others", "--exclude-standard").decode()
    assert read_checkout(str(tmp_path / "repo")).passed_over == sorted(listed.split("\0")[:-1])


def test_no_pattern_takes_exponential_time(tmp_path):
    pattern, name = b"*a" * 20 + b"*b", "a" * 100
    write_files(checkout(tmp_path), {".gitignore": pattern, name: b""})
    assert name in read_checkout(str(tmp_path)).passed_over
    assert not Attributes(lambda path: pattern + b" text", Settings()).conversion(name).is_text
