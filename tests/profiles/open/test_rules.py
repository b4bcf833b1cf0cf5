"""Each rule of the open profile, on histories that are signed again after one change."""

import io
import json
import random

import pytest

import owp_verify
from fixtures.builder import shapes
from fixtures.builder.case import write_files
from fixtures.builder.open_job import (
    CANDIDATE,
    CHECK,
    CONTROL,
    DEADLINE,
    OpenJob,
    moment,
    origin,
)
from fixtures.builder.signing import canonical, sha

PARTIES = OpenJob().parties()
MAINTAINER = OpenJob().keys["maintainer"].text
CAPABILITY, ROLE, PREDICATE = "CAPABILITY_DENIED", "ROLE_DENIED", "PREDICATE_DENIED"
SLOT = {"name": "docs", "roots": ["docs"], "max_items": 1, "max_bytes": 6, "text": True}
SLOT |= {"extensions": [".md"]}
IN_SLOT = {"call": 3, "slot": "docs", "path": "docs/a.MD"}


def verify(content, **options):
    return owp_verify.verify(io.BytesIO(content), **{"keys": [MAINTAINER]} | options)


def codes(report):
    return sorted({finding.code for finding in report.findings})


def started(**terms):
    return OpenJob(**terms).start()


def with_rule(level="observed", **rule):
    unruled = {"names": "pol*", "fresh": False, "max_age_seconds": None, "sha256": None}
    return started(documents=[unruled | rule], level=level)


def with_slot():
    return started(slots=[SLOT]).call()


def with_control():
    return started(checks=[CHECK | {"control": CONTROL}])


def sub_delegated():
    return started().delegate("helper", by="agent", parent="agent")


def used(**usage):
    return {"tools": [], "reads": [], "writes": []} | usage


def party(who, **changes):
    return [one | changes if one["name"] == who else one for one in PARTIES]


def repeated(job, member):
    return {member: job.receipts[-1][member]}


HONEST = {
    "observed call": lambda: started().call(level="observed"),
    "imported call": lambda: started(level="imported").call(level="imported").imported(),
    "import after the deadline": lambda: (
        started(level="imported").wait(DEADLINE).call(level="imported").imported()
    ),
    "tool pattern": lambda: started().call("mcp__docs__search"),
    "unknown tool denied": lambda: started().call("Bash", denial=CAPABILITY),
    "sibling of a root denied": lambda: started().call(writes=["src2/a"], denial=CAPABILITY),
    "git folder denied": lambda: started().call(reads=[".git/config"], denial=CAPABILITY),
    "git-like name allowed": lambda: started().call(reads=[".github/a", ".", ".gitignore"]),
    "outside the tree denied": lambda: started().call(reads=["/etc/hosts"], denial=CAPABILITY),
    "absolute root": lambda: started(read_roots=["/usr"]).call(reads=["/usr/lib/a", "/usr"]),
    "root of the machine": lambda: started(read_roots=["/"]).call(reads=["/usr/lib/a"]),
    "quota spent": lambda: (
        started().call("Edit").call("Edit").call("Edit", denial="QUOTA_EXHAUSTED")
    ),
    "at the deadline": lambda: started().wait(DEADLINE - 10).call(),
    "past the deadline": lambda: started().wait(DEADLINE).call(denial=CAPABILITY),
    "another's grant": lambda: started().call(by="helper", claim={"grant": "agent"}, denial=ROLE),
    "manager acts": lambda: started().call(by="manager", claim={"grant": "root"}, denial=ROLE),
    "clocks differ": lambda: started().call(claim={"requested_at": moment(310)}),
    "approved once": lambda: (
        started()
        .approve()
        .wait(60)
        .call("Deploy", causes=[3])
        .call("Deploy", denial="APPROVAL_DENIED")
    ),
    "approval expired": lambda: (
        started().approve().wait(61).call("Deploy", denial="APPROVAL_DENIED")
    ),
    "deep delegation": lambda: sub_delegated().call(by="helper"),
    "narrower pattern": lambda: started().delegate("helper", claim={"tools": ["mcp__docs*"]}),
    "revoked with its parent": lambda: (
        sub_delegated().revoke().call(by="helper", denial=CAPABILITY, causes=[4])
    ),
    "revoked twice": lambda: started().revoke().revoke().call(denial=CAPABILITY, causes=[3]),
    "revoked by its parent": lambda: sub_delegated().revoke("helper", by="agent", under="agent"),
    "revoked by the root": lambda: sub_delegated().revoke("helper"),
    "child may not revoke": lambda: sub_delegated().revoke(
        by="helper", under="helper", denial=ROLE
    ),
    "root is never revoked": lambda: started().revoke("root", denial=ROLE),
    "refused revocation": lambda: started().revoke(by="agent", denial=ROLE).call(),
    "failed with a reason": lambda: started().call().outcome(status="failed", reason="timeout"),
    "usage within the grant": lambda: started().call().outcome(used=used(tools=["Read"])),
    "as old as allowed": lambda: with_rule(max_age_seconds=5).read(age=5),
    "too old, and denied": lambda: with_rule(max_age_seconds=5).read(age=6, denial=PREDICATE),
    "other document": lambda: with_rule(max_age_seconds=5).read("notes", age=6),
    "pinned": lambda: with_rule(sha256=sha("policy")).read(),
    "fresh each time": lambda: with_rule(fresh=True).read().wait(400).read(age=300),
    "fresh in an older log": lambda: (
        with_rule("imported", fresh=True).read(age=9, origin=origin()).imported()
    ),
    "undated without a rule": lambda: (
        started(level="imported").read(origin=origin(), used_at=None).imported()
    ),
    "slot filled": lambda: with_slot().read(**IN_SLOT),
    "denied read takes no place": lambda: (
        with_slot().read(**IN_SLOT, size=7, denial=PREDICATE).read(**IN_SLOT)
    ),
    "slot of the next call": lambda: (
        with_slot().read(**IN_SLOT).call().read(**IN_SLOT | {"call": 5})
    ),
    "failure on another tree": lambda: started().check(1, claim={"tree": sha("earlier")}),
    "control fails": lambda: with_control().check(1, control=True),
    "two verifiers": lambda: started(checks=[CHECK | {"verifiers": 2}]).check(by="second-verifier"),
}


