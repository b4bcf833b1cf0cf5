"""Comparing the candidate with the caller's commit or folder. SPEC 4, step 8."""

from bundle_format.archive.members import printable
from bundle_format.git_objects import SUBMODULE_MODE, format_of
from bundle_format.wire.open_order import TreeEntry
from owp_verify.checkout.walker import submodule_at
from owp_verify.checkout.working_tree import OwnFiles
from owp_verify.replay.candidate import Delivery, File, Tree, differing_paths, some_of
from owp_verify.replay.context import Context, report_wrong_ids
from owp_verify.verdict import Candidate
lazy from owp_verify.checkout.git_tree_match import GitTreeMatch, why_absent

NO_CANDIDATE = "no whole, finished history names one"
_MOST_LISTED = 20


def check_candidate(
    context: Context, *, commit: str | None, checkout: OwnFiles | None
) -> Candidate | None:
    """Add a finding for each difference, and return the candidate as the report shows it."""
    delivery = context.delivery
    if delivery is None:
        if commit or checkout or context.settings.replay:
            context.findings.add("candidate-unknown", "candidate", NO_CANDIDATE)
        return None
    compared = []
    if commit and _is_commit(context, delivery, commit):
        compared.append("commit")
        if not delivery.follows_base:
            context.findings.note(
                "What the commit's history holds, or undoes: it does not directly follow the base. "
                "`owp-bundle gate` checks that."
            )
    if checkout and _is_checkout(context, delivery, checkout):
        compared.append("candidate")
    if delivery.replayed:
        compared.append("replay")
    elif context.settings.replay and not any(
        f.code.startswith("replay-") for f in context.findings.listed
    ):
        context.findings.add(
            "replay-unavailable", "candidate", "the bundle does not hold what would rebuild it"
        )
    if not commit and not checkout:
        context.findings.note(
            "That the candidate is the code that you hold (see --commit and --candidate)."
        )
    return Candidate(
        commit=delivery.commit,
        manifest_digest=delivery.manifest_digest,
        tree=delivery.tree,
        changed_paths=delivery.changed_paths,
        compared=compared,
        passed_over=checkout.passed_over if checkout else [],
    )


def _is_commit(context: Context, delivery: Delivery, commit: str) -> bool:
    if delivery.commit is None:
        problem = "was never committed; compare its files with --candidate"
    elif delivery.commit != commit:
        problem = f"is commit {delivery.commit}, not {commit}"
    else:
        return True
    context.findings.add("commit-mismatch", "candidate", problem)
    return False


def _is_checkout(context: Context, delivery: Delivery, checkout: OwnFiles) -> bool:
    if delivery.tree:
        if (match := GitTreeMatch(delivery, checkout)).is_match:
            absent, wrong = match.unchecked_and_wrong()
            report_wrong_ids(context, wrong)
            if absent:
                problem = f"changes {some_of(absent)}, which the sparse checkout leaves out"
                context.findings.add("candidate-unknown", "candidate", problem)
            return not (absent or wrong)
        problem = some_of(match.differences(), _MOST_LISTED)
    elif delivery.files is not None:
        files = {path: File.of(listed) for path, listed in delivery.files.items()}
        if files == checkout.files:
            wrong = [
                path for path in delivery.changed_paths if _has_wrong_id(delivery, checkout, path)
            ]
            report_wrong_ids(context, wrong)
            return not wrong
        problem = _differences(files, checkout)
    elif delivery.is_tree is None:
        context.findings.add(
            "candidate-unknown", "candidate", "the bundle does not say which files it has"
        )
        return False
    elif delivery.is_tree(checkout.files):
        return True
    else:
        problem = (
            "a bundle with the candidate manifest would list the files; check line endings too"
        )
    context.findings.add(
        "candidate-mismatch", "candidate", printable(f"is not {checkout.root}: {problem}")
    )
    return False


def _has_wrong_id(delivery: Delivery, checkout: OwnFiles, path: str) -> bool:
    entry = (delivery.files or {}).get(path)
    if not isinstance(entry, TreeEntry):
        return False
    if entry.mode == SUBMODULE_MODE:
        return File.of(submodule_at(entry.object_id)) != checkout.files[path]
    return checkout.git_id(path, format_of(entry.object_id)) != entry.object_id


def _differences(delivered: Tree, checkout: OwnFiles) -> str:
    paths = differing_paths(delivered, checkout.files)
    described = [f"{p} ({_difference(p, delivered, checkout)})" for p in paths[:_MOST_LISTED]]
    text = some_of(described + paths[_MOST_LISTED:], _MOST_LISTED)
    if any(entry.endswith("(line endings)") for entry in described):
        text += "; line endings are never normalised, so check out with core.autocrlf=false"
    return text


def _difference(path: str, delivered: Tree, checkout: OwnFiles) -> str:
    if path not in checkout.files:
        return why_absent(checkout, path)
    if path not in delivered:
        return "only in the folder"
    if delivered[path].sha256 == checkout.files[path].sha256:
        return f"mode {checkout.files[path].mode}, not {delivered[path].mode}"
    return (
        "line endings"
        if checkout.differs_in_line_endings_only(path, delivered[path])
        else "content"
    )
