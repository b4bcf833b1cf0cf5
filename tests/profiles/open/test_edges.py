"""The open profile at the edge of each rule, and with each half of a rule broken alone."""

import hashlib
import json
from types import SimpleNamespace

import pytest

from bundle_format.limits import Limits
from fixtures.builder import shapes
from fixtures.builder.open_job import (
    CANDIDATE,
    CHECK,
    CONTROL,
    DEADLINE,
    OpenJob,
    commit_of,
    moment,
    origin,
)
from fixtures.builder.signing import canonical, sha
from tests.support.owp_history_tables import verdicts
from tests.support.recording import new_job
from tests.support.rule_tables import OPEN_KEYS, found, judge_open, lengthened, notes, started

SLOT = {"name": "docs", "roots": ["docs"], "max_items": 1, "max_bytes": 6, "text": True}
REPLACING = {"revert": [], "replace": [{"path": "src/app.py", "content": "answer = 0\n"}]}
LINT = {"check": "lint"}


def logged(**rule):
    unruled = {"names": "policy", "fresh": False, "max_age_seconds": None, "sha256": None}
    return started(documents=[unruled | rule], level="imported")


def undated(job, *times):
    return job.read(origin=origin(), **dict.fromkeys(times)).imported()


def imported_call(job, tool="Read", at=5, **members):
    claim = {"origin": origin(logged_at=at)}
    return job.call(tool, level="imported", claim=claim, **members).imported()


def with_lint(**control):
    return started(checks=[CHECK | control, CHECK | {"name": "lint"} | control])


def with_slot():
    return started(slots=[SLOT | {"extensions": []}]).call()


def recording():
    job = started(record_content=True)
    return job.call(evidence=[job.file(b"Read")])


def citing(**changes):
    job = started()
    return job.read(evidence=[job.file(b"policy")], **changes)


def check_citing(content):
    job = started()
    job.check(claim={"evidence": [job.file(b"1 passed\n")]})
    job.evidence = dict.fromkeys(job.evidence, content)
    return job


# The history before its check and close, and the findings that the whole of it gives.
HISTORIES = {
    "start at the issue": (lambda: OpenJob().wait(-10).start(), []),
    "content cited, no output": (lambda: recording().outcome(), []),
    "output cited": (
        lambda: (job := recording()).outcome(output=sha("out"), evidence=[job.file(b"out")]),
        [],
    ),
    "other content cited": (
        lambda: (job := recording()).outcome(output=sha("out"), evidence=[job.file(b"other")]),
        ["receipt-inconsistent"],
    ),
    "salted output": (lambda: started().call().outcome(output=sha("salted")), []),
    "result's evidence": (lambda: check_citing(b"1 passed\n"), []),
    "result's evidence changed": (lambda: check_citing(b"2 passed\n"), ["evidence-altered"]),
    "result by the agent": (
        lambda: started().check(by="agent", counts=False),
        ["claim-invalid"],
    ),
    "observed where signed is due": (
        lambda: started(level="signed").call(level="observed"),
        ["level-too-weak"],
    ),
    "logged read where observed is due": (
        lambda: started().read(origin=origin()).imported(),
        ["level-too-weak"] * 2,
    ),
    "document cited": (citing, []),
    "document of another digest": (lambda: citing(sha256=sha("x")), ["receipt-inconsistent"]),
    "document of another size": (lambda: citing(size=7), ["receipt-inconsistent"]),
    "read never observed": (lambda: started().read(observed_at=None), ["receipt-inconsistent"]),
    "read recorded just in time": (
        lambda: started().wait(300).read(age=300, used_at=moment(10)),
        [],
    ),
    "read recorded before its use": (
        lambda: started().read(used_at=moment(11)),
        ["receipt-inconsistent"],
    ),
    "read imported after the deadline": (
        lambda: (
            logged()
            .wait(DEADLINE)
            .read(age=DEADLINE, used_at=moment(10), origin=origin())
            .imported()
        ),
        [],
    ),
    "undated, no rule on age": (lambda: undated(logged(), "used_at"), []),
    "fresh, no use": (lambda: undated(logged(fresh=True), "used_at"), ["read-undated"]),
    "aged, never observed": (
        lambda: undated(logged(max_age_seconds=0), "observed_at"),
        ["read-undated"],
    ),
    "slot of any extension": (lambda: with_slot().read(call=3, slot="docs", path="docs/a"), []),
    "slot without a path": (
        lambda: with_slot().read(call=3, slot="docs", denial="PREDICATE_DENIED"),
        ["receipt-inconsistent"],
    ),
    "undated call": (lambda: imported_call(started(level="imported"), at=None), []),
    "undated call after the deadline": (
        lambda: imported_call(started(level="imported").wait(DEADLINE), at=None),
        ["not-authorized"],
    ),
    "logged while approved": (
        lambda: imported_call(
            started(level="imported").approve().wait(99), "Deploy", at=70, causes=[3]
        ),
        [],
    ),
    "control that replaces": (
        lambda: started(checks=[CHECK | {"control": REPLACING}]).check(1, control=True),
        [],
    ),
    "control passes after it failed": (
        lambda: (
            started(checks=[CHECK | {"control": CONTROL}])
            .check(1, control=True)
            .check(control=True)
        ),
        ["control-passed"],
    ),
    "two checks": (lambda: with_lint().check(claim=LINT), []),
    "one check for two": (with_lint, ["check-not-run"]),
    "one control for two": (
        lambda: with_lint(control=CONTROL).check(claim=LINT).check(1, control=True),
        ["check-not-run"],
    ),
}


