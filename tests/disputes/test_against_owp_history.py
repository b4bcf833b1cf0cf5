import json
import random

import pytest

from fixtures.builder import shapes
from fixtures.builder.job import Job
from fixtures.builder.shapes import Part
from owp_verify import verify

KEY = Job().keys
KEYS = [KEY["maintainer"].text]


def requested(**options):
    return Job(**options).tested().compose().request_acceptance()


def forked(**options):
    return Job(**options).start().read().read().patch().tests().finish()


def found(report):
    return {(finding.code, finding.signer) for finding in report.findings}


def stamped(job, authority):
    parts = shapes.parts(job)
    reply = authority.stamp(shapes.bundle_id(shapes.members(parts)))
    return [*parts, Part("timestamp", "timestamps/1.tsr", reply)]


@pytest.mark.parametrize(
    ("other", "due"),
    [
        (forked(), [("history-forked", "sidecar")]),
        (Job().accepted().withdraw(), [("withdrawn", "acceptor")]),
        (requested().reject(), [("rejected", "acceptor"), ("decision-invalid", "acceptor")]),
        (requested().wait(5).accept(), [("decision-invalid", "acceptor")]),
        (requested().terminate(), [("terminated", "maintainer")]),
        (requested().expire(), [("frozen", "sidecar")]),
    ],
)
def test_what_the_other_bundle_proves(other, due, save):
    other = save(other)
    report = verify(save(Job().accepted()), keys=KEYS, against=other)
    assert report.verdict.name == "REFUTED"
    assert found(report) == {(code, KEY[role].id) for code, role in due}
    assert len(report.against[0].taken) == len(due)
    assert report.against[0].bundle_id == verify(other).bundle_id


def test_one_signed_record_is_enough(save):
    ours, withdrawn = save(Job().accepted()), Job().accepted().withdraw()
    for part, code in [
        (Part("receipts", "r", shapes.lines(forked().receipts[4:5])), "history-forked"),
        (Part("receipts", "r", shapes.lines(forked().receipts[9:])), "history-forked"),
        (shapes.parts(withdrawn)[-1], "withdrawn"),
    ]:
        report = verify(ours, keys=KEYS, against=save([part]))
        assert [finding.code for finding in report.findings] == [code]


def test_a_history_cut_before_its_rejection(save):
    ours, options = save(Job().tested().compose()), {"keys": KEYS}
    assert verify(ours, **options).verdict.name == "UNKNOWN"
    report = verify(ours, against=save(requested().reject()), **options)
    assert ("rejected", KEY["acceptor"].id) in found(report)


def test_a_history_cut_before_a_breach(save):
    ours, options = save(Job().tested().compose()), {"keys": KEYS, "require": "authorized"}
    later = Job({"request_acceptance": {"quota_charge.remaining_after": 0}})
    other = save(later.tested().compose().request_acceptance())
    assert verify(ours, **options).verdict.name == "VERIFIED"
    report = verify(ours, against=other, **options)
    assert report.verdict.name == "REFUTED"
    assert ("charge-wrong", KEY["sidecar"].id) in found(report)


def test_a_rejection_of_another_branch_is_no_rejection_of_this(save):
    other = Job().start().read().read().patch().tests().compose().request_acceptance().reject()
    report = verify(save(Job().accepted()), keys=KEYS, against=save(other))
    assert found(report) == {("history-forked", KEY["sidecar"].id)}


def signed_by_the_developer():
    job = forked().withdraw()
    job.receipts = [KEY["developer"].sign("action-receipt", r) for r in job.receipts]
    job.withdrawals = [KEY["developer"].sign("acceptance-transition", job.withdrawals[0])]
    return job


def edited():
    job = Job().accepted().withdraw()
    job.receipts[4]["digest"], job.withdrawals[0]["reason_code"] = "0" * 64, "SCOPE_CHANGED"
    return job


def reordered():
    job = Job().accepted()
    job.receipts = job.receipts[::-1] * 2
    return job


