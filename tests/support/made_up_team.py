"""A real git repository whose jobs are signed in this process. No work is done in them.

    team = MadeUpTeam(tmp_path)
    job = team.job({"src/a": "2\\n"})        # one dict of edits for each commit; None deletes
    team.accept(job)
    team.squash(job)
    assert team.verdicts() == ["VERIFIED"]

The trust file lists alice, bob and carol, and not mallory. The tag `start` is the first commit.
"""

import io
import json
import zlib
from hashlib import sha256
from itertools import count
from pathlib import Path
from types import SimpleNamespace

from benchmarks import made_up
from bundle_format.change_proofs import pack_trees
from bundle_format.git_objects import object_id
from bundle_format.git_trees import Trees, change_id
from bundle_format.strict_json import encode
from bundle_format.values import to_base64url, to_time
from bundle_format.wire import open_v2
from bundle_format.wire.open_order import TreeRef
from bundle_format.writer import assemble, json_lines, piece, write_tar
from owp_verify.git.clone import open_clone
from owp_verify.profiles.open.changes import change_part_name
from owp_verify.replay.checkpoints import next_head
from owp_verify.repository.audit import Audit
from owp_verify.repository.evidence_branch import BRANCH, bundle_path, record_path
from owp_verify.repository.team_gate import gate
from tests.support.recording import git, write

TRUST_FILE = ".github/owp/trust.toml"
LISTED = ("alice", "bob", "carol")
PEOPLE = {name: made_up.SshSigner(sha256(name.encode()).digest()) for name in (*LISTED, "mallory")}
_WORKERS = ("manager", "developer", "verifier", "sidecar")


def numbered(count=30, **replaced):
    """A text of numbered lines. `_3="x"` replaces the line 3."""
    return "".join(replaced.get(f"_{n}", f"line {n}") + "\n" for n in range(count))


def trust_file(names=LISTED, left=None, **policy):
    """A trust file's text. `left` has the evidence branch's tip for each person who left."""
    policy = {"checks": ["pytest"], "exempt": ["docs"], **policy}
    lines = ["[policy]", *(f"{key} = {json.dumps(value)}" for key, value in policy.items())]
    return "\n".join(lines) + "\n" + people_tables(names, left)


def people_tables(names, left=None):
    """The part of a trust file that lists people."""
    return "".join(
        f'[[people]]\nname = "{name}"\nkeys = ["{to_base64url(PEOPLE[name].public_key)}"]\n'
        + (f'left = "{left[name]}"\n' if name in (left or {}) else "")
        for name in names
    )


