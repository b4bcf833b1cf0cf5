"""Jobs of version 2 with several rounds, recorded with `Job` and without git.

    job = RoundsJob(tmp_path).start("Fix it").call().close({"app.py": "2\\n"})
    job.start("Address the review").close({"app.py": "3\\n"}).accept("bob")

Two jobs with the same arguments have the same first work order, so they can fork.
"""

import time
import weakref
from hashlib import sha256
from itertools import count

from bundle_format.change_proofs import pack_trees
from bundle_format.git_objects import object_id
from bundle_format.git_trees import Trees, change_id
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.signatures.signing import Signer
from bundle_format.strict_json import encode
from bundle_format.values import to_base64url, to_time
from bundle_format.wire import open_v2 as wire
from bundle_format.wire.open_order import Check, TreeRef
from bundle_format.wire.open_receipts import Origin
from bundle_format.writer import write_tar
from owp_verify.producer.job import Contents, Job

ROLES = {"alice": "maintainer", "bob": "acceptor", "carol": "acceptor", "agent": "developer"}
ROLES |= {role: role for role in ("manager", "verifier", "sidecar")}
SIGNERS = {name: Signer(sha256(name.encode()).digest()) for name in [*ROLES, "stranger"]}
KEYS = [SIGNERS["alice"].key_id]
BASE_FILES = {"app.py": "1\n", "notes.md": "Notes\n"}

_START = int(time.time()) + 3600  # no receipt is dated before its order, so all get this time
_numbers = count()


