import subprocess
import sys

from owp_verify.producer.recording import make_keys, start_job
from tests.support.doc_commands import blocks, run_page
from tests.support.recording import GIT_ENV, new_repository, write

IDENTITY = {
    f"GIT_{who}_{what}": "test@example.invalid"
    for who in ("AUTHOR", "COMMITTER")
    for what in ("NAME", "EMAIL")
}


def test_the_recording_page_runs(tmp_path):
    assert (
        "VERIFIED  bundle.owp.tar"
        in run_page("docs/recording.md", tmp_path, GIT_ENV | IDENTITY)[-1]
    )
    [program] = blocks("docs/recording.md", "python")
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"VERIFIED\n"


def test_the_work_order_on_its_page_starts(tmp_path):
    new_repository(tmp_path / "repo")
    make_keys(tmp_path / "keys")
    write(tmp_path, {"order.toml": blocks("docs/work-order.md", "toml")[0]})
    with start_job(tmp_path / "order.toml", tmp_path / "job", tmp_path / "keys") as job:
        assert job.ask("mcp__github__merge").denial == "APPROVAL_DENIED"
