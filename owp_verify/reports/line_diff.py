"""A unified diff whose cost is bounded, whatever the files hold."""

from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from io import StringIO

_NO_NEWLINE = "\\ No newline at end of file"


class Differ(SequenceMatcher[str]):
    """Makes diffs within a shared budget of `steps`, since difflib can take quadratic time.

    Once the budget is spent, only common starts and ends are matched. The diff is then longer
    than it could be, but still correct.
    """

    def __init__(self, steps: int) -> None:
        super().__init__()
        self._steps_left = steps

    def unified(self, before: str, after: str) -> Iterator[str]:
        """Yield the hunks of a unified diff line by line, without file headers."""
        old, new = (StringIO(content, newline="\n").readlines() for content in (before, after))
        self._old, self._new, self._repeats = old, new, Counter(new)
        self.set_seqs(old, new)
        for hunk in self.get_grouped_opcodes():
            first, last = hunk[0], hunk[-1]
            yield f"@@ -{_span(first[1], last[2])} +{_span(first[3], last[4])} @@"
            for operation, old_from, old_to, new_from, new_to in hunk:
                yield from _marked(" " if operation == "equal" else "-", old[old_from:old_to])
                if operation != "equal":
                    yield from _marked("+", new[new_from:new_to])

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        """Use difflib's search while the budget lasts, and then match only the ends."""
        if self._steps_left > 0:
            popular = self.bpopular  # type: ignore[attr-defined]
            lines = self._old[alo:ahi]
            self._steps_left -= sum(1 + self._repeats[x] * (x not in popular) for x in lines)
        if self._steps_left > 0:
            return super().find_longest_match(alo, ahi, blo, bhi)
        old, new = self._old[alo:ahi], self._new[blo:bhi]
        if size := _common(old, new):
            return Match(alo, blo, size)
        size = _common(old[::-1], new[::-1])
        return Match(alo + len(old) - size, blo + len(new) - size, size)


def _common(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line.removesuffix("\n")
        if not line.endswith("\n"):
            yield _NO_NEWLINE
