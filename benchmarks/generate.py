"""Write an accepted open-profile job of any size: OUT/bundle.owp.tar and OUT/trust.toml.

The work is made up, the keys are thrown away, and the check is never run. Each call is signed
by one of three agents. One in fifty is denied; the others are recorded as the Claude Code hook
records them, with the document that a read gives and with their outcome.
"""

import argparse
import os
import random
import tempfile
import time
from hashlib import sha256
from pathlib import Path

from bundle_format.git_objects import FILE_MODE, object_id
from bundle_format.signatures.signing import Signer
from bundle_format.strict_json import encode
from bundle_format.values import to_base64url, to_time
from bundle_format.wire import open_order, open_receipts
from bundle_format.writer import write_tar
from owp_verify.producer.job import Contents, Job

AGENTS = ["agent-1", "agent-2", "agent-3"]
ROLES = {name: name for name in ("maintainer", "manager", "verifier", "sidecar", "acceptor")}
ROLES.update(dict.fromkeys(AGENTS, "developer"))
COMMAND = ["python", "-m", "pytest"]
BASE, CANDIDATE = b"answer = 41\n", b"answer = 42\n"
FEWEST_RECEIPTS = 8
EVIDENCE_FILE_BYTES = 64 << 20
BATCH = 5000


def tree_of(content):
    digest, blob = sha256(content).hexdigest(), object_id("blob", content)
    entry = open_order.TreeEntry(
        path="src/app.py", mode=FILE_MODE, size=len(content), sha256=digest, object_id=blob
    )
    manifest = encode(open_order.TreeManifest(object_format="sha1", files=[entry]))
    return manifest, open_order.TreeRef(tree=sha256(manifest).hexdigest(), commit=None)


def start_job(folder, keys, calls):
    base, now = tree_of(BASE), int(time.time())
    order = open_order.WorkOrder(
        **keys["maintainer"].unsigned,
        protocol_version="1",
        nonce=os.urandom(16).hex(),
        objective="A made-up job for benchmarks.",
        repository=None,
        base=base[1],
        issued_at=to_time(now),
        deadline=to_time(now + 86400),
        parties=[
            open_order.PartyKey(
                role=role, name=name, public_key=to_base64url(keys[name].public_key)
            )
            for name, role in ROLES.items()
        ],
        tools=["Read", "Edit", "Bash", "mcp__*"],
        read_roots=["."],
        write_roots=["src"],
        quotas=[
            open_order.Quota(name="calls", limit=3 * calls, tools=["*"]),
            open_order.Quota(name="edits", limit=3 * calls, tools=["Edit"]),
        ],
        approval_tools=[],
        checks=[open_order.Check(name="tests", command=COMMAND, verifiers=1, control=None)],
        documents=[],
        slots=[],
        level="signed",
        record_content=False,
    )
    keys["maintainer"].sign(order)
    job = Job.start(folder, order, base[0], keys["sidecar"])
    # The third agent has its grant from the first.
    for issuer, parent, holder, share in [
        ("manager", "root", "agent-1", 2),
        ("manager", "root", "agent-2", 1),
        ("agent-1", "agent-1", "agent-3", 1),
    ]:
        quotas = {"calls": share * calls, "edits": share * calls}
        job.delegate(keys[issuer], holder, parent=parent, quotas=quotas)
    return job


def new_keys():
    return {name: Signer(os.urandom(32)) for name in ROLES}


def random_chunks(size, chance):
    for start in range(0, size, 1 << 20):
        yield chance.randbytes(min(1 << 20, size - start))


def record_calls(job, keys, last, evidence_bytes):
    """Record calls and outcomes up to the receipt numbered `last`."""
    chance = random.Random(0)
    sizes = [
        min(EVIDENCE_FILE_BYTES, evidence_bytes - start)
        for start in range(0, evidence_bytes, EVIDENCE_FILE_BYTES)
    ]
    evidence = {f"output-{n}.bin": random_chunks(size, chance) for n, size in enumerate(sizes)}
    sequence, calls = 1 + len(AGENTS), 0
    while sequence < last:
        with job.batch():
            stop = min(last, sequence + BATCH)
            while sequence < stop:
                calls += 1
                name, path = chance.choice(AGENTS), f"src/module_{chance.randrange(500)}.py"
                agent = keys[name]
                if calls % 50 == 2 or sequence + 1 == last:
                    sequence = job.ask("Edit", path, writes=["setup.py"], agent=agent).sequence
                    continue
                tool = chance.choice(["Read", "Read", "Edit", "Bash", "mcp__docs__search"])
                paths = {"Read": {"reads": [path]}, "Edit": {"writes": [path]}}.get(tool, {})
                call = job.ask(tool, b"%d" % calls, agent=agent, **paths)
                if tool == "Read" and call.sequence + 1 < last:
                    job.record_read(path, BASE, path=path, grant=name, call=call.sequence)
                sequence = job.record_outcome(
                    call.sequence, output=b"ok", evidence=evidence
                ).sequence
                evidence = None


def finish(job, keys):
    manifest, candidate = tree_of(CANDIDATE)
    result = open_receipts.CheckResult(
        **keys["verifier"].unsigned,
        work_order_digest=job.order.digest,
        check="tests",
        command=COMMAND,
        tree=candidate.tree,
        control=False,
        exit_code=0,
        evidence=[],
        nonce=os.urandom(16).hex(),
        finished_at=to_time(int(time.time())),
    )
    keys["verifier"].sign(result)
    job.record_check(result)
    parts = [
        Contents("tree", "candidate.tree.json", manifest),
        Contents("file", "base/src/app.py", BASE),
        Contents("file", "candidate/src/app.py", CANDIDATE),
    ]
    job.record_close(candidate, parts)
    closing = job.state.closing
    decision = open_receipts.Decision(
        **keys["acceptor"].unsigned,
        work_order_digest=job.order.digest,
        decision="accepted",
        receipts=closing.sequence,
        head=closing.digest,
        candidate=candidate,
        reason="",
        decided_at=closing.occurred_at,
    )
    job.add_part(Contents("decision", "decision.json", keys["acceptor"].sign(decision)))


def generate(out, receipts, evidence_bytes=0):
    out.mkdir(parents=True, exist_ok=True)
    keys = new_keys()
    with tempfile.TemporaryDirectory(dir=out) as folder, start_job(folder, keys, receipts) as job:
        record_calls(job, keys, receipts - 2, evidence_bytes)
        finish(job, keys)
        with open(out / "bundle.owp.tar", "wb") as file:
            write_tar(job.bundle(), file.write)
    maintainer = to_base64url(keys["maintainer"].public_key)
    (out / "trust.toml").write_text(f'[[keys]]\nrole = "maintainer"\nkey = "{maintainer}"\n')


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--receipts", type=int, required=True, metavar="N")
    parser.add_argument("--evidence-bytes", type=int, default=0, metavar="B")
    parser.add_argument("out", type=Path, metavar="OUT")
    options = parser.parse_args()
    if options.receipts < FEWEST_RECEIPTS or options.evidence_bytes < 0:
        parser.error(f"a job has at least {FEWEST_RECEIPTS} receipts, and no less than no evidence")
    generate(options.out, options.receipts, options.evidence_bytes)
