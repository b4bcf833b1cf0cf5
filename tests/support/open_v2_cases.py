"""Honest jobs and signed lies in `owp-open/2`, each with the answer that a user needs."""

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass

from fixtures.builder import ssh_keys
from fixtures.builder.git_objects import SUBMODULE, Entry, commit_body, deltas
from fixtures.builder.open_job_v2 import BASE, CHECK, CONTROL, FIX, PARTIES, Job, time
from fixtures.builder.shapes import Part
from fixtures.builder.signing import Key, base64url, canonical, sha
from fixtures.builder.ssh_keys import SshKey


@dataclass
class Story:
    """A job, and what verifying it must say."""

    job: Callable[[], Job]
    verdict: str = "VERIFIED"
    code: str | None = None
    blames: str | None = None  # the one party that findings name as their actor
    carrier: Callable[[list[Part]], list[Part]] = list
    policy: str | None = None  # lines for [policy]; None verifies with the Maintainer's key
    listed_verifier: str | None = None
    trusts: Key | None = None  # the caller's key, if it is not the last Maintainer's


def refuted(job, code, blames=None, **more):
    return Story(job, "REFUTED", code, blames, **more)


def unknown(job, code, **more):
    return Story(job, "UNKNOWN", code, **more)


OTHER = sha("other")
README = {"README.md": b"Changed\n"}
MORE = {"src/more.py": b"pass\n"}
WORKFLOW = {".github/workflows/ci.yml": b"on: push\n"}
MANY = (*PARTIES, "acceptor-2", "acceptor-3", "verifier-2")
SECOND_ACCEPTOR = (*PARTIES[:-1], "acceptor-2")
QUOTA = [{"name": "edits", "limit": 1, "tools": ["edit"]}]


def closed(**order):
    return Job(**order).work().check().close()


def done(**order):
    return closed(**order).accept()


def team(**order):
    return closed(names=MANY, **order)


def controlled():
    return Job(checks=[CHECK | {"control": CONTROL}]).work().check()


def two_verifiers():
    return Job(names=MANY, checks=[CHECK | {"verifiers": 2}]).work()


def two_rounds():
    return closed().order().work(MORE).finish()


def strayed():
    return Job().work(FIX | README).close()


def overriding(job, *codes):
    return job.order(link={"overrides": list(codes)}).work(MORE).finish()


def superseding(job, step, **changes):
    """Take a step whose record lists the one before it in `supersedes`."""
    return step(job, supersedes=[job.records[-1]["digest"]], **changes)


def with_key(name, key, *names):
    return done(keys={name: key}, names=(*PARTIES, *names))


def with_proof(**members):
    return Job().work().check().close(lambda proof: proof | members).accept()


def with_tree(build):
    """A job whose candidate is the base with the entries that `build` adds to its top tree."""
    job = Job().work({})
    git = job.git
    entries = [
        ("README.md", "100644", git.id("blob", BASE["README.md"])),
        ("src", "40000", git.tree({"add.py": BASE["src/add.py"]})),
        ("tests", "40000", git.tree({"test_add.py": BASE["tests/test_add.py"]})),
    ]
    blob = git.id("blob", b"")
    tree = git.raw_tree(*build(git, entries, blob))
    proof = {"trees": deltas(list(git.trees.values())), "contents": {blob: [sha(b""), 0]}}
    return job.check(tree=tree).close(lambda old: old | proof, candidate=job.tree_ref(tree))


def nested(depth, names, leaf=True):
    """Entries under `src` that repeat one tree, so that few objects describe many paths."""

    def build(git, entries, blob):
        tree = git.raw_tree(("file", "100644", blob)) if leaf else git.raw_tree()
        for _ in range(depth):
            tree = git.raw_tree(*((name, "40000", tree) for name in names))
        return [entries[0], ("src", "40000", tree), entries[2]]

    return build


def lifted(job, position):
    """A carrier copies a result out of its receipt."""
    return job.add("result", job.records[position])


def objection_from_another_job():
    job = done()
    return job.add("decision", closed(objective="The same again").reject().records[-1])


def accepted_before_the_last_round():
    return done().order().work({}).check().close()


def result_from_the_round_before():
    job = closed().order().work({})
    return job.receipt("check", result=job.records[0]).close().accept()


def result_twice():
    job = Job().work().check()
    return job.receipt("check", result=job.records[0]).close().accept()


def with_evidence():
    job = Job().work()
    job.check(evidence=job.evidence(b"first")).close()
    return job.result(evidence=job.evidence(b"second")).accept()


def stranger_with_evidence():
    job = done()
    return job.result(1, by="stranger", evidence=job.evidence(b"log"))


def forged_round():
    """A stranger's order and Sidecar say that the honest Developer broke the rules."""
    keys = {"maintainer": Key("stranger"), "sidecar": Key("stranger's sidecar")}
    job = Job(keys=keys).work().call("README.md", "imported").imported().edit(README).close()
    return job.parts()


def overridden_by_a_stranger():
    job = strayed()
    job.keys["maintainer"] = Key("stranger")
    return overriding(job, "change-outside-roots")


def accusing_round():
    """A stranger's round follows an honest job, and accuses its Developer."""
    job = done()
    job.keys |= {"maintainer": Key("stranger"), "sidecar": Key("stranger's sidecar")}
    return job.order().work(README).finish()


