"""What one party of a team could try with only their own key and rights."""

import json
import random
import subprocess
import zlib
from hashlib import sha256

import pytest

from bundle_format.change_proofs import pack_trees
from bundle_format.git_objects import object_id
from bundle_format.git_trees import change_id
from bundle_format.strict_json import encode
from bundle_format.values import to_base64url
from bundle_format.wire import open_v2 as wire
from bundle_format.wire.open_order import TreeRef
from owp_verify.git.clone import open_clone
from owp_verify.producer.job import Contents
from owp_verify.repository.audit import Audit
from owp_verify.repository.evidence_branch import sketch_of
from owp_verify.repository.line_distance import lies_between
from owp_verify.repository.team_gate import gate
from tests.support.recording import BIN
from tests.support.rounds_job import SIGNERS, RoundsJob
from tests.support.team import TRUST_FILE, Team

LINES = "".join(f"line {number}\n" for number in range(1, 31))
FIXED = LINES.replace("line 2\n", "fixed\n")
PEOPLE = {"alice": ["alice"], "bob": ["bob"], "carol": ["carol"]}


def key(name):
    return to_base64url(SIGNERS[name].public_key)


def trust(people=PEOPLE, more=None, **policy):
    """A trust file. `more` has further lines for some people."""
    policy = {"checks": [["pytest"]], "unconfined": True, "exempt": ["docs"]} | policy
    lines = ["[policy]", *(f"{name} = {json.dumps(value)}" for name, value in policy.items())]
    for name, keys in people.items():
        keys = [key(one) if one in SIGNERS else one for one in keys]
        lines += ["[[people]]", f'name = "{name}"', f"keys = {json.dumps(keys)}"]
        lines += [(more or {}).get(name, "")]
    return "\n".join(lines) + "\n"


def tree_of(files, put):
    """Store nested trees with `put(kind, body)`, and return the top one's id."""
    rows, folders = {}, {}
    for path, text in files.items():
        name, slash, rest = path.partition("/")
        if text is None:
            continue
        if slash:
            folders.setdefault(name, {})[rest] = text
        else:
            blob = put("blob", text if isinstance(text, bytes) else text.encode())
            rows[name] = b"100644 %b\0%b" % (name.encode(), bytes.fromhex(blob))
    for name, inner in folders.items():
        rows[f"{name}/"] = b"40000 %b\0%b" % (name.encode(), bytes.fromhex(tree_of(inner, put)))
    return put("tree", b"".join(rows[name] for name in sorted(rows)))


class Repo:
    """A bare repository whose objects are written directly, so that a test takes no seconds."""

    def __init__(self, folder, files=None):
        self.folder, self.path, self.files, self.stored = folder, folder / "r.git", {}, {}
        subprocess.run(["git", "init", "-q", "--bare", "-b", "main", self.path], check=True)
        self.main = self.evidence = None
        self.first = self.land({"app.py": LINES, TRUST_FILE: trust()} | (files or {}))
        self.store({"README": "Evidence\n"})

    def put(self, kind, body):
        name = object_id(kind, body, "sha1")
        (path := self.path / "objects" / name[:2] / name[2:]).parent.mkdir(exist_ok=True)
        path.write_bytes(zlib.compress(b"%b %d\0%b" % (kind.encode(), len(body), body)))
        return name

    def commit(self, files, parent):
        tree = files if isinstance(files, str) else tree_of(files, self.put)
        who = "t <t@example.invalid> 1700000000 +0000"
        parents = f"parent {parent}\n" if parent else ""
        text = f"tree {tree}\n{parents}author {who}\ncommitter {who}\n\nChange\n"
        return self.put("commit", text.encode())

    def propose(self, edits):
        return self.commit(self.files | edits, self.main)

    def land(self, edits):
        self.main, self.files = self.propose(edits), self.files | edits
        (self.path / "refs/heads/main").write_text(self.main)
        return self.main

    def store(self, files):
        """Commit to the evidence branch. None deletes a file."""
        self.stored = {k: v for k, v in (self.stored | files).items() if v is not None}
        self.evidence = self.commit(self.stored, self.evidence)
        (self.path / "refs/heads/owp").mkdir(exist_ok=True)
        (self.path / "refs/heads/owp/evidence").write_text(self.evidence)

    def gate(self, head):
        with open_clone(self.path) as clone:
            return [one.verdict for one in gate(clone, "main", head)]

    def audit(self):
        with open_clone(self.path) as clone:
            return [one.verdict for one in Audit(clone, self.first, "main")]


