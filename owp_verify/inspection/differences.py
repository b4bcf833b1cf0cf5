"""What differs between two runs: in the order, the documents read and the candidate."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from bundle_format import strict_json
from bundle_format.bundle import Bundle
from bundle_format.change_proofs import unpack_trees
from bundle_format.errors import FormatError
from bundle_format.git_objects import format_of
from bundle_format.git_trees import Entry as TreeEntry
from bundle_format.git_trees import Trees
from bundle_format.wire.open_v2 import ChangeProof
from bundle_format.wire.readproof import STATEMENT_ROLE
from owp_verify.credentials import mask_text
from owp_verify.credentials.masking import clipped
from owp_verify.inspection.embedded import embedded_documents
from owp_verify.inspection.entries import Entry
from owp_verify.profiles.open.trees import ListedTree
from owp_verify.replay.candidate import differing_paths
from owp_verify.reports.line_diff import Differ
from owp_verify.reports.wording import MASKED

_MOST_LISTED = 200
_LONGEST_TEXT_BYTES = 512 * 1024
_MOST_TEXT_LINES = 5_000
_DIFF_STEPS = 10_000_000
_OWN_TO_EACH_ORDER = {"digest", "signature", "nonce"}
_PATCH = "the last patch"

Versions = dict[str, dict[str, None]]  # for each name, the digests of its contents, in order


class Work:
    """Collects what one bundle's history read and delivered."""

    def __init__(self, bundle: Bundle) -> None:
        self.receipts = 0
        self.documents: Versions = {}
        self.commit: str | None = None
        self.files: Versions | None = None
        self.modes: dict[str, str] = {}
        self.before: Versions = {}  # the changed files and their modes, as they were at the fork
        self.modes_before: dict[str, str] = {}
        self.texts: dict[str, bytes] = {}  # by digest
        self._bundle = bundle
        self.tree: str | None = None
        self.fork: str | None = None  # set if `files` has only the changed ones
        self._change: str | None = None

    def note(self, entry: Entry) -> None:
        """Take in the next receipt."""
        self.receipts += 1
        if entry.denial:
            return
        if entry.document:
            self.documents.setdefault(entry.document.name, {})[entry.document.sha256] = None
        self.commit, self.tree = entry.commit or self.commit, entry.tree or self.tree
        if entry.change:
            self.fork, self._change = entry.fork, entry.change
        if entry.tool == "owp.apply_patch" and entry.event == "tool_call":
            for file in entry.evidence:
                if file.name.endswith(".diff"):
                    self.files = {_PATCH: {file.sha256: None}}

    def read_lists(self) -> None:
        """Read the candidate's list of files, or the documents that Readproof evidence lists."""
        bundle = self._bundle
        for part in [part for part in bundle.parts("tree") if part.sha256 == self.tree][:1]:
            with suppress(ValueError):
                listed = ListedTree(bundle.read(part) or b"").entries
                self.files = {path: {file.sha256: None} for path, file in listed.items()}
                self.modes = {path: file.mode for path, file in listed.items()}
        for part in [part for part in bundle.parts("change") if part.sha256 == self._change][:1]:
            with suppress(ValueError, msgspec.DecodeError):
                self._read_change(bundle.read(part) or b"")
        for part in bundle.parts(STATEMENT_ROLE)[:1]:
            with suppress(ValueError):
                for uri, digest, content, _ in embedded_documents(bundle.read(part) or b""):
                    self.documents.setdefault(uri, {})[digest] = None
                    if content is not None and len(content) <= _LONGEST_TEXT_BYTES:
                        self.texts[digest] = content

    def _read_change(self, raw: bytes) -> None:
        assert self.fork and self.tree
        proof, limits = strict_json.decode(raw, ChangeProof), self._bundle.limits
        trees = Trees(unpack_trees(proof.trees, format_of(self.tree), limits).get, limits)
        differences = trees.differences(self.fork, self.tree)

        def version(entry: TreeEntry | None) -> dict[str, None]:
            if entry is None:
                return {}
            content = proof.contents.get(entry.id)
            return {content.sha256 if content else entry.id: None}

        self.files = {one.path: version(one.new) for one in differences}
        self.before = {one.path: version(one.old) for one in differences}
        self.modes = {one.path: one.new.mode for one in differences if one.new}
        self.modes_before = {one.path: one.old.mode for one in differences if one.old}

    def add_unchanged(self, other: Work) -> None:
        """Add the paths that only the other job changed, as they were before it did."""
        if self.files is not None and self.fork:
            unchanged = other.modes_before.keys() - self.files.keys()
            self.modes |= {path: other.modes_before[path] for path in unchanged}
            self.files = other.before | self.files

    def read_texts(self, digests: Collection[str | None]) -> None:
        """Keep the contents that have these digests, for diffs.

        All contents are read in bundle order, so that a stream need not buffer the skipped ones.
        """
        parts = {p.sha256: p for p in self._bundle.manifest.parts if p.role in ("file", "evidence")}
        for digest, part in parts.items():
            keeps = digest in digests and part.size <= _LONGEST_TEXT_BYTES
            with suppress(FormatError):
                chunks = self._bundle.chunks(part, last=True)
                kept = [chunk for chunk in chunks or () if keeps]
                if keeps and chunks is not None:
                    self.texts[digest] = b"".join(kept)