def swapped_roles(one, other):
    """In the second round, two parties have each other's keys."""
    job = closed()
    job.keys |= {one: Key(other), other: Key(one)}
    return job.order().work({}).finish()


def objector_named_as_developer():
    job = team().reject("acceptor-2")
    job.keys["developer-2"] = Key("acceptor-2")
    return job.order(names=(*PARTIES, "developer-2")).work({}).finish()


def ssh_encoded_developer_as_acceptor():
    key = SshKey("developer")
    encoded = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + Key("developer").public
    key.text, key.id = base64url(encoded), f"ssh:{sha(encoded)}"
    return with_key("acceptor", key)


def undoing_the_target(**order):
    """As `git merge -s ours` does: the fork moves on, and the candidate keeps the old file."""
    job = Job(target="main", **order).work().rebase(README)
    return job.edit({"README.md": job.round.base["README.md"]}).finish()


def without(role, position=0):
    def carrier(parts):
        del parts[[i for i, part in enumerate(parts) if part.role == role][position]]
        return parts

    return carrier


def rewriting(role, change):
    return lambda parts: [change(part) if part.role == role else part for part in parts]


def replacing(role, old, new):
    return rewriting(role, lambda part: part._replace(content=part.content.replace(old, new)))


def segmented():
    return Job().start().checkpoint().delegate().call().checkpoint().outcome().edit(FIX).finish()


# fmt: off
HONEST = {
    "one round": Story(done),
    "sha-256": Story(lambda: done(algorithm="sha256").carry_files()),
    "a folder outside git": Story(lambda: done(algorithm="sha256", commits=False)),
    "no change": Story(lambda: Job().work({}).finish()),
    "no calls": Story(lambda: Job().start().delegate().edit(FIX).finish()),
    "from an empty tree": Story(lambda: done(files={})),
    "to an empty tree": Story(lambda: Job(write_roots=["."]).work(dict.fromkeys(BASE)).finish()),
    "a file becomes a folder": Story(
        lambda: Job().work({"src/add.py": None, "src/add.py/x": b""}).finish().carry_files()),
    "a folder becomes a file": Story(
        lambda: Job().work({"src/add.py": None, "src": b""}).finish().carry_files()),
    "links, modes and submodules": Story(lambda: Job().work({
        "src/add.py": Entry("100755", BASE["src/add.py"]), "src/link": Entry("120000", b"add.py"),
        "src/module": Entry(SUBMODULE, b"1" * 40)}).finish().carry_files()),
    "names that git and UTF-16 sort differently": Story(lambda: Job().work(dict.fromkeys(
        ["src/a.b", "src/a/b", "src/a0", "src/\uff5e", "src/\U0001f600", "src/a\nb", 'src/"'],
        b"")).finish().carry_files()),
    "an untouched name that is not UTF-8": Story(lambda: done(files=BASE | {"src/\udcff": b""})),
    "a deep folder": Story(lambda: Job().work({"src/" + "d/" * 40 + "f": b""}).finish()),
    "several segments": Story(segmented),
    "a signed call": Story(
        lambda: Job(level="signed").start().delegate().call(level="signed").finish()),
    "a denied call": Story(
        lambda: Job().work().call("README.md", denial="CAPABILITY_DENIED").finish()),
    "a denied call with unknown paths": Story(lambda: Job().work().call(
        "README.md", denial="CAPABILITY_DENIED", paths_unknown=True).finish()),
    "a call that its client blocked": Story(lambda: Job().work().call(
        "README.md", "imported", denial="CLIENT_DENIED").imported().finish()),
    "an unknown outcome": Story(lambda: Job().work().call().outcome("unknown").finish()),
    "a quota": Story(lambda: Job(quotas=QUOTA).start().delegate().call(remaining={"edits": 0})
        .call(denial="QUOTA_EXHAUSTED").finish()),
    "an approval by SSH": Story(
        lambda: Job(keys={"maintainer": SshKey("m", ssh_keys.FIDO_ECDSA)}, approval_tools=["edit"])
        .start().delegate().approve().call(parents=[2, 3]).finish()),
    "a revocation after the work": Story(lambda: Job().work().revoke().finish()),
    "evidence": Story(with_evidence),
    "two rounds": Story(two_rounds),
    "four rounds": Story(lambda: two_rounds().order().work({}).close().order().work().finish()),
    "a failed check, mended in the next round": Story(
        lambda: Job().work().check(1).close().order().work(MORE).finish()),
    "a rejection, mended in the next round": Story(
        lambda: closed().reject().order().work(MORE).finish()),
    "narrower roots in the next round": Story(
        lambda: Job(write_roots=["."]).work(README).close().order().work().finish()),
    "the Maintainer's own edit between rounds": Story(
        lambda: closed().order(files=BASE | FIX | README).work(MORE).finish()),
    "the Maintainer's own edit before the job": Story(
        lambda: done(files=BASE | README, forked=BASE)),
    "a rebase in a round": Story(lambda: Job(target="main").work().rebase(README).finish()),
    "a rebase between rounds": Story(lambda: closed().order(
        files=BASE | FIX | README, forked=BASE | README).work(MORE).finish(),
        policy="recorded = true"),
    "the target takes over an earlier edit": Story(lambda: Job(
        files=BASE | README, forked=BASE, target="main").work().rebase(README).finish()),
    "a rebase over a file that the round changes": Story(
        lambda: Job(target="main").work().rebase({"src/add.py": b"0\n"}).edit(FIX).finish()),
    "an overridden change": Story(lambda: overriding(strayed(), "change-outside-roots")),
    "an overridden crash": Story(lambda: overriding(Job().work(), "history-open")),
    "an overridden gap": Story(
        lambda: overriding(Job().work().imported(gaps=["cut"]).close(), "calls-unknown")),
    "an overridden imported call": Story(lambda: overriding(
        Job().work().call("README.md", "imported").imported().close(), "outside-roots")),
    "a pass after a failure": Story(lambda: Job().work().check(1).finish()),
    "a failure on an earlier tree": Story(lambda: Job().work().result(1).edit(MORE).finish()),
    "a result after the close": Story(lambda: Job().work().close().result().accept()),
    "a superseded failure": Story(lambda: superseding(done().result(1), Job.result, exit_code=0)),
    "a superseded failure in a receipt": Story(
        lambda: superseding(Job().work().check(1).close(), Job.result).accept()),
    "a control": Story(lambda: controlled().check(1, control=True).close().accept()),
    "a control after the close": Story(
        lambda: controlled().close().result(1, control=True).accept()),
    "a control that timed out, and then failed": Story(
        lambda: controlled().check(124, control=True).close().result(1, control=True).accept()),
    "two Verifiers": Story(
        lambda: two_verifiers().check().close().result(by="verifier-2").accept()),
    "two of three Acceptors": Story(lambda: team(acceptances=2).accept().accept("acceptor-3")),
    "the Maintainer accepts": Story(lambda: with_key("acceptor", Key("maintainer"))),
    "a superseded rejection": Story(lambda: superseding(closed().reject(), Job.accept)),
    "a superseded withdrawal": Story(lambda: superseding(done().withdraw(), Job.accept)),
    "a rejection superseded in the next round": Story(lambda: (job := closed().reject())
        .order().work({}).check().close().accept(supersedes=[job.records[1]["digest"]])),
    "a policy": Story(done, policy="recorded = true"),
    "a listed Acceptor whom the order omits": Story(
        lambda: closed().accept("acceptor-2"), policy=""),
    "a listed Verifier whom the order omits": Story(
        lambda: done().result(by="ci"), policy="", listed_verifier="ci"),
    "a person supersedes with their other key": Story(
        lambda: superseding(closed().reject(), Job.accept, by="acceptor-laptop"), policy=""),
    "unconfined, where the policy admits it": Story(
        lambda: Job().start(confinement=None).delegate().finish(), policy="unconfined = true"),
    "a workflow under a root of its own": Story(
        lambda: Job(write_roots=[".", ".github"]).work(WORKFLOW).finish(), policy=""),
    "an untouched FIDO key": Story(
        lambda: with_key("acceptor", SshKey("a", ssh_keys.FIDO_ED25519, touched=False))),
    "SHA-256 throughout an RSA signature": Story(lambda: with_key("acceptor", SshKey(
        "acceptor", ssh_keys.RSA, hash_name="sha256", rsa_algorithm="rsa-sha2-256"))),
    **{kind: Story(lambda kind=kind: done(keys={
        name: SshKey(name, kind) for name in ("maintainer", "verifier", "acceptor")}).result())
       for kind in ssh_keys.TYPES},
}

