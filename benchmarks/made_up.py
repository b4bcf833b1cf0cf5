"""The signed records of a made-up job of version 2. No work is done, and no check is run."""

import os
from hashlib import sha256, sha512

from bundle_format.change_proofs import pack_trees
from bundle_format.git_objects import object_id
from bundle_format.signatures.signing import Draft, Signer
from bundle_format.signatures.ssh import ED25519, ssh_strings, to_ssh_encoding
from bundle_format.strict_json import encode
from bundle_format.values import to_base64url, to_seconds, to_time
from bundle_format.wire import open_order, open_receipts, open_v2

COMMAND = ["sh", "-c", "pytest"]
TOOLS = ["Read", "Read", "Edit", "Bash", "mcp__docs__search"]


class SshSigner(Signer):
    """Signs as `ssh-keygen -Y sign` does, without starting it thousands of times."""

    def __init__(self, seed):
        super().__init__(seed)
        self.unsigned["signature_alg"] = "sshsig"

    def sign(self, record):
        draft = Draft.of(record)
        fields = ssh_strings(record.domain().encode(), b"", b"sha512")
        signed = b"SSHSIG" + fields + ssh_strings(sha512(draft.signed_bytes).digest())
        inner = ssh_strings(ED25519, self.signature(signed))
        key = ssh_strings(to_ssh_encoding(self.public_key))
        blob = b"SSHSIG\0\0\0\1" + key + fields + ssh_strings(inner)
        record.signature = to_base64url(blob)
        return draft.line(blob)


def new_signer(kind=Signer):
    return kind(os.urandom(32))


def work_order(keys, roles, base, at, **members):
    """A signed first order. `keys` and `roles` are by the party's name."""
    terms = {
        "objective": "A made-up job for benchmarks.",
        "tools": ["Read", "Edit", "Bash", "mcp__*"],
        "write_roots": ["src"],
        "quotas": [],
        "level": "observed",
        "target": None,
        "branch": None,
    }
    order = open_v2.WorkOrder(
        **keys["maintainer"].unsigned,
        **terms | members,
        protocol_version="2",
        nonce=os.urandom(16).hex(),
        repository=None,
        base=base,
        fork=base,
        previous=None,
        issued_at=at,
        deadline=to_time(to_seconds(at) + 86400),
        parties=[
            open_v2.PartyKey(role=role, name=name, public_key=to_base64url(keys[name].public_key))
            for name, role in roles.items()
        ],
        acceptances=1,
        read_roots=["."],
        approval_tools=[],
        checks=[open_order.Check(name="tests", command=COMMAND, verifiers=1, control=None)],
        documents=[],
        slots=[],
        record_content=False,
    )
    keys["maintainer"].sign(order)
    return order


def developer_grant(order, manager):
    """A signed grant of all that the order allows."""
    grant = open_receipts.Grant(
        **manager.unsigned,
        work_order_digest=order.digest,
        id="developer",
        parent="root",
        holder="developer",
        tools=order.tools,
        read_roots=["."],
        write_roots=order.write_roots,
        quotas={},
        may_delegate=True,
        issued_at=order.issued_at,
        expires_at=order.deadline,
    )
    manager.sign(grant)
    return grant


def passing_result(order, verifier, tree, at):
    result = open_v2.CheckResult(
        **verifier.unsigned,
        work_order_digest=order.digest,
        public_key=to_base64url(verifier.public_key),
        check="tests",
        command=COMMAND,
        tree=tree,
        control=False,
        exit_code=0,
        evidence=[],
        nonce=os.urandom(16).hex(),
        finished_at=at,
        confinement="bubblewrap",
        used_ignored_files=False,
        supersedes=[],
    )
    verifier.sign(result)
    return result


def change_proof(tree_bodies, contents):
    listed = {
        object_id("blob", content): open_v2.Content(sha256(content).hexdigest(), len(content))
        for content in contents
    }
    return encode(open_v2.ChangeProof(trees=pack_trees(tree_bodies), contents=listed, steps=[]))


def acceptance(order, acceptor, head, candidate, change, at, target=None):
    """`head` is the number of receipts, and the digest that stands for them."""
    decision = open_v2.Decision(
        **acceptor.unsigned,
        work_order_digest=order.digest,
        public_key=to_base64url(acceptor.public_key),
        decision="accepted",
        receipts=head[0],
        head=head[1],
        candidate=candidate,
        change=change,
        target=target,
        supersedes=[],
        reason="",
        decided_at=at,
    )
    return acceptor.sign(decision)


def tree_body(mode, ids_by_name):
    """A git tree whose entries all have one mode."""
    end = "/" if mode == "40000" else ""
    rows = sorted(ids_by_name.items(), key=lambda row: row[0] + end)
    return b"".join(f"{mode} {name}\0".encode() + bytes.fromhex(id_) for name, id_ in rows)
