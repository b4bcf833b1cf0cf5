"""A repository of squash-merged jobs and their evidence, for `generate.py --changes N`.

It has 1,000 files. Each job has 20 calls, changes one file, and adds two commits to the evidence
branch, as `push` and `review` do.
"""

import io
import random
import subprocess
from hashlib import sha256
from types import SimpleNamespace

import made_up
from made_up import SshSigner, new_signer, tree_body

from bundle_format.git_objects import FILE_MODE, object_id
from bundle_format.git_trees import FOLDER_MODE, Difference, Entry, change_id
from bundle_format.strict_json import encode
from bundle_format.values import to_base64url, to_time
from bundle_format.wire import open_receipts, open_v2
from bundle_format.wire.open_order import TreeRef
from bundle_format.writer import assemble, json_lines, piece, write_tar
from owp_verify.profiles.open.changes import change_part_name
from owp_verify.replay.checkpoints import next_head
from owp_verify.repository.evidence_branch import BRANCH, bundle_path, record_path

CALLS = 20
FOLDERS, FILES_IN_A_FOLDER = 20, 50
FIRST_SECOND, SECONDS_APART = 1_700_000_000, 3000
ROLES = {
    role: role for role in ("maintainer", "manager", "developer", "verifier", "sidecar", "acceptor")
}


class Files:
    """The working tree: `src/FOLDER/FILE`, and the trust file."""

    def __init__(self, trust):
        self.contents = {
            f"package_{folder}": {
                f"module_{n}.py": b"# %d %d\n" % (folder, n) for n in range(FILES_IN_A_FOLDER)
            }
            for folder in range(FOLDERS)
        }
        self._folder_ids = {
            folder: object_id("tree", self._folder(folder)) for folder in self.contents
        }
        owp = object_id("tree", tree_body(FILE_MODE, {"trust.toml": object_id("blob", trust)}))
        self._github = object_id("tree", tree_body(FOLDER_MODE, {"owp": owp}))

    def trees_to(self, folder):
        """The tree objects from the top down to one folder."""
        body = self._folder(folder)
        self._folder_ids[folder] = object_id("tree", body)
        src = tree_body(FOLDER_MODE, self._folder_ids)
        return [
            tree_body(FOLDER_MODE, {".github": self._github, "src": object_id("tree", src)}),
            src,
            body,
        ]

    def write(self, folder, name, content):
        """Replace one file, and return the id of the whole tree."""
        self.contents[folder][name] = content
        return object_id("tree", self.trees_to(folder)[0])

    def _folder(self, folder):
        ids = {name: object_id("blob", content) for name, content in self.contents[folder].items()}
        return tree_body(FILE_MODE, ids)


def commit(stream, branch, second, message, files, tree="", parent=None):
    """Write a commit for `git fast-import`. Returns its id, given its tree and parent."""
    who = f"Benchmark <benchmark@example.invalid> {second} +0000"
    header = f"author {who}\ncommitter {who}\n"
    stream.write(f"commit refs/heads/{branch}\n{header}data {len(message)}\n{message}\n".encode())
    for path, content in files.items():
        stream.write(b"M 100644 inline %b\ndata %d\n%b\n" % (path.encode(), len(content), content))
    parents = f"parent {parent}\n" if parent else ""
    return object_id("commit", f"tree {tree}\n{parents}{header}\n{message}".encode())


def receipts(order, keys, path, candidate, proof, chance):
    at, grant = order.issued_at, made_up.developer_grant(order, keys["manager"])
    yield open_v2.Started, {"confinement": "bubblewrap", "client": "claude-code"}
    yield open_v2.Delegated, {"grant": grant, "parents": [1]}
    for call in range(3, 3 + 2 * CALLS, 2):
        tool, digest = chance.choice(made_up.TOOLS), chance.randbytes(32).hex()
        paths = {"reads": [path] * (tool == "Read"), "writes": [path] * (tool == "Edit")}
        request = open_receipts.ObservedRequest(
            actor="developer", grant="developer", tool=tool, arguments=digest, **paths
        )
        yield open_v2.Called, {"request": request, "parents": [2]}
        yield (
            open_v2.Finished,
            {"call": call, "parents": [call], "status": "succeeded", "output": digest},
        )
    yield (
        open_v2.Checked,
        {"result": made_up.passing_result(order, keys["verifier"], candidate.tree, at)},
    )
    closing = {"candidate": candidate, "fork": order.fork, "change": sha256(proof).hexdigest()}
    yield open_v2.Closed, closing | {"recorded": True, "parents": [3 + 2 * CALLS]}


