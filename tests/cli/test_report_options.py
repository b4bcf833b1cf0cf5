import json
import os
import pty
import re
import shutil
import subprocess
import sys
import time
from base64 import b64decode
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from fixtures.builder import shapes
from fixtures.builder.case import write_files
from fixtures.builder.job import Job
from fixtures.builder.open_job import OpenJob
from tests.support.doc_commands import ROOT, blocks, run_page

PROGRAMS = Path(sys.executable).parent


@pytest.fixture
def folder(save, tmp_path):
    save(OpenJob().accepted(), "in/a.owp.tar")
    save(b"junk", "in/b.owp.tar")
    (tmp_path / "in/c.owp.tar").symlink_to("nowhere")
    save(OpenJob().accepted().withdraw(), "in/later/d.owp.tar")
    for name, content in OpenJob().accepted().members().items():
        save(content, f"in/unpacked/{name}")
    for litter in [".DS_Store", "Thumbs.db", ".git/HEAD"]:
        save(b"x", f"in/{litter}")
    os.mkfifo(tmp_path / "in/pipe")
    return tmp_path / "in"


def test_folder_gives_a_line_each_and_a_summary(folder, run_verify, save):
    public = save(OpenJob().keys["maintainer"].text.encode(), "in/maintainer.pub")
    done = run_verify("in", "--key", public, "--also", "json=all.jsonl", cwd=folder.parent)
    assert (done.returncode, done.stderr) == (4, "")
    assert [line.partition("  [")[0] for line in done.stdout.splitlines()] == [
        "VERIFIED  in/a.owp.tar  Make the answer 42.",
        "UNKNOWN   in/b.owp.tar  not-a-bundle (input)",
        "UNKNOWN   in/c.owp.tar  input-unreadable (input)",
        "REFUTED   in/later/d.owp.tar  withdrawn (withdrawal)",
        "VERIFIED  in/unpacked  Make the answer 42.",
        "",
        "5 inputs: 2 VERIFIED, 2 UNKNOWN, 1 REFUTED",
    ]
    lines = (folder.parent / "all.jsonl").read_text().splitlines()
    inputs = [line.split()[1] for line in done.stdout.splitlines()[:5]]
    assert [json.loads(line)["input"] for line in lines] == inputs


def test_unreadable_input_does_not_stop_an_html_report(folder, render, key):
    status, written = render(folder, "--key", key)
    assert status == 4 and written["html"].count("<article id=") == 5


@pytest.mark.parametrize("names", [[], [".DS_Store"], ["inner/.gitkeep"]])
def test_folder_without_a_bundle_is_unknown(names, run_verify, save, key, tmp_path):
    (tmp_path / "in").mkdir()
    for name in names:
        save(b"", f"in/{name}")
    done = run_verify(tmp_path / "in", "--key", key, "--format", "json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (3, "UNKNOWN")


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("in/a.owp.tar -o in/../in/a.owp.tar", "overwrite the input"),
        ("in/a.owp.tar --format json --also html=link", "overwrite the input"),
        ("in/a.owp.tar --also html=hard-link", "overwrite the input"),
        ("in --also junit=in/later/d.owp.tar", "overwrite the input"),
        ("in/b.owp.tar --against in/a.owp.tar -o link", "overwrite the input"),
        ("in/a.owp.tar --key maintainer=key.pub -o key.pub", "overwrite the input"),
        ("in/unpacked -o in/unpacked/report.txt", "become part of the input"),
        ("in/a.owp.tar -o out --also html=./out", "two reports"),
        ("in/a.owp.tar --also pdf=out", "FORMAT=FILE"),
        ("in/a.owp.tar --also html", "FORMAT=FILE"),
        ("in/a.owp.tar -o old --also html=nowhere/out", "no folder nowhere"),
        ("in/a.owp.tar missing -o old", "no such file"),
        ("in/a.owp.tar -o old --require nothing", "--require"),
    ],
)
def test_mistake_loses_no_file(arguments, problem, folder, run_verify, save, tmp_path):
    (tmp_path / "link").symlink_to("in/a.owp.tar")
    os.link(folder / "a.owp.tar", tmp_path / "hard-link")
    save(OpenJob().keys["maintainer"].text.encode(), "key.pub")
    save(b"an earlier report", "old")

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = files()
    done = run_verify(*arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "") and problem in done.stderr
    assert files() == before


def test_report_never_replaces_the_file_on_standard_input(save):
    path = save(OpenJob().accepted())
    with path.open("rb") as file:
        done = subprocess.run([PROGRAMS / "owp-verify", "-", "-o", path], stdin=file)
    assert done.returncode == 2 and path.read_bytes() == OpenJob().accepted().bundle()


def test_terminal_gets_a_progress_bar_and_then_whole_lines(save, key, tmp_path):
    os.mkfifo(slow := tmp_path / "slow")
    ours, theirs = pty.openpty()
    command = [PROGRAMS / "owp-verify", slow, save(OpenJob().accepted()), "--key", key]
    terminal = {"stdout": theirs, "stderr": theirs, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen(command, **terminal), suppress(OSError):
        os.close(theirs)
        with slow.open("wb") as pipe:
            time.sleep(0.7)
            pipe.write(OpenJob().accepted().bundle())
        shown = b""
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert shown.rindex(b"Verifying") < shown.index(b"VERIFIED")
    assert b"2 inputs: 2 VERIFIED" in shown


@pytest.mark.parametrize(
    "program", ["owp-verify", "owp-bundle", "owp-bundle gate", "owp-bundle attest"]
)
def test_help_has_examples(program):
    name, *verb = program.split()
    shown = subprocess.check_output([PROGRAMS / name, *verb, "--help"], text=True)
    assert re.search(f"Examples:\n +{program} ", shown)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("owp-verify job.tar --for", "--format"),
        ("owp-verify job.tar --format j", "json junit"),
        ("owp-bundle atte", "attest"),
        ("owp-bundle attest --sign", "--sign-with"),
    ],
)
def test_bash_completes(typed, offered):
    program, count = typed.split()[0], len(typed.split())
    script = f"""
        eval "$({program} --show-completion bash)"
        COMP_WORDS=({typed}) COMP_CWORD={count - 1}
        $(complete -p {program} | grep -o '_owp[a-z_]*') {program}
        echo "${{COMPREPLY[@]}}"
    """
    environment = os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"}
    shown = subprocess.check_output(["bash", "-c", script], env=environment, text=True)
    assert shown.strip() == offered