MAINTAINER = {
    "asks for more acceptances than Acceptors": refuted(
        lambda: done(acceptances=2), "work-order-invalid", "maintainer"),
    "names one Acceptor twice": refuted(lambda: done(
        acceptances=2, names=(*PARTIES, "acceptor-2"), keys={"acceptor-2": SshKey("acceptor")}),
        "work-order-invalid", "maintainer"),
    "lets the Developer accept": refuted(
        lambda: with_key("acceptor", Key("developer")), "work-order-invalid", "maintainer"),
    "lets the Developer accept, under another encoding": refuted(
        ssh_encoded_developer_as_acceptor, "weak-key", "maintainer"),
    "gives the Manager an ECDSA key": refuted(lambda: with_key(
        "manager", SshKey("m", "ecdsa-sha2-nistp256")), "work-order-invalid", "maintainer"),
    "names a short RSA key": refuted(lambda: with_key(
        "acceptor", SshKey("a", ssh_keys.RSA, rsa_bits=1024)), "weak-key", "maintainer"),
    "orders no check": unknown(lambda: Job(checks=[]).work().close().accept(), "no-checks"),
    "lets an earlier Developer accept": unknown(
        lambda: swapped_roles("developer", "acceptor"), "not-accepted"),
    "lets an earlier Sidecar accept": unknown(
        lambda: swapped_roles("sidecar", "acceptor"), "not-accepted"),
    "lets an earlier Developer verify": unknown(
        lambda: swapped_roles("developer", "verifier"), "check-pending"),
    "lets an earlier Sidecar verify": unknown(
        lambda: swapped_roles("sidecar", "verifier"), "check-pending"),
    "drops the Acceptor who rejected": refuted(lambda: closed().reject()
        .order(names=SECOND_ACCEPTOR).work({}).check().close().accept("acceptor-2"), "rejected"),
    "makes a Developer of the Acceptor who rejected": refuted(
        objector_named_as_developer, "rejected"),
    "makes a Developer of a listed Acceptor who rejects": refuted(lambda: with_key(
        "developer-2", Key("acceptor-2"), "developer-2").reject("acceptor-2"),
        "rejected", policy=""),
    "makes a Developer of a listed Verifier whose check fails": refuted(lambda: with_key(
        "developer-2", Key("ci"), "developer-2").result(1, by="ci"),
        "check-failed", policy="", listed_verifier="ci"),
    "makes a Developer of a listed Verifier whose check passes": unknown(
        lambda: Job(keys={"developer": Key("ci")}).work().close().result(by="ci").accept(),
        "check-pending", policy="", listed_verifier="ci"),
    "reuses an earlier acceptance": unknown(accepted_before_the_last_round, "not-accepted"),
    "reuses an earlier result": unknown(
        lambda: closed().result().order().work({}).close().accept(), "check-pending"),
    "buries a violation under a round": refuted(
        lambda: overriding(strayed()), "change-outside-roots", "developer"),
    "buries a crash under a round": unknown(lambda: overriding(Job().work()), "history-open"),
    "overrides two rounds late": refuted(
        lambda: overriding(overriding(strayed()), "change-outside-roots"),
        "change-outside-roots", "developer"),
    "overrides the Sidecar's violation": refuted(lambda: overriding(
        Job().work().call("README.md").close(), "outside-roots"), "outside-roots", "sidecar"),
    "overrides a code that cannot be": refuted(lambda: overriding(
        Job().work().close(parents=[1]), "parents-wrong"), "parents-wrong", "sidecar"),
    "overrides its own round": refuted(
        lambda: closed().order(link={"overrides": ["change-outside-roots"]}).work(README).finish(),
        "change-outside-roots", "developer"),
    "names another head": refuted(
        lambda: closed().order(link={"head": OTHER}).work().finish(), "chain-broken"),
    "names fewer receipts": refuted(
        lambda: closed().order(link={"receipts": 2}).work().finish(), "chain-broken"),
    "names more receipts": unknown(
        lambda: closed().order(link={"receipts": 99}).work().finish(), "history-missing"),
    "names another order": refuted(
        lambda: closed().order(link={"work_order": OTHER}).work().finish(), "record-foreign"),
    "names no round before": refuted(
        lambda: closed().order(previous=None).work().finish(), "record-foreign"),
    "orders a weaker check than the policy": refuted(
        lambda: Job(checks=[CHECK | {"command": ["true"]}]).work().check(command=["true"]).close()
        .accept(), "policy-unmet", policy=""),
    "picks an unlisted Acceptor": unknown(
        lambda: with_key("acceptor", Key("stranger")), "not-accepted", policy=""),
    "picks an unlisted Verifier": unknown(done, "check-pending", policy="", listed_verifier="ci"),
    "asks for fewer acceptances than the policy": unknown(
        done, "not-accepted", policy="acceptances = 2"),
    "accepts with their other key": unknown(
        lambda: closed().accept("maintainer-laptop"), "not-accepted", policy="independent = true"),
    "hides an edit between rounds": refuted(
        lambda: closed().order(files=BASE | FIX | README).work(MORE).finish(),
        "policy-unmet", policy="recorded = true"),
    "hides an edit before the job": refuted(lambda: done(files=BASE | README, forked=BASE),
        "policy-unmet", policy="recorded = true"),
    "hides an edit in a crashed round": refuted(
        lambda: overriding(Job().work(README), "history-open"),
        "policy-unmet", policy="recorded = true"),
    "undoes the target between rounds": refuted(
        lambda: closed().order(forked=BASE | README).work(MORE).finish(),
        "policy-unmet", policy="recorded = true"),
    "hides an unconfined round": refuted(
        lambda: overriding(Job().start(confinement=None).close(), "policy-unmet"),
        "policy-unmet", policy=""),
}