@pytest.mark.parametrize(("story", "codes"), HISTORIES.values(), ids=HISTORIES)
def test_history(story, codes):
    report = judge_open(story().finish())
    assert (found(report), report.verdict == "VERIFIED") == (codes, not codes)


def test_order_without_checks_is_never_tested():
    report = judge_open(started(checks=[]).close().decide())
    assert (found(report), verdicts(report)) == (["no-checks"], "VVUV")


@pytest.mark.parametrize(
    ("job", "receipt", "signer"),
    [(started().check(1).close(), 3, "verifier"), (started().call().close(), 4, "sidecar")],
)
def test_shortfall_is_at_its_result_or_else_at_the_close(job, receipt, signer):
    (finding,) = judge_open(job.decide()).findings
    assert (finding.receipt, finding.signer) == (receipt, OPEN_KEYS[signer].id)


def from_log(at):
    return imported_call(started(level="imported"), at=at).finish()


def controlled():
    return started(checks=[CHECK | {"control": CONTROL}])


# A piece of a limit, a job whose report lists it, and jobs whose reports do not.
LIMITS = {
    "closed after it": lambda: [started().wait(DEADLINE - s).finish() for s in (9, 10)],
    "imported logs are true": lambda: [from_log(5), started().call().finish()],
    "before its issue": lambda: [from_log(-1), from_log(0), from_log(None)],
    "beyond its recorded paths": lambda: [started(), OpenJob().delegate()],
    "checks are any good": lambda: [started().finish(), started().check()],
    "has not withdrawn": lambda: [started().finish(), started().check().close().decide("rejected")],
    "also failed on this tree": lambda: [
        started().check(1).wait(1).check().finish(),
        started().check(1).check(1).close(),
        controlled().check(1, control=True).check(control=True).finish(),
    ],
}


@pytest.mark.parametrize("limit", LIMITS)
def test_limit_is_listed_just_where_it_applies(limit):
    listed = [limit in notes(judge_open(job)) for job in LIMITS[limit]()]
    assert listed == [True] + [False] * (len(listed) - 1)


def test_each_signature_counts_for_its_party():
    report = judge_open(started().call().approve().revoke().finish().withdraw())
    signed = {party.name: party.signed for party in report.parties if party.signed}
    assert signed == {
        "maintainer": 2,
        "manager": 2,
        "agent": 1,
        "verifier": 1,
        "sidecar": 7,
        "acceptor": 2,
    }


def test_work_order_can_be_pinned():
    job = started().finish()
    assert verdicts(judge_open(job, keys=[], work_order=job.order["digest"])) == "VVVV"


