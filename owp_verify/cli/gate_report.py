"""Running the gate and writing its reports, for the `gate` verb and for the GitHub Action."""

import os
import shlex
import sys
from collections.abc import Iterator
from copy import replace
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from bundle_format.errors import UsageError
from bundle_format.wire import open_v2
from owp_verify.cli import reporting
from owp_verify.cli.inputs import protect
from owp_verify.cli.report_files import report_files
from owp_verify.cli.reporting import Judged, Target
from owp_verify.credentials.masking import masked_report
from owp_verify.git.clone import Clone
from owp_verify.options import Options, Requirements, read_requirements
from owp_verify.pipeline import examine_bundle, new_context
from owp_verify.reports import exempt
from owp_verify.reports.documents import Run
from owp_verify.repository import gate, team_gate
from owp_verify.repository.evidence_branch import REFS, Evidence
from owp_verify.repository.history import Change
from owp_verify.repository.jobs import Jobs
from owp_verify.repository.judging import JudgedChange
from owp_verify.repository.team_trust import DEFAULT_TRUST, trust_at
from owp_verify.trust.keys import Trust
from owp_verify.trust.trust_file import parse_present, read_trust_file
from owp_verify.verdict import Finding, Report, Verdict, worst
lazy from owp_verify.reports import markdown

_ANOTHER_ROUND = 'The author runs `owp-bundle run "OBJECTIVE"`, then `owp-bundle push`.'
# What to do next, by a finding's code. A stored bundle's advice knows nothing of these commands.
_NEXT_COMMANDS = {
    "not-accepted": "A listed person who ordered no round runs `owp-bundle review {branch}`.",
    "check-pending": "A listed Verifier runs `owp-bundle review {branch} --as-verifier`.",
    "change-uncovered": _ANOTHER_ROUND + " A reviewer then runs `owp-bundle review {branch}`.",
    **dict.fromkeys(
        ("rejected", "withdrawn"),
        'The author changes the work with `owp-bundle run "OBJECTIVE"` and `owp-bundle push`, '
        "or whoever objected accepts it with `owp-bundle review {branch}`.",
    ),
}


class Request(NamedTuple):
    """What the gate is asked. The names are those of the two branches, where they are known."""

    change: Change
    bundle: str
    options: Options
    target_name: str | None = None
    head_name: str | None = None


class Outcome(NamedTuple):
    """What the gate found. An exempt change has no report, only a summary in Markdown."""

    reports: list[Report]
    exempt_summary: str = ""

    @property
    def verdict(self) -> str:
        """The worst verdict, or EXEMPT."""
        return worst(one.verdict for one in self.reports) if self.reports else exempt.EXEMPT

    @property
    def exit_code(self) -> int:
        """The exit code of the worst verdict, and 0 for an exempt change."""
        return max((one.verdict.exit_code for one in self.reports), default=0)

    def as_markdown(self) -> str:
        """The report for a job summary."""
        return self.exempt_summary or markdown.render(list(map(masked_report, self.reports)))


def run_gate(clone: Clone, request: Request, targets: list[Target]) -> Outcome:
    """Run the gate, and write a report to each target.

    With a policy, a job on the evidence branch has to cover the change. Without one, a bundle in
    the change or on this machine has to deliver it.
    """
    if not (request.options.get("trust") or request.options.get("keys")) and trust_at(
        clone, request.change.trusted
    ):
        request = request._replace(options=request.options | {"trust": DEFAULT_TRUST})
    protect([os.path.join(clone.root, request.bundle)], request.options, [p for _, p in targets])
    _refuse_planted_links(clone.root, targets)
    trust = _trust_with_policy(clone, request)
    if trust is None:
        judged, requirements = _check_bundle(clone, request, targets)
        return _write([judged], request, requirements, targets)
    return _run_under_policy(clone, request, trust, targets)


def _trust_with_policy(clone: Clone, request: Request) -> Trust | None:
    options = request.options
    if (path := options.get("trust")) is None:
        return None
    if os.path.isabs(path):
        gate.refuse_keys_in_checkout(clone, options)
        trust: Trust | None = read_trust_file(path)
    else:
        trust = trust_at(clone, request.change.trusted, os.fspath(path))
    if trust is None or trust.policy is None:
        return None
    for name, flag in (("keys", "--key"), ("work_order", "--work-order"), ("replay", "--replay")):
        if options.get(name):
            raise UsageError(f"{flag} does not go with a trust file that has a [policy]")
    return trust.as_of(parse_present(options.get("at") or trust.at or "now", "--at"))


def _check_bundle(
    clone: Clone, request: Request, targets: list[Target]
) -> tuple[Judged, Requirements]:
    seen = reporting.observation_for(targets)
    report, requirements = gate.check(
        clone, request.change, request.bundle, request.options, seen.begin if seen else None
    )
    return (report, seen), requirements