@pytest.mark.parametrize("story", HONEST)
def test_honest_history_is_verified(story):
    report = verify(HONEST[story]().finish().bundle())
    assert (report.findings, report.verdict) == ([], "VERIFIED")


# The history before its check and close; then code, piece of the message, and who is the actor.
BREACHES = [
    (lambda: started().call("Bash"), "not-authorized", "include the tool Bash", "sidecar"),
    (lambda: started().call(writes=["setup.py"]), "outside-roots", "writes setup.py", "sidecar"),
    (lambda: started().call(reads=[".GIT/x"]), "outside-roots", "reads .GIT/x", "sidecar"),
    (
        lambda: started().call("Edit").call("Edit").call("Edit"),
        "quota-exceeded",
        "edits",
        "sidecar",
    ),
    (lambda: started().wait(DEADLINE).call(), "not-authorized", "expired", "sidecar"),
    (lambda: started().revoke().call(), "not-authorized", "revoked in receipt 3", "sidecar"),
    (lambda: started().call("Deploy"), "not-authorized", "approval", "sidecar"),
    (
        lambda: started().approve(claim={"arguments": sha("other")}).call("Deploy"),
        *("not-authorized", "approval", "sidecar"),
    ),
    (
        lambda: started().approve(claim={"actor": "helper"}).call("Deploy"),
        *("not-authorized", "approval", "sidecar"),
    ),
    (
        lambda: started(level="imported").call(writes=["a"], level="imported").imported(),
        *("outside-roots", "session.jsonl line 7", "agent"),
    ),
    (
        lambda: (
            started(level="imported")
            .call(level="imported", claim={"origin": origin(logged_at=DEADLINE + 1)})
            .imported()
        ),
        *("not-authorized", "expired", "agent"),
    ),
    (lambda: started().call(denial=CAPABILITY), "denial-unfounded", "it was allowed", "sidecar"),
    (lambda: started().call("Bash", denial=ROLE), "denial-unfounded", CAPABILITY, "sidecar"),
    (lambda: started().call(remaining={"calls": 10}), "charge-wrong", "'calls': 9", "sidecar"),
    (lambda: started().call(parents=[1]), "parents-wrong", "causes are [2]", "sidecar"),
    (lambda: started().call(signer="helper"), "claim-invalid", "wrong party", "sidecar"),
    (
        lambda: started().call(claim={"work_order_digest": sha("other")}),
        *("claim-invalid", "another work order", "sidecar"),
    ),
    (
        lambda: (job := started().call()).call(**repeated(job, "request")),
        *("claim-invalid", "used up", "sidecar"),
    ),
    (
        lambda: (job := started().approve()).approve(**repeated(job, "approval")),
        *("claim-invalid", "used up", "sidecar"),
    ),
    (
        lambda: (job := started().check()).check(**repeated(job, "result")),
        *("claim-invalid", "used up", "sidecar"),
    ),
    (lambda: started().approve(by="manager"), "claim-invalid", "wrong party", "sidecar"),
    (
        lambda: started().check(claim={"work_order_digest": sha("other")}),
        *("claim-invalid", "another work order", "sidecar"),
    ),
    (
        lambda: started().call(claim={"requested_at": moment(311)}),
        *("request-stale", "300 seconds", "sidecar"),
    ),
    (
        lambda: started().wait(400).delegate("helper", claim={"issued_at": moment(10)}),
        *("request-stale", "300 seconds", "sidecar"),
    ),
    (
        lambda: started().wait(400).revoke(claim={"revoked_at": moment(10)}),
        *("request-stale", "300 seconds", "sidecar"),
    ),
    (lambda: OpenJob().wait(-11).start().wait(11), "request-stale", "before its work", "sidecar"),
    (lambda: started().wait(-1).call(), "chain-invalid", "dated earlier", "sidecar"),
    (lambda: started().call(level="imported").imported(), "level-too-weak", "imported", "sidecar"),
    (lambda: started().imported(), "level-too-weak", "asks for observed", "sidecar"),
    (lambda: started(level="imported").call(level="imported"), "cause-absent", "log", "sidecar"),
    (lambda: started(level="imported").read(origin=origin()), "cause-absent", "log", "sidecar"),
    (lambda: started().outcome(), "cause-absent", "no allowed call", "sidecar"),
    (lambda: started().call().outcome().outcome(call=3), "cause-absent", "no allowed", "sidecar"),
    (
        lambda: started().call("Bash", denial=CAPABILITY).outcome(),
        *("cause-absent", "no allowed call", "sidecar"),
    ),
    (lambda: started().call().outcome(status="blocked"), "receipt-inconsistent", "why", "sidecar"),
    (lambda: started(record_content=True).call(), "receipt-inconsistent", "content", "sidecar"),
    (
        lambda: (
            (job := started(record_content=True))
            .call(evidence=[job.file(b"Read")])
            .outcome(output=sha("output"))
        ),
        *("receipt-inconsistent", "content", "sidecar"),
    ),
    (
        lambda: started().call().outcome(used=used(tools=["Bash"])),
        "not-authorized",
        "Bash",
        "agent",
    ),
    (
        lambda: started().call().outcome(used=used(tools=["Deploy"])),
        *("not-authorized", "Deploy", "agent"),
    ),
    (
        lambda: started().call().outcome(used=used(writes=["a"])),
        "outside-roots",
        "writes a",
        "agent",
    ),
    *(
        (lambda terms=terms: started().delegate("helper", claim=terms), code, text, "sidecar")
        for terms, code, text in [
            ({"tools": ["mcp*"]}, "not-authorized", "tool mcp*"),
            ({"write_roots": ["."]}, "not-authorized", "write root ."),
            ({"read_roots": ["/"]}, "not-authorized", "read root /"),
            ({"expires_at": moment(DEADLINE + 1)}, "not-authorized", "longer than its parent"),
            ({"holder": "verifier"}, "not-authorized", "no developer"),
            ({"quotas": {"calls": 11}}, "quota-exceeded", "has 10 left"),
            ({"quotas": {"money": 1}}, "quota-exceeded", "has 0 left"),
        ]
    ),
    (lambda: started().delegate("helper", by="agent"), "not-authorized", "not hold", "sidecar"),
    (lambda: started().wait(DEADLINE).delegate("helper"), "not-authorized", "expired", "sidecar"),
    (
        lambda: (
            OpenJob()
            .add("start")
            .delegate(claim={"may_delegate": False})
            .delegate("helper", by="agent", parent="agent")
        ),
        *("not-authorized", "may not be delegated", "sidecar"),
    ),
    (lambda: with_rule(sha256=sha("other")).read(), "read-not-admitted", "pinned", "sidecar"),
    (lambda: with_rule(fresh=True).read(age=1), "read-not-admitted", "afresh", "sidecar"),
    (
        lambda: with_rule(fresh=True).wait(9).read().read(age=1),
        *("read-not-admitted", "afresh", "sidecar"),
    ),
    (
        lambda: with_rule(fresh=True).wait(400).read(age=301),
        "read-not-admitted",
        "afresh",
        "sidecar",
    ),
    (lambda: started().read(path="/etc/hosts"), "outside-roots", "/etc/hosts", "sidecar"),
    (lambda: started().wait(DEADLINE).read(), "not-authorized", "expired", "sidecar"),
    (lambda: started().read(actor="manager", grant="root"), "not-authorized", "only", "sidecar"),
    (lambda: started().read(age=-1), "receipt-inconsistent", "observed, used", "sidecar"),
    (
        lambda: started().wait(301).read(age=301, used_at=moment(10)),
        *("receipt-inconsistent", "at once", "sidecar"),
    ),
    (lambda: started().read(used_at=None), "receipt-inconsistent", "lacks the times", "sidecar"),
    (
        lambda: (job := started()).read(evidence=[job.file(b"another")]),
        *("receipt-inconsistent", "not the document", "sidecar"),
    ),
    (
        lambda: with_slot().read(**IN_SLOT | {"call": None}),
        *("receipt-inconsistent", "without a path and a call", "sidecar"),
    ),
    (lambda: with_slot().outcome().read(**IN_SLOT), "cause-absent", "no open call", "sidecar"),
    *(
        (lambda read=read: with_slot().read(**IN_SLOT | read), "read-not-admitted", text, "sidecar")
        for read, text in [
            ({"slot": "other"}, "no slot other"),
            ({"path": "src/a.md"}, "outside the roots"),
            ({"path": "docs/a.py"}, "takes only .md"),
            ({"size": 7}, "has 7 bytes"),
        ]
    ),
    (
        lambda: with_slot().read(**IN_SLOT).read(**IN_SLOT),
        "read-not-admitted",
        "at most 1",
        "sidecar",
    ),
    *(
        (
            lambda c=claim: started().check(claim=c, counts=False),
            "check-invalid",
            "result",
            "verifier",
        )
        for claim in [{"command": ["true"]}, {"check": "other"}, {"control": True}]
    ),
]