MANAGER = {
    "grants wider roots": refuted(lambda: Job().start().delegate(write_roots=["."]).finish(),
        "not-authorized", "sidecar"),
    "grants to itself": refuted(lambda: Job().start().delegate(holder="manager").finish(),
        "not-authorized", "sidecar"),
    "grants more than the quota": refuted(
        lambda: Job(quotas=QUOTA).start().delegate(quotas={"edits": 2}).finish(),
        "quota-exceeded", "sidecar"),
    "approves a call": refuted(lambda: Job(approval_tools=["edit"]).start().delegate()
        .approve("manager").call(parents=[2, 3]).finish(), "claim-invalid", "sidecar"),
    "accepts": unknown(lambda: closed().accept("manager"), "not-accepted"),
}

DEVELOPER = {
    **{f"changes {name}": refuted(
        lambda files=files: Job().work(files).finish(), "change-outside-roots", "developer")
       for name, files in {
        "a file outside the roots": README,
        "a mode": {"README.md": Entry("100755", BASE["README.md"])},
        "a test, by deleting it": {"tests/test_add.py": None},
        "a folder with a longer name": {"src2/x": b""},
        "a folder in another case": {"SRC/x": b""},
        "a git folder": {"src/.GIT/hooks/pre-commit": b""},
        "a path that leaves on Windows": {"src/..\\x": b""},
        "a submodule": {"module": Entry(SUBMODULE, b"1" * 40)},
    }.items()},
    "changes more than its grant": refuted(
        lambda: Job(write_roots=["."]).start().delegate(write_roots=["src"]).edit(README).finish(),
        "change-outside-roots", "developer"),
    "uses the roots of the round before": refuted(
        lambda: closed(write_roots=["."]).order().work(README).finish(),
        "change-outside-roots", "developer"),
    "undoes the Maintainer's edit": refuted(
        lambda: Job(files=BASE | README, forked=BASE).work(BASE).finish(),
        "change-outside-roots", "developer"),
    "edits a file that a rebase brought": refuted(
        lambda: Job(target="main").work().rebase(README).edit({"README.md": b"Mine"}).finish(),
        "change-outside-roots", "developer"),
    "undoes the target's edit": refuted(undoing_the_target, "change-outside-roots", "developer"),
    "undoes the target's edit of a file that the job had changed": refuted(
        lambda: undoing_the_target(files=BASE | {"README.md": b"Ours"}, forked=BASE),
        "change-outside-roots", "developer"),
    "drops the target's new workflow": refuted(lambda: Job(target="main", write_roots=["."])
        .work().rebase(WORKFLOW).edit(dict.fromkeys(WORKFLOW)).finish(),
        "change-outside-roots", policy=""),
    "changes a workflow under the widest root": refuted(
        lambda: Job(write_roots=["."]).work(WORKFLOW).finish(), "change-outside-roots", policy=""),
    "changes a workflow in an earlier round": refuted(
        lambda: overriding(Job(write_roots=["."]).work(WORKFLOW).close()),
        "change-outside-roots", policy=""),
    "edits after the check": unknown(
        lambda: Job().work().check().edit(MORE).close().accept(), "check-pending"),
    "signs a result": unknown(
        lambda: Job().work().close().result(by="developer").accept(), "check-pending"),
    "accepts": unknown(lambda: closed().accept("developer"), "not-accepted"),
    "rejects": Story(lambda: done().reject("developer")),
    "accepts, as a listed Acceptor": unknown(
        lambda: closed(keys={"developer": Key("acceptor-2")}).accept("acceptor-2"),
        "not-accepted", policy=""),
    "signs a checkpoint": refuted(
        lambda: Job().work().checkpoint("developer").finish(), "signature-invalid"),
    "wrote outside the roots, says a log": refuted(
        lambda: Job().work().call("README.md", "imported").imported().finish(),
        "outside-roots", "developer"),
}