@pytest.mark.parametrize(
    "other",
    [
        Job().accepted(),
        Job().tested(),
        forked(seed="strangers").withdraw(),
        forked(changes={"order": {"objective": "Other work"}}).withdraw(),
        signed_by_the_developer(),
        edited(),
        reordered(),
    ],
)
def test_what_proves_nothing_changes_nothing(other, save):
    report = verify(save(Job().accepted()), keys=KEYS, against=save(other))
    assert (report.verdict.name, report.findings, report.against[0].taken) == ("VERIFIED", [], [])
    assert report.against[0].left


@pytest.mark.parametrize("other", [b"junk", b""])
def test_a_file_that_is_no_evidence_prevents_verified(other, save):
    report = verify(save(Job().accepted()), keys=KEYS, against=save(other))
    assert (report.verdict.name, [f.code for f in report.findings]) == (
        "UNKNOWN",
        ["against-unreadable"],
    )


def test_a_bare_withdrawal_counts(save):
    other = save(json.dumps(Job().accepted().withdraw().withdrawals[0], indent=2))
    report = verify(save(Job().accepted()), keys=KEYS, against=other)
    assert (report.verdict.name, [f.code for f in report.findings]) == ("REFUTED", ["withdrawn"])


def test_no_damage_to_an_honest_copy_counts(save):
    ours, chance = save(Job().tested().compose()), random.Random(2)
    alone, parts = verify(ours, keys=KEYS), shapes.parts(Job().accepted())
    for _ in range(150):
        changed = [part for part in parts if chance.random() > 0.1]
        role, name, content = changed.pop(chance.randrange(len(changed)))
        at, lines = chance.randrange(len(content)), content.splitlines(keepends=True)
        flipped = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        shuffled = b"".join(chance.choices(lines, k=len(lines)))
        changed.append(Part(role, name, chance.choice([flipped, shuffled])))
        report = verify(ours, keys=KEYS, against=save(changed))
        assert (report.claims, report.findings) == (alone.claims, alone.findings)


def test_the_other_bundle_never_helps(save):
    whole, files = save(Job().accepted()), shapes.members(shapes.parts(Job().accepted()))
    files.popitem()
    for ours in (save(requested()), save(shapes.tar(files)), save(b"junk")):
        alone, report = verify(ours, keys=KEYS), verify(ours, keys=KEYS, against=whole)
        assert (report.claims, report.findings) == (alone.claims, alone.findings)


def test_a_revoked_key_blames_nobody_without_timestamps(authority, save):
    trust = save(
        f'[[keys]]\nrole = "maintainer"\nkey = "{KEYS[0]}"\n'
        f'[[keys]]\nkey = "{KEY["sidecar"].id}"\nrevoked_at = 2999-01-01\n{authority.entry}'
    )
    ours, theirs = save(stamped(Job().accepted(), authority)), save(stamped(forked(), authority))
    undated = verify(ours, trust=trust, against=save(forked()))
    assert (undated.verdict.name, found(undated)) == ("UNKNOWN", {("conflict-undated", None)})
    assert verify(save(Job().accepted()), trust=trust, against=theirs).verdict.name == "UNKNOWN"
    assert found(verify(ours, trust=trust, against=theirs)) == {
        ("history-forked", KEY["sidecar"].id)
    }


def test_the_command_takes_several_others_in_any_shape(save, run_verify):
    ours, same = save(Job().accepted()), save(Job().accepted())
    other = save(shapes.gzipped(shapes.reference_json(forked())))
    done = run_verify(
        "-", "--key", KEYS[0], "--against", same, "--against", other, stdin=ours.read_bytes()
    )
    assert (done.returncode, "history-forked" in done.stdout) == (4, True)
    assert same.name in done.stdout


def test_a_failed_run_after_the_proof_counts_whatever_follows_it(save):
    ours = save(Job().tested().compose())
    theirs = Job({"tests#2": {"state_after": "proof_ready"}}).tested().compose().tests(1).rollback()
    report = verify(ours, keys=KEYS, require=["tested"], against=save(theirs))
    assert "tests-failed" in {finding.code for finding in report.findings}
