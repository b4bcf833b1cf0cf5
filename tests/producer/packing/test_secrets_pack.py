"""What `owp-bundle pack` lets out."""

import gzip
import os
import pty
import subprocess
import sys

import pytest

import owp_verify
from fixtures.builder.cases_readproof import EXPORTER, enveloped, evidence, saved
from fixtures.builder.open_job import CANDIDATE, OpenJob
from owp_verify.producer.packing.pack import pack
from tests.support.fake_secrets import TOKEN

KEYS = [OpenJob().keys["maintainer"].text]
LEAK = f"starting\ntoken is {TOKEN}\n".encode()


def with_evidence(content):
    job = OpenJob().start().call()
    return job.outcome(evidence=[job.file(content)]).finish()


def with_file(name, content):
    job = OpenJob().start().deliver({**CANDIDATE, name: content})
    return job.finish()


@pytest.fixture
def packing(tmp_path, run_bundle):
    def run(content, *options):
        (tmp_path / "in").write_bytes(content)
        done = run_bundle("pack", "in", "-o", "out", "--force", *options, cwd=tmp_path)
        assert TOKEN[4:] not in done.stdout + done.stderr
        return done, tmp_path / "out"

    return run


@pytest.mark.parametrize(
    ("job", "content", "part"),
    [
        (with_evidence(LEAK), LEAK, "evidence/"),
        (with_evidence(LEAK.decode().encode("utf-16")), TOKEN.encode("utf-16-le"), "evidence/"),
        (
            with_evidence(gzip.compress(LEAK * 9, mtime=0)),
            gzip.compress(LEAK * 9, mtime=0),
            "evidence/",
        ),
        (with_file("src/.env", LEAK), LEAK, "candidate/src/.env"),
        (OpenJob(objective=f"Use {TOKEN}").accepted(), TOKEN.encode(), "work-order.json"),
        (OpenJob().start().call(TOKEN).finish(), TOKEN.encode(), "receipts/"),
    ],
    ids=["text", "utf-16", "gzip", "changed file", "work order", "receipt"],
)
def test_a_signed_part_with_a_credential_is_withheld(job, content, part, packing, tmp_path):
    done, out = packing(job.bundle())
    assert done.returncode == 0
    assert f"Withheld {part}" in done.stdout
    assert "(github-token) at line" in done.stdout
    assert content in job.bundle()
    assert content not in out.read_bytes()
    before, after = (owp_verify.verify(path, keys=KEYS) for path in (tmp_path / "in", out))
    assert (after.bundle_id, after.verdict.name) == (before.bundle_id, "UNKNOWN")
    assert sorted(os.listdir(tmp_path)) == ["in", "out"]


def test_a_false_alarm_is_let_through_by_part_or_by_line(packing):
    bundle = with_file("src/[a]", LEAK * 2).bundle()
    for allowed, verdict in (
        (["candidate/src/[a]:2"], "UNKNOWN"),
        (["candidate/src/[a]:2", "candidate/src/[a]:4"], "VERIFIED"),
        (["candidate/src/[a]"], "VERIFIED"),
        (["candidate/*"], "VERIFIED"),
        (["base/*"], "UNKNOWN"),
    ):
        _, out = packing(bundle, *(f"--allow-secret={one}" for one in allowed))
        assert owp_verify.verify(out, keys=KEYS).verdict.name == verdict
    done, _ = packing(bundle, "--allow-secret", "typo")
    assert (done.returncode, "names no part" in done.stderr) == (2, True)


def test_a_credential_in_the_manifest_stops_the_bundle(packing):
    done, out = packing(with_file(f"src/{TOKEN}.txt", b"harmless").bundle())
    assert done.returncode == 2
    assert "candidate/src/[masked:github-token].txt" in done.stderr
    assert not out.exists()


@pytest.mark.parametrize("wrap", [lambda same: same, lambda inner: enveloped(inner, EXPORTER)])
def test_content_that_readproof_embeds_in_base64_is_scanned(wrap, packing):
    statement = evidence({"readproof://demo/env": LEAK})
    done, out = packing(saved(wrap(statement)))
    assert "at line 2 in readproof://demo/env" in done.stdout
    assert statement["predicate"]["entries"][0]["content_b64"].encode() not in out.read_bytes()


def test_a_clean_bundle_packs_to_the_same_parts(tmp_path):
    (tmp_path / "in").write_bytes(with_evidence(b"all is well").bundle())
    seen = []
    packed = pack(tmp_path / "in", tmp_path / "out", progress=lambda *state: seen.append(state))
    assert (packed.verdict.name, packed.withheld) == ("VERIFIED", [])
    assert seen == sorted(seen)
    assert seen[-1][0] == seen[-1][1] > 0


def test_progress_shows_on_a_terminal_only():
    script = (
        "import time; from owp_verify.cli.progress import progress\n"
        "with progress('Packing', 4) as show: time.sleep(0.55); show(2)"
    )
    watcher, terminal = pty.openpty()
    piped = subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE)
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run([sys.executable, "-c", script], stderr=terminal, env=environment, check=True)
    assert b"50%" in os.read(watcher, 65536)
    assert piped.communicate()[1] == b""
    os.close(watcher)
    os.close(terminal)
