"""Runs a test's body as an ordinary user, with a throw-away home, keys and repository."""

import functools
import inspect
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from owp_verify.producer.confinement import choose_mechanism
from owp_verify.producer.confinement.files import remove
from owp_verify.producer.confinement.mechanisms import bubblewrap, landlock
from tests.support.paths import ROOT

MECHANISMS = ["bubblewrap", "landlock"]
# What an older kernel and an older bubblewrap offer: Ubuntu 24.04, and Linux 6.12.
OLDER = ["bubblewrap-older", "landlock-older"]
_NOBODY = 65534
_CALL = "import runpy, sys, json; runpy.run_path(sys.argv[1])[sys.argv[2]].__wrapped__(**json.loads(sys.argv[3]))"  # noqa: E501


def in_own_world(test):
    """Run `test` in a new process and session, in an empty folder, with an empty environment.

    Root becomes an ordinary user first, unless the test's `root` argument is true.
    """

    @functools.wraps(test)
    def run(**arguments):
        _skip_if_unavailable(arguments)
        world = Path(tempfile.mkdtemp(prefix="world-")).resolve()
        folders = [world, world / "home", world / "tmp"]
        for folder in folders[1:]:
            folder.mkdir()
        command = [sys.executable, "-P", "-c", _CALL, inspect.getfile(test), test.__name__]
        if os.getuid() == 0 and not arguments.get("root"):
            command = [*_as_nobody(), *command]
            for folder in folders:
                os.chown(folder, _NOBODY, _NOBODY)
        node = Path(shutil.which("node") or "/usr/bin/node").resolve().parent
        environment = {"HOME": str(folders[1]), "TMPDIR": str(folders[2]), "LANG": "C.UTF-8"}
        environment |= {"PATH": f"/usr/bin:/bin:{node}", "PYTHONPATH": str(ROOT)}
        try:
            done = subprocess.run(
                [*command, json.dumps(arguments)],
                cwd=world,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=180,
                start_new_session=True,
            )
        finally:
            remove(world)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def _skip_if_unavailable(arguments):
    name = arguments.get("name", "")
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    if name.startswith("bubblewrap") and (problem := bubblewrap.problem()):
        pytest.skip(problem)
    if name.startswith("landlock") and landlock.abi_version() < landlock.SCOPES_ABI:
        pytest.skip("needs Landlock of Linux 6.12")
    if arguments.get("root") and os.getuid():
        pytest.skip("needs root")


def _as_nobody():
    """A command that drops root. If Python lies in a folder that only root may enter, a private
    mount namespace shows just the needed parts of that folder."""
    drop = ["setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]
    needed = {Path(each) for each in (ROOT, sys.prefix, sys.base_prefix, *sys.path) if each}
    needed |= {Path(sys._base_executable).parent.parent, Path(shutil.which("node") or "/").parent}
    needed = {path for path in needed | {each.resolve() for each in needed} if path.is_dir()}
    options, covered = [], set()
    for path in sorted(needed):
        if closed := [each for each in path.parents if not each.stat().st_mode & 1]:
            if closed[-1] not in covered:
                options += ["--tmpfs", closed[-1]]
            covered.add(closed[-1])
            options += ["--dir", path, "--bind", path, path]
    return (
        ["bwrap", "--dev-bind", "/", "/", "--cap-add", "ALL", *options, *drop] if options else drop
    )


def mechanism_named(name):
    """Choose a mechanism as a user would, and hide the newer features from an `-older` one."""
    name, _, older = name.partition("-")
    if older:
        abi = 4 if name == "bubblewrap" else 6
        landlock.abi_version = lambda: abi
        bubblewrap.has_overlays = lambda: False
    os.environ["OWP_CONFINEMENT"] = name
    mechanism = choose_mechanism(unconfined=name == "unconfined")
    assert mechanism == name
    return mechanism


def sh(script, folder="."):
    """Run a shell script unconfined, and return its output."""
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.rstrip()


def write(path, text=""):
    """Write a file, with the folders that lead to it."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path).absolute()


def repository(name="repo"):
    """Create a repository with one commit on the branch `work`."""
    sh(f"""git init -q -b work {name}; cd {name}
        git config user.name 'A "B" Person'; git config user.email person@example.invalid
        mkdir src; echo 1 > src/a; echo 1 > src/b; printf '.venv/\\nnode_modules/\\n' > .gitignore
        git add -A; git commit -qm base""")
    return Path(name).absolute()


def output_of(sandbox, *command):
    """Run a command in a sandbox, and return its exit code and all that it printed."""
    process = sandbox.start(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    output = process.stdout.read().decode()
    return process.wait(), output.rstrip()


def succeed(sandbox, script):
    """Run a shell script in a sandbox, which has to succeed, and return its output."""
    code, output = output_of(sandbox, "sh", "-ec", script)
    assert code == 0, output
    return output


def same(found, expected):
    """Assert equality with both values shown, which pytest does not do in another process."""
    assert found == expected, f"{found!r} != {expected!r}"