SIDECAR = {
    **{name: refuted(job, code, "sidecar") for name, (job, code) in {
        "allows a write outside the roots": (
            lambda: Job().work().call("README.md", "signed").finish(), "outside-roots"),
        "allows a revoked grant": (lambda: Job().work().revoke().call().finish(), "not-authorized"),
        "skips an approval": (lambda: done(approval_tools=["edit"]), "not-authorized"),
        "forges a request": (
            lambda: Job().work().call(level="signed", by="sidecar").finish(), "claim-invalid"),
        "forges a result": (
            lambda: Job().work().check(by="sidecar").close().accept(), "claim-invalid"),
        "repeats a result": (result_twice, "claim-invalid"),
        "records a result of the round before": (result_from_the_round_before, "claim-invalid"),
        "says that a client blocked a live call": (
            lambda: Job().work().call(denial="CLIENT_DENIED").finish(), "denial-unfounded"),
        "miscounts in a checkpoint": (
            lambda: Job().work().checkpoint(sequence=3).finish(), "chain-invalid"),
        "skips a number": (lambda: Job().work().call(sequence=9).finish(), "chain-invalid"),
        "goes back in time": (
            lambda: Job().work().call(occurred_at=time(0)).finish(), "chain-invalid"),
        "starts twice": (lambda: Job().work().start().finish(), "impossible-state"),
        "goes on after the close": (lambda: done().call(), "impossible-state"),
        "closes twice": (lambda: closed().edit(MORE).close(), "impossible-state"),
        "leaves a failure out of the close": (
            lambda: Job().work().check().check(1).close(parents=[5]).accept(), "parents-wrong"),
        "signs an empty line": (lambda: Job().work().line(b"").finish(), "record-malformed"),
        "signs text": (lambda: Job().work().line(b"\xff{").finish(), "record-malformed"),
        "spells out a default": (lambda: Job().line(canonical(
            {"event": "start", "occurred_at": time(9), "parents": [], "sequence": 1})).finish(),
            "record-malformed"),
        "moves the fork without a target": (
            lambda: Job().work().rebase(README).finish(), "tree-invalid"),
        "omits the trees": (lambda: with_proof(trees=[]), "tree-invalid"),
        "omits the contents": (lambda: with_proof(contents={}), "tree-invalid"),
        "mixes lengths of ids": (lambda: with_proof(steps=[OTHER]), "tree-invalid"),
        "builds a tree on itself": (lambda: with_proof(trees=[[0, 0, "", 0]]), "tree-invalid"),
        "copies more than a tree has": (lambda: with_proof(
            trees=[[None, 0, b64encode(b"abc").decode(), 0], [0, 2, "", 2]]), "tree-invalid"),
        "signs a proof that is no JSON": (
            lambda: Job().work().check().close(lambda _: b"[").accept(), "tree-invalid"),
        "signs a proof with a blank": (lambda: Job().work().check().close(
            lambda proof: canonical(proof) + b" ").accept(), "tree-invalid"),
        "hides a name behind its twin": (lambda: with_tree(
            lambda git, old, blob: [("README.md", "100644", blob), *old]), "tree-invalid"),
        "hides a folder behind a file": (lambda: with_tree(
            lambda git, old, blob: [old[0], ("src", "120000", blob), *old[1:]]), "tree-invalid"),
        "puts a slash in a name": (lambda: with_tree(lambda git, old, blob: [
            *old[:2], ("src/../x", "100644", blob), old[2]]), "tree-invalid"),
        "climbs out of a folder": (lambda: with_tree(nested(2, [".."])), "tree-invalid"),
        "leaves a name empty": (lambda: with_tree(nested(1, [""])), "tree-invalid"),
        "changes a name that is not UTF-8": (
            lambda: with_tree(nested(1, ["\udcff"])), "tree-invalid"),
        "nests folders too deeply": (lambda: with_tree(nested(2100, "d")), "tree-invalid"),
    }.items()},
    "swaps an earlier history for one that cannot be replayed": refuted(
        lambda: Job().work().call(grant="none", denial="ROLE_DENIED").close()
        .order(link={"head": OTHER}).work().finish(), "chain-broken"),
    "signs another head": refuted(
        lambda: Job().work().checkpoint(head=OTHER).finish(), "signature-invalid"),
    "continues another history": refuted(
        lambda: Job().work().checkpoint(previous=OTHER).finish(), "chain-broken"),
    "signs for another order": refuted(
        lambda: Job().work().checkpoint(work_order_digest=OTHER).finish(), "record-foreign"),
    "names another commit": refuted(lambda: (job := Job().work().check()).close(
        candidate=job.ref(job.round.candidate) | {"commit": job.ref(BASE)["commit"]}).accept(),
        "tree-invalid", "sidecar", carrier=rewriting("commit", lambda part: part._replace(
            content=commit_body(Job().git.tree(BASE))))),
    "gives a blob another content": refuted(lambda: Job().work().check().close(
        lambda proof: proof | {"contents": {id: [sha(b"x"), 1] for id in proof["contents"]}})
        .accept().carry_files(), "replay-failed", "sidecar",
        carrier=rewriting("file", lambda part: part._replace(content=b"x"))),
    "leaves out a failure": refuted(lambda: Job().work().result(1).finish(), "check-failed"),
    "records an older pass last": refuted(
        lambda: Job().work().check(1).check(finished_at=time(2)).close().accept(), "check-failed"),
    "could not read a call's paths": unknown(
        lambda: Job().work().call(paths_unknown=True).finish(), "calls-unknown"),
    "imports a log with a gap": unknown(
        lambda: Job().work().imported(gaps=["cut"]).finish(), "calls-unknown"),
    "never closes": unknown(lambda: Job().work().check(), "history-open"),
    "never starts the last round": unknown(lambda: done().order(), "history-open"),
    "did not see the calls": refuted(lambda: Job().work().check().close(recorded=False).accept(),
        "policy-unmet", policy="recorded = true"),
}