def test_signers_key_of_the_wrong_length_signs_nothing():
    job = OpenJob()
    lengthened(job.keys["maintainer"])
    order = {name: job.order[name] for name in job.order.keys() - {"digest", "signature"}}
    job.order = job.sign("maintainer", "work-order", order | {"parties": job.parties()})
    assert found(judge_open(job)) == ["signature-invalid"]


def test_broken_history_is_not_called_undecided():
    assert found(judge_open(OpenJob().delegate())) == ["impossible-state"]


def test_withdrawal_counts_without_its_acceptance():
    job = started().finish().withdraw()
    job.decisions.clear()
    assert found(judge_open(job)) == ["not-accepted", "withdrawn"]


def test_withdrawal_is_not_judged_while_a_decision_is_withheld():
    job = started().finish().withdraw(acceptance=sha("another acceptance"))
    files = job.members()
    del files[shapes.blob_name(canonical(job.decisions[0]))]
    assert found(judge_open(shapes.tar(files))) == ["part-missing"]


def test_only_developer_answers_for_a_change_outside_the_roots():
    parties = [party for party in OpenJob().parties() if party["name"] != "helper"]
    job = OpenJob(parties=parties).deliver(CANDIDATE | {"setup.py": b"new\n"}).accepted()
    (finding,) = judge_open(job).findings
    assert (finding.code, finding.actor) == ("change-outside-roots", OPEN_KEYS["agent"].id)


def test_commit_must_have_the_tree_that_was_tested():
    job = OpenJob()
    job.commit = commit_of(CANDIDATE | {"src/untested.py": b"\n"})
    report = judge_open(job.accepted(), commit=job.commit.id.decode())
    assert (found(report), report.verdict) == (["tree-invalid"], "REFUTED")


def sha256_id(kind, body):
    return hashlib.sha256(b"%b %d\0%b" % (kind, len(body), body)).hexdigest()


def test_repository_with_sha256_ids():
    job, blob = OpenJob(write_roots=["."]), sha256_id(b"blob", b"a\n")
    job.files = {"a": b"a\n"}
    job.tree = canonical(
        {"object_format": "sha256", "files": [["a", "100644", 2, sha(b"a\n"), blob]]}
    )
    body = f"tree {sha256_id(b'tree', b'100644 a' + bytes(1) + bytes.fromhex(blob))}\n".encode()
    commit = sha256_id(b"commit", body)
    job.commit = SimpleNamespace(id=commit.encode(), as_raw_string=lambda: body)
    assert judge_open(job.start().finish(), commit=commit, replay=True).verdict == "VERIFIED"


def with_entry(*entry):
    job = OpenJob()
    manifest = json.loads(job.tree)
    manifest["files"].append(entry)
    job.tree, job.commit = canonical(manifest), None
    return job.accepted()


@pytest.mark.parametrize(
    ("entry", "codes"),
    [
        (("src/sub", "160000", 40, sha("1" * 40), "1" * 40), []),
        (("src/sub", "160000", 40, sha("1" * 40), "2" * 40), ["replay-failed"]),
        (("src/sub", "100644", 40, sha("1" * 40), "1" * 40), ["replay-unavailable"]),
    ],
)
def test_replay_is_claimed_only_if_each_changed_entry_fits(entry, codes):
    report = judge_open(with_entry(*entry), replay=True)
    assert found(report) == codes
    assert (report.verdict == "VERIFIED", report.candidate.compared) == (
        not codes,
        [] if codes else ["replay"],
    )


@pytest.mark.parametrize("relisted", [False, True])
def test_replay_of_a_changed_file_blames_nobody(relisted):
    job, genuine = OpenJob().accepted(), CANDIDATE["src/app.py"]
    files = job.members() | {shapes.blob_name(genuine): genuine.upper()}
    if relisted:
        swap = {genuine: genuine.upper()}
        files = job.members(
            [p._replace(content=swap.get(p.content, p.content)) for p in job.parts()]
        )
    code = "evidence-altered" if relisted else "part-altered"
    assert found(judge_open(shapes.tar(files), replay=True)) == [code, "replay-unavailable"]