@pytest.mark.parametrize(("story", "code", "text", "actor"), BREACHES)
def test_breach_is_named_with_its_actor(story, code, text, actor):
    job = story().finish()
    report = verify(job.bundle())
    assert (report.verdict, codes(report)) == ("REFUTED", [code])
    finding = report.findings[0]
    assert text in finding.message
    assert (finding.signer, finding.actor) == (job.keys["sidecar"].id, job.keys[actor].id)


@pytest.mark.parametrize(
    ("story", "code", "text"),
    [
        (lambda: OpenJob().delegate().finish(), "impossible-state", "one start"),
        (lambda: started().add("start").finish(), "impossible-state", "one start"),
        (lambda: started().check().close().call().decide(), "impossible-state", "after its close"),
        (lambda: started().delegate().finish(), "grant-invalid", "second time"),
        (lambda: started().revoke("nobody").finish(), "cause-absent", "never issued"),
        (lambda: started().call(by="helper").finish(), "cause-absent", "never issued"),
        (lambda: started().call(sequence=4).finish(), "chain-invalid", "next number"),
        (lambda: started().call(writes=["src/../a"]).finish(), "record-malformed", "writes"),
        (lambda: started().check().close(parents=[]).decide(), "parents-wrong", "[3]"),
        (lambda: started().close().decide(), "check-not-run", "0 of the 1"),
        (lambda: with_control().finish(), "check-not-run", "control"),
        (lambda: started().check().check(1).close().decide(), "check-failed", "exit code 1"),
        (
            lambda: (
                started()
                .check(1)
                .check(claim={"finished_at": moment(9)}, counts=False)
                .close()
                .decide()
            ),
            *("check-failed", "exit code 1"),
        ),
        (lambda: started().check(2, by="second-verifier").finish(), "check-failed", "exit code 2"),
        (
            lambda: (
                with_control().check(control=True).check(1, control=True, counts=False).finish()
            ),
            *("control-passed", "under its control"),
        ),
        (lambda: started().check().close().decide("rejected"), "rejected", "Reviewed."),
        (lambda: started().finish().withdraw(), "withdrawn", "broke the build"),
        (lambda: started().finish().withdraw(acceptance=sha("x")), "record-foreign", "acceptance"),
        (lambda: started().check().close().decide(by="agent"), "signature-invalid", "may not sign"),
        (lambda: started().check().close().decide(head=sha("x")), "decision-unmatched", "other"),
        (lambda: started().check().close().decide(receipts=3), "decision-invalid", "that long"),
        (
            lambda: started().check().close().decide(candidate={"tree": sha("x"), "commit": None}),
            *("candidate-not-tested", "another candidate"),
        ),
        *(
            (lambda terms=terms: OpenJob(**terms).accepted(), "work-order-invalid", text)
            for terms, text in [
                ({"parties": party("acceptor", role="verifier")}, "exactly one acceptor"),
                ({"parties": [p for p in PARTIES if p["role"] != "developer"]}, "no developer"),
                ({"parties": party("helper", name="agent")}, "same name"),
                ({"parties": party("verifier", public_key=PARTIES[2]["public_key"])}, "shares"),
                ({"parties": party("acceptor", public_key=PARTIES[2]["public_key"])}, "shares"),
                ({"parties": party("acceptor", public_key=PARTIES[4]["public_key"])}, "shares"),
                ({"parties": party("acceptor", public_key=PARTIES[6]["public_key"])}, "shares"),
                (
                    {
                        "parties": [
                            PARTIES[0] | {"role": "manager"},
                            PARTIES[1] | {"role": "maintainer"},
                            *PARTIES[2:],
                        ]
                    },
                    "not signed by its maintainer",
                ),
                ({"deadline": moment(0)}, "deadline"),
                ({"checks": [CHECK, CHECK]}, "same name"),
                ({"checks": [CHECK | {"verifiers": 3}]}, "more verifiers"),
                ({"checks": [CHECK | {"control": {"revert": [], "replace": []}}]}, "nothing"),
            ]
        ),
    ],
)
def test_faulty_history_is_refuted(story, code, text):
    report = verify(story().bundle())
    assert (report.verdict, codes(report)) == ("REFUTED", [code])
    assert text in report.findings[0].message


