"""What action.yml runs: the gate, with its commits taken from GitHub's event."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from bundle_format.errors import UsageError
from owp_verify.cli.commands import App
from owp_verify.cli.gate_report import run_gate
from owp_verify.cli.reporting import Format, parse_targets
from owp_verify.git.repository import Repository, enclosing_repository, open_repository
from owp_verify.options import Options
from owp_verify.reports import markdown
from owp_verify.repository import gate
from owp_verify.repository.history import Change

DEFAULT_TRUST = ".github/owp/trust.toml"
_QUEUE_BRANCH = re.compile(r".*gh-readonly-queue/.+/pr-(\d+)-[0-9a-f]+")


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
    bundle = _given("BUNDLE") or gate.DEFAULT_BUNDLE
    with open_repository(enclosing_repository()) as repository:
        # Not the pull request's base: its author can choose that branch, and change it later.
        default_tip = repository.fetch(f"refs/heads/{event['repository']['default_branch']}")
        head, target = _commits(repository, event, default_tip)
        trusted = _trusted(repository, event, head, target, default_tip, trust)
        change = Change(head=head, target=target, trusted=trusted, merged=compare == "merge")
        report = run_gate(repository, change, bundle, options, targets)
    _append("GITHUB_STEP_SUMMARY", markdown.render([report]))
    _append("GITHUB_OUTPUT", f"verdict={report.verdict}\nbundle-id={report.bundle_id or ''}\n")
    sys.exit(report.verdict.exit_code)


def _commits(repository: Repository, event: Any, default_tip: str) -> tuple[str, str]:
    """The commit under review, and the one that it is to be merged into."""

    def have(commit: str) -> str:
        return repository.resolve(commit) or repository.fetch(commit)

    if pull := event.get("pull_request"):
        # GITHUB_SHA is a trial merge here, and for pull_request_target not the change at all.
        return have(pull["head"]["sha"]), repository.fetch(f"refs/heads/{pull['base']['ref']}")
    if group := event.get("merge_group"):
        queued, parent = have(group["head_sha"]), have(group["base_sha"])
        if branch := _QUEUE_BRANCH.fullmatch(group["head_ref"]):
            head = repository.fetch(f"refs/pull/{branch[1]}/head")
            merged = repository.merged_tree(parent, head)
            # The pull request stands for the queued commit only if that holds nothing else.
            if merged and repository.objects.files_in(merged) == repository.objects.files_of(
                queued
            ):
                return head, parent
        return queued, parent
    name = os.environ["GITHUB_EVENT_NAME"]
    if name not in ("push", "workflow_dispatch"):
        # For the others GITHUB_SHA is the default branch, which an old bundle may well match.
        raise UsageError(f"the event {name} names no code under review")
    head = have(os.environ["GITHUB_SHA"])
    is_merged = repository.descends(default_tip, head)
    before = repository.resolve(event["before"]) if is_merged and "before" in event else None
    return head, before or default_tip


def _trusted(
    repository: Repository, event: Any, head: str, target: str, tip: str, trust: str | None
) -> str:
    """The default branch's tip, unless that has its trust from the very push under review."""
    is_push = os.environ["GITHUB_EVENT_NAME"] == "push"
    is_to_default = event.get("ref") == f"refs/heads/{event['repository']['default_branch']}"
    if not (trust and is_push and is_to_default):
        return tip
    before, after = (gate.trust_files(repository, commit, trust) for commit in (target, head))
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