def job(people, base, candidate, trees, path, old, new, second, chance):
    """One job's bundle and its acceptance, each with its path on the evidence branch."""
    keys = {role: new_signer() for role in ROLES} | people
    at, proof = to_time(second), made_up.change_proof(trees, [old, new])
    order = made_up.work_order(keys, ROLES, base, at, objective=f"Change {path}", target="main")
    events = enumerate(receipts(order, keys, path, candidate, proof, chance), 1)
    lines = [encode(kind(sequence=n, occurred_at=at, **members)) for n, (kind, members) in events]
    head = bytes.fromhex(order.digest)
    for line in lines:
        head = next_head(head, line)
    link = {"previous": order.digest, "head": head.hex(), "sequence": len(lines)}
    checkpoint = open_v2.Checkpoint(
        **keys["sidecar"].unsigned, work_order_digest=order.digest, **link
    )
    pieces = [
        piece("change", change_part_name(sha256(proof).hexdigest()), proof),
        piece("work-order", "work-order.json", encode(order)),
        piece(
            "receipts",
            "receipts/000001.jsonl",
            json_lines([*lines, keys["sidecar"].sign(checkpoint)]),
        ),
        piece("file", f"base/{path}", old),
        piece("file", f"candidate/{path}", new),
    ]
    write_tar(assemble(open_v2.PROFILE, pieces), (tar := io.BytesIO()).write)
    differences = [
        Difference(path, *(Entry(FILE_MODE, object_id("blob", one)) for one in (old, new)))
    ]
    change = SimpleNamespace(id=change_id(differences), differences=differences, steps=[])
    target = open_v2.Target("main", base.commit)
    decision = made_up.acceptance(
        order, people["acceptor"], (len(lines), head.hex()), candidate, change.id, at, target
    )
    yield bundle_path(change, order, tar.getvalue()), tar.getvalue()
    yield record_path(change, decision, is_objection=False), decision


def write_history(stream, changes, is_busy):
    """With `is_busy`, all work is on one file, and a direct push to it overtakes every job."""
    chance = random.Random(0)
    people = {"maintainer": new_signer(SshSigner), "acceptor": new_signer(SshSigner)}
    trust = '[policy]\nchecks = ["pytest"]\n'
    for name, signer in zip(("author", "reviewer"), people.values(), strict=True):
        trust += f'\n[[people]]\nname = "{name}"\nkeys = ["{to_base64url(signer.public_key)}"]\n'
    files = Files(trust.encode())
    if is_busy:
        files.write("package_0", "module_0.py", b"".join(b"line_%d\n" % n for n in range(100)))
    everything = {
        f"src/{folder}/{name}": content
        for folder, inside in files.contents.items()
        for name, content in inside.items()
    }
    tree = object_id("tree", files.trees_to("package_0")[0])
    everything[".github/owp/trust.toml"] = trust.encode()
    tip = commit(stream, "main", FIRST_SECOND, "Start\n", everything, tree)
    stream.write(b"reset refs/tags/start\nfrom refs/heads/main\n\n")
    for number in range(1, changes + 1):
        second, folder = FIRST_SECOND + number * SECONDS_APART, chance.choice(list(files.contents))
        name = chance.choice(list(inside := files.contents[folder]))
        line = b"value_%d = %d\n" % (number, chance.randrange(1000))
        if is_busy:
            folder, name, inside = "package_0", "module_0.py", files.contents["package_0"]
        path, old, before = f"src/{folder}/{name}", inside[name], files.trees_to(folder)
        inside[name] = new = b"".join([*old.splitlines(True)[:-1], line]) if is_busy else old + line
        after, base = files.trees_to(folder), TreeRef(tree, tip)
        tree, trees = (
            object_id("tree", after[0]),
            [body for pair in zip(before, after, strict=True) for body in pair],
        )
        for stored, content in job(
            people, base, TreeRef(tree, None), trees, path, old, new, second, chance
        ):
            commit(stream, BRANCH, second, "Add evidence\n", {stored: content})
        if is_busy:
            pushed, new = (b"# %d\n" % number + text.partition(b"\n")[2] for text in (old, new))
            pushed_tree = files.write(folder, name, pushed)
            tip = commit(stream, "main", second + 30, "Push\n", {path: pushed}, pushed_tree, tip)
            tree = files.write(folder, name, new)
        tip = commit(stream, "main", second + 60, f"Change {path}\n", {path: new}, tree, tip)


def generate_repository(out, changes, is_busy=False):
    repo = out / "repo"
    subprocess.run(["git", "init", "-q", "--object-format=sha1", "-b", "main", repo], check=True)
    with subprocess.Popen(
        ["git", "-C", repo, "fast-import", "--quiet"], stdin=subprocess.PIPE
    ) as git:
        write_history(git.stdin, changes, is_busy)
    if git.returncode:
        raise SystemExit("git fast-import failed")
    subprocess.run(["git", "-C", repo, "checkout", "-q", "main"], check=True)