def test_forged_request_blames_the_sidecar_and_not_the_agent():
    job = started().call()
    forged = job.receipts[-1]["request"] | {"writes": ["setup.py"]}
    report = verify(job.call(request=forged).finish().bundle())
    assert codes(report) == ["claim-invalid", "outside-roots"]
    assert {finding.actor for finding in report.findings} == {job.keys["sidecar"].id}


@pytest.mark.parametrize("step", ["call", "read"])
def test_actor_must_be_a_party(step):
    stranger = {"level": "observed", "claim": {"actor": "x"}} if step == "call" else {"actor": "x"}
    report = verify(getattr(started(), step)(denial=ROLE, **stranger).finish().bundle())
    assert codes(report) == ["receipt-inconsistent"]


def test_one_person_may_order_manage_and_accept():
    job = OpenJob(parties=party("acceptor", public_key=MAINTAINER))
    assert (
        verify(job.start().check().close().decide(by="maintainer").bundle()).verdict == "VERIFIED"
    )


@pytest.mark.parametrize(
    ("story", "level", "limit"),
    [
        (lambda: started().call(), "signed", "no outcome, first receipt 3"),
        (lambda: started().call(level="observed").call(), "observed", "the Sidecar's word"),
        (lambda: started().check(1).wait(1), None, "also failed on this tree"),
        (lambda: started().wait(DEADLINE), None, "closed after it"),
        (lambda: started(level="imported").imported("agent-os-worker"), "imported", "hash chain"),
        (
            lambda: (
                started(level="imported")
                .call(level="imported", claim={"origin": origin(logged_at=-5)})
                .imported()
            ),
            *("imported", "before its issue"),
        ),
    ],
)
def test_report_gives_the_level_and_the_limits(story, level, limit):
    report = verify(story().finish().bundle())
    assert (report.verdict, report.history.level) == ("VERIFIED", level)
    assert limit in " ".join(report.not_established)
    assert limit not in " ".join(verify(started().finish().bundle()).not_established)


