"""Working out what to demand of the bundle of a change. The verdict is the pipeline's own.

The change is read from git's objects alone. A checkout or `git archive` would obey its own
.gitattributes, which can hide a file.
"""

import os
import posixpath
import shlex
from collections import deque
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct, structs

from bundle_format.errors import FormatError, UsageError
from bundle_format.git_objects import EXECUTABLE_MODE, FILE_MODE, SUBMODULE_MODE
from bundle_format.limits import DEFAULT_LIMITS, MIB, Limits
from owp_verify.checkout import Checkout, submodule
from owp_verify.cli import reporting
from owp_verify.cli.inputs import key_files, protect
from owp_verify.cli.reporting import Judged, Target
from owp_verify.demands import Demands, Options, read_demands
from owp_verify.producer.workspace.git import Repository
from owp_verify.producer.workspace.object_reader import Listing
from owp_verify.replay.candidate import File, Tree, some_of
from owp_verify.reports.documents import Run
from owp_verify.verdict import Report
from owp_verify.verify import report_fault

DEFAULT_BUNDLE = ".owp"
_ADD_BUNDLE = "Record the work, and add the one bundle that `owp-bundle accept -o` writes."
_SUFFIXES = (".owp.tar", ".owp.tar.gz", ".owp.tar.xz", ".owp.tar.bz2")
_REGULAR = (FILE_MODE, EXECUTABLE_MODE)


class Change(Struct, kw_only=True):
    """Commits, by id."""

    head: str  # under review
    target: str  # what it is to be merged into
    trusted: str  # has the trust file
    merged: bool = False  # compare with the result of the merge, not with `head`


def check(
    repository: Repository, change: Change, bundle: str, options: Options, targets: list[Target]
) -> Report:
    if repository.is_shallow():
        raise UsageError("the clone is shallow; the gate needs the history (git fetch --unshallow)")
    protect([os.path.join(repository.root, bundle)], options, [path for _, path in targets])
    _refuse_planted_links(repository.root, targets)
    with TemporaryDirectory() as scratch:
        demands = read_demands(**_trusted(repository, change.trusted, options, Path(scratch)))
        review = _Review(repository, change, bundle, demands.limits)
        report, seen = review.judge(demands, targets, Path(scratch))
    words = ["owp-bundle", "gate", reporting.as_argument(bundle), *reporting.words_of(options)]
    words += ["--head", change.head, "--target", change.target, "--trust-from", change.trusted]
    command = shlex.join(words + ["--merged"] * change.merged)
    run = Run(count=1, command_for=lambda _: command)
    reporting.write([reporting.to_show((report, seen), run, 1)], run, demands, targets)
    return report