def _run_under_policy(
    clone: Clone, request: Request, trust: Trust, targets: list[Target]
) -> Outcome:
    clone.refuse_incomplete()
    requirements = read_requirements(**request.options | {"trust": None})
    requirements = structs.replace(requirements, trust=trust)
    change = request.change

    def trust_of(parent: str) -> Trust | None:
        """The trust file of the commit that a change lands on, unless the caller chose another."""
        if clone.commit(change.trusted) != clone.commit(change.target):
            return trust
        return _trust_with_policy(clone, request._replace(change=replace(change, trusted=parent)))

    changes = team_gate.gate(
        clone,
        change.target,
        change.head,
        trust_of=trust_of,
        target_name=request.target_name,
        bundle=_named_bundle(clone, request.bundle, requirements),
        required=requirements.required,
        limits=requirements.limits,
    )
    tips = clone.refs(*REFS)
    if not any(change.report for change in changes):
        return _write_exempt(changes, tips, targets)
    if _may_be_version_1(request.bundle, changes):
        judged, older = _check_bundle(clone, request, targets)
        if judged[0].profile not in (None, open_v2.PROFILE):
            return _write([judged], request, older, targets)
    shown = list(_with_details(clone, request, changes, requirements, targets))
    for report, _ in shown:
        report.findings[:] = [_advised(one, request.head_name) for one in report.findings]
        said = " ".join(report.not_established)
        report.not_established += [
            f"That {ref} is up to date: its tip is {tip}."
            for ref, tip in tips.items()
            if tip not in said
        ]
    return _write(shown, request, requirements, targets)


def _named_bundle(clone: Clone, name: str, requirements: Requirements) -> bytes | None:
    """The content of a bundle file that the caller named, such as a fork's."""
    if name == gate.DEFAULT_BUNDLE or not (path := clone.root / name).is_file():
        return None
    requirements.limits.enforce("buffer_bytes", path.stat().st_size, name)
    return path.read_bytes()


def _may_be_version_1(bundle: str, changes: list[JudgedChange]) -> bool:
    """Whether no job covers the change, and it comes with a bundle that may be an older one."""
    paths = (path for change in changes for path in change.paths)
    has_bundle = bundle != gate.DEFAULT_BUNDLE or any(p.startswith(f"{bundle}/") for p in paths)
    return has_bundle and not any(one.ordered_by or one.exit_code == 4 for one in changes)


def _with_details(
    clone: Clone,
    request: Request,
    changes: list[JudgedChange],
    requirements: Requirements,
    targets: list[Target],
) -> Iterator[Judged]:
    """Each change's report. For an HTML page, its job is replayed again for the timeline."""
    for change in changes:
        if change.report is None:
            continue
        seen, order = reporting.observation_for(targets), change.report.work_order
        if seen and order:
            jobs = Jobs(clone, Evidence(clone), requirements.trust, requirements.limits)
            job = jobs.for_branch(request.change.target, request.change.head)
            job = job or jobs.for_commit(change.commits[-1].id)
            if job and job.context.rounds[-1].work_order == order.digest:
                seen.begin(bundle := job.bundle(), context := new_context(requirements))
                examine_bundle(bundle, requirements, context)
        yield change.report, seen


def _advised(finding: Finding, branch: str | None) -> Finding:
    advice = _NEXT_COMMANDS.get(finding.code, _ANOTHER_ROUND)
    if finding.kind.verdict is Verdict.UNKNOWN:
        advice += " If that has been done, run `git fetch`."
    return structs.replace(finding, advice=advice.format(branch=shlex.quote(branch or "BRANCH")))


def _write(
    judged: list[Judged], request: Request, requirements: Requirements, targets: list[Target]
) -> Outcome:
    change = request.change
    words = ["owp-bundle", "gate", reporting.as_argument(request.bundle)]
    words += reporting.words_of(request.options)
    words += ["--head", change.head, "--target", change.target, "--trust-from", change.trusted]
    command = shlex.join(words + ["--merged"] * change.merged)
    run = Run(count=len(judged), command_for=lambda _: command)
    shown = [reporting.to_show(one, run, number) for number, one in enumerate(judged, 1)]
    reporting.write(shown, run, requirements, targets)
    return Outcome([report for report, _ in judged])


def _write_exempt(
    changes: list[JudgedChange], tips: dict[str, str], targets: list[Target]
) -> Outcome:
    commits = [commit.id for change in changes for commit in change.commits]
    paths = sorted({path for change in changes for path in change.paths})
    notes = [f"Evidence: {ref} at {tip}" for ref, tip in tips.items()]
    with report_files([path for _, path in targets if path]) as files:
        for form, path in targets:
            (files[path] if path else sys.stdout.write)(exempt.render(form, commits, paths, notes))
    return Outcome([], exempt.render("markdown", commits, paths, notes))


def _refuse_planted_links(root: Path, targets: list[Target]) -> None:
    """The change could put a link where a report goes, and so have any file overwritten."""
    for report in [Path(path).absolute() for _, path in targets if path]:
        for step in (report, *report.parents):
            if step.is_symlink() and step.parent.resolve().is_relative_to(root):
                raise UsageError(f"{step} is a link in the checkout; write the report elsewhere")