class RoundsJob:
    """Each method records something and returns the job, except those that return a record."""

    def __init__(self, folder, acceptances=1):
        self.folder, self.acceptances, self.job = folder, acceptances, None
        self.files, self._bodies, self._blobs = BASE_FILES, {}, {}
        self.fork = self._tree(BASE_FILES)

    def start(self, objective="Fix the parser", overrides=(), edits=None, roots=("app.py",), **how):
        """Begin a round. `edits` are changes that a person made before it."""
        earlier, previous = self.job, None
        if earlier:
            previous = wire.PreviousRound(earlier.order.digest, *earlier.head, list(overrides))
        self.files = self.files | (edits or {})
        order = wire.WorkOrder(
            **SIGNERS["alice"].unsigned,
            protocol_version="2",
            nonce="0" * 32,
            objective=objective,
            repository="project",
            base=self._tree(self.files),
            issued_at=to_time(_START),
            deadline=to_time(_START + 86400),
            parties=[
                wire.PartyKey(role, name, to_base64url(SIGNERS[name].public_key))
                for name, role in ROLES.items()
            ],
            tools=["*"],
            read_roots=["."],
            write_roots=list(roots),
            quotas=[],
            approval_tools=[],
            checks=[Check("tests", ["pytest"], 1, None)],
            documents=[],
            slots=[],
            level="imported",
            record_content=False,
            acceptances=self.acceptances,
            previous=previous,
            fork=self.fork,
            target=None,
            branch=None,
        )
        SIGNERS["alice"].sign(order)
        before = earlier and earlier.bundle()
        self.job = Job.start(self._path(""), order, None, SIGNERS["sidecar"], earlier=before, **how)
        weakref.finalize(self, self.job.store.sql.close)
        self.job.delegate(SIGNERS["manager"], "agent")
        return self

    def call(self, tool="Edit", status="succeeded", writes=("app.py",), **members):
        answer = self.job.ask(tool, {}, writes=writes, **members)
        if answer:
            self.job.record_outcome(answer.sequence, status)
        return self

    def close(self, edits=None, **members):
        """Make the edits, pass the check, and close the round."""
        self.files = self.files | (edits or {"app.py": "2\n"})
        candidate = self._tree(self.files)
        log = self.job.add_evidence("tests.log", b"1 passed\n")
        self.job.record_check(self.result(0, evidence=[log]))
        contents = {i: wire.Content(sha256(c).hexdigest(), len(c)) for i, c in self._blobs.items()}
        proof = encode(wire.ChangeProof(pack_trees(self._bodies.values()), contents, []))
        digest = sha256(proof).hexdigest()
        parts = [Contents("change", f"changes/{digest}.json", proof)]
        for path, *sides in self._differences():
            for side, entry in zip(("base", "candidate"), sides, strict=True):
                parts += (
                    [Contents("file", f"{side}/{path}", self._blobs[entry.id])] if entry else []
                )
        self.job.record_close(candidate, parts, fork=self.fork, change=digest, **members)
        return self

    def accept(self, by="bob", **members):
        return self.add("decision", self.decision(by, **members))

    def add(self, role, record):
        self.job.add_part(Contents(role, f"{role}s/{record.digest}.json", encode(record)))
        return self

    def log(self, name, content):
        """Add a file for a result of its own to cite."""
        log = self.job.add_evidence(name, content)
        self.job.add_part(Contents("evidence", f"evidence/{log.sha256}", content))
        return log

    def result(self, exit_code, by="verifier", **members):
        usual = {
            "check": "tests",
            "command": ["pytest"],
            "tree": self._tree(self.files).tree,
            "control": False,
            "evidence": [],
            "nonce": f"{next(_numbers):032}",
            "finished_at": to_time(_START),
            "confinement": "bubblewrap",
            "used_ignored_files": True,
            "supersedes": [],
        }
        return self._signed(wire.CheckResult, by, exit_code=exit_code, **usual | members)

    def decision(self, by="bob", decision="accepted", reason="Fine", supersedes=()):
        receipts, head = self.job.head
        return self._signed(
            wire.Decision,
            by,
            decision=decision,
            receipts=receipts,
            head=head,
            candidate=self._tree(self.files),
            reason=reason,
            decided_at=to_time(_START),
            change=change_id(self._differences()),
            target=None,
            supersedes=[record.digest for record in supersedes],
        )

    def withdrawal(self, acceptance, by="bob"):
        members = {"acceptance": acceptance.digest, "change": acceptance.change}
        return self._signed(wire.Withdrawal, by, reason="No", decided_at=to_time(_START), **members)

    def save(self, withhold=()):
        """Write the bundle so far, without the parts of these names, and return its path."""
        bundle, path = self.job.bundle(), self._path(".owp.tar")
        digests = {part.sha256 for part in bundle.manifest.parts if part.name in withhold}
        with path.open("wb") as file:
            write_tar(bundle, file.write, digests)
        return path

    def _path(self, suffix):
        return self.folder / f"job-{next(_numbers)}{suffix}"

    def _signed(self, kind, by, **members):
        signer, order = SIGNERS[by], self.job.order.digest
        key = to_base64url(signer.public_key)
        record = kind(**signer.unsigned, work_order_digest=order, public_key=key, **members)
        signer.sign(record)
        return record

    def _differences(self):
        candidate = self._tree(self.files).tree
        return Trees(self._bodies.get, DEFAULT_LIMITS).differences(self.fork.tree, candidate)

    def _tree(self, files):
        body = b""
        for name, text in sorted(files.items()):
            self._blobs[blob := object_id("blob", text.encode(), "sha1")] = text.encode()
            body += b"100644 %b\0%b" % (name.encode(), bytes.fromhex(blob))
        self._bodies[tree := object_id("tree", body, "sha1")] = body
        return TreeRef(tree, None)


def eventful_job(folder):
    """Two rounds with a breach, an override, a rejection, a fix by hand and two acceptances."""
    job = RoundsJob(folder, acceptances=2).start(client="claude", confinement="bubblewrap")
    job.call("Bash", "unknown", writes=(), programs=["pytest", "git"], subagent="explorer")
    job.call().call(writes=["setup.py"])
    job.close({"app.py": "2\n", "extra.py": "x\n"}, recorded=True, model="model-7", session="s-1")
    job.accept("bob", decision="rejected", reason="Too much")
    job.start("Address the review", ["change-outside-roots"], edits={"notes.md": "By hand\n"})
    origin = Origin("session.jsonl", 3, None)
    job.call("WebFetch", writes=(), origin=origin, blocked=True).call()
    job.job.record_import("session.jsonl", "codex", "0" * 64, 9, records_read=1, records_skipped=0)
    return job.close({"app.py": "3\n"}).accept("bob").accept("carol")
