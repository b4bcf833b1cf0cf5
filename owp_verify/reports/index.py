"""The list that opens a report on many inputs: dates, people and commits, in natural order."""

import re
from typing import NamedTuple

from owp_verify.replay.candidate import some_of
from owp_verify.reports import story, wording
from owp_verify.verdict import Claim, Report, Verdict

HEADINGS = ("Summary", "Ordered", "Decision", "Commit")


class Entry(NamedTuple):
    """What the index says about one input, in the order of HEADINGS. Unknown cells are empty."""

    summary: str
    ordered: str
    decision: str
    commit: str


def entry_for(report: Report) -> Entry:
    """Summarize one report. The decision is the latest that stands, with all who made it."""
    ordered = decided = ""
    if order := report.work_order:
        name = story.ordered_by(report)
        issued_at = report.rounds[0].issued_at if report.rounds else order.issued_at
        ordered = issued_at[:10] + (f" by {name}" if name else "")
    if standing := [decision for decision in report.decisions if decision.stands]:
        last = standing[-1]
        signers = {each.signer: None for each in standing if each.decision == last.decision}
        name = some_of([wording.short_name(report, signer) for signer in signers], 3)
        decided = f"{last.decision} {last.decided_at[:10]} by {name}"
        if last.decision == "accepted" and report.claims[Claim.ACCEPTED] is not Verdict.VERIFIED:
            decided += " (not established)"
    commit = report.candidate.commit if report.candidate else None
    return Entry(wording.gist(report), ordered, decided, (commit or "")[:12])


def natural_order(name: str) -> list[str | tuple[int, str]]:
    """A sort key that compares runs of digits as numbers, so job-2 comes before job-10."""
    pieces = re.split("([0-9]+)", name)
    # The pieces at odd positions are digits. Comparing lengths first avoids int()'s size limit.
    return [
        (len(piece.lstrip("0")), piece.lstrip("0")) if position % 2 else piece
        for position, piece in enumerate(pieces)
    ]