def in_orders(one: object, other: object) -> Iterator[str]:
    """List the terms in which two work orders differ."""
    ours, theirs = (dict(_flattened(msgspec.to_builtins(order))) for order in (one, other))
    names = [name for name in differing_paths(ours, theirs) if name not in _OWN_TO_EACH_ORDER]
    yield from _heading("Work order", names)
    for name in names[:_MOST_LISTED]:
        yield f"  {name}"
        for label, values in (("A", ours), ("B", theirs)):
            yield f"    {label}: {clipped(values.get(name, 'none'), 1000)}"


def in_work(a: Work, b: Work) -> Iterator[str]:
    """List the documents and candidate files that differ, with diffs where possible."""
    a.read_lists()
    b.read_lists()
    documents = differing_paths(a.documents, b.documents)
    if a.fork == b.fork:
        a.add_unchanged(b)
        b.add_unchanged(a)
    files_a, files_b = (a.files, b.files) if a.files and b.files else ({}, {})
    files = differing_paths(files_a, files_b)
    compared = [(documents, a.documents, b.documents), (files, files_a, files_b)]
    wanted = {
        digest
        for names, ours, theirs in compared
        for name in names[:_MOST_LISTED]
        for digest in _shown_pair(ours.get(name, {}), theirs.get(name, {}))
    }
    a.read_texts(wanted)
    b.read_texts(wanted)
    texts, differ = a.texts | b.texts, Differ(_DIFF_STEPS)
    yield from _heading("Documents read", documents)
    for name in documents[:_MOST_LISTED]:
        yield from _versions(
            name, a.documents.get(name, {}), b.documents.get(name, {}), texts, differ
        )
    modes = [path for path, mode in a.modes.items() if b.modes.get(path, mode) != mode]
    commits = ["commit"] * (a.commit != b.commit)
    forks = ["fork"] * (a.fork != b.fork and a.files is not None and b.files is not None)
    yield from _heading("Candidate", commits + forks + files + modes)
    if forks:
        yield "  they start from different trees, so `none` can mean that a job left the path alone"
    if commits:
        yield f"  commit: A {a.commit or 'none'}, B {b.commit or 'none'}"
    if (a.files is None) != (b.files is None):
        yield f"  only {'B' if a.files is None else 'A'} shows the files of a candidate"
    for path in modes[:_MOST_LISTED]:
        yield f"  {path}: mode {a.modes[path]} in A, {b.modes[path]} in B"
    for path in files[:_MOST_LISTED]:
        yield from _versions(path, files_a.get(path, {}), files_b.get(path, {}), texts, differ)


def in_parts(one: Bundle, other: Bundle) -> Iterator[str]:
    """List the parts that differ, or that only one bundle has."""
    ours, theirs = ({p.name: p.sha256 for p in bundle.manifest.parts} for bundle in (one, other))
    names = differing_paths(ours, theirs)
    yield from _heading("Parts", names)
    for name in names[:_MOST_LISTED]:
        both = name in ours and name in theirs
        yield f"  {name}: " + ("differs" if both else f"only in {'A' if name in ours else 'B'}")


def _heading(title: str, names: Collection[str]) -> Iterator[str]:
    if names:
        cut = f", the first {_MOST_LISTED} are shown" * (len(names) > _MOST_LISTED)
        yield from ("", f"{title}: {len(names):,} difference(s){cut}")


def _flattened(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _flattened(member, f"{name}.{key}" if name else key)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for index, item in enumerate(value):
            yield from _flattened(item, f"{name}[{index}]")
    else:
        yield name, msgspec.json.encode(value).decode()


def _shown_pair(ours: Collection[str], theirs: Collection[str]) -> list[str | None]:
    """Choose the version to diff from each side: the last that the other lacks, or the last."""
    return [
        next(reversed([digest for digest in own if digest not in other] or list(own)), None)
        for own, other in ((ours, theirs), (theirs, ours))
    ]


def _versions(
    name: str,
    ours: Collection[str],
    theirs: Collection[str],
    texts: Mapping[str, bytes],
    differ: Differ,
) -> Iterator[str]:
    said = [" ".join(d[:12] for d in islice(side, 5)) or "none" for side in (ours, theirs)]
    yield f"  {name}: A {said[0]}, B {said[1]}"
    contents = [texts.get(digest) if digest else b"" for digest in _shown_pair(ours, theirs)]
    try:
        old, new = (content.decode() for content in contents if content is not None)
    except ValueError:
        yield "    (no diff: a side is not in the bundles, is not UTF-8 text, or is too large)"
        return
    yield from (f"    {line}" for line in _unified(name, old, new, differ))


def _unified(name: str, old: str, new: str, differ: Differ) -> Iterator[str]:
    if max(old.count("\n"), new.count("\n")) > _MOST_TEXT_LINES:
        yield f"(no diff: more than {_MOST_TEXT_LINES:,} lines)"
        return
    shown = [mask_text(old), mask_text(new)]
    if shown[0] != shown[1]:
        yield from (f"--- A/{name}", f"+++ B/{name}")
        yield from differ.unified(*map(_with_final_line_feed, shown))
    if shown != [old, new]:
        yield MASKED


def _with_final_line_feed(text: str) -> str:
    return text if text[-1:] in ("", "\n") else f"{text}  (no final line feed)\n"
