"""A check tests the folder that it is given, with the project's installed packages."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from bundle_format.errors import UsageError
from owp_verify.producer.confinement import confine_check
from owp_verify.producer.confinement.mechanisms import landlock
from tests.producer.confinement.world import (
    MECHANISMS,
    in_own_world,
    mechanism_named,
    output_of,
    repository,
    same,
    sh,
    succeed,
    write,
)

every_way = pytest.mark.parametrize("name", [*MECHANISMS, "bubblewrap-older", "unconfined"])


def environment_with_editable_installs(folder, repo):
    """Install one module by a path file and one by an import hook, as build tools do."""
    sh(f"{sys.executable} -m venv --without-pip {folder}")
    (packages,) = folder.glob("lib/*/site-packages")
    write(packages / "__editable__.one.pth", f"{repo}/src\nimport __editable___two_finder")
    finder = f"import sys; sys.path.append({str(repo / 'lib')!r})"
    write(packages / "__editable___two_finder.py", finder)
    script = f"#!{folder}/bin/python\nimport one, two; print(one.value, two.value)"
    write(folder / "bin/tool", script).chmod(0o755)


def project(folder, value):
    write(folder / "src/one.py", f"value = {value!r}")
    write(folder / "lib/two.py", f"value = {value!r}")
    write(folder / "packages/own/index.js", f"module.exports = {value!r}")
    return folder.absolute()


@every_way
@in_own_world
def test_an_editable_install_imports_the_folder_under_test(name):
    mechanism, repo = mechanism_named(name), project(repository(), "real")
    outside = Path.home() / "environment"
    for folder in (repo / ".venv", outside):
        environment_with_editable_installs(folder, repo)
        same(sh(f"{folder}/bin/tool"), "real real")
    os.environ["PATH"] = f"{outside}/bin:{os.environ['PATH']}"
    control = project(Path("control"), "fake")
    with confine_check(mechanism, repo, control, [".venv/", "src/__pycache__/"]) as sandbox:
        for command in (".venv/bin/tool", repo / ".venv/bin/tool", "tool"):
            same(output_of(sandbox, command), (0, "fake fake"))
        succeed(sandbox, "rm .venv/bin/tool; echo > .venv/pyvenv.cfg; echo > src/one.py")
        if name != "unconfined":  # a path that nothing could have rewritten
            reached = output_of(sandbox, "sh", "-c", f"cd {repo.parent}; cat repo/lib/two.py")
            assert "real" not in reached[1]
    same(sandbox.ignored, [".venv"])
    same(sh(".venv/bin/tool", repo), "real real")


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
@every_way
@in_own_world
def test_node_modules_are_there_and_lead_to_the_folder_under_test(name):
    repo = project(repository(), "real")
    write(repo / "node_modules/dependency/index.js", "module.exports = 'dependency'")
    (repo / "node_modules/relative").symlink_to("../packages/own")
    (repo / "node_modules/absolute").symlink_to(repo / "packages/own")
    control = project(Path("control"), "fake")
    write(
        control / "test.js", "console.log(...['dependency', 'relative', 'absolute'].map(require))"
    )
    with confine_check(mechanism_named(name), repo, control, ["node_modules"]) as sandbox:
        same(succeed(sandbox, "mkdir node_modules/.cache; node test.js"), "dependency fake fake")
    assert not (repo / "node_modules/.cache").exists()


@pytest.mark.parametrize("name", MECHANISMS)
@in_own_world
def test_exit_codes_and_the_end_of_all_processes(name):
    mechanism, repo, folder = mechanism_named(name), repository(), project(Path("candidate"), "")
    with confine_check(mechanism, repo, folder) as sandbox:
        # The output ends only when the process in the background has ended too.
        same(output_of(sandbox, "sh", "-c", "(setsid sleep 900 &); exit 3"), (3, ""))
        same(output_of(sandbox, "sh", "-c", "kill -TERM $$")[0], 143)
        same(output_of(sandbox, "missing")[0], 127)
        with tempfile.TemporaryFile() as log:
            same(sandbox.start(["sh", "-c", "echo a > /dev/stderr"], stderr=log).wait(), 0)
            same(log.read(), b"a\n")
        if landlock.abi_version() >= landlock.SOCKETS_ABI:  # this needs a Unix socket of its own
            pool = "import multiprocessing as m; print(m.Pool(1).map(abs, [-1]))"
            same(output_of(sandbox, sys.executable, "-c", pool), (0, "[1]"))
        slow = sandbox.start(["sh", "-c", "setsid sleep 900 & sleep 900"], stdout=subprocess.PIPE)
        slow.kill()
        slow.communicate(timeout=30)
        sandbox.folder /= "missing"
        with pytest.raises(UsageError, match="could not confine"):
            sandbox.start(["true"])
    same((sandbox.ignored, os.listdir("tmp")), ([], []))

    code = f"""
from pathlib import Path
from owp_verify.producer.confinement import Mechanism, confine_check
with confine_check(Mechanism({name!r}), Path("repo"), Path("candidate")) as sandbox:
    sandbox.run(["sh", "-c", "setsid sleep 900 & echo started; sleep 900"])"""
    caller = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE)
    same(caller.stdout.readline(), b"started\n")
    caller.kill()
    caller.communicate(timeout=30)
