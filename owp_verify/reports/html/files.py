"""The changed files and the evidence on the HTML page.

Content is looked up by a signed digest and never by name, so unsigned content is never shown.
"""

from collections.abc import Iterable, Iterator

from owp_verify.credentials import mask
from owp_verify.replay.candidate import Listed
from owp_verify.reports.html.markup import Content, Html, joined, note, table, tag, text
from owp_verify.reports.html.observation import MOST_EVIDENCE, Cited, Observation
from owp_verify.reports.html.timeline import Timelines
from owp_verify.reports.line_diff import Differ
from owp_verify.reports.wording import MASKED, counted

_ORDINARY_FILE = "100644"  # git's mode
_MOST_FILES = 300
_MOST_LINES = 1000  # of one diff
_PREVIEW_LINES = 40
_DIFF_STEPS = 3_000_000
_LINE_KINDS = {"+": "ins", "-": "del", "@": "span.hunk"}
_EXTRACT = [tag("code", "owp-bundle extract"), " writes out the files."]
_LEFT_OUT = ["Left out to keep this page small. ", _EXTRACT]
_NOT_HELD = "The bundle does not hold the content that was signed."


class Files:
    """Draws diffs and evidence. Together they may take `room` bytes of the page."""

    def __init__(self, seen: Observation, timeline: Timelines, room: int) -> None:
        self._seen, self._timeline = seen, timeline
        self._room = room  # bytes of the page that content may still take
        self._differ = Differ(_DIFF_STEPS)

    def changes(self) -> Iterator[Content]:
        """The diff of each changed file, or the patches of an OpenWorkProof 0.1 history."""
        delivery = self._seen.delivery
        patches = [file for file in self._seen.evidence if file.is_patch]
        if delivery is None:
            yield note("The history is unfinished or incomplete, so it names no candidate.")
        elif delivery.files is None and not delivery.changed_paths:
            yield note("The bundle does not say which files changed.")
        elif not delivery.changed_paths:
            yield note("The candidate changes no file.")
        else:
            paths, base, files = delivery.changed_paths, delivery.base_files, delivery.files
            if base is None or files is None:
                yield tag("ul", [tag("li", tag("code", text(p, 300))) for p in paths[:_MOST_FILES]])
            else:
                yield (self._change(p, base.get(p), files.get(p)) for p in paths[:_MOST_FILES])
            if (more := len(paths) - _MOST_FILES) > 0:
                yield note(f"And {counted(more, 'more file')}; --format json lists them all.")
        for patch in reversed(patches):
            yield self._patch(patch, is_latest=patch is patches[-1])

    def evidence(self) -> Iterator[Content]:
        """A table of the files that receipts cite, with a preview of small text files."""
        logs = self._seen.result_logs
        cited = self._seen.evidence + logs
        if not cited:
            yield note("No replayed receipt cites evidence.")
            return
        # Keep both ends of the list, since the checks' output comes last.
        shown = cited[: MOST_EVIDENCE // 2] + cited[MOST_EVIDENCE // 2 :][-MOST_EVIDENCE // 2 :]
        rows = [self._evidence_row(file) for file in reversed(shown)][::-1]
        yield table("evidence", ["Receipt", "Name", "Bytes", "SHA-256", "In the bundle"], rows)
        if more := self._seen.evidence_count + len(logs) - len(shown):
            yield note(f"And {counted(more, 'more file')}. ", _EXTRACT)

    def _change(self, path: str, old: Listed | None, new: Listed | None) -> Html:
        if old and new:
            how = "modified" if old.mode == new.mode else f"mode {old.mode} → {new.mode}"
        elif new:
            how = "added" if new.mode == _ORDINARY_FILE else f"added, mode {new.mode}"
        else:
            how = "deleted"
        before, after = (self._content(file) for file in (old, new))
        if old and new and old.sha256 == new.sha256:
            body = None
        elif before is None or after is None:
            held = all(self._seen.is_held(file.sha256) for file in (old, new) if file)
            body = note(["Too large to show. ", _EXTRACT] if held else _NOT_HELD)
        elif b"\0" in before or b"\0" in after:
            body = note(f"Binary, {len(before):,} → {len(after):,} bytes.")
        else:
            body = self._diff(before, after)
        return tag("div.file", tag("h3", tag("code", text(path, 300)), tag("small", how)), body)

    def _diff(self, before: bytes, after: bytes) -> Html:
        if self._room <= 0:
            return note(_LEFT_OUT)
        old, new = mask(before), mask(after)
        lines = self._differ.unified(_decoded(old), _decoded(new))
        listing = self._listing(lines, _MOST_LINES, is_diff=True)
        return joined([listing, None if (old, new) == (before, after) else note(MASKED)])

    def _patch(self, patch: Cited, *, is_latest: bool) -> Html:
        content = self._seen.contents.get(patch.sha256)
        title = [
            "The patch of ",
            self._timeline.link(patch.round, patch.receipt, f"receipt {patch.receipt}"),
        ]
        if content is None:
            body = note(_NOT_HELD)
        else:
            body = self._listing(_lines_of(content), _MOST_LINES, is_diff=True)
        earlier = None if is_latest else tag("small", "a later patch took its place")
        return tag("div.file", tag("h3", title, earlier), body)

    def _evidence_row(self, file: Cited) -> Html:
        name, content = text(file.name, 300), self._seen.contents.get(file.sha256)
        if content and not file.is_patch and b"\0" not in content and self._room > 0:
            lines = _lines_of(content)
            cut = note("Its last lines:") if len(lines) > _PREVIEW_LINES else None
            preview = self._listing(lines[-_PREVIEW_LINES:], _PREVIEW_LINES, is_diff=False)
            name = tag("details", tag("summary", name), cut, preview)
        return tag(
            "tr",
            tag(
                "td", self._timeline.link(file.round, file.receipt) if file.receipt else "a result"
            ),
            tag("td", name),
            tag("td", f"{file.size:,}"),
            tag("td", tag("code", file.sha256[:16], title=file.sha256)),
            tag("td", self._presence(file)),
        )

    def _presence(self, file: Cited) -> Content:
        held = self._seen.is_held(file.sha256)
        return "yes" if held else tag("b", "no" if held is None else "altered")

    def _content(self, file: Listed | None) -> bytes | None:
        return self._seen.contents.get(file.sha256) if file else b""

    def _listing(self, lines: Iterable[str], most: int, *, is_diff: bool) -> Html:
        if self._room <= 0:
            return note(_LEFT_OUT)
        shown: list[Html] = []
        for line in lines:
            if len(shown) == most or self._room <= 0:
                return tag("div", tag("pre", shown), note("The rest is left out. ", _EXTRACT))
            kind = _LINE_KINDS.get(line[:1], "span") if is_diff else "span"
            shown.append(tag(kind, text(line.replace("\t", "    "), 1000)))
            self._room -= len(shown[-1].encode())
        return tag("pre", shown)


def _decoded(content: bytes) -> str:
    return content.decode(errors="backslashreplace")


def _lines_of(content: bytes) -> list[str]:
    return _decoded(mask(content)).removesuffix("\n").split("\n")
