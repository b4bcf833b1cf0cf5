"""The tree objects of a change proof, each stored as its difference from a similar one."""

from collections import Counter
from collections.abc import Iterable

from bundle_format.git_objects import object_id
from bundle_format.git_trees import InvalidTree
from bundle_format.limits import Limits
from bundle_format.wire.open_v2 import TreeObject

_LOOK_BACK = 8  # a folder's two versions are read one after the other, so they lie close


def unpack_trees(
    packed: Iterable[TreeObject],
    object_format: str,
    limits: Limits,
    spent: Counter[str] | None = None,
) -> dict[str, bytes]:
    """The tree bodies by their git ids. Adds their size to `spent`. Raises InvalidTree."""
    bodies: list[bytes] = []
    spent = Counter() if spent is None else spent
    for tree in packed:
        if tree.source is not None and tree.source >= len(bodies):
            raise InvalidTree("a tree is made from one that does not come before it")
        source = b"" if tree.source is None else bodies[tree.source]
        if tree.start_bytes + tree.end_bytes > len(source):
            raise InvalidTree("a tree takes more bytes from another than that has")
        spent["part_bytes"] += tree.start_bytes + len(tree.middle) + tree.end_bytes
        limits.enforce("part_bytes", spent["part_bytes"], "the trees of a change proof")
        bodies.append(
            source[: tree.start_bytes] + tree.middle + source[len(source) - tree.end_bytes :]
        )
    return {object_id("tree", body, object_format): body for body in bodies}


def pack_trees(bodies: Iterable[bytes]) -> list[TreeObject]:
    """The shortest form of each body, given those just before it."""
    earlier: list[bytes] = []
    packed = []
    for body in bodies:
        recent = range(max(len(earlier) - _LOOK_BACK, 0), len(earlier))
        forms = [TreeObject(None, 0, body, 0), *(_delta(n, earlier[n], body) for n in recent)]
        packed.append(min(forms, key=lambda form: len(form.middle)))
        earlier.append(body)
    return packed


def _delta(position: int, source: bytes, body: bytes) -> TreeObject:
    start = _common_start(source, body)
    end = _common_start(source[start:][::-1], body[start:][::-1])
    return TreeObject(position, start, body[start : len(body) - end], end)


def _common_start(one: bytes, other: bytes) -> int:
    """How many bytes are equal at the start of both."""
    size = min(len(one), len(other))
    return (
        size - ((int.from_bytes(one[:size]) ^ int.from_bytes(other[:size])).bit_length() + 7) // 8
    )