@pytest.fixture
def attest(run_bundle, save, key, tmp_path):
    """The exit code, and the Statement if securesystemslib accepts its envelope."""
    private, output = Ed25519PrivateKey.generate(), tmp_path / "job.intoto.jsonl"
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    secret = save(private.private_bytes(*form, serialization.NoEncryption()), "ci.key")
    key_id = "ed25519:" + sha256(private.public_key().public_bytes_raw()).hexdigest()
    public = SSlibKey.from_crypto(private.public_key(), keyid=key_id)

    def run(job, *more):
        options = ["--key", key, "--sign-with", secret, "-o", output, *more]
        status = run_bundle("attest", save(job), *options).returncode
        if not output.exists():
            return status, None
        envelope = Envelope.from_dict(json.loads(output.read_bytes()))
        envelope.verify([public], 1)
        assert envelope.payload_type == "application/vnd.in-toto+json"
        statement, envelope.payload = json.loads(envelope.payload), envelope.payload + b" "
        with pytest.raises(VerificationError):
            envelope.verify([public], 1)
        return status, statement

    return run


def test_attestation_carries_any_verdict_and_the_keys_that_it_rests_on(attest, key):
    status, statement = attest(OpenJob().accepted().withdraw())
    assert (status, statement["predicate"]["verdict"]) == (4, "REFUTED")
    (policy,) = statement["predicate"]["verifier"]["policies"]
    content = b64decode(policy["content"])
    assert sha256(content).hexdigest() == policy["digest"]["sha256"] and key.encode() in content
    assert attest(OpenJob().accepted()) == (2, statement)
    assert attest(OpenJob().accepted(), "--force")[1]["predicate"]["verdict"] == "VERIFIED"


def test_simple_result_is_for_verified_only_and_lists_what_was_required(attest):
    undecided = OpenJob().start().check().close()
    assert attest(undecided, "--simple") == (3, None)
    assert attest(OpenJob().accepted().withdraw(), "--simple") == (4, None)
    status, statement = attest(undecided, "--simple", "--require", "tested")
    assert (status, statement["predicateType"]) == (0, "https://in-toto.io/attestation/svr/v0.2")
    assert statement["predicate"]["properties"] == ["OWP_INTACT", "OWP_TESTED"]


def test_attestation_never_replaces_the_signing_key(attest, tmp_path):
    assert attest(OpenJob().accepted(), "--force", "-o", tmp_path / "ci.key") == (2, None)
    assert b"PRIVATE KEY" in (tmp_path / "ci.key").read_bytes()


def test_auditors_guide(tmp_path):
    (tmp_path / "fixtures").symlink_to(ROOT / "fixtures")
    printed = "".join(run_page("docs/auditor.md", tmp_path))
    for line in blocks("docs/auditor.md", "text")[0].splitlines():
        assert line in printed
    assert "Rules broken by sidecar" in (tmp_path / "audit.html").read_text()


def test_commands_on_the_reports_page(tmp_path):
    (tmp_path / "fixtures").symlink_to(ROOT / "fixtures")
    run_page("docs/reports.md", tmp_path)
    assert json.loads((tmp_path / "slug.intoto.jsonl").read_bytes())["signatures"]


@pytest.mark.parametrize("place", [".", "job"])
def test_a_ledger_hides_no_bundle_in_its_folder(place, run_verify, tmp_path, tmp_path_factory):
    job, folder = Job().accepted(), tmp_path / place
    (folder / "more").mkdir(parents=True)
    shapes.write_ledger(job, folder)
    write_files(folder, {"notes.txt": b"no input", "settings.json": b"{} // nor this"})
    arguments = [tmp_path, "--key", job.keys["maintainer"].text, "--format", "json"]
    assert run_verify(*arguments).returncode == 0
    shapes.write_ledger(job, folder / "more")
    ended = shapes.reference_json(Job().start().terminate())
    write_files(folder, {"a.owp.tar": b"", "b.json": ended[:-9], "more/ended.json": ended})
    verdicts = [json.loads(line)["verdict"] for line in run_verify(*arguments).stdout.splitlines()]
    assert verdicts == ["VERIFIED", "UNKNOWN", "UNKNOWN", "VERIFIED", "REFUTED"]
    zipped = shutil.make_archive(tmp_path_factory.mktemp("zip") / "all", "zip", folder)
    assert "a ledger and a bundle" in run_verify(zipped).stdout


def test_a_folder_is_verified_in_natural_order(run_verify, save, tmp_path):
    for number in (10, 9, 1):
        save("junk", f"jobs/job-{number}")
    lines = run_verify("jobs", cwd=tmp_path).stdout.splitlines()
    assert [line.split()[1] for line in lines[:3]] == ["jobs/job-1", "jobs/job-9", "jobs/job-10"]
