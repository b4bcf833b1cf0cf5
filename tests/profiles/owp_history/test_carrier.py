"""Whatever someone without a key does to a bundle, it is never VERIFIED anew and blames nobody."""

import json
import random
from copy import deepcopy

import pytest

from fixtures.builder import shapes, stories
from fixtures.builder.changes import changed
from fixtures.builder.job import Job
from fixtures.builder.shapes import Part
from fixtures.builder.signing import canonical
from owp_verify import Kind, Limits, Verdict
from tests.support.owp_history_tables import (
    KEYS,
    OTHER,
    assert_finding,
    awaiting,
    codes,
    judge,
    outcome,
    verdicts,
)

HONEST = {
    "accepted": lambda: Job().accepted(),
    "reworked": lambda: stories.reworked(Job()),
    "proposal": lambda: stories.with_proposal(Job()),
    "independent": lambda: stories.independently_tested(Job(independent=True)),
}
OTHERS = {
    "open": lambda: Job().tested(),
    "rejected": lambda: awaiting(Job()).reject(),
    "withdrawn": lambda: Job().accepted().withdraw(),
    "lying": lambda: Job({"tests.result": {"actual_exit_code": 1}}).accepted(),
    "misreported": lambda: Job(
        {"report": {"final_artifact.candidate_commit": "1" * 40}}
    ).accepted(),
}
RECORD_LISTS = ("grants", "reports", "receipts", "decisions")


def assert_blames_nobody(report):
    assert [f for f in report.findings if f.kind is Kind.VIOLATION or f.actor] == []


def assert_no_flip(less, whole):
    for claim, verdict in less.claims.items():
        assert verdict in (whole.claims[claim], Verdict.UNKNOWN), less.findings


@pytest.mark.parametrize("make", (HONEST | OTHERS).values(), ids=HONEST | OTHERS)
def test_withholding_parts_only_leads_to_unknown(make):
    files = shapes.members(shapes.parts(make(), candidate=True, source=True))
    chance, blobs = random.Random(1), list(files)[1:]
    subsets = [[blob] for blob in blobs] + [
        chance.sample(blobs, chance.randint(2, 5)) for _ in range(15)
    ]
    for replay in (False, True):
        whole = judge(files, replay=replay)
        for withheld in subsets:
            report = judge({n: c for n, c in files.items() if n not in withheld}, replay=replay)
            assert_no_flip(report, whole)
            assert report.verdict is not Verdict.VERIFIED
            assert report.bundle_id == whole.bundle_id


@pytest.mark.parametrize("make", [HONEST["accepted"], *OTHERS.values()])
def test_withholding_keys_only_leads_to_unknown(make):
    content, chance = shapes.bundle(make()), random.Random(2)
    keys = [f"{role}={key.text}" for role, key in KEYS.items()]
    whole = judge(content, keys=keys)
    for _ in range(12):
        given = chance.sample(keys, chance.randint(0, 5))
        report = judge(content, keys=given)
        assert_no_flip(report, whole)
        assert keys[0] in given or report.verdict is not Verdict.VERIFIED


@pytest.mark.parametrize("make", [HONEST["reworked"], *OTHERS.values()])
def test_member_order_and_threads_change_nothing(make):
    files, chance = shapes.members(shapes.parts(make(), source=True)), random.Random(3)
    whole = judge(files, replay=True)
    for jobs in (1, 2, 8):
        shuffled = dict(chance.sample(list(files.items()), len(files)))
        assert judge(shuffled, replay=True, jobs=jobs) == whole
        assert judge(shapes.gzipped(shapes.tar(shuffled)), replay=True, jobs=jobs) == whole


def flipped(content, chance):
    at = chance.randrange(len(content))
    return content[:at] + bytes([content[at] ^ 1 << chance.randrange(8)]) + content[at + 1 :]


@pytest.mark.parametrize("wrap", [bytes, shapes.gzipped])
def test_any_changed_byte_is_noticed_or_means_nothing(wrap):
    files, chance = shapes.members(shapes.parts(Job().accepted())), random.Random(4)
    content, pinned = wrap(shapes.tar(files)), shapes.bundle_id(files)
    for _ in range(200):
        report = judge(flipped(content, chance))
        assert_blames_nobody(report)
        # Only the name of a part that no record cites by name is free, and the id shows that.
        is_renamed = report.bundle_id != pinned
        assert report.verdict is not Verdict.VERIFIED or is_renamed or wrap is shapes.gzipped