def test_stream_that_ends_inside_a_replayed_file_is_cut_short():
    noise = hashlib.shake_128().digest(3 << 20)
    packed = shapes.gzipped(OpenJob().deliver(CANDIDATE | {"src/z": noise}).accepted().bundle())
    report = judge_open(packed[: 2 << 20], replay=True)
    assert (report.verdict, "archive-truncated" in found(report)) == ("UNKNOWN", True)
    assert not [finding for finding in report.findings if "lacks src/z" in finding.message]


def test_content_that_is_only_hashed_needs_no_buffer():
    large, job = bytes(200_000), OpenJob()
    job.start().call(evidence=[job.file(large)])
    files = job.finish().members()
    early = dict.fromkeys(["manifest.json", shapes.blob_name(large)]) | files
    report = judge_open(shapes.gzipped(shapes.tar(early)), limits=Limits(buffer_bytes=100_000))
    assert report.verdict == "VERIFIED"


@pytest.mark.parametrize("names", [["src/z", "src/z.c"], ["src/z", "src/z.c", "src/zz/a"]])
def test_name_that_begins_another_is_no_folder(names):
    job = OpenJob().deliver(CANDIDATE | dict.fromkeys(names, b"\n")).accepted()
    assert judge_open(job).verdict == "VERIFIED"


def test_replay_names_the_files_that_it_lacks():
    job = OpenJob().accepted()
    parts = [part for part in job.parts() if part.name != "candidate/src/app.py"]
    (finding,) = judge_open(job.bundle(parts), replay=True).findings
    assert finding.message == "the bundle lacks src/app.py"


def test_recorder_runs_the_same_rules_without_a_bundle(tmp_path):
    made = new_job(tmp_path, checks=())
    with made.open() as job:
        job.record_outcome(job.ask("Read").sequence, evidence={"log": b"read\n"})
    assert made.verify(require=["authorized"]).verdict == "VERIFIED"


def test_an_imported_use_does_not_excuse_observing_before_the_start():
    rule = {"names": "policy", "fresh": True, "max_age_seconds": None, "sha256": None}
    job = OpenJob(level="imported", documents=[rule]).wait(200).start()
    job.read(origin=origin(), observed_at=moment(5), used_at=moment(5)).imported()
    assert found(judge_open(job.read(age=100).finish())) == ["read-not-admitted"]


@pytest.mark.parametrize(
    ("early", "codes"), [(-400, set()), (300, set()), (301, {"not-authorized"})]
)
def test_an_approval_does_not_cover_a_call_that_was_logged_long_before(early, codes):
    job = OpenJob(level="imported").start().wait(5000).approve(claim={"expires_at": moment(6000)})
    logged = origin() | {"logged_at": moment(job.now - early)}
    job.wait(500)
    job.call("Deploy", level="imported", claim={"origin": logged}, causes=[] if codes else [3])
    assert set(found(judge_open(job.outcome().imported().finish()))) == codes


@pytest.mark.parametrize(
    ("ahead", "codes"), [(300, []), (301, ["not-authorized", "request-stale"])]
)
def test_an_approval_is_dated_at_most_300_seconds_after_its_call(ahead, codes):
    job = started().approve(claim={"decided_at": moment(10 + ahead), "expires_at": moment(2000)})
    job.call("Deploy", causes=[] if codes else [3]).outcome()
    assert found(judge_open(job.finish())) == codes


SAYING_NO = len("the Acceptor rejected the work: ")


@pytest.mark.parametrize(
    ("reason", "ending"),
    [
        ("x" * (4094 - SAYING_NO) + " y", "xx y"),
        ("some words " * 400, "words … (4,432 characters in all)"),
        ("x" * 5000, "the work: … (5,032 characters in all)"),
    ],
    ids=["fits", "cut at a blank", "one long word"],
)
def test_a_long_message_is_cut_only_between_words(reason, ending):
    report = judge_open(started().check().close().decide("rejected", reason=reason))
    message = report.findings[0].message
    assert message.endswith(ending) and len(message) <= 4096
