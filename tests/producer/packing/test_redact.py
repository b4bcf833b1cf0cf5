import gzip
import random

import pytest

import owp_verify
from bundle_format.errors import FormatError, UsageError
from fixtures.builder import shapes
from fixtures.builder.open_job import OpenJob
from owp_verify.producer.packing.pack import pack
from owp_verify.producer.redact import merge, redact
from tests.support.doc_commands import ROOT, run_page

PRIVATE = b"the customer's name\n" * 99
JOB = OpenJob().start().call()
JOB.outcome(evidence=[JOB.file(PRIVATE)]).finish()
NAMES = [part.name for part in JOB.parts()]


def verify(path):
    return owp_verify.verify(path, keys=[JOB.keys["maintainer"].text])


@pytest.fixture
def whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "given").write_bytes(JOB.bundle())
    pack("given", "whole")
    return tmp_path / "whole"


@pytest.mark.parametrize("choice", ["--role=evidence", "--role=Evidence", "--part=evidence/*"])
def test_redacting_keeps_the_id_and_lists_the_part(choice, whole, run_bundle):
    done = run_bundle("redact", whole, choice, "-o", "public")
    assert "Withheld evidence/" in done.stdout
    assert PRIVATE not in whole.with_name("public").read_bytes()
    report = verify("public")
    assert (report.bundle_id, report.verdict.name) == (verify(whole).bundle_id, "UNKNOWN")
    assert [(f.code, f.where[:9]) for f in report.findings] == [("part-missing", "evidence/")]


def test_any_split_is_unknown_and_merges_to_the_same_bytes(whole):
    chance = random.Random(1)
    for round_number in range(12):
        names = chance.sample(NAMES, len(NAMES))
        cut = chance.randrange(1, len(names))
        for copy, parts in (("a", names[:cut]), ("b", names[cut:])):
            redact(whole, copy, parts=parts, overwrite=True)
            assert verify(copy).verdict.name == "UNKNOWN"
        if round_number % 2:
            whole.with_name("a").write_bytes(gzip.compress(whole.with_name("a").read_bytes()))
        assert merge(["a", "b"], "both", overwrite=True).verdict.name == "VERIFIED"
        assert whole.with_name("both").read_bytes() == whole.read_bytes()


@pytest.mark.parametrize("wrap", [bytes, gzip.compress])
def test_a_copy_that_is_cut_short_is_completed_by_another(wrap, whole, run_bundle):
    content = whole.read_bytes()
    whole.with_name("cut").write_bytes(wrap(content[: content.index(PRIVATE) + 99]))
    redact(whole, "rest", roles=["receipts"])
    assert run_bundle("merge", "cut", "rest", "-o", "both").returncode == 0
    assert whole.with_name("both").read_bytes() == content


@pytest.mark.parametrize("wrap", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "altered",
    [
        JOB.bundle().replace(PRIVATE, PRIVATE.upper()),
        shapes.tar(JOB.members() | {shapes.blob_name(PRIVATE): b"shorter"}),
        shapes.tar(JOB.members() | {"notes.txt": b"added"}),
    ],
    ids=["content", "size", "unlisted"],
)
def test_an_altered_copy_is_never_laundered(altered, wrap, whole):
    whole.with_name("bad").write_bytes(wrap(altered))
    assert verify("bad").verdict.name == "REFUTED"
    for copies in (["bad", whole], [whole, "bad"]):
        with pytest.raises(FormatError, match=r"^bad: "):
            merge(copies, "out")
    with pytest.raises(FormatError, match="would hide that"):
        redact("bad", "out", roles=["evidence"])
    with pytest.raises(FormatError, match="would hide that"):
        pack("bad", "out")
    assert not whole.with_name("out").exists()


def test_mistakes_write_nothing(whole):
    whole.with_name("other").write_bytes(OpenJob().accepted().bundle())
    before = whole.read_bytes()
    for attempt, message in (
        (lambda: merge([whole, "other"], "out"), "only copies of one bundle"),
        (lambda: merge([whole, whole], "out"), "at least two"),
        (lambda: merge([whole, "absent"], "out"), "cannot read absent"),
        (lambda: redact(whole, "out"), "say what to withhold"),
        (lambda: redact(whole, "out", parts=["evidence/*", "typo"]), "no part is named typo"),
        (lambda: redact(whole, "out", roles=["typo"]), "this bundle has work-order, receipts"),
        (lambda: redact(whole, "whole", roles=["file"], overwrite=True), "is the source"),
        (lambda: redact(whole, "other", roles=["file"]), "--force"),
    ):
        with pytest.raises(UsageError, match=message):
            attempt()
    assert not whole.with_name("out").exists()
    assert whole.read_bytes() == before


def test_the_manual(tmp_path):
    (tmp_path / "fixtures").symlink_to(ROOT / "fixtures")
    redacted, merged = run_page("docs/secrets.md", tmp_path)
    assert "Withheld evidence/" in redacted
    assert "will give VERIFIED" in merged
