"""A long open-profile history, beside its signatures alone and beside the fastest peer."""

import argparse
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from generate import generate
from mcp_receipt_governed import receipt as peer
from measure import command, process_cost, seconds_of, show

from bundle_format.signatures.signing import verify_signature
from bundle_format.strict_json import encode
from owp_verify.profiles.open.consistency import claim_in
from owp_verify.profiles.open.order import read_order
from owp_verify.profiles.open.rules import RECEIPT
from owp_verify.replay.context import Context
from owp_verify.replay.records import lines_of, signature_check
from owp_verify.sources import open_bundle

PEER_RECEIPTS = 20_000
ROUNDS = 3


def check_all(checks):
    assert all(verify_signature(check.signature_and_message, check.public_key) for check in checks)


def signatures_alone(path):
    """Seconds that libsodium needs on all cores, with every message prepared beforehand."""
    seconds, cores = 0, os.cpu_count()
    with open_bundle(path) as bundle, ThreadPoolExecutor(cores) as pool:
        keys, parts = read_order(bundle, Context()).keys, bundle.parts("receipts")
        for start in range(0, len(parts), 20):
            checks = []
            for line in lines_of(b"".join(map(bundle.read, parts[start : start + 20]))):
                receipt = RECEIPT.decode(line)
                checks.append(signature_check(receipt, line, keys))
                if claim := claim_in(receipt):
                    checks.append(signature_check(claim[0], encode(claim[0]), keys))
            shares = [checks[core::cores] for core in range(cores)]
            seconds += seconds_of(lambda shares: list(pool.map(check_all, shares)), shares)
    return seconds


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


def main(receipts):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        generate(folder, receipts)
        key, bundle = write_peer_chain(folder / "peer.jsonl"), folder / "bundle.owp.tar"
        verify = (command("owp-verify"), bundle, "--trust", folder / "trust.toml")
        ours = min(process_cost(*verify) for _ in range(ROUNDS))
        theirs = min(
            seconds_of(verify_peer_chain, folder / "peer.jsonl", key) for _ in range(ROUNDS)
        )
        floor = signatures_alone(bundle)
    each, peer_each = ours.seconds / receipts * 1e6, theirs / PEER_RECEIPTS * 1e6
    work, memory = f"{receipts:,} receipts", 150 if receipts <= 100_000 else 400
    ratio = peer_each / each
    figure = f"{each:.1f} us each as a whole process, the peer {peer_each:.1f} us: {ratio:.2f}x"
    show(work, figure, "2x", ratio >= 2)
    ratio = ours.seconds / floor
    figure = f"{ours.seconds:.2f} s, signatures alone {floor:.2f} s: {ratio:.2f}x"
    show(work, figure, "at most 1.5x", ratio <= 1.5)
    show(work, f"{ours.megabytes:.0f} MB", f"{memory} MB", ours.megabytes <= memory)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--receipts", type=int, nargs="+", default=[100_000, 1_000_000])
    for count in parser.parse_args().receipts:
        main(count)
