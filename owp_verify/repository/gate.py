"""Working out what to demand of the bundle of a change. The verdict is the pipeline's own.

The change is read from git's objects alone. A checkout or `git archive` would obey its own
.gitattributes, which can hide a file.
"""

import os
import posixpath
from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import structs

from bundle_format.errors import FormatError, UsageError
from bundle_format.git_objects import EXECUTABLE_MODE, FILE_MODE
from bundle_format.limits import DEFAULT_LIMITS, MIB, Limits
from owp_verify.git.object_reader import Listing
from owp_verify.git.repository import Repository
from owp_verify.options import Options, Requirements, key_files, read_requirements
from owp_verify.pipeline import Observer, build_report, examine, new_context, report_fault
from owp_verify.replay.candidate import some_of
from owp_verify.repository.history import Change, History
from owp_verify.sources import BUNDLE_SUFFIXES
from owp_verify.verdict import Report

DEFAULT_BUNDLE = ".owp"
_ADD_BUNDLE = "Record the work, and add the one bundle that `owp-bundle accept -o` writes."
_REGULAR = (FILE_MODE, EXECUTABLE_MODE)


def check(
    repository: Repository,
    change: Change,
    bundle: str,
    options: Options,
    observe: Observer | None = None,
) -> tuple[Report, Requirements]:
    """Verify that `bundle` delivers the change. Also returns the requirements that applied."""
    if repository.is_shallow():
        raise UsageError("the clone is shallow; the gate needs the history (git fetch --unshallow)")
    bundle = posixpath.normpath(bundle)
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        requirements = read_requirements(**_trusted(repository, change.trusted, options, scratch))
        history = History(repository, change, requirements.limits)
        try:
            name, source, entries = _bundle_and_rest(repository, history, bundle, scratch)
        except FormatError as fault:
            report = report_fault(bundle, fault, requirements)
            report.findings[:] = [structs.replace(f, advice=_ADD_BUNDLE) for f in report.findings]
            return report, requirements
        context = new_context(requirements, has_own_files=True)
        examine(source, name, requirements, context, observe)
    if context.bundle_id:
        history.check(entries, context)
    return build_report(context, name, requirements.required), requirements


def _bundle_and_rest(
    repository: Repository, history: History, name: str, scratch: Path
) -> tuple[str, str, Listing]:
    """The bundle's name, its file, and the tree that it has to deliver."""
    entries, before = dict(history.entries), history.starts[0]
    inside = [path for path in entries if f"{path}/".startswith(f"{name}/")]
    if not inside:
        on_disk = os.path.join(repository.root, name)
        if not os.path.exists(on_disk):
            raise _no_bundle("is neither in the commit under review nor on this machine")
        return name, on_disk, entries
    if inside != [name]:
        inside = [path for path in inside if entries[path] != before.get(path)]
        # This file is merged unseen, so its name must not make it code.
        if len(inside) != 1 or not inside[0].endswith(BUNDLE_SUFFIXES):
            gained = some_of(inside) or "none"
            raise _no_bundle(f"must gain exactly one file, NAME.owp.tar, and gains {gained}")
    name = inside[0]
    mode, object_id = entries.pop(name)
    if mode not in _REGULAR:
        raise _no_bundle(f"{name} is a link or a submodule")
    with (scratch / "bundle").open("wb") as file:
        file.writelines(next(repository.objects.each([object_id])).chunks)
    # No bundle can list itself, so its own path counts as it was before the change.
    if name in before:
        entries[name] = before[name]
    return name, str(scratch / "bundle"), entries


def _no_bundle(problem: str) -> FormatError:
    return FormatError("not-a-bundle", "input", problem.encode(errors="replace").decode())


def trust_files(
    repository: Repository, commit: str, trust: str, limits: Limits = DEFAULT_LIMITS
) -> Listing:
    """A trust file, and what may be its key files: those in its folder or below, or at the
    repository's root just those beside it."""
    folder = posixpath.dirname(posixpath.normpath(trust))
    return {
        path: entry
        for path, entry in repository.objects.files_of(commit, limits).items()
        if entry.mode in _REGULAR and (path.startswith(f"{folder}/") if folder else "/" not in path)
    }


def refuse_keys_in_checkout(repository: Repository, options: Options) -> None:
    """Raise UsageError if the options name a key or trust file that the change could rewrite."""
    for path in key_files(options):
        places = os.path.abspath(path), os.path.realpath(path)
        if os.path.lexists(path) and any(Path(p).is_relative_to(repository.root) for p in places):
            raise UsageError(
                f"the change under review can rewrite {path}; give the key itself, "
                "or a trust file by its path from the repository's root"
            )


def _trusted(repository: Repository, commit: str, options: Options, scratch: Path) -> Options:
    """The options, with a trust file that the change cannot have written."""
    trust = options.get("trust")
    in_commit = os.fspath(trust) if trust and not os.path.isabs(trust) else None
    refuse_keys_in_checkout(repository, options | {"trust": None} if in_commit else options)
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