class RepoJob(RoundsJob):
    """A closed job of alice's that makes `edits` to main as it stands."""

    def __init__(self, repo, edits, steps=(), roots=(".", ".github"), publish=True):
        super().__init__(repo.folder)
        self.repo, self.files = repo, repo.files
        self.fork = TreeRef(self._tree(repo.files).tree, repo.main)
        self.paths = {*edits, *(path for step in steps if isinstance(step, dict) for path in step)}
        steps = [self._tree(repo.files | s).tree if isinstance(s, dict) else s(self) for s in steps]
        self.start(f"Change {sorted(edits.items())}"[:200], roots=roots)
        self.files = self.files | edits
        candidate = self._tree(self.files)
        self.job.record_check(self.result(0))
        contents = {i: wire.Content(sha256(c).hexdigest(), len(c)) for i, c in self._blobs.items()}
        proof = encode(wire.ChangeProof(pack_trees(self._bodies.values()), contents, steps))
        digest = sha256(proof).hexdigest()
        parts = [Contents("change", f"changes/{digest}.json", proof)]
        for path, _, new in self._differences():
            parts += [Contents("file", f"candidate/{path}", self._blobs[new.id])]
        self.job.record_close(candidate, parts, fork=self.fork, change=digest)
        self.change = change_id(self._differences())
        self.place = f"{self.change[:2]}/{self.change}-{sketch_of(self.paths):016x}"
        self.name = self.publish() if publish else None

    def publish(self, withhold=(), time="2020"):
        content = self.save(withhold).read_bytes()
        name = f"{time}0101000000-{self.job.order.digest[:16]}-{sha256(content).hexdigest()}"
        self.repo.store({(name := f"changes/{self.place}/{name}.owp.tar"): content})
        return name

    def decide(self, by="bob", decision="accepted", name=None, tip=None):
        record = self.decision(by, decision)
        record.target = wire.Target("main", tip or self.repo.main)
        SIGNERS[by].sign(record)
        return self.file(record, "changes" if decision == "accepted" else "objections", name)

    def file(self, record, top="objections", name=None):
        content = encode(record)
        self.repo.store({name or f"{top}/{self.place}/{sha256(content).hexdigest()}.json": content})
        return record

    def put(self, kind, body):
        name = object_id(kind, body, "sha1")
        (self._blobs if kind == "blob" else self._bodies)[name] = body
        return name

    def _tree(self, files):
        return TreeRef(tree_of(files, self.put), None)


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path)


def test_the_helpers_make_a_job_that_passes_once_it_is_accepted(repo):
    job, head = RepoJob(repo, {"app.py": FIXED}), repo.propose({"app.py": FIXED})
    assert repo.gate(head) == ["UNKNOWN"]
    job.decide()
    assert repo.gate(head) == ["VERIFIED"]


def test_a_step_of_a_job_cannot_undo_what_main_gained(repo):
    old = repo.files[TRUST_FILE]
    strict = {TRUST_FILE: trust({"alice": ["alice"], "bob": ["bob"]})}
    job = RepoJob(repo, {"app.py": FIXED}, steps=[strict], roots=["app.py"])
    RepoJob(repo, strict).decide()
    repo.land(strict)
    job.decide()  # of a change to app.py alone
    undoing = {"app.py": FIXED, TRUST_FILE: old}
    at_gate = repo.gate(repo.propose(undoing))
    repo.land(undoing)
    assert (at_gate, repo.audit()[-1]) == (["UNKNOWN"], "UNKNOWN")


