"""Whether the bundle is about what the caller asked for. SPEC 4, step 8."""

import os

from bundle_format.members import printable
from owp_verify.checkout import Checkout
from owp_verify.demands import Demands
from owp_verify.replay.audit import Audit
from owp_verify.replay.candidate import Delivery, File, Tree, differing_paths, some_of
from owp_verify.verdict import Candidate

_MOST_LISTED = 20


def check_identity(audit: Audit, demands: Demands, bundle_id: str) -> None:
    if demands.bundle_id not in (None, bundle_id):
        audit.add("id-mismatch", "bundle", f"has the id {bundle_id}, not {demands.bundle_id}")
    if demands.work_order is None:
        return
    if audit.order is None:
        audit.add("work-order-missing", "work order", "there is no valid one to compare with yours")
    elif demands.work_order != audit.order.digest:
        problem = f"has the digest {audit.order.digest}, not {demands.work_order}"
        audit.add("work-order-mismatch", "work order", problem)


def check_candidate(audit: Audit, demands: Demands) -> Candidate | None:
    delivery = audit.delivery
    if delivery is None:
        if demands.commit or demands.checkout or demands.replay or demands.narrow:
            audit.add("candidate-unknown", "candidate", "no whole, finished history names one")
        return None
    if demands.narrow:
        demands = demands.narrow(demands, audit)
    compared = []
    if demands.commit and _is_commit(audit, delivery, demands.commit):
        compared.append("commit")
    if demands.checkout and _is_checkout(audit, delivery, demands.checkout):
        compared.append("candidate")
        for code, problem in demands.objections.items():
            audit.add(code, "candidate", printable(problem))
    if delivery.replayed:
        compared.append("replay")
    elif demands.replay and not any(f.code.startswith("replay-") for f in audit.findings):
        audit.add(
            "replay-unavailable", "candidate", "the bundle does not hold what would rebuild it"
        )
    if not demands.commit and not demands.checkout:
        audit.note("That the candidate is the code that you hold (see --commit and --candidate).")
    return Candidate(
        commit=delivery.commit,
        manifest_digest=delivery.manifest_digest,
        changed_paths=delivery.changed_paths,
        compared=compared,
    )


def _is_commit(audit: Audit, delivery: Delivery, commit: str) -> bool:
    if delivery.commit is None:
        problem = "was never committed; compare its files with --candidate"
    elif delivery.commit != commit:
        problem = f"is commit {delivery.commit}, not {commit}"
    else:
        return True
    audit.add("commit-mismatch", "candidate", problem)
    return False


def _is_checkout(audit: Audit, delivery: Delivery, checkout: Checkout) -> bool:
    if delivery.files is not None:
        files = {path: File.of(listed) for path, listed in delivery.files.items()}
        if files == checkout.files:
            return True
        problem = _differences(files, checkout)
    elif delivery.is_tree is None:
        audit.add("candidate-unknown", "candidate", "the bundle does not say which files it has")
        return False
    elif delivery.is_tree(checkout.files):
        return True
    else:
        problem = (
            "a bundle with the candidate manifest would list the files; check line endings too"
        )
    audit.add("candidate-mismatch", "candidate", printable(f"is not {checkout.root}: {problem}"))
    return False


def _differences(delivered: Tree, checkout: Checkout) -> str:
    paths = differing_paths(delivered, checkout.files)
    described = [f"{p} ({_difference(p, delivered, checkout)})" for p in paths[:_MOST_LISTED]]
    text = some_of(described + paths[_MOST_LISTED:], _MOST_LISTED)
    if any(entry.endswith("(line endings)") for entry in described):
        text += "; line endings are never normalised, so check out with core.autocrlf=false"
    return text


def _difference(path: str, delivered: Tree, checkout: Checkout) -> str:
    if path not in checkout.files:
        is_there = os.path.lexists(os.path.join(checkout.root, path))
        return "not tracked by git, or no plain file" if is_there else "not in the folder"
    if path not in delivered:
        return "only in the folder"
    if delivered[path].sha256 == checkout.files[path].sha256:
        return f"mode {checkout.files[path].mode}, not {delivered[path].mode}"
    return (
        "line endings"
        if checkout.differs_in_line_endings_only(path, delivered[path])
        else "content"
    )
