"""A long history at each level, beside the fastest peer. The peer signs each receipt; we do not."""

import argparse
import json
import os
import tempfile
from pathlib import Path

from generate import generate
from mcp_receipt_governed import receipt as peer
from measure import command, process_cost, seconds_of, show

PEER_RECEIPTS = 20_000
ROUNDS = 3
GOALS = {"observed": 5, "signed": 3}
MOST_MEGABYTES = 100


def write_peer_chain(path):
    seed, parent = os.urandom(32).hex(), None
    with path.open("w") as file:
        for number in range(PEER_RECEIPTS):
            link = peer.GovernanceReceipt(
                tool_name="Read",
                agent_did="did:example:agent",
                cedar_policy_id="policy",
                cedar_decision="allow",
                args_hash=peer.hash_tool_args({"number": number}),
                parent_receipt_hash=parent,
            )
            parent = peer.sign_receipt(link, seed).payload_hash()
            print(json.dumps(vars(link)), file=file)
    return link.signer_public_key


def verify_peer_chain(path, key):
    chain = [peer.GovernanceReceipt(**json.loads(line)) for line in path.open()]
    assert peer.verify_receipt_chain(chain, trusted_keys=[key]) == []


def main(receipts, level):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        generate(folder, receipts, level=level)
        key, bundle = write_peer_chain(folder / "peer.jsonl"), folder / "bundle.owp.tar"
        verify = (command("owp-verify"), bundle, "--trust", folder / "trust.toml")
        ours = min(process_cost(*verify) for _ in range(ROUNDS))
        theirs = min(
            seconds_of(verify_peer_chain, folder / "peer.jsonl", key) for _ in range(ROUNDS)
        )
    each, peer_each = ours.seconds / receipts * 1e6, theirs / PEER_RECEIPTS * 1e6
    work, ratio = f"{receipts:,} receipts, {level}", peer_each / each
    figure = f"{each:.1f} us each as a whole process, the peer {peer_each:.1f} us: {ratio:.2f}x"
    show(work, figure, f"{GOALS[level]}x", ratio >= GOALS[level])
    show(work, f"{ours.megabytes:.0f} MB", f"{MOST_MEGABYTES} MB", ours.megabytes <= MOST_MEGABYTES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--receipts", type=int, nargs="+", default=[100_000, 1_000_000])
    for count in parser.parse_args().receipts:
        for each_level in GOALS:
            main(count, each_level)