@pytest.mark.parametrize(
    "fix",
    [
        "deletes the file",
        "is on the next line",
        "is far, with a NUL",
        "adds the next line",
        "swaps the next lines",
    ],
)
def test_a_step_cannot_undo_a_fix_in_a_file_that_the_job_edits(fix, repo):
    number = 3 if "next" in fix else 20
    mended = LINES.replace(f"line {number}\n", "mended\n")
    if "adds" in fix:
        mended = LINES.replace("line 3\n", "check\nline 3\n")
    elif "swaps" in fix:
        mended = LINES.replace("line 3\nline 4\n", "line 4\nline 3\n")
    on_main = {"app.py": None if "deletes" in fix else mended}
    edits = {"app.py": FIXED.replace("fixed", "fixed\0") if "NUL" in fix else FIXED}
    job = RepoJob(repo, edits, steps=[on_main])
    repo.land(on_main)
    job.decide()  # of a change to line 2 alone
    assert repo.gate(repo.propose(edits)) == ["UNKNOWN"]


def test_a_stacked_job_may_add_to_the_lines_of_the_job_below(repo):
    below, both = {"app.py": LINES + "below\n"}, {"app.py": LINES + "below\nabove\n"}
    RepoJob(repo, both, steps=[below]).decide()
    repo.land(below)
    assert repo.gate(repo.propose(both)) == ["VERIFIED"]


def test_a_version_lies_between_two_others_as_a_plain_table_says():
    def distance(old, new):
        row = list(range(len(new) + 1))
        for count, line in enumerate(old, 1):
            above, row = row, [count]
            for at, other in enumerate(new):
                row.append(above[at] if line == other else min(above[at + 1], row[-1]) + 1)
        return row[-1]

    chance, answers = random.Random(1), set()
    for _ in range(500):
        a, b, c = (chance.choices([b"x", b"y", b"z"], k=chance.randint(1, 6)) for _ in range(3))
        answers.add(answer := lies_between(*map(b"\n".join, (a, b, c))))
        assert answer == (distance(a, b) + distance(b, c) == distance(a, c))
    assert answers == {True, False}


def test_a_step_cannot_undo_a_fix_through_the_commands(tmp_path):
    team = Team(tmp_path, files={"src/app": "1\n", "src/auth": "open\n"})
    alice, bob = team.alice, team.bob
    alice.git("switch", "--quiet", "--create", "fix")
    alice.commit({"src/auth": "locked\n"})
    alice.commit({"src/auth": "open\n", "src/app": "2\n"})
    alice.owp("run", "Count to two")
    alice.owp("push")
    bob.commit({"src/auth": "locked\n"}, "Lock it")
    bob.git("push", "--quiet", "origin", "main")
    assert "src/auth" not in bob.owp("review", "fix", "--yes").output
    alice.git("fetch", "--quiet")
    alice.git("merge", "--quiet", "--no-edit", "--strategy=ours", "origin/main")
    assert alice.git("show", "HEAD:src/auth") == "open"
    alice.owp("gate", "--target", "origin/main", code=3)


@pytest.mark.parametrize("how", ["swapped for a copy", "never had the files"])
def test_a_rejection_stands_when_its_bundle_lacks_the_files(how, repo):
    first = RepoJob(repo, {"app.py": FIXED}, publish=how == "swapped for a copy")
    first.decide("bob", "rejected")
    repo.land({"app.py": LINES.replace("line 20\n", "later\n")})
    again = {"app.py": FIXED.replace("line 20\n", "later\n")}
    RepoJob(repo, again).decide("carol")
    if first.name:
        assert repo.gate(repo.propose(again)) == ["REFUTED"]
        repo.store({first.name: None})
    first.publish(withhold=["candidate/app.py"])
    assert repo.gate(repo.propose(again)) != ["VERIFIED"]


@pytest.mark.parametrize("how", ["deleted", "in another job"])
def test_a_rejection_under_another_name_stands(how, repo):
    job = RepoJob(repo, {"app.py": FIXED})
    job.decide("bob", "rejected", name="rejection.json")
    edits = {"app.py": FIXED}
    if how == "deleted":
        repo.store({"rejection.json": None})
    else:
        job = RepoJob(repo, edits := edits | {"docs/a": "a\n"})
    job.decide("carol")
    assert repo.gate(repo.propose(edits)) == ["REFUTED"]


