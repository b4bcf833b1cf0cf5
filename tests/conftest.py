import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fixtures.builder import shapes
from fixtures.builder.open_job import OpenJob
from owp_verify.cli.reporting import Format
from owp_verify.cli.verify import app
from owp_verify.concurrency.forks import can_fork
from tests.support.authority import Authority

pytest.register_assert_rewrite("tests.support.owp_history_tables")


def pytest_configure(config):
    config.addinivalue_line("markers", "forks: needs a process with one thread, which may fork")
    # A shell's background job ignores SIGINT, and so would every command that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_pyfunc_call(pyfuncitem):
    """Run a test marked `forks` in a fresh process if this one has threads, as under xdist."""
    if not pyfuncitem.get_closest_marker("forks") or can_fork():
        return None
    if sys.platform != "linux":
        pytest.skip("workers are forked only on Linux")
    assert "OWP_TEST_IS_FRESH" not in os.environ, "even a fresh process has a second thread"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-W", "error", "--no-header", pyfuncitem.nodeid],
        cwd=pyfuncitem.config.rootpath,
        env=os.environ | {"OWP_TEST_IS_FRESH": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return True


def _command(name):
    def run(*arguments, stdin=b"", **options):
        program = Path(sys.executable).with_name(name)
        done = subprocess.run(
            [program, *map(str, arguments)], input=stdin, capture_output=True, timeout=60, **options
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def run_verify():
    """Runs the installed `owp-verify`, and returns the finished process with its output as text."""
    return _command("owp-verify")


@pytest.fixture(scope="session")
def run_bundle():
    return _command("owp-bundle")


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def save(tmp_path):
    """Writes text, bytes, a job or a list of a 0.1 job's parts to a new file."""
    numbers = itertools.count(1)

    def save(content, name=None):
        if isinstance(content, OpenJob):
            content = content.bundle()
        elif not isinstance(content, str | bytes | list):
            content = shapes.parts(content)
        if isinstance(content, list):
            content = shapes.tar(shapes.members(content))
        path = tmp_path / (name or f"file-{next(numbers)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def key():
    return OpenJob().keys["maintainer"].id


@pytest.fixture
def render(tmp_path):
    """One run of the command that writes every format: its exit code, and each document."""

    def run(*arguments):
        also = [f"--also={form}={tmp_path / f'report.{form}'}" for form in Format]
        done = CliRunner().invoke(app, [*map(str, arguments), *also], catch_exceptions=False)
        written = {f: (tmp_path / f"report.{f}").read_bytes().decode() for f in Format}
        assert done.stdout == written["text"]
        return done.exit_code, written

    return run