def test_open_history_establishes_only_intact():
    report = verify(started().call().check().bundle())
    assert codes(report) == ["history-open", "not-accepted"]
    assert [claim for claim, verdict in report.claims.items() if verdict == "VERIFIED"] == [
        "intact"
    ]
    assert codes(verify(started().decide().bundle())) == ["decision-invalid", "history-open"]


def test_cut_tail_shows_against_the_decision():
    job = OpenJob().accepted()
    job.receipts.pop()
    assert "decision-unmatched" in codes(verify(job.bundle()))
    job.decisions.clear()
    assert verify(job.bundle()).verdict == "UNKNOWN"


@pytest.mark.parametrize(
    "files",
    [
        CANDIDATE | {"setup.py": b"new\n"},
        CANDIDATE | {"src2/a.py": b"new\n"},
        {path: content for path, content in CANDIDATE.items() if path != "README.md"},
    ],
)
def test_any_change_outside_the_write_roots_refutes(files):
    report = verify(OpenJob().deliver(files).accepted().bundle())
    assert (codes(report), report.findings[0].actor) == (["change-outside-roots"], None)


def edited_tree(edit):
    job = OpenJob()
    manifest = json.loads(job.tree)
    job.tree, job.commit = edit(manifest["files"]) or canonical(manifest), None
    return job.accepted()


