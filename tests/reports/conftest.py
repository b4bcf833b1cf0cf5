import pytest
from click.testing import CliRunner

from fixtures.builder.open_job import OpenJob
from owp_verify.cli.verify import Format, verify_command


@pytest.fixture
def key():
    return OpenJob().keys["maintainer"].id


@pytest.fixture
def render(tmp_path):
    """One run of the command that writes every format: its exit code, and each document."""

    def run(*arguments):
        also = [f"--also={form}={tmp_path / f'report.{form}'}" for form in Format]
        done = CliRunner().invoke(
            verify_command, [*map(str, arguments), *also], catch_exceptions=False
        )
        written = {f: (tmp_path / f"report.{f}").read_bytes().decode() for f in Format}
        assert done.stdout == written["text"]
        return done.exit_code, written

    return run


@pytest.fixture
def save(tmp_path):
    def write(content, name="job.owp.tar"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.bundle())
        return path

    return write
