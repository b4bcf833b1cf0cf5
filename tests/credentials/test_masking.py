"""No report, `show` or `diff` repeats a credential from an input that was never scanned."""

import json
import tarfile
from base64 import b64decode

import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from bundle_format.errors import shortened
from bundle_format.limits import LABEL_LENGTH
from fixtures.builder import shapes
from fixtures.builder.job import Job
from fixtures.builder.open_job import CANDIDATE, OpenJob
from fixtures.builder.repository import SOURCE
from owp_verify.credentials import mask_text
from owp_verify.credentials.masking import masked_label
from tests.support.fake_secrets import EVERY, TOKEN, private_keys, some

PEM = private_keys(Encoding.PEM)[2]
PASSWORD = some(12)
REVEALING = [TOKEN[4:12], PASSWORD, *(line[:20].decode() for line in PEM.splitlines()[1:-2])]


def open_job(lead=""):
    text = f"{lead} {TOKEN}"
    terms = {"objective": text, "repository": f"https://me:{PASSWORD}@git.test/a"}
    job = OpenJob(**terms, write_roots=["src", TOKEN]).start()
    job.call(TOKEN, reads=[text], writes=[text])
    job.outcome(reason=text, evidence=[job.file(PEM + b"\n" * 30) | {"name": TOKEN}])
    job.deliver(CANDIDATE | {f"src/{TOKEN}": b"", "src/app.py": PEM + lead.encode()})
    return job.check().close().decide("rejected", reason=text[-500:])


def old_job():
    job = Job({"order": {"objective": TOKEN}}).start().read().patch(SOURCE | {"src/slug.py": PEM})
    return shapes.bundle(job.tests().compose().request_acceptance().reject(TOKEN))


def check(shown):
    assert [piece for piece in REVEALING if piece in shown] == []


@pytest.mark.parametrize(
    "make",
    [
        open_job,
        old_job,
        lambda: shapes.tar(shapes.members([], profile=TOKEN)),
        lambda: shapes.tar(OpenJob().accepted().members(), shapes.tar_entry(TOKEN)),
        lambda: OpenJob(**{TOKEN: 1}),
    ],
    ids=["open", "0.1", "profile", "tar member", "member of a record"],
)
def test_every_format_masks(make, render, save, key, run_verify):
    path = save(make())
    written = render(path, "--key", key)[1] | {"alone": run_verify(path, "--format=json").stdout}
    for form, document in written.items():
        check(document)
        assert "masked:" in document, form


@pytest.mark.parametrize("cut", [60, 240, 300, 1000])
def test_cutting_a_text_short_bares_no_credential(cut, render, save, key, run_bundle):
    path = save(open_job("." * (cut - 20)))
    check("".join(render(path, path, "--key", key)[1].values()))
    check(run_bundle("show", path).stdout)


def test_show_diff_and_attest_mask(save, run_bundle, tmp_path):
    one, other = save(open_job(), "one"), save(open_job("other"), "other")
    clean = save(OpenJob().accepted(), "clean")
    for arguments in (
        ["show", one],
        ["show", one, "--receipts"],
        ["show", one, "--receipt", 3],
        ["diff", one, other],
        ["diff", clean, one],
        ["extract", one, "-o", tmp_path / "out"],
    ):
        shown = run_bundle(*arguments).stdout
        check(shown)
        assert "[masked:" in shown
    assert PEM in (tmp_path / "out/changed/candidate/src/app.py").read_bytes()

    (tmp_path / "key").write_bytes(private_keys(Encoding.PEM)[0])
    run_bundle("attest", one, "--sign-with", tmp_path / "key", "-o", tmp_path / "signed")
    statement = b64decode(json.loads((tmp_path / "signed").read_text())["payload"]).decode()
    check(statement)
    assert "[masked:" in statement


def test_a_diff_says_that_it_may_hide_a_change(render, save, key):
    page = render(save(open_job()), "--key", key)[1]["html"]
    assert "so a change to it may not show" in page


def test_an_error_message_masks(run_verify):
    done = run_verify("-", "--commit", TOKEN, stdin=b"")
    assert (done.returncode, "--commit needs" in done.stderr) == (2, True)
    assert TOKEN[8:] not in done.stderr


def test_cutting_a_finding_short_bares_no_credential(render, save, key):
    job = OpenJob().start().check().close().decide("rejected", reason="x " * 2018 + TOKEN)
    check("".join(render(save(job), "--key", key)[1].values()))


def test_no_place_of_a_cut_bares_the_start_of_a_credential():
    for kind, around, secret in EVERY:
        text = f"the value is not known here: {around % secret} and so on, for many more words"
        for most in range(30, len(text)):
            shown = mask_text(shortened(text, most)).replace(f"[masked:{kind}]", "")
            assert secret[:7] not in shown or secret[:7] in around
        cut_inside_a_word = "x " * LABEL_LENGTH + around.split("%s")[0]
        assert secret[:7] not in masked_label((cut_inside_a_word + secret[:7])[-LABEL_LENGTH:])


def test_cutting_a_members_name_bares_no_credential(render, save, key, run_bundle, tmp_path):
    link = tarfile.TarInfo("a" * 4070 + f"/{TOKEN}")
    link.type = tarfile.SYMTYPE
    path = save(shapes.tar(OpenJob().accepted().members()))
    with tarfile.open(path, "a") as archive:
        archive.addfile(link)
    check("".join(render(path, "--key", key)[1].values()))
    for verb, *rest in (
        ["show"],
        ["extract", "-o", tmp_path / "a"],
        ["pack", "-o", tmp_path / "b"],
    ):
        done = run_bundle(verb, path, *rest)
        check(done.stdout + done.stderr)
