"""Whether one version of a file lies on the way from a second to a third. SPEC 15.3."""

from collections import defaultdict
from collections.abc import Sequence

MOST_LINES = 20_000  # the comparison takes quadratic time


def lies_between(old: bytes, between: bytes, new: bytes) -> bool:
    """Whether a shortest line diff from `old` to `new` can pass through `between`.

    Then going on to `new` takes back nothing that `between` did. False for very long files.
    """
    first, second, third = (text.split(b"\n", MOST_LINES) for text in (old, between, new))
    if max(map(len, (first, second, third))) > MOST_LINES:
        return False
    return _distance(first, second) + _distance(second, third) == _distance(first, third)


def _distance(old: Sequence[bytes], new: Sequence[bytes]) -> int:
    """The fewest lines to remove and add. difflib and git's diff do not always find the fewest.

    This is the bit-parallel longest common subsequence: a row of its table is one integer.
    """
    places: defaultdict[bytes, int] = defaultdict(int)
    for number, line in enumerate(old):
        places[line] |= 1 << number
    row = every_line = (1 << len(old)) - 1
    for line in new:
        matched = row & places.get(line, 0)
        row = ((row + matched) | (row - matched)) & every_line
    common = len(old) - row.bit_count()
    return len(old) + len(new) - 2 * common
