"""What action.yml runs: the gate, with its commits taken from GitHub's event."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

from bundle_format.errors import UsageError
from owp_verify.cli.commands import App
from owp_verify.cli.gate_report import Request, run_gate
from owp_verify.cli.reporting import Format, parse_targets
from owp_verify.git.clone import Clone
from owp_verify.git.remote import Remote
from owp_verify.git.runner_clone import open_runner_clone
from owp_verify.options import Options
from owp_verify.repository import gate
from owp_verify.repository.evidence_branch import BRANCH
from owp_verify.repository.history import Change
from owp_verify.repository.team_trust import DEFAULT_TRUST, trust_at

_QUEUE_BRANCH = re.compile(r".*gh-readonly-queue/.+/pr-(\d+)-[0-9a-f]+")


class _Step(NamedTuple):
    """The commit under review and the one that it is to land on, with their branches' names."""

    head: str
    target: str
    target_name: str | None = None
    head_name: str | None = None


app = App()


@app.command()
def action() -> None:
    """Run the gate on the commit that the GitHub event names. Inputs come from OWP_*."""
    compare = _given("COMPARE").lower() or "head"
    if compare not in ("head", "merge"):
        raise UsageError(f"the input `compare` is head or merge, not {compare!r}")
    keys = _lines("KEYS")
    trust = _given("TRUST") or (None if keys else DEFAULT_TRUST)
    options = Options(
        keys=keys,
        trust=trust,
        at="now",
        require=[_given("REQUIRE")] if _given("REQUIRE") else None,
        work_order=_given("WORK_ORDER") or None,
    )
    targets = [(Format.TEXT, None), *parse_targets(_lines("REPORTS"))]
    os.chdir(os.environ["GITHUB_WORKSPACE"])
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    server, name, commit = (
        os.environ.get(f"GITHUB_{one}", "") for one in ("SERVER_URL", "REPOSITORY", "SHA")
    )
    with open_runner_clone(Path.cwd(), server, name, _given("TOKEN"), commit) as clone:
        remote = Remote(clone)
        # Not the pull request's base: its author can choose that branch, and change it later.
        default = event["repository"]["default_branch"]
        default_tip = _tip(remote, default, BRANCH)
        in_commit = trust_at(clone, default_tip, trust) if trust else None
        step = _step(remote, event, default_tip, has_policy=bool(in_commit and in_commit.policy))
        change = Change(
            head=step.head,
            target=step.target,
            trusted=_trusted(clone, event, step.head, step.target, default_tip, trust),
            merged=compare == "merge",
        )
        bundle = _given("BUNDLE") or gate.DEFAULT_BUNDLE
        request = Request(change, bundle, options, step.target_name or default, step.head_name)
        outcome = run_gate(clone, request, targets)
    bundle_id = (outcome.reports and outcome.reports[-1].bundle_id) or ""
    _append("GITHUB_STEP_SUMMARY", outcome.as_markdown())
    _append("GITHUB_OUTPUT", f"verdict={outcome.verdict}\nbundle-id={bundle_id}\n")
    sys.exit(outcome.exit_code)


def _tip(remote: Remote, branch: str, *others: str) -> str:
    """Fetch a branch and return its tip. The others are fetched too, if they exist."""
    if (tip := remote.fetch(branch, *others).tips.get(branch)) is None:
        raise UsageError(f"the repository has no branch {branch}")
    return tip


def _step(remote: Remote, event: Any, default_tip: str, *, has_policy: bool) -> _Step:
    """Fetch the commit that the event puts under review, and the one that it is to land on."""
    clone = remote.clone

    def have(commit: str) -> str:
        return clone.resolve(commit) or remote.fetch_commit(commit)

    if pull := event.get("pull_request"):
        # GITHUB_SHA is a trial merge here, and for pull_request_target not the change at all.
        head, base = pull["head"], pull["base"]["ref"]
        return _Step(have(head["sha"]), _tip(remote, base), base, head.get("ref"))
    if group := event.get("merge_group"):
        queued, parent = have(group["head_sha"]), have(group["base_sha"])
        base = group.get("base_ref", "").removeprefix("refs/heads/") or None
        if has_policy:
            # A queue may land the entries ahead on this run's word, so judge those too.
            return _Step(queued, _tip(remote, base) if base else default_tip, base)
        if branch := _QUEUE_BRANCH.fullmatch(group["head_ref"]):
            head = remote.fetch_commit(f"refs/pull/{branch[1]}/head")
            merged = clone.merged_tree(parent, head)
            # The pull request stands for the queued commit only if that holds nothing else.
            if merged and clone.objects.files_in(merged) == clone.objects.files_of(queued):
                return _Step(head, parent, base)
        return _Step(queued, parent, base)
    name = os.environ["GITHUB_EVENT_NAME"]
    if name not in ("push", "workflow_dispatch"):
        # For the others GITHUB_SHA is the default branch, which an old bundle may well match.
        raise UsageError(f"the event {name} names no code under review")
    head = have(os.environ["GITHUB_SHA"])
    is_merged = clone.descends(default_tip, head)
    before = clone.resolve(event["before"]) if is_merged and "before" in event else None
    return _Step(head, before or default_tip)


def _trusted(clone: Clone, event: Any, head: str, target: str, tip: str, trust: str | None) -> str:
    """The commit to read the trust file from.

    That is the default branch's tip, unless the push under review has changed the file.
    """
    is_push = os.environ["GITHUB_EVENT_NAME"] == "push"
    is_to_default = event.get("ref") == f"refs/heads/{event['repository']['default_branch']}"
    if not (trust and is_push and is_to_default):
        return tip
    before, after = (gate.trust_files(clone, commit, trust) for commit in (target, head))
    return tip if before == after else target


def _given(name: str) -> str:
    return os.environ.get(f"OWP_{name}", "").strip()


def _lines(name: str) -> list[str]:
    return [line.strip() for line in _given(name).splitlines() if line.strip()]


def _append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(text)


if __name__ == "__main__":
    app.run("owp-verify")