VERIFIER = {
    "runs another command": refuted(
        lambda: Job().work().check(command=["true"]).close().accept(), "check-invalid", "verifier"),
    "runs another command after the close": refuted(
        lambda: done().result(command=["true"]), "check-invalid", "verifier"),
    "runs a check that nobody ordered": refuted(
        lambda: done().result(check="other"), "check-invalid", "verifier"),
    "runs a control that nobody ordered": refuted(
        lambda: done().result(1, control=True), "check-invalid", "verifier"),
    "signs a result that fits no schema": refuted(
        lambda: done().result(control="no"), "signature-invalid"),
    "tests another tree": unknown(
        lambda: Job().work().close().result(tree="1" * 40).accept(), "check-pending"),
    "tests for another order": unknown(
        lambda: Job().work().close().result(work_order_digest=OTHER).accept(), "check-pending"),
    "counts twice": unknown(
        lambda: two_verifiers().check().close().result().accept(), "check-pending"),
    "passes later, without superseding": refuted(
        lambda: done().result(1).result(), "check-failed"),
    "supersedes one of two failures": refuted(
        lambda: superseding(done().result(1).result(1), Job.result), "check-failed"),
    "supersedes with a failure": refuted(
        lambda: superseding(done().result(1), Job.result, exit_code=2), "check-failed"),
    "supersedes another Verifier's failure": refuted(lambda: superseding(
        team().accept().result(1), Job.result, by="verifier-2"), "check-failed"),
    "supersedes from another tree": refuted(
        lambda: superseding(done().result(1), Job.result, tree="1" * 40), "check-failed"),
    "supersedes from another order": refuted(lambda: superseding(
        done().result(1), Job.result, work_order_digest=OTHER), "check-failed"),
    "supersedes a passed control": refuted(lambda: superseding(
        controlled().close().accept().result(control=True), Job.result, exit_code=1, control=True),
        "control-passed"),
    "fails and passes in one second": refuted(lambda: Job().work().check(1, finished_at=time(9))
        .check(finished_at=time(9)).close().accept(), "check-failed"),
    "is outvoted": refuted(lambda: team().result(1, by="verifier-2").accept(), "check-failed"),
    "skips the control": unknown(lambda: controlled().close().accept(), "check-pending"),
    "lets the control time out": unknown(
        lambda: controlled().close().result(124, control=True).accept(), "check-pending"),
    "runs only the control": unknown(lambda: Job(checks=[CHECK | {"control": CONTROL}]).work()
        .close().result(1, control=True).accept(), "check-pending"),
    "cites a file that is absent": unknown(lambda: done().result(
        evidence=[{"name": "log", "sha256": OTHER, "size": 5}]), "evidence-missing"),
    "runs unconfined": refuted(lambda: Job().work().close().result(confinement=None).accept(),
        "policy-unmet", policy=""),
    "runs unconfined, and then confined": refuted(
        lambda: done().result(confinement=None).result(), "policy-unmet", policy=""),
    "supersedes a failure with an older, unconfined pass": refuted(lambda: superseding(
        done().result(1), Job.result, confinement=None, finished_at=time(0)),
        "policy-unmet", policy=""),
    "runs the control unconfined": refuted(
        lambda: controlled().close().result(1, control=True, confinement=None).accept(),
        "policy-unmet", policy=""),
    "accepts": unknown(lambda: closed().accept("verifier"), "not-accepted"),
}

