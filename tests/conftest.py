import subprocess
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.v01.tables")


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
