"""show, extract and diff for jobs of version 2."""

import pytest

from bundle_format.strict_json import encode
from owp_verify.inspection import show
from owp_verify.inspection.diff import Relation, compare
from owp_verify.inspection.extract import extract
from owp_verify.sources import open_bundle
from tests.support.rounds_job import RoundsJob, eventful_job


def shown(path, view, *arguments):
    with open_bundle(path) as bundle:
        return "\n".join(view(bundle, *arguments))


def compared(one, other):
    with open_bundle(one) as a, open_bundle(other) as b:
        relation, lines = compare(a, b)
    return relation, "\n".join(lines)


def test_show_and_extract(tmp_path, save):
    job = eventful_job(tmp_path)
    result = job.result(1, evidence=[job.log("ci.log", b"1 failed\n")])
    path = job.add("result", result).save()
    overview = shown(path, show.overview)
    for fact in ("Round 2 of 2", "Overrides   change-outside-roots", "tests: exit 1", "Too much"):
        assert fact in overview
    assert "Damage" not in overview
    listing = shown(path, show.listing, show.Filter([], ["Bash", "WebFetch"], []))
    assert "runs pytest, git; by the sub-agent explorer" in listing
    assert "BLOCKED by the agent's client" in listing and "3 of 17 receipts" in listing
    assert shown(path, show.one_receipt, 3).count('"sequence": 3') == 2
    assert "accepted 8 receipts" in shown(save(encode(job.decision())), show.overview)
    out = tmp_path / "out"
    with open_bundle(path) as bundle:
        assert not any(fault for _, fault in extract(bundle, out))
    assert (out / "changed/candidate/app.py").read_text() == "3\n"
    assert (out / "evidence/round-1/000008-check/tests.log").read_text() == "1 passed\n"
    assert (out / f"evidence/result-{result.digest[:12]}/ci.log").read_text() == "1 failed\n"


@pytest.fixture
def new(tmp_path):
    return lambda *objective: RoundsJob(tmp_path).start(*objective)


def test_diff_follows_the_rounds(new):
    job = new().call()
    begun, closed, first = job.save(), job.close().save(), job.job
    accepted = job.accept().save()
    second = job.start("More").close({"app.py": "3\n"}).save()
    job.job = first
    other_second = job.start("Something else").save()
    assert compared(closed, closed)[0] is Relation.SAME
    assert compared(closed, accepted)[0] is Relation.OTHER_DECISION
    assert compared(begun, closed)[0] is compared(begun, second)[0] is Relation.B_EXTENDS_A
    assert compared(second, closed)[0] is Relation.A_EXTENDS_B
    assert compared(second, other_second)[0] is Relation.OTHER_ROUNDS
    assert compared(second, new().call("Write").save())[0] is Relation.FORK
    assert compared(job.save(["round-0001/receipts/000001.jsonl"]), closed)[0] is Relation.UNCLEAR


def test_diff_shows_the_files_that_either_job_changed(new):
    one, other = new().close().save(), new("Another job").close({"notes.md": "More\n"}).save()
    relation, lines = compared(one, other)
    assert relation is Relation.SEPARATE
    assert "    -2\n    +1\n" in lines and "    -Notes\n    +More\n" in lines