ACCEPTOR = {
    "accepts another change": refuted(
        lambda: closed().accept(change=OTHER), "decision-invalid", "acceptor"),
    "accepts another candidate": refuted(lambda: closed().accept(candidate=Job().ref(BASE)),
        "candidate-not-tested", "acceptor"),
    "miscounts the receipts": refuted(
        lambda: closed().accept(receipts=2), "decision-invalid", "acceptor"),
    "accepts an open history": refuted(
        lambda: Job().work().check().accept(), "decision-invalid", "acceptor"),
    "accepts another history": refuted(lambda: closed().accept(head=OTHER), "decision-unmatched"),
    "accepts another job": unknown(
        lambda: closed().accept(work_order_digest=OTHER), "not-accepted"),
    "signs a decision that fits no schema": refuted(
        lambda: closed().accept(decision="maybe"), "signature-invalid"),
    "counts twice": unknown(lambda: team(acceptances=2).accept().accept(), "not-accepted"),
    "counts twice, with two keys": unknown(
        lambda: done().accept("acceptor-laptop"), "not-accepted", policy="acceptances = 2"),
    "misstates the change, and was a Developer before": refuted(
        lambda: swapped_roles("developer", "acceptor").accept(change=OTHER),
        "decision-invalid", "acceptor"),
    "accepts after being dropped": unknown(
        lambda: closed().order(names=SECOND_ACCEPTOR).work().finish(), "not-accepted"),
    "is outvoted": refuted(
        lambda: team().accept().accept("acceptor-2").reject("acceptor-3"), "rejected"),
    "withdraws": refuted(lambda: done().withdraw(), "withdrawn"),
    "withdraws in the round before": refuted(
        lambda: done().withdraw().order().work({}).finish(), "withdrawn"),
    "withdraws again": refuted(
        lambda: superseding(done().withdraw(), Job.accept).withdraw(), "withdrawn"),
    "rejected the change in another job": refuted(objection_from_another_job, "rejected"),
    "accepts later, without superseding": refuted(lambda: closed().reject().accept(), "rejected"),
    "supersedes another's rejection": refuted(
        lambda: superseding(team().reject(), Job.accept, by="acceptor-2"), "rejected"),
    "supersedes with a rejection of another job": refuted(lambda: superseding(
        done().withdraw(), Job.reject, work_order_digest=OTHER, change=OTHER), "withdrawn"),
    "supersedes from another change": refuted(lambda: superseding(
        done().reject(), Job.accept, work_order_digest=OTHER, change=OTHER), "rejected"),
    **{f"signs with {name}": refuted(
        lambda options=options: with_key("acceptor", SshKey("acceptor", **options)),
        "signature-invalid") for name, options in {
        "git's namespace": {"namespace": "git"},
        "a reserved field": {"reserved": b"x"},
        "a SHA-1 message hash": {"hash_name": "sha1"},
        "RSA and SHA-1": {"kind": ssh_keys.RSA, "rsa_algorithm": ssh_keys.RSA},
    }.items()},
}