def test_a_leavers_withdrawal_with_a_second_key_takes_the_acceptance_along(tmp_path):
    people = {"alice": ["alice"], "bob": ["bob", "carol"]}
    repo = Repo(tmp_path, {TRUST_FILE: trust(people)})
    job = RepoJob(repo, {"app.py": FIXED})
    job.file(job.withdrawal(job.decide("bob"), by="carol"))
    assert repo.gate(repo.propose({"app.py": FIXED})) == ["REFUTED"]
    repo.land({TRUST_FILE: trust(people, {"bob": f'left = "{repo.evidence}"'})})
    assert repo.gate(repo.propose({"app.py": FIXED})) != ["VERIFIED"]


def test_revoking_the_key_of_a_withdrawal_does_not_revive_the_acceptance(tmp_path):
    people = {"alice": ["alice"], "bob": ["bob", "carol"]}
    repo = Repo(tmp_path, {TRUST_FILE: trust(people)})
    job = RepoJob(repo, {"app.py": FIXED})
    job.file(job.withdrawal(job.decide("bob"), by="carol"))
    revoked = f'[[keys]]\nkey = "{key("carol")}"\nrevoked_at = 2099-01-01\n'
    repo.land({TRUST_FILE: trust(people) + revoked})
    assert repo.gate(repo.propose({"app.py": FIXED})) != ["VERIFIED"]


def test_a_verifier_who_has_left_cannot_pass_a_new_job(repo):
    more = {"ci": f'roles = ["verifier"]\nleft = "{repo.evidence}"'}
    repo.land({TRUST_FILE: trust(PEOPLE | {"ci": ["verifier"]}, more)})
    RepoJob(repo, {"app.py": FIXED}).decide()
    assert repo.gate(repo.propose({"app.py": FIXED})) != ["VERIFIED"]


def test_an_audit_doubts_a_pushed_trust_file_after_a_key_file_was_added(repo):
    people = PEOPLE | {"carol": ["carol.pub"]}
    edits = {TRUST_FILE: trust(people), ".github/owp/carol.pub": key("carol")}
    RepoJob(repo, edits).decide()
    repo.land(edits)
    repo.land({TRUST_FILE: trust(people, independent=False)})  # a direct push
    RepoJob(repo, {"app.py": FIXED}).decide("alice")
    repo.land({"app.py": FIXED})
    assert repo.audit() == ["VERIFIED", "UNKNOWN", "UNKNOWN"]


def test_a_landed_commit_is_not_judged_by_its_own_trust_file(repo):
    edits = {TRUST_FILE: trust(independent=False), "app.py": FIXED}
    RepoJob(repo, edits).decide("alice")
    assert repo.gate(repo.propose(edits)) == ["UNKNOWN"]
    assert repo.gate(repo.land(edits)) == ["UNKNOWN"]


def test_a_queue_entry_is_judged_by_the_trust_file_ahead_of_it(repo):
    without = {TRUST_FILE: trust({"alice": ["alice"], "bob": ["bob"]})}
    RepoJob(repo, without).decide("bob")
    RepoJob(repo, {"app.py": FIXED}).decide("carol")
    head = repo.commit(repo.files | without | {"app.py": FIXED}, repo.propose(without))
    assert repo.gate(head) == ["VERIFIED", "UNKNOWN"]


@pytest.mark.parametrize("late", [True, False])
def test_a_leaver_cannot_accept_a_change_of_their_time_afterwards(late, repo):
    job, tip = RepoJob(repo, {"app.py": FIXED}), repo.main
    if not late:
        job.decide("carol")
    repo.land({"app.py": FIXED})
    left = {TRUST_FILE: trust(more={"carol": f'left = "{repo.evidence}"'})}
    RepoJob(repo, left).decide("bob")
    repo.land(left)
    job.decide("carol", tip=tip)
    assert repo.audit() == ["UNKNOWN" if late else "VERIFIED", "VERIFIED"]


def test_an_acceptance_is_spent_after_it_landed_by_a_merge(tmp_path):
    old, main, new, merged = (
        {"app.py": "\n".join(text) + "\n"}
        for text in ("dbbceac", "dbceac", "Xabdbbceac", "Xabdbceac")
    )
    repo = Repo(tmp_path, old)
    RepoJob(repo, new).decide()
    repo.land(main)
    assert repo.gate(repo.propose(merged)) == ["VERIFIED"]
    repo.land(merged)
    repo.land(main)  # the revert
    assert repo.gate(repo.propose(merged)) == ["UNKNOWN"]