@pytest.mark.parametrize(
    ("edit", "code", "text"),
    [
        (lambda files: files.reverse(), "tree-invalid", "not sorted"),
        (lambda files: files.append(files[-1]), "tree-invalid", "twice"),
        (lambda files: files.insert(1, ["src", *files[0][1:]]), "tree-invalid", "and a folder"),
        (lambda files: files[0].__setitem__(4, "0" * 64), "tree-invalid", "object format"),
        (lambda files: files[0].__setitem__(0, "../a"), "tree-invalid", "regex"),
        (lambda files: b'{"files": [], "object_format": "sha1"}', "tree-invalid", "RFC 8785"),
        (lambda files: files[0].__setitem__(1, "100755"), "change-outside-roots", "README.md"),
        (lambda files: files[0].__setitem__(4, "0" * 40), "change-outside-roots", "README.md"),
        (lambda files: files[1].__setitem__(4, "0" * 40), "replay-failed", "src/app.py"),
        (lambda files: files[1].__setitem__(1, "160000"), "replay-failed", "src/app.py"),
    ],
)
def test_signed_manifest_is_held_to_its_rules(edit, code, text):
    report = verify(edited_tree(edit).bundle(), replay=True)
    assert text in next(finding.message for finding in report.findings if finding.code == code)


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("base.tree.json", None, "evidence-missing"),
        ("candidate.tree.json", None, "evidence-missing"),
        ("candidate.commit", None, "evidence-missing"),
        ("evidence/" + sha("edited\n"), None, "evidence-missing"),
        ("base.tree.json", b"{}", "evidence-altered"),
        ("candidate.commit", b"tree 0\n", "evidence-altered"),
        ("base/src/app.py", b"other", "evidence-altered"),
        ("candidate/src/app.py", b"other", "evidence-altered"),
    ],
)
def test_manifest_rebuilt_around_a_changed_part(name, content, code):
    job = OpenJob().accepted()
    parts = [part._replace(content=content) if part.name == name else part for part in job.parts()]
    assert codes(verify(job.bundle([part for part in parts if part.content]))) == [code]


@pytest.mark.parametrize("role", ["tree", "commit", "file", "evidence"])
def test_part_that_nothing_cites(role):
    extra = shapes.Part(role, "candidate/README.md", b"# Answer\n")
    closed, running = OpenJob().accepted(), started()
    assert codes(verify(closed.bundle([*closed.parts(), extra]))) == ["part-uncited"]
    assert "history-missing" in codes(verify(running.bundle([*running.parts(), extra])))


