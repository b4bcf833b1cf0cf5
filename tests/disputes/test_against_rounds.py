"""--against for jobs of version 2: checkpoints, rounds, and records of their own."""

import pytest
from msgspec import structs

from bundle_format.strict_json import encode
from bundle_format.wire import open_v2
from bundle_format.writer import assemble, json_lines, piece, write_tar
from owp_verify import verify
from owp_verify.replay.checkpoints import next_head
from owp_verify.sources import open_bundle
from tests.support.rounds_job import BASE_FILES, KEYS, SIGNERS, RoundsJob


@pytest.fixture
def new(tmp_path):
    return lambda *objective: RoundsJob(tmp_path).start(*objective)


@pytest.fixture
def found(save):
    def found(ours, *others, **options):
        files = [other if hasattr(other, "exists") else save(encode(other)) for other in others]
        report = verify(ours, keys=KEYS, against=files, **options)
        return {(finding.code, finding.where) for finding in report.findings}

    return found


def test_a_fork_is_proven_in_any_round(new, found):
    job = new().call().close()
    first_round = job.save()
    ours = job.start("More").close({"app.py": "3\n"}).accept().save()
    assert found(ours, ours, first_round) == set()
    fork = new().call("Write").save()
    assert found(ours, fork) == {("history-forked", "round 1, receipt 3")}
    [finding] = verify(first_round, keys=KEYS, require=["authorized"], against=fork).findings[-1:]
    assert (finding.where, finding.actor) == ("receipt 3", SIGNERS["sidecar"].key_id)


def test_receipts_without_their_checkpoint_prove_nothing(new, found, save):
    ours, forked = new().call().close().accept().save(), new().call("Write")
    fork = forked.job
    lines, [checkpoint] = list(fork.store.lines()), fork.store.checkpoints()
    for segment in (lines, [*lines[:-1], checkpoint], [*lines, checkpoint.replace(b":4,", b":5,")]):
        assert found(ours, save(with_segment(fork, segment))) == set()
    assert found(ours, save(with_segment(fork, [*lines, checkpoint])))


def with_segment(job, lines):
    pieces = [piece("receipts", "segment", json_lines(lines))]
    pieces.append(
        piece("decision", "about", b'"work_order_digest":"%b"' % job.order.digest.encode())
    )
    chunks = []
    write_tar(assemble("owp-open/2", pieces), chunks.append)
    return b"".join(chunks)


def test_a_receipt_after_the_close(new, found, save):
    job = new().close()
    count, head = job.job.head
    line = encode(open_v2.Started(sequence=count + 1, occurred_at=job.job.order.issued_at))
    checkpoint = open_v2.Checkpoint(
        **SIGNERS["sidecar"].unsigned,
        work_order_digest=job.job.order.digest,
        previous=head,
        head=next_head(bytes.fromhex(head), line).hex(),
        sequence=count + 1,
    )
    later = save(with_segment(job.job, [line, SIGNERS["sidecar"].sign(checkpoint)]))
    assert found(job.accept().save(), later) == {("receipt-after-close", f"receipt {count}")}


def test_a_later_order_cannot_hide_a_breach_by_naming_a_shorter_history(new, found):
    job = new()
    first = job.job
    ours = job.start("More", ["history-open"]).close().accept().save()
    job.job, job.files = first, BASE_FILES
    honest = job.call().save()
    assert found(ours, honest) == set()
    breach = job.close({"setup.py": "x\n"}).save()
    overridden = job.start("Other", ["change-outside-roots"]).save()
    for other in (breach, overridden):
        assert found(ours, other) == {("change-outside-roots", "round 1, later candidate")}


def test_an_objection_to_the_same_change_counts_from_any_job(new, found):
    job = new().close()
    acceptance = job.decision()
    ours = job.add("decision", acceptance).save()
    same, different = new("Another job").close(), new("A third").close({"app.py": "9\n"})
    rejection = same.decision("carol", "rejected")
    assert found(ours, rejection) == {("rejected", "decision")}
    assert found(ours, same.add("decision", rejection).save()) == {("rejected", "decision")}
    assert found(ours, job.withdrawal(acceptance)) == {("withdrawn", "withdrawal")}
    assert found(ours, different.decision("carol", "rejected")) == set()
    assert (
        found(ours, job.decision("stranger", "rejected"), job.decision("agent", "rejected"))
        == set()
    )
    assert found(ours, structs.replace(rejection, reason="Edited")) == set()
    assert found(ours, rejection, same.decision("carol", supersedes=[rejection])) == set()
    assert found(ours, rejection, same.decision("bob", supersedes=[rejection]))


def test_other_jobs_that_only_accept_the_same_change_are_not_read(new, save):
    reason = '"decision":"accepted"'
    for number in range(3):
        folder = save(
            new(f"Job {number}").close().accept().save().read_bytes(), f"all/{number}"
        ).parent
    ours = new().close().accept().save()
    [summary] = verify(ours, keys=KEYS, against=folder).against
    assert summary.left == ["3 file(s) with no record about this work."]
    save(encode(new("Another").close().decision("carol", "rejected", reason)), "all/rejection.json")
    assert verify(ours, keys=KEYS, against=folder).verdict == "REFUTED"


def test_a_revoked_key_neither_objects_nor_supersedes(new, found, save):
    job = new().close().accept()
    rejection = job.decision("carol", "rejected")
    trust = save(f'[[keys]]\nkey = "{SIGNERS["carol"].key_id}"\nrevoked_at = 2020-01-01\n')
    others = (rejection, job.decision("carol", supersedes=[rejection]))
    assert found(job.save(), *others, trust=trust) == {("conflict-undated", "decision")}


def test_a_failure_on_the_candidate_refutes_until_it_is_superseded(new, found):
    job = new().close().accept()
    ours, failure = job.save(), job.result(1)
    assert (
        found(ours, failure) == found(ours, failure, job.result(0)) == {("check-failed", "result")}
    )
    assert found(ours, failure, job.result(0, supersedes=[failure.digest])) == set()
    for members in ({"by": "stranger"}, {"tree": "0" * 40}, {"command": ["false"]}):
        assert found(ours, job.result(1, **members)) == set()


def test_withholding_a_part_never_gives_the_opposite_verdict(new, save):
    job = new().close().start("More").close({"app.py": "3\n"})
    rejection, failure = job.decision("bob", "rejected"), job.result(1)
    job.accept(supersedes=[rejection]).add("result", job.result(0, supersedes=[failure.digest]))
    superseded = [save(encode(rejection)), save(encode(failure))]
    for others, whole in ((superseded, "VERIFIED"), ([new().call().save()], "REFUTED")):
        assert verify(job.save(), keys=KEYS, against=others).verdict == whole
        with open_bundle(job.save()) as bundle:
            for part in bundle.manifest.parts:
                report = verify(job.save([part.name]), keys=KEYS, against=others)
                assert report.verdict in (whole, "UNKNOWN"), part.name
