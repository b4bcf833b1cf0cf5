"""What `owp-bundle review` shows before it asks: the diff, then the facts about the job.

All text from a job or a file is escaped, and never read as markup. The diff is not masked, since a
reviewer must see every character that they accept.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched

lazy from rich.console import Console
lazy from rich.text import Text

from bundle_format.git_trees import Difference
from owp_verify.cli.printing import print_rows
from owp_verify.credentials import mask_text
from owp_verify.producer.team.activity import Activity, activity_by_round
from owp_verify.producer.team.file_diffs import FileDiff, ReadBlob, changed_since, file_diffs
from owp_verify.producer.team.reviewing import Proposal
from owp_verify.producer.team.team_clone import TeamClone
from owp_verify.replay.candidate import some_of
from owp_verify.reports import story
from owp_verify.reports.escaping import escape, visible

LABEL_WIDTH = 13
_WHOLE_TEXT = 1 << 20
_MOST_LISTED = 30
_LINES_AT_ONCE = 500
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "\\": "dim"}
_ALARM = "bold red"


def show_proposal(team: TeamClone, proposal: Proposal, key_id: str) -> None:
    """Print a job for the holder of a key to decide on."""
    job, (first, *later) = proposal.job, proposal.seen.report.rounds
    _heading(f"{proposal.branch} at {proposal.head[:12]}, for {team.target.name}")
    objectives = [(f"Round {one.number}", one.objective) for one in later]
    print_rows([("Objective", first.objective), *objectives], LABEL_WIDTH)
    _heading("The whole change")
    read = team.blob_reader(job)
    not_shown = _show_diff(job.change.differences, read)
    if since := _new_since(proposal, key_id):
        _heading(f"New since round {since[0]}")
        _show_diff(since[1], read)
    _heading("The job")
    print_rows(_story_rows(proposal), LABEL_WIDTH)
    activities = activity_by_round(job.bundle(), team.requirements_for(job))
    for number, activity in sorted(activities.items()):
        _heading(f"What the agent did in round {number}")
        print_rows(_activity_rows(activity), LABEL_WIDTH)
    if cautions := list(_cautions(team, proposal, not_shown)):
        _heading("Before you decide")
        _draw((line, _ALARM) for line in cautions)
    _draw([("", "")])


def _story_rows(proposal: Proposal) -> Iterator[tuple[str, str]]:
    """The rounds, checks and decisions, in the words of every other report."""
    report = proposal.seen.report
    for label, words in story.lines(report, _WHOLE_TEXT):
        if label != story.OVERRIDDEN:  # those come last, where they cannot be missed
            yield label, story.fill(words)
    yield "Work order", proposal.seen.work_order
    yield "Change", proposal.job.change.id


def _new_since(proposal: Proposal, key_id: str) -> tuple[int, list[Difference]] | None:
    """The last round that this person decided on, or else the one before, and what is new."""
    rounds = proposal.seen.context.open_rounds[:-1]
    closed = [(number, one) for number, one in enumerate(rounds, 1) if one.change]
    decided = {record.work_order_digest for record in proposal.seen.records(key_id)}
    if not closed:
        return None
    number, earlier = max(closed, key=lambda one: (one[1].terms.order.digest in decided, one[0]))
    return number, changed_since(earlier.change.at_end, proposal.job.change.differences)


def _show_diff(differences: Sequence[Difference], read: ReadBlob) -> list[FileDiff]:
    not_shown = []
    for diff in file_diffs(differences, read):
        lines = [(f"{diff.path} ({diff.summary})", "bold reverse")]
        lines += [(line, _DIFF_STYLES.get(line[0], "")) for line in diff.lines]
        if diff.not_shown:
            not_shown.append(diff)
            lines.append((f"Not shown: {diff.not_shown}", _ALARM))
        _draw(lines)
    if not differences:
        _draw([("No file differs.", "")])
    return not_shown


def _activity_rows(activity: Activity) -> Iterator[tuple[str, str]]:
    for label, counts in (
        ("Tools", activity.tools),
        ("Programs", activity.programs),
        ("Read", activity.reads),
        ("Wrote", activity.writes),
    ):
        if counts:
            yield label, some_of(_with_counts(counts), _MOST_LISTED)
    denials = _with_counts(activity.denials)
    yield from (("Denied", denial) for denial in denials[:_MOST_LISTED])
    if (more := len(denials) - _MOST_LISTED) > 0:
        yield "Denied", f"and {more:,} more; see `owp-bundle export` and `owp-bundle show`"


def _with_counts(counts: Counter[str]) -> list[str]:
    return [name if count == 1 else f"{name} ({count:,}x)" for name, count in counts.most_common()]


def _cautions(team: TeamClone, proposal: Proposal, not_shown: list[FileDiff]) -> Iterable[str]:
    """What a reviewer would least expect, and should not miss."""
    report, policy = proposal.seen.report, team.jobs.policy
    said = [f"Overridden breach: {story.fill(one)}" for one in story.overridden(report)]
    for one in report.rounds:
        if one.started and not (one.confinement and one.checks_confined):
            said.append(f"Round {one.number} ran unconfined.")
        paths = one.unrecorded_paths + ([] if one.recorded else one.changed_paths)
        if paths := sorted(set(paths)):
            said.append(f"Unrecorded work in round {one.number}: {some_of(paths)}")
    changed = [one.path for one in proposal.job.change.differences]
    if paths := [path for path in changed if policy.protects(path)]:
        said.append(f"It changes who is trusted, or what CI runs: {some_of(paths)}")
    if not_shown:
        said.append(f"Content that was not shown: {some_of([one.path for one in not_shown])}")
    for record in proposal.objections:
        who = policy.person(record.signer_key_id)
        said.append(f"{who} objects to this change, and only they can lift that: {record.reason}")
    said += [f"It does not verify: {one.where}: {one.message}" for one in proposal.seen.obstacles]
    return map(mask_text, said)


def _heading(text: str) -> None:
    _draw([("", ""), (f"== {text}", "bold")])


def _draw(lines: Iterable[tuple[str, str]]) -> None:
    """Print lines, each with its style on a terminal. Tabs stay, and other controls are escaped."""
    if not sys.stdout.isatty():
        plain = ("\t".join(map(escape, line.split("\t"))) + "\n" for line, _ in lines)
        sys.stdout.writelines(plain)
        return
    styled = (Text("\t".join(map(visible, line.split("\t"))), style) for line, style in lines)
    console = Console()
    for some in batched(styled, _LINES_AT_ONCE, strict=False):
        console.print(Text("\n").join(some), soft_wrap=True)