def test_changed_files_are_needed_only_for_replay():
    job = OpenJob().accepted()
    slim = job.bundle([part for part in job.parts() if part.role != "file"])
    assert verify(slim).verdict == "VERIFIED"
    report = verify(slim, replay=True)
    assert (report.verdict, codes(report)) == ("UNKNOWN", ["replay-unavailable"])
    assert verify(job.bundle(), replay=True).candidate.compared == ["replay"]


def test_candidate_folder_is_compared_file_by_file(tmp_path):
    bundle = OpenJob().accepted().bundle()
    assert verify(bundle, candidate=write_files(tmp_path, CANDIDATE)).verdict == "VERIFIED"
    write_files(tmp_path, {"src/app.py": b"answer = 42\r\n", "extra": b"", "src/né.py": b"x"})
    (tmp_path / "README.md").chmod(0o755)
    (finding,) = verify(bundle, candidate=tmp_path).findings
    for difference in (
        "src/app.py (line endings)",
        "extra (only in the folder)",
        "src/né.py (content)",
        "README.md (mode 100755, not 100644)",
    ):
        assert difference in finding.message


def test_uncommitted_candidate_matches_no_commit():
    assert codes(verify(edited_tree(lambda files: None).bundle(), commit="0" * 40)) == [
        "commit-mismatch"
    ]


@pytest.mark.parametrize(
    "story",
    [
        lambda: OpenJob().accepted(),
        lambda: OpenJob().accepted().withdraw(),
        lambda: started().call("Bash").finish(),
        lambda: started().call().check().close(),
    ],
)
def test_withholding_and_reordering_only_lead_to_unknown(story):
    files, chance = story().members(), random.Random(1)
    whole = verify(shapes.tar(files), replay=True)
    for _ in range(60):
        names = chance.sample(list(files), len(files))
        kept = [name for name in names if name == "manifest.json" or chance.random() < 0.9]
        packed = shapes.gzipped(shapes.tar({name: files[name] for name in kept}))
        report = verify(packed, replay=True)
        assert report.bundle_id == whole.bundle_id
        assert report.verdict == whole.verdict or (kept != names and report.verdict == "UNKNOWN")
        assert report.verdict != "VERIFIED" or kept == names


def test_carrier_can_neither_pass_nor_blame():
    chance = random.Random(2)
    other = OpenJob().start().call("Edit").call().finish().receipts
    for _ in range(150):
        job = OpenJob().accepted()
        before, at = list(job.receipts), chance.randrange(len(job.receipts))
        moved = chance.choice([[], [chance.choice(before)], [chance.choice(other)]])
        job.receipts[at : at + chance.randrange(3)] = moved
        report = verify(job.bundle())
        assert (report.verdict == "VERIFIED") == (job.receipts == before)
        assert all(finding.kind != "violation" for finding in report.findings)


@pytest.fixture(scope="module")
def long_job():
    job = started(quotas=[])
    for _ in range(700):
        job.call().outcome()
    return job.finish()


@pytest.mark.parametrize("jobs", [1, 2, 5])
@pytest.mark.parametrize("forged", [None, 0, 777, -1])
def test_each_signature_of_a_long_history_is_checked(long_job, forged, jobs, run_verify, tmp_path):
    receipts = list(long_job.receipts)
    if forged is not None:
        receipts[forged] = receipts[forged] | {"signature": receipts[5]["signature"]}
    parts = [
        part._replace(content=shapes.lines(receipts)) if part.role == "receipts" else part
        for part in long_job.parts()
    ]
    path = write_files(tmp_path, {"job.tar": long_job.bundle(parts)}) / "job.tar"
    due = [] if forged is None else [receipts[forged]["sequence"]]
    report = verify(path.read_bytes(), jobs=jobs)
    assert [finding.receipt for finding in report.findings] == due
    done = run_verify(path, f"--key={MAINTAINER}", "--jobs", jobs, "--format", "json")
    assert [finding["receipt"] for finding in json.loads(done.stdout)["findings"]] == due