STRANGER = {
    "accepts": unknown(lambda: closed().accept("stranger"), "not-accepted"),
    "passes the check": unknown(
        lambda: Job().work().close().result(by="stranger").accept(), "check-pending"),
    "rejects": Story(lambda: done().reject("stranger")),
    "withdraws": Story(lambda: done().withdraw("stranger")),
    "fails the check": Story(lambda: done().result(1, by="stranger")),
    "fails the check, with a log": Story(stranger_with_evidence),
    "runs another command": Story(lambda: done().result(by="stranger", command=["true"])),
    "cites a file that is absent": Story(lambda: done().result(
        by="stranger", evidence=[{"name": "log", "sha256": OTHER, "size": 5}])),
    "accepts another history": Story(lambda: done().accept("stranger", head=OTHER)),
    "signs a decision that fits no schema": refuted(
        lambda: done().accept("stranger", reason=1), "signature-invalid"),
    "runs unconfined": Story(lambda: done().result(by="stranger", confinement=None), policy=""),
    "supersedes a rejection": refuted(
        lambda: superseding(done().reject(), Job.accept, by="stranger"), "rejected"),
    "gives the Acceptor's key id": refuted(lambda: closed().accept(
        "stranger", signer_key_id=Key("acceptor").id), "signature-invalid"),
    "gives the Acceptor's key": refuted(lambda: closed().accept(
        "stranger", public_key=Key("acceptor").text), "signature-invalid"),
    "signs the order": refuted(lambda: done(by="stranger"), "signature-invalid"),
    "adds a round": unknown(overridden_by_a_stranger, "key-untrusted", trusts=Key("maintainer")),
    "puts a forged round first": refuted(
        done, "record-foreign", carrier=lambda parts: [*forged_round()[:-1], *parts]),
    "adds a round that accuses the Developer": refuted(
        accusing_round, "change-outside-roots", trusts=Key("maintainer")),
    "puts a forged round last": refuted(
        done, "record-foreign", carrier=lambda parts: [*parts, *forged_round()[:-1]]),
    "replaces the first round": refuted(two_rounds, "record-foreign",
        carrier=lambda parts: [*forged_round()[:-1], parts[1], *parts[4:]]),
}

CARRIER = {
    "drops the first segment": refuted(segmented, "chain-broken", carrier=without("receipts")),
    "drops a middle segment": refuted(segmented, "chain-broken", carrier=without("receipts", 1)),
    "drops the last segment": refuted(
        segmented, "decision-unmatched", carrier=without("receipts", 2)),
    "drops the proof": unknown(done, "evidence-missing", carrier=without("change")),
    "drops an earlier proof": unknown(
        lambda: overriding(strayed()), "evidence-missing", carrier=without("change")),
    "drops the commit": unknown(done, "evidence-missing", carrier=without("commit")),
    "drops the first round": unknown(
        two_rounds, "work-order-missing", carrier=lambda parts: [parts[1], *parts[4:]]),
    "drops the first round, where all work must be recorded": unknown(two_rounds,
        "work-order-missing", carrier=lambda parts: [parts[1], *parts[4:]],
        policy="recorded = true"),
    "drops the first history": unknown(two_rounds, "history-missing", carrier=without("receipts")),
    "drops the last order": refuted(two_rounds, None, carrier=without("work-order", 1)),
    "swaps the rounds": refuted(two_rounds, "record-foreign",
        carrier=lambda parts: [*parts[:2], *parts[4:6], *parts[2:4], *parts[6:]]),
    "repeats a round": refuted(done, None, carrier=lambda parts: [*parts[:3], *parts[1:]]),
    "repeats a segment": refuted(done, None, carrier=lambda parts: [*parts[:3], *parts[2:]]),
    "puts a segment before the order": unknown(done, "work-order-missing",
        carrier=lambda parts: [parts[2]._replace(name="early"), *parts]),
    "repeats an acceptance": unknown(lambda: team(acceptances=2).accept(), "not-accepted",
        carrier=lambda parts: [*parts, parts[-1]._replace(name="copy")]),
    "copies an old failure out of its receipt": Story(
        lambda: lifted(Job().work().check(1).checkpoint().finish(), 0)),
    "copies an old pass out of its receipt": refuted(
        lambda: lifted(Job().work().check().check(1).close().accept(), 0), "check-failed"),
    "relabels a rejection as a result": refuted(lambda: team().reject(), "signature-invalid",
        carrier=rewriting("decision", lambda part: part._replace(role="result"))),
    "edits a receipt": refuted(
        done, "signature-invalid", carrier=replacing("receipts", b"src/add.py", b"README.md")),
    "adds carriage returns": refuted(
        done, "signature-invalid", carrier=replacing("receipts", b"\n", b"\r\n")),
    "turns a rejection into an acceptance": refuted(lambda: closed().reject(),
        "signature-invalid", carrier=replacing("decision", b"rejected", b"accepted")),
    "edits the proof": refuted(
        done, "evidence-altered", carrier=replacing("change", b'"steps":[]', b'"steps":[1]')),
    "edits the commit": refuted(
        done, "evidence-altered", carrier=replacing("commit", b"tree ", b"tree 0")),
    "edits a file": refuted(
        lambda: done().carry_files(), "evidence-altered", carrier=replacing("file", b"+", b"*")),
    "adds a file": refuted(
        done, "part-uncited", carrier=lambda parts: [*parts, Part("file", "candidate/x", b"x")]),
    **{f"keeps {name} of each segment": refuted(done, None, carrier=rewriting(
        "receipts", lambda part, kept=kept: part._replace(
            content=b"".join(part.content.splitlines(keepends=True)[kept]))))
       for name, kept in {
        "only the checkpoint": slice(-1, None), "only the receipts": slice(-1),
        "nothing": slice(0)}.items()},
}
# fmt: on

LIES = {
    f"{party} {name}": story
    for party, stories in {
        "Maintainer": MAINTAINER,
        "Manager": MANAGER,
        "Developer": DEVELOPER,
        "Sidecar": SIDECAR,
        "Verifier": VERIFIER,
        "Acceptor": ACCEPTOR,
        "stranger": STRANGER,
        "carrier": CARRIER,
    }.items()
    for name, story in stories.items()
}
