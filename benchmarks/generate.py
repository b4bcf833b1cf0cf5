"""Write made-up evidence of any size. Its keys are thrown away, and its check is never run.

With --receipts: one accepted job, as OUT/bundle.owp.tar and OUT/trust.toml. Three agents make the
calls, and sign them at the level `signed`. One in fifty is denied. The others are recorded as a
live hook records them, with the document that a read gives and with their outcome.

With --changes: the repository OUT/repo, with that many squash-merged jobs after the tag `start`.
"""

import argparse
import random
import tempfile
from hashlib import sha256
from pathlib import Path

import made_up
from generate_repository import generate_repository

from bundle_format.git_objects import FILE_MODE, object_id
from bundle_format.git_trees import FOLDER_MODE, Difference, Entry, change_id
from bundle_format.values import current_time, to_base64url
from bundle_format.wire.open_order import Quota, TreeRef
from bundle_format.writer import write_tar
from owp_verify.producer.job import Contents, Job
from owp_verify.profiles.open.changes import change_part_name

AGENTS = ["agent-1", "agent-2", "agent-3"]
ROLES = {name: name for name in ("maintainer", "manager", "verifier", "sidecar", "acceptor")}
ROLES.update(dict.fromkeys(AGENTS, "developer"))
BASE, CANDIDATE = b"answer = 41\n", b"answer = 42\n"
FEWEST_RECEIPTS = 8
EVIDENCE_FILE_BYTES = 64 << 20
BATCH = 5000


def trees_of(content):
    """The tree objects of a repository whose one file, src/app.py, has this content."""
    src = made_up.tree_body(FILE_MODE, {"app.py": object_id("blob", content)})
    return [made_up.tree_body(FOLDER_MODE, {"src": object_id("tree", src)}), src]


def ref_to(content):
    return TreeRef(object_id("tree", trees_of(content)[0]), None)


def start_job(folder, keys, calls, level="signed"):
    quotas = [
        Quota(name="calls", limit=3 * calls, tools=["*"]),
        Quota(name="edits", limit=3 * calls, tools=["Edit"]),
    ]
    order = made_up.work_order(
        keys, ROLES, ref_to(BASE), current_time(), quotas=quotas, level=level
    )
    job = Job.start(folder, order, None, keys["sidecar"])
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
    return {name: made_up.new_signer() for name in ROLES}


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
                agent = keys[name] if job.order.level == "signed" else None
                if calls % 50 == 2 or sequence + 1 == last:
                    sequence = job.ask(
                        "Edit", path, writes=["setup.py"], grant=name, agent=agent
                    ).sequence
                    continue
                tool = chance.choice(made_up.TOOLS)
                paths = {"Read": {"reads": [path]}, "Edit": {"writes": [path]}}.get(tool, {})
                call = job.ask(tool, b"%d" % calls, grant=name, agent=agent, **paths)
                if tool == "Read" and call.sequence + 1 < last:
                    job.record_read(path, BASE, path=path, grant=name, call=call.sequence)
                sequence = job.record_outcome(
                    call.sequence, output=b"ok", evidence=evidence
                ).sequence
                evidence = None


def finish(job, keys):
    candidate, now = ref_to(CANDIDATE), current_time()
    job.record_check(made_up.passing_result(job.order, keys["verifier"], candidate.tree, now))
    proof = made_up.change_proof(trees_of(BASE) + trees_of(CANDIDATE), [BASE, CANDIDATE])
    digest = sha256(proof).hexdigest()
    parts = [
        Contents("change", change_part_name(digest), proof),
        Contents("file", "base/src/app.py", BASE),
        Contents("file", "candidate/src/app.py", CANDIDATE),
    ]
    job.record_close(candidate, parts, fork=job.order.fork, change=digest, recorded=True)
    sides = (Entry(FILE_MODE, object_id("blob", content)) for content in (BASE, CANDIDATE))
    change = change_id([Difference("src/app.py", *sides)])
    decision = made_up.acceptance(job.order, keys["acceptor"], job.head, candidate, change, now)
    job.add_part(Contents("decision", "decision.json", decision))


def generate(out, receipts, evidence_bytes=0, level="signed"):
    out.mkdir(parents=True, exist_ok=True)
    keys = new_keys()
    with (
        tempfile.TemporaryDirectory(dir=out) as folder,
        start_job(folder, keys, receipts, level) as job,
    ):
        record_calls(job, keys, receipts - 2, evidence_bytes)
        finish(job, keys)
        with open(out / "bundle.owp.tar", "wb") as file:
            write_tar(job.bundle(), file.write)
    maintainer = to_base64url(keys["maintainer"].public_key)
    (out / "trust.toml").write_text(f'[[keys]]\nrole = "maintainer"\nkey = "{maintainer}"\n')


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    size = parser.add_mutually_exclusive_group(required=True)
    size.add_argument("--receipts", type=int, metavar="N")
    size.add_argument("--changes", type=int, metavar="N")
    parser.add_argument("--level", choices=["observed", "signed"], default="signed")
    parser.add_argument("--evidence-bytes", type=int, default=0, metavar="B")
    parser.add_argument("out", type=Path, metavar="OUT")
    options = parser.parse_args()
    if options.changes is not None:
        generate_repository(options.out, options.changes)
    elif options.receipts < FEWEST_RECEIPTS or options.evidence_bytes < 0:
        parser.error(f"a job has at least {FEWEST_RECEIPTS} receipts, and no less than no evidence")
    else:
        generate(options.out, options.receipts, options.evidence_bytes, options.level)