class MadeUpTeam:
    """The repository, with the branches main and owp/evidence."""

    def __init__(self, folder, files=None, seconds_apart=60, **policy):
        self.repo = Path(folder) / "repo"
        self.repo.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")
        self.git("config", "user.name", "Test")
        self.git("config", "user.email", "test@example.invalid")
        self._bodies, self._files, self._trees = {}, {}, {}
        self._clock = count(1_767_225_600, seconds_apart)
        self.stored, self.evidence_tip = {}, None
        files = {"src/a": numbered(), TRUST_FILE: trust_file(**policy), **(files or {})}
        self.set_ref("heads/main", self.commit(files))
        self.set_ref("tags/start", self.tip)
        self.store({})

    def git(self, *arguments):
        """Run git in the repository, and return what it printed."""
        return git(self.repo, *arguments)

    @property
    def tip(self):
        """The tip of main."""
        return (self.repo / ".git/refs/heads/main").read_text().strip()

    def set_ref(self, name, commit):
        """Point `refs/NAME` at a commit."""
        write(self.repo / ".git/refs", {name: f"{commit}\n"})
        return commit

    def files_at(self, commit):
        """The contents of a commit's files, by path."""
        if commit not in self._files:  # git made it
            with open_clone(self.repo) as clone:
                files = {path: clone.blob(blob) for path, blob in clone.files_at(commit)}
            self._files[commit], self._trees[commit] = files, self._tree(files)
        return self._files[commit]

    def commit(self, edits, *parents, message="Change", author="Test"):
        """Make a commit that applies `edits` to its first parent. No ref moves."""
        edits = {k: v.encode() if isinstance(v, str) else v for k, v in edits.items()}
        files = (self.files_at(parents[0]) if parents else {}) | edits
        files = {path: content for path, content in files.items() if content is not None}
        tree, who = self._tree(files), f"{author} <test@example.invalid> {next(self._clock)} +0000"
        lines = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
        lines += [f"author {who}", f"committer {who}", "", message, ""]
        commit = self._object("commit", "\n".join(lines).encode())
        self._files[commit], self._trees[commit] = files, tree
        return commit

    def push(self, edits, **details):
        """Add a commit to main."""
        return self.set_ref("heads/main", self.commit(edits, self.tip, **details))

    def squash(self, job, **details):
        """Land a job as one commit. Main must not have changed the job's files."""
        return self.push(job.edits, **details)

    def land(self, *edits, by="alice", acceptor="bob", **details):
        """Record a job, accept it and squash it."""
        job = self.job(*edits, by=by)
        self.accept(job, acceptor)
        job.landed = self.squash(job, **details)
        return job

    def store(self, edits):
        """Add a commit to the evidence branch."""
        self.evidence_tip = self.commit(edits, *filter(None, [self.evidence_tip]))
        self.stored = self._files[self.set_ref(f"heads/{BRANCH}", self.evidence_tip)]

    def job(self, *edits, by="alice", fork=None, publish=True, objective="Do it", **keys):
        """Record a job of one round whose check passed. `keys` replaces some parties' keys."""
        commits = [fork or self.tip]
        for edit in edits:
            commits.append(self.commit(edit, commits[-1]))
        steps, trees = [self._trees[commit] for commit in commits], Trees(self._bodies.get)
        differences = trees.differences(steps[0], steps[-1])
        change = SimpleNamespace(
            id=change_id(differences), differences=differences, steps=steps, trees=trees
        )
        keys = {role: made_up.new_signer() for role in _WORKERS} | keys
        keys |= {"maintainer": PEOPLE[by], "acceptor": made_up.new_signer()}
        order = made_up.work_order(
            keys,
            {role: role for role in keys},
            TreeRef(steps[0], commits[0]),
            to_time(next(self._clock)),
            objective=objective,
            target="main",
            write_roots=[".", ".github"],
        )
        job = SimpleNamespace(commits=commits[1:], head=commits[-1], change=change, order=order)
        job.edits = {path: content for edit in edits for path, content in edit.items()}
        contents = {self._files[one].get(path) for one in commits for path in job.edits} - {None}
        job.content, job.end = self._bundle(order, keys, steps, contents)
        job.path = bundle_path(change, order, job.content)
        if publish:
            self.store({job.path: job.content})
        return job

    def accept(self, job, by="bob", target="main", supersedes=(), decision="accepted"):
        """Publish a decision that is made at main's tip, and return it."""
        record = open_v2.Decision(
            **self._about(job, by),
            decision=decision,
            receipts=job.end[0],
            head=job.end[1],
            candidate=TreeRef(job.change.steps[-1], None),
            target=open_v2.Target(target, self.tip),
            supersedes=[one.digest for one in supersedes],
        )
        return self._publish(job, record, by, is_objection=decision != "accepted")

    def reject(self, job, by="bob"):
        """Publish a rejection, and return it."""
        return self.accept(job, by, decision="rejected")

    def withdraw(self, job, acceptance, by="bob", path=None):
        """Publish a withdrawal, and return it."""
        record = open_v2.Withdrawal(**self._about(job, by), acceptance=acceptance.digest)
        return self._publish(job, record, by, is_objection=True, path=path)

    def audit(self, start="start", **options):
        """The judged changes of main."""
        with open_clone(self.repo) as clone:
            return list(Audit(clone, start, "refs/heads/main", **options))

    def verdicts(self, **options):
        """The verdict on each change of main."""
        return [change.verdict for change in self.audit(**options)]

    def gate(self, head):
        """The gate's verdict on landing a commit."""
        with open_clone(self.repo) as clone:
            return max(gate(clone, "main", head), key=lambda change: change.exit_code).verdict

    def _about(self, job, by):
        return PEOPLE[by].unsigned | {
            "work_order_digest": job.order.digest,
            "public_key": to_base64url(PEOPLE[by].public_key),
            "change": job.change.id,
            "reason": "My reason",
            "decided_at": to_time(next(self._clock)),
        }

    def _publish(self, job, record, by, *, is_objection, path=None):
        content = PEOPLE[by].sign(record)
        self.store({path or record_path(job.change, content, is_objection=is_objection): content})
        return record

    def _bundle(self, order, keys, steps, contents):
        listed = {
            object_id("blob", one): open_v2.Content(sha256(one).hexdigest(), len(one))
            for one in contents
        }
        bodies = dict.fromkeys(body for tree in steps for body in self._bodies_under(tree))
        proof = encode(
            open_v2.ChangeProof(trees=pack_trees(list(bodies)), contents=listed, steps=steps[1:-1])
        )
        at, digest = order.issued_at, sha256(proof).hexdigest()
        result = made_up.passing_result(order, keys["verifier"], steps[-1], at)
        closing = {"candidate": TreeRef(steps[-1], None), "fork": order.fork, "change": digest}
        grant = made_up.developer_grant(order, keys["manager"])
        receipts = [
            open_v2.Started(sequence=1, occurred_at=at, confinement="bubblewrap"),
            open_v2.Delegated(sequence=2, occurred_at=at, grant=grant, parents=[1]),
            open_v2.Checked(sequence=3, occurred_at=at, result=result),
            open_v2.Closed(sequence=4, occurred_at=at, parents=[3], recorded=False, **closing),
        ]
        lines, head = list(map(encode, receipts)), bytes.fromhex(order.digest)
        for line in lines:
            head = next_head(head, line)
        link = {"previous": order.digest, "head": head.hex(), "sequence": len(lines)}
        sidecar = keys["sidecar"]
        checkpoint = open_v2.Checkpoint(**sidecar.unsigned, work_order_digest=order.digest, **link)
        pieces = [
            piece("change", change_part_name(digest), proof),
            piece("work-order", "work-order.json", encode(order)),
            piece(
                "receipts", "receipts/000001.jsonl", json_lines([*lines, sidecar.sign(checkpoint)])
            ),
        ]
        write_tar(assemble(open_v2.PROFILE, pieces), (tar := io.BytesIO()).write)
        return tar.getvalue(), (len(lines), head.hex())

    def _bodies_under(self, tree):
        yield self._bodies[tree]
        for mode, git_id in Trees(self._bodies.get).listing(tree).values():
            if mode == "40000":
                yield from self._bodies_under(git_id)

    def _tree(self, files):
        rows, folders = {}, {}
        for path, content in files.items():
            name, _, rest = path.partition("/")
            if rest:
                folders.setdefault(name, {})[rest] = content
            else:
                rows[name] = (f"100644 {name}", self._object("blob", content))
        for name, inside in folders.items():
            rows[f"{name}/"] = (f"40000 {name}", self._tree(inside))
        body = b"".join(
            f"{row}\0".encode() + bytes.fromhex(git_id) for _, (row, git_id) in sorted(rows.items())
        )
        return self._object("tree", body)

    def _object(self, kind, body):
        if (git_id := object_id(kind, body)) not in self._bodies:
            self._bodies[git_id] = body
            path = self.repo / ".git/objects" / git_id[:2] / git_id[2:]
            path.parent.mkdir(exist_ok=True)
            if not path.exists():
                path.write_bytes(zlib.compress(b"%b %d\0%b" % (kind.encode(), len(body), body), 1))
        return git_id
