"""Checking that a Readproof Statement agrees with itself. SPEC 9."""

from collections.abc import Sequence
from hashlib import sha256

from bundle_format.errors import shortened
from bundle_format.wire import readproof as wire
from owp_verify.replay.context import Context

_NO_BYTES = sha256(b"").hexdigest()


def check_statement(statement: wire.Statement, context: Context) -> None:
    """Check the Merkle root, the entries' order and contents, and the replay section."""
    predicate = statement.predicate
    _check_root(statement, context)
    for index, entry in enumerate(predicate.entries):
        if entry.position != index:
            context.findings.add(
                "readproof-order-wrong", f"entry {index}", f"has the position {entry.position}"
            )
            break
    _check_contents(predicate.entries, context)
    _check_replay(predicate.entries, predicate.replay, context)


def merkle_root(entries: Sequence[wire.Entry]) -> str:
    """Return the Merkle root of the entries, as Readproof computes it.

    An odd node is paired with itself. So repeating the last entry can keep the root, and only the
    check of the positions catches that.
    """
    level = [
        sha256(b"%b\0%b\0%b" % (e.position.to_bytes(4), e.uri.encode(), e.content_hash.encode()))
        for e in entries
    ]
    while len(level) > 1:
        pairs = zip(level[::2], [*level[1::2], level[-1]], strict=False)
        level = [sha256(left.digest() + right.digest()) for left, right in pairs]
    return level[0].hexdigest() if level else _NO_BYTES


def _check_root(statement: wire.Statement, context: Context) -> None:
    predicate, merkle = statement.predicate, statement.predicate.merkle
    if [subject.name for subject in statement.subject] != [predicate.manifest_id]:
        context.findings.add(
            "readproof-malformed", "subject", "is not the one manifest of the predicate"
        )
    if (merkle.algorithm, merkle.leaf) != ("sha256", wire.LEAF_FORMULA):
        context.findings.add(
            "version-unsupported", "merkle", "names another algorithm or leaf formula"
        )
    root = merkle_root(predicate.entries)
    if {merkle.root, *(subject.digest.sha256 for subject in statement.subject)} != {root}:
        problem = f"its entries give the Merkle root {root}, and it states another"
        context.findings.add("readproof-root-wrong", "statement", problem)


def _check_contents(entries: Sequence[wire.Entry], context: Context) -> None:
    sizes = {f"sha256:{_NO_BYTES}": 0}
    for index, entry in enumerate(entries):
        if problem := _content_fault(entry, sizes.setdefault(entry.content_hash, entry.size)):
            context.findings.add(
                "readproof-content-wrong",
                f"entry {index}",
                f"{shortened(entry.uri, 1000)} {problem}",
            )
    if absent := sum(1 for entry in entries if entry.size and not entry.content_b64):
        context.findings.note(
            f"What {absent} of its {len(entries)} documents say: they are not embedded."
        )


def _content_fault(entry: wire.Entry, usual_size: int) -> str | None:
    try:
        content = entry.content()
    except ValueError:
        return "has content that is not base64"
    if content is not None and f"sha256:{sha256(content).hexdigest()}" != entry.content_hash:
        return "has content with another digest than the entry states"
    if content is not None and len(content) != entry.size:
        return f"has {len(content)} bytes, and the entry states {entry.size}"
    if entry.size != usual_size:
        return f"is said to have {entry.size} bytes, and the same content to have {usual_size}"
    return None


def _check_replay(entries: Sequence[wire.Entry], replay: wire.Replay, context: Context) -> None:
    """Check the exporter's account of reading each document back from its store."""
    stated = {entry.position: entry.content_hash for entry in entries}
    replayed = [(one.position, one.expected_hash) for one in replay.entries]
    if replay.error:
        agrees = not replay.all_match and stated.items() >= set(replayed)
    else:
        agrees = replayed == sorted(stated.items())
        agrees &= replay.all_match == all(one.match for one in replay.entries)
    if not agrees or any(r.match != (r.expected_hash == r.actual_hash) for r in replay.entries):
        context.findings.add(
            "readproof-replay-wrong", "replay", "contradicts the entries or itself"
        )
    elif not replay.all_match:
        failed = [one.position for one in replay.entries if not one.match]
        cause = shortened(replay.error, 200) or f"it gave other bytes for entry {failed[0]}"
        context.findings.add(
            "readproof-not-replayed", "replay", f"the store failed at the export: {cause}"
        )