def test_an_audit_of_main_does_not_count_an_acceptance_for_another_branch(repo):
    job = RepoJob(repo, {"app.py": FIXED})
    record = job.decision("bob")
    record.target = wire.Target("experiment", repo.main)
    SIGNERS["bob"].sign(record)
    job.file(record, "changes")
    assert repo.gate(repo.propose({"app.py": FIXED})) == ["UNKNOWN"]
    repo.land({"app.py": FIXED})
    command = [BIN / "owp-bundle", "audit", f"{repo.first}..main", "--target", "main"]
    assert subprocess.run(command, cwd=repo.path).returncode == 3


@pytest.mark.parametrize(("said", "verdict"), [("rejected", "REFUTED"), ("accepted", "VERIFIED")])
def test_a_listed_acceptor_without_a_name_counts(said, verdict, tmp_path):
    listed = f'[[keys]]\nrole = "acceptor"\nkey = "{key("carol")}"\n'
    repo = Repo(tmp_path, {TRUST_FILE: trust({"alice": ["alice"], "bob": ["bob"]}) + listed})
    job = RepoJob(repo, {"app.py": FIXED})
    job.decide("carol", said)
    if said == "rejected":
        job.decide("bob")
    assert repo.gate(repo.propose({"app.py": FIXED})) == [verdict]


def test_a_copy_of_an_old_record_about_another_change_changes_no_verdict(tmp_path):
    listed = f'[[keys]]\nrole = "acceptor"\nkey = "{key("carol")}"\nvalid_from = 2020-01-01\n'
    listed += 'name = "carol"\n'
    repo = Repo(tmp_path, {TRUST_FILE: trust({"alice": ["alice"], "bob": ["bob"]}) + listed})
    old = RepoJob(repo, {"other": "1\n"}).decision("carol")
    old.decided_at = "2019-01-01T00:00:00Z"
    SIGNERS["carol"].sign(old)
    (job := RepoJob(repo, {"app.py": FIXED})).decide()
    assert repo.gate(repo.propose({"app.py": FIXED})) == ["VERIFIED"]
    job.file(old)
    assert repo.gate(repo.propose({"app.py": FIXED})) == ["VERIFIED"]


def wide_tree(job):
    """A step whose few objects stand for very many long paths."""
    tree = job._tree({"a": "a"}).tree
    for _ in range(30):
        rows = (b"40000 %b\0%b" % (letter * 4000, bytes.fromhex(tree)) for letter in (b"a", b"b"))
        tree = job.put("tree", b"".join(rows))
    return tree


def test_a_strangers_bundle_with_an_oversized_step_changes_no_verdict(repo, monkeypatch):
    RepoJob(repo, {"app.py": FIXED}).decide()
    with monkeypatch.context() as patch:
        patch.setitem(SIGNERS, "alice", SIGNERS["stranger"])
        junk = RepoJob(repo, {"app.py": "junk\n"}, steps=[wide_tree], publish=False)
    repo.land({"app.py": LINES.replace("line 20\n", "later\n")})
    rebased = {"app.py": FIXED.replace("line 20\n", "later\n")}
    assert repo.gate(repo.propose(rebased)) == ["VERIFIED"]
    junk.publish(time="2022")
    assert repo.gate(repo.propose(rebased)) == ["VERIFIED"]


def test_an_acceptance_under_another_name_outlives_its_deletion(repo):
    RepoJob(repo, {"app.py": FIXED}).decide(name="acceptance.json")
    assert repo.gate(repo.propose({"app.py": FIXED})) == ["VERIFIED"]
    repo.store({"acceptance.json": None})
    assert repo.gate(repo.propose({"app.py": FIXED})) == ["VERIFIED"]


def test_a_head_with_a_name_twice_gets_a_message(repo):
    row = b"100644 a\0" + bytes.fromhex(repo.put("blob", b"a"))
    head = repo.commit(repo.put("tree", row * 2), repo.main)
    command = [BIN / "owp-bundle", "gate", "--target", "main", "--head", head]
    done = subprocess.run(command, cwd=repo.path, capture_output=True, text=True)
    assert done.returncode in (2, 3) and "Traceback" not in done.stderr, done.stderr[-600:]