def test_any_changed_byte_of_a_part_is_noticed_under_a_rebuilt_manifest():
    listed, chance = shapes.parts(Job().accepted(), candidate=True, source=True), random.Random(5)
    for index, part in enumerate(listed):
        for _ in range(100 if part.role == "receipts" else 25):
            altered = part._replace(content=flipped(part.content, chance))
            report = judge([*listed[:index], altered, *listed[index + 1 :]])
            assert report.verdict is not Verdict.VERIFIED, part.name
            assert_blames_nobody(report)


def test_any_changed_byte_of_the_json_file_blames_nobody():
    content, chance = shapes.reference_json(Job().accepted()), random.Random(6)
    original = judge(content).bundle_id
    for _ in range(200):
        report = judge(flipped(content, chance))
        assert_blames_nobody(report)
        assert report.verdict is not Verdict.VERIFIED or report.bundle_id == original


@pytest.mark.parametrize("wrap", [bytes, shapes.gzipped])
def test_file_cut_anywhere_is_unknown(wrap):
    content = wrap(shapes.bundle(Job().accepted()))
    for size in [0, 1, len(content) - 1, *random.Random(7).sample(range(len(content)), 60)]:
        assert judge(content[:size]).verdict is Verdict.UNKNOWN, size


@pytest.mark.parametrize("make", HONEST.values(), ids=HONEST)
def test_dropping_repeating_moving_and_splicing_records_blames_nobody(make):
    honest, chance = make(), random.Random(8)
    donors = [HONEST["proposal"]().wait(1), Job().wait(1).accepted(), Job(seed="other").accepted()]
    for _ in range(80):
        job = deepcopy(honest)
        name = chance.choice([*RECORD_LISTS, "receipts", "receipts"])
        records = getattr(job, name)
        at, to = chance.randrange(len(records)), chance.randrange(len(records))
        match chance.randrange(5):
            case 0:
                del records[at]
            case 1:
                del records[at:]
            case 2:
                records.insert(to, records[at])
            case 3:
                records.insert(to, records.pop(at))
            case 4:
                records[at:] = getattr(chance.choice(donors), name)[to:]
        report = judge(job)
        assert_blames_nobody(report)
        if name != "grants" and records != getattr(honest, name):
            assert report.verdict is not Verdict.VERIFIED


def objects_in(value, path=()):
    if isinstance(value, dict):
        yield path, value
    children = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for step, child in children:
        yield from objects_in(child, (*path, str(step)))


@pytest.mark.parametrize("name", ["order", "grants", "receipts", "decisions"])
def test_added_or_repeated_member_at_any_depth_is_altered(name):
    job = Job().accepted()
    holder, index = (vars(job), name) if name == "order" else (getattr(job, name), -1)
    record = holder[index]
    for path, inner in objects_in(record):
        first = min(inner)
        holder[index] = canonical(changed(record, {".".join((*path, first.upper() + "_")): 1}))
        assert codes(judge(job)) - {"grant-missing"} == {"signature-invalid"}
        escaped = f'"\\u{ord(first[0]):04x}{first[1:]}"'
        for spelling in (json.dumps(first), escaped):
            twice = b"{%b:0,%b" % (spelling.encode(), canonical(inner)[1:])
            holder[index] = canonical(record).replace(canonical(inner), twice, 1)
            assert codes(judge(job)) - {"grant-missing"} == {"duplicate-key"}


def test_shortened_history_is_refuted_against_a_signed_or_pinned_head():
    pinned = judge(Job().accepted()).bundle_id
    for kept in range(9):
        job = Job().accepted()
        del job.receipts[kept:]
        assert "decision-unmatched" in codes(judge(job))
        job.decisions.clear()
        assert judge(job).verdict is Verdict.UNKNOWN
        assert judge(job, bundle_id=pinned).verdict is Verdict.REFUTED


@pytest.mark.parametrize(
    ("name", "take"),
    [
        ("receipts", lambda job: job.grants[1]),
        ("grants", lambda job: job.receipts[3]["nested_claim"]),
        ("decisions", lambda job: job.receipts[0]),
        ("decisions", lambda job: job.keys["acceptor"].sign("work-order", job.decisions[0])),
        ("receipts", lambda job: b"not JSON"),
        ("receipts", lambda job: b"[]"),
        ("receipts", lambda job: json.dumps(job.receipts[-1]).encode()),
        ("receipts", lambda job: job.receipts[-1] | {"digest": OTHER}),
        ("receipts", lambda job: job.receipts[-1] | {"signature": job.receipts[0]["signature"]}),
        ("decisions", lambda job: job.decisions[0] | {"signature": job.order["signature"]}),
    ],
)
def test_record_of_another_kind_or_form_is_refused(name, take):
    job = Job().accepted()
    getattr(job, name)[-1] = take(job)
    assert_finding(judge(job), "signature-invalid")