class _Review:
    def __init__(self, repository: Repository, change: Change, bundle: str, limits: Limits) -> None:
        self._repository = repository
        self._change = change
        self._bundle = posixpath.normpath(bundle)
        self._fork = repository.merge_base(change.target, change.head)
        before, objects = self._fork, repository.objects
        is_merged_already = self._fork == change.head
        if is_merged_already:
            self._fork, before = None, repository.resolve(f"{change.head}^")
        if change.merged and not is_merged_already:
            if (tree := repository.merged_tree(change.target, change.head)) is None:
                raise UsageError(f"{change.head} conflicts with {change.target}")
            self._entries, before = objects.files_in(tree, limits), change.target
        else:
            self._entries = objects.files_of(change.head, limits)
        self._before = objects.files_of(before, limits) if before else {}

    def judge(self, demands: Demands, targets: list[Target], scratch: Path) -> Judged:
        try:
            name, source, entries = self._bundle_and_rest(scratch)
        except FormatError as fault:
            seen = reporting.observation_for(targets)
            report = report_fault(self._bundle, fault, demands)
            report.findings[:] = [structs.replace(f, advice=_ADD_BUNDLE) for f in report.findings]
            return report, seen
        what = "the merge of" if self._change.merged else "commit"
        files = self._files(entries)
        demands = structs.replace(demands, checkout=Checkout(f"{what} {self._change.head}", files))
        report, seen = reporting.judge(source, demands, targets, name=name)
        if "candidate" in (report.candidate.compared if report.candidate else ()):
            if self._predates_the_change(report):
                # Equal files are not enough here: a change could undo all that came after the job.
                demands = structs.replace(demands, commit=self._change.head)
                report, seen = reporting.judge(source, demands, targets, name=name)
            if not self._change.merged and self._fork not in (None, self._change.target):
                report.not_established.append(
                    "That the merge passes the checks: the target branch has moved on."
                )
        return report, seen

    def _bundle_and_rest(self, scratch: Path) -> tuple[str, str, Listing]:
        """The bundle's name, its file, and the tree that it has to deliver."""
        name, entries = self._bundle, dict(self._entries)
        inside = [path for path in entries if f"{path}/".startswith(f"{name}/")]
        if not inside:
            on_disk = os.path.join(self._repository.root, name)
            if not os.path.exists(on_disk):
                raise _no_bundle("is neither in the commit under review nor on this machine")
            return name, on_disk, entries
        if inside != [name]:
            inside = [path for path in inside if entries[path] != self._before.get(path)]
            # This file is merged unseen, so its name must not make it code.
            if len(inside) != 1 or not inside[0].endswith(_SUFFIXES):
                gained = some_of(inside) or "none"
                raise _no_bundle(f"must gain exactly one file, NAME.owp.tar, and gains {gained}")
        name = inside[0]
        mode, object_id = entries.pop(name)
        if mode not in _REGULAR:
            raise _no_bundle(f"{name} is a link or a submodule")
        with (scratch / "bundle").open("wb") as file:
            file.writelines(next(self._repository.objects.each([object_id])).chunks)
        # No bundle can list itself, so its own path counts as it was before the change.
        if name in self._before:
            entries[name] = self._before[name]
        return name, str(scratch / "bundle"), entries

    def _files(self, entries: Listing) -> Tree:
        ids = list({object_id for mode, object_id in entries.values() if mode != SUBMODULE_MODE})
        contents = {}
        for object_id, (size, chunks) in zip(ids, self._repository.objects.each(ids), strict=True):
            hasher = sha256()
            for chunk in chunks:
                hasher.update(chunk)
            contents[object_id] = hasher.hexdigest(), size
        # A manifest's names are UTF-8, whatever the locale.
        return {
            os.fsencode(path).decode(errors="surrogateescape"): (
                submodule(object_id) if mode == SUBMODULE_MODE else File(mode, *contents[object_id])
            )
            for path, (mode, object_id) in entries.items()
        }

    def _predates_the_change(self, report: Report) -> bool:
        """Whether the work was ordered from a commit that lacks some of the change's own base."""
        ordered_from = report.work_order and report.work_order.base_commit
        base = self._repository.resolve(ordered_from) if ordered_from else None
        if base is None or self._fork is None:
            return False
        return self._repository.merge_base(base, self._fork) != self._fork


def _no_bundle(problem: str) -> FormatError:
    return FormatError("not-a-bundle", "input", problem.encode(errors="replace").decode())


def _refuse_planted_links(root: Path, targets: list[Target]) -> None:
    """The change could put a link where a report goes, and so have any file overwritten."""
    for report in [Path(path).absolute() for _, path in targets if path]:
        for step in (report, *report.parents):
            if step.is_symlink() and step.parent.resolve().is_relative_to(root):
                raise UsageError(f"{step} is a link in the checkout; write the report elsewhere")


def trust_files(
    repository: Repository, commit: str, trust: str, limits: Limits = DEFAULT_LIMITS
) -> Listing:
    """A trust file, and what may be its key files: those in its folder or below, or at the
    repository's root just those beside it."""
    folder = posixpath.dirname(posixpath.normpath(trust))
    return {
        path: (mode, object_id)
        for path, (mode, object_id) in repository.objects.files_of(commit, limits).items()
        if mode in _REGULAR and (path.startswith(f"{folder}/") if folder else "/" not in path)
    }


def _trusted(repository: Repository, commit: str, options: Options, scratch: Path) -> Options:
    """The options, with a trust file that the change cannot have written."""
    trust = options.get("trust")
    in_commit = os.fspath(trust) if trust and not os.path.isabs(trust) else None
    for path in key_files(options | {"trust": None} if in_commit else options):
        places = os.path.abspath(path), os.path.realpath(path)
        if os.path.lexists(path) and any(Path(p).is_relative_to(repository.root) for p in places):
            raise UsageError(
                f"the change under review can rewrite {path}; give the key itself, "
                "or a trust file by its path from the repository's root"
            )
    if in_commit is None:
        return options
    in_commit = posixpath.normpath(in_commit)
    if in_commit.startswith("../"):
        raise UsageError(f"{in_commit} lies outside the repository; give its absolute path")
    files = trust_files(repository, commit, in_commit, options.get("limits", DEFAULT_LIMITS))
    if in_commit not in files:
        raise UsageError(f"the trusted commit {commit} has no {in_commit}; merge that file first")
    found = repository.objects.each([object_id for _, object_id in files.values()])
    for path, (size, chunks) in zip(files, found, strict=True):
        if size > MIB:  # no key file, and a repository can hold any amount beside one
            deque(chunks, maxlen=0)
            continue
        (copy := scratch / "trusted" / path).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(b"".join(chunks))
    return options | {"trust": scratch / "trusted" / in_commit}
