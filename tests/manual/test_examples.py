"""Every example, run as a user would run it."""

import os
import subprocess

import pytest

from tests.support.paths import ROOT
from tests.support.recording import BIN, GIT_ENV, git

SCRIPTS = sorted(ROOT.glob("examples/*/run.sh"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.parent.name)
def test_example_leaves_a_bundle_that_verifies(script, tmp_path, run_verify):
    env = os.environ | GIT_ENV | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        [script, "my out"], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=180
    )
    assert done.returncode == 0, done.stdout + done.stderr
    out, about = tmp_path / "my out", []
    if script.parent.name == "git-job":
        commit = git(out / "repo", "rev-parse", "HEAD")
        about = ["--commit", commit, "--candidate", out / "repo", "--replay"]
        assert "1 denied" in done.stdout
    verified = run_verify(out / "bundle.owp.tar", "--trust", out / "trust.toml", *about)
    assert verified.returncode == 0, verified.stdout
