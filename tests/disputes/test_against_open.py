import pytest

from fixtures.builder import shapes
from fixtures.builder.open_job import OpenJob, moment
from fixtures.builder.signing import canonical
from owp_verify import verify

KEY = OpenJob().keys
KEYS = [KEY["maintainer"].text]


def worked():
    return OpenJob().start().call().outcome()


def closed():
    return worked().check().close()


def found(report):
    return {(finding.code, finding.signer) for finding in report.findings}


@pytest.mark.parametrize(
    ("other", "code", "signer"),
    [
        (worked().call().outcome().finish(), "history-forked", "sidecar"),
        (worked().check(exit_code=1), "history-forked", "sidecar"),
        (closed().call(), "receipt-after-close", "sidecar"),
        (closed().decide("rejected"), "rejected", "acceptor"),
        (closed().decide().withdraw(), "withdrawn", "acceptor"),
        (closed().wait(9).decide().withdraw(), "withdrawn", "acceptor"),
    ],
)
def test_what_the_other_bundle_proves(other, code, signer, save):
    report = verify(save(closed().decide()), keys=KEYS, against=save(other))
    assert (report.verdict.name, found(report)) == ("REFUTED", {(code, KEY[signer].id)})


@pytest.mark.parametrize(
    "other",
    [
        worked(),
        closed().wait(9).decide(),
        closed().decide("rejected", by="manager"),
        closed().decide("rejected", head="0" * 64),
        closed().decide().withdraw(acceptance="0" * 64),
        OpenJob(nonce="1" * 32).start().finish().withdraw(),
    ],
)
def test_what_proves_nothing_changes_nothing(other, save):
    report = verify(save(closed().decide()), keys=KEYS, against=save(other))
    assert (report.verdict.name, report.findings) == ("VERIFIED", [])


def test_an_open_history_answers_for_how_it_went_on(save):
    ours = save(worked())
    honest = verify(ours, keys=KEYS, against=save(closed().decide()))
    assert honest.claims == verify(ours, keys=KEYS).claims
    report = verify(ours, keys=KEYS, against=save(worked().call("Edit", writes=["setup.py"])))
    breach = next(finding for finding in report.findings if finding.code == "outside-roots")
    assert (breach.where, breach.actor) == ("later receipt 5", KEY["sidecar"].id)


@pytest.mark.parametrize("other", [worked().call(), closed().decide().withdraw(), closed()])
def test_withholding_a_part_never_flips_the_verdict(other, save):
    job, other = closed().decide(), save(other)
    whole = verify(save(job), keys=KEYS, against=other).verdict.name
    for part in job.parts():
        files = job.members()
        del files[shapes.blob_name(part.content)]
        report = verify(save(shapes.tar(files)), keys=KEYS, against=other)
        assert report.verdict.name in (whole, "UNKNOWN")


def test_a_fork_is_not_taken_for_the_rest_of_a_withheld_history(save):
    job, sidecar = closed().decide(), KEY["sidecar"].text
    fork = save(OpenJob().start().wait(5000).call("Edit", writes=["setup.py"]).finish())
    rejected = save(OpenJob().start().wait(5000).call().check().close().decide("rejected"))
    period = f'[[keys]]\nrole = "sidecar"\nkey = "{sidecar}"\nvalid_until = {moment(1000)}\n'
    options = {"keys": KEYS, "trust": save(period), "at": moment(100)}
    files = job.members()
    del files[shapes.blob_name(shapes.lines(job.receipts))]
    for copy in (save(job), save(shapes.tar(files))):
        assert verify(copy, against=[fork, rejected], **options).verdict.name == "UNKNOWN"


@pytest.mark.parametrize("number", [0, -1])
def test_a_receipt_that_is_repeated_without_end_stops_the_reading(number, save):
    job = closed()
    flood = shapes.Part("receipts", "flood", shapes.lines([job.receipts[number]]) * 500)
    report = verify(save(worked()), keys=KEYS, against=save(job.bundle([flood])))
    assert any("reading stopped" in left for left in report.against[0].left)


def test_a_folder_stands_for_each_bundle_in_it(save, tmp_path):
    (folder := tmp_path / "theirs").mkdir()
    (folder / "a.owp.tar").write_bytes(OpenJob(nonce="1" * 32).accepted().bundle())
    (folder / "b.owp.tar").write_bytes(closed().decide().withdraw().bundle())
    report = verify(save(closed().decide()), keys=KEYS, against=folder)
    assert found(report) == {("withdrawn", KEY["acceptor"].id)}


def test_a_folder_passes_over_notes_but_not_damaged_evidence(save, tmp_path):
    ours, folder = save(closed().decide()), tmp_path / "theirs"

    def unreadable():
        findings = verify(ours, keys=KEYS, against=folder).findings
        assert {finding.code for finding in findings} <= {"against-unreadable"}
        return [finding.where.removeprefix(f"{folder}/") for finding in findings]

    save("Dear arbitrator", "theirs/letter.txt")
    assert unreadable() == [str(folder)]
    for number in range(3):
        save(OpenJob(nonce=str(number + 1) * 32).accepted(), f"theirs/{number}.owp.tar")
    assert unreadable() == []
    [summary] = verify(ours, keys=KEYS, against=folder).against
    assert summary.left == ["3 file(s) with no record about this work."]
    withdrawn = closed().decide().withdraw()
    save(withdrawn.bundle()[:4000], "theirs/cut")
    save(canonical(withdrawn.withdrawals[0] | {"reason": 5}), "theirs/malformed")
    save("<p>Sign in", "theirs/page.json")
    save(shapes.tar({"a.owp.tar": withdrawn.bundle(), "b.txt": b""}), "theirs/several.tar")
    assert unreadable() == ["cut", "malformed", "page.json", "several.tar"]


def test_bare_records_count(save):
    ours = save(closed().decide())
    withdrawal = save(canonical(closed().decide().withdraw().withdrawals[0]))
    assert found(verify(ours, keys=KEYS, against=withdrawal)) == {("withdrawn", KEY["acceptor"].id)}
    assert verify(withdrawal, keys=KEYS).verdict.name == "UNKNOWN"


def test_a_failure_counts_unless_a_later_pass_is_in_the_input(save):
    def failure(job):
        return canonical(job.check(exit_code=1).receipts[-1]["result"])

    ours = save(worked().wait(100).check().close().decide())
    assert verify(ours, keys=KEYS, against=save(failure(worked()))).verdict.name == "VERIFIED"
    later = failure(worked().wait(200))
    for other in (later, b'{"check_results": [{"output": "", "result": %b}]}' % later):
        report = verify(ours, keys=KEYS, against=save(other))
        [finding] = report.findings
        assert (finding.code, finding.actor) == ("check-failed", None)
        assert report.claims["tested"].name == "REFUTED"