def test_fault_after_a_break_is_held_against_a_receipt_only_if_it_shows_by_itself():
    changes = {"patch": {"parent_receipt_ids": []}, "tests.result": {"actual_exit_code": 1}}
    job = Job(changes).accepted()
    job.receipts[3] = b"{}"
    found = [(f.code, f.where) for f in judge(job).findings]
    assert found == [
        ("signature-invalid", "receipt 4"),
        ("result-contradicts-receipt", "receipt 6"),
    ]


@pytest.mark.parametrize("name", ["grants", "reports", "decisions"])
def test_record_included_twice_is_altered(name):
    job = Job().accepted()
    getattr(job, name).append(getattr(job, name)[0])
    assert outcome(judge(job)) == ("REFUTED", {"record-repeated"})


@pytest.mark.parametrize("role", ["work-order", "evidence"])
def test_part_listed_twice_is_altered(role):
    listed = shapes.parts(Job().accepted())
    again = next(part for part in listed if part.role == role)
    assert outcome(judge([*listed, again])) == ("REFUTED", {"record-repeated"})


@pytest.mark.parametrize("name", ["grants", "reports"])
def test_record_that_no_receipt_cites(name):
    spare = getattr(Job().wait(1).accepted(), name)[-1]
    for job, code in ((Job().accepted(), "part-uncited"), (awaiting(Job()), "history-missing")):
        getattr(job, name).append(spare)
        assert codes(judge(job)) - {"not-accepted"} == {code}


def test_withheld_segment_is_no_break_in_the_chain():
    job = Job().accepted()
    segments = [
        Part("receipts", f"receipts/{n}", shapes.lines(job.receipts[n : n + 3])) for n in (0, 3, 6)
    ]
    files = shapes.members([p for p in shapes.parts(job) if p.role != "receipts"] + segments)
    assert outcome(judge(files)) == ("VERIFIED", set())
    del files[shapes.blob_name(segments[1].content)]
    assert outcome(judge(files)) == ("UNKNOWN", {"part-missing"})


@pytest.mark.parametrize("junk", [b"{}", Job().start().receipts[1]], ids=["unsigned", "repeated"])
def test_flood_of_refused_receipts_is_cut_short(junk):
    job = Job().start()
    job.receipts += [junk] * 5000
    report = judge(job, limits=Limits(findings_per_code=3))
    assert (len(report.findings), report.findings_omitted, verdicts(report)) == (3, 1, "RUUU")
    assert any("reading stopped" in limit for limit in report.not_established)


@pytest.mark.parametrize("name", ["order", "receipts", "decisions"])
def test_record_past_its_limit_is_unknown(name):
    long_text = {"order": {"order": {"objective": "x" * 4000}}, "decisions": {}}
    job = Job(long_text.get(name, {})).accepted()
    if name == "receipts":
        job = (
            Job({"read.claim": dict.fromkeys(("model_id", "model_version"), "x" * 4096)})
            .start()
            .read()
        )
    elif name == "decisions":
        job.decisions[0] = job.keys["acceptor"].sign(
            "acceptance-receipt",
            job.decisions[0] | {"warnings": [{"code": "x" * 4096, "subject_ref": "x" * 4096}]},
        )
    longest = len(canonical(job.order if name == "order" else getattr(job, name)[-1]))
    assert judge(job, limits=Limits(record_bytes=longest)) == judge(job)
    assert outcome(judge(job, limits=Limits(record_bytes=longest - 1))) == (
        "UNKNOWN",
        {"limit-exceeded"},
    )


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"objective": "Something else."}, "does not match its digest"),
        ({"signer_key_id": f"ed25519:{OTHER}"}, "may not sign"),
    ],
)
def test_edited_work_order_vouches_for_nothing(edits, message):
    job = Job().accepted()
    job.order |= edits
    report = judge(job, work_order=job.order["digest"])
    assert_finding(report, "signature-invalid", message, where="work order")
    assert (verdicts(report), report.work_order, report.parties) == ("RUUU", None, [])


def test_reports_out_of_order_are_altered():
    job = HONEST["independent"]()
    job.reports.reverse()
    assert outcome(judge(job)) == ("REFUTED", {"chain-broken"})
