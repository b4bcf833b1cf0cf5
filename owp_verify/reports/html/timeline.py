"""The timeline of the HTML page: a row for each receipt, with a call and its outcome in one."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from bundle_format.wire.open_receipts import CLIENT_DENIED
from owp_verify.reports.html.markup import Content, Html, note, table, tag, text
from owp_verify.reports.html.observation import Observation, ObservedRound, Step
from owp_verify.reports.story import MOST_ROUNDS
from owp_verify.reports.wording import counted, name_of
from owp_verify.verdict import Finding, Report

_ALL_UP_TO = 400
_ENDS = 40
_MOST_OF_A_KIND = 100
_MOST_CAUSES = 300
_MOST_TOOLS = 15
_LANES, _LANE_WIDTH, _DOT_Y = 6, 9, 15
_COLUMNS = 100


class Timeline:
    """Chooses the receipts of one round to show, and draws them.

    `prefix` keeps the ids of one input unique on the page.
    """

    def __init__(self, report: Report, observation: Observation, number: int, prefix: str) -> None:
        is_last = number == observation.last_round
        self.seen: ObservedRound = observation.rounds[number]
        self.heading = f"Round {number}" if observation.last_round > 1 else None
        self._input_prefix = prefix
        self._prefix = prefix if is_last else f"{prefix}round-{number}-"
        self._names = {party.key_id: name_of(party) for party in report.parties}
        self._findings: dict[int, list[tuple[int, Finding]]] = {}
        # An overridden finding is not among the report's findings, and has the position 0.
        overridden = [
            (0, f) for one in report.rounds if one.number == number for f in one.overridden
        ]
        for position, finding in [*enumerate(report.findings, 1), *overridden]:
            if finding.receipt is not None and (finding.round or observation.last_round) == number:
                self._findings.setdefault(finding.receipt, []).append((position, finding))
        self._steps = self.seen.steps(self._with_partners(self._chosen()))
        self._shown = self._steps.keys() | self._findings.keys()
        self._unreplayed = report.history.receipts - self.seen.count if is_last else 0

    def link(self, sequence: int, words: str | None = None) -> Html:
        """Link to a receipt's row, or return plain text if the receipt is not shown."""
        words = words or f"{sequence:,}"
        if sequence not in self._shown:
            return text(words)
        return tag("a", words, href=f"#{self._prefix}receipt-{sequence}")

    def render(self) -> Iterator[Content]:
        """The section's content. A long history gets an overview, and only selected rows."""
        count = self.seen.count
        if not self._shown:
            yield note("No receipt was replayed.")
            return
        if len(self._steps) < count:
            yield from (self._overview(), self._tools())
            yield note(
                f"Of {count:,} receipts, these are the first and last, each one with a finding, "
                "and the earliest and latest grants, checks and denials, with their causes. ",
                [tag("code", "owp-bundle show"), " lists the others."],
            )
        if self._unreplayed > 0:
            yield note(f"Replay stopped before {counted(self._unreplayed, 'later receipt')}.")
        headings = ["", "No.", "Time (UTC)", "Actor", "Action", "Result", "Caused by"]
        yield table("timeline", headings, self._rows())

    def _chosen(self) -> set[int]:
        seen = self.seen
        if seen.count <= _ALL_UP_TO:
            return set(range(1, seen.count + 1))
        chosen = {
            *_ends(range(1, seen.count + 1), 2 * _ENDS),
            *_ends(seen.landmarks, _MOST_OF_A_KIND),
            *_ends(seen.denied, _MOST_OF_A_KIND // 2),
            *self._findings,
        }
        steps = sorted(seen.steps(chosen).values(), key=lambda s: s.sequence not in self._findings)
        causes = [parent for step in steps for parent in step.parents if parent not in chosen]
        return chosen.union(list(dict.fromkeys(causes))[:_MOST_CAUSES])

    def _with_partners(self, chosen: set[int]) -> set[int]:
        """Add the outcome of each call and the call of each outcome, since they share a row."""
        steps = self.seen.steps(chosen).values()
        partners = (step.call or self.seen.outcome_of(step.sequence) for step in steps)
        return chosen.union(filter(None, partners))

    def _rows(self) -> Iterator[Html]:
        graph, previous, day = _Graph(self._steps), 0, ""
        longest = 300 if len(self._shown) < 1000 else 80
        for sequence in sorted(self._shown):
            if (skipped := sequence - previous - 1) > 0:
                gap = tag("td", f"⋮ {counted(skipped, 'receipt')} not shown", colspan=6)
                yield tag("tr.gap", graph.cell(None), gap)
            previous, step = sequence, self._steps.get(sequence)
            if step and step.call:
                continue  # shown in its call's row
            flags = self._flags(sequence)
            if step is None:
                said = "Not replayed, so nothing that it says is shown. "
                cells = [tag("td", f"{sequence:,}"), tag("td", said, flags, colspan=5)]
            else:
                flags += self._flags(self.seen.outcome_of(sequence))
                at = step.at[11:19] if step.at[:10] == day else f"{step.at[:10]} {step.at[11:19]}"
                day, cells = step.at[:10], self._cells(step, at, flags, longest)
            kind = "flagged" if flags else "denied" if step and step.denial else ""
            yield tag(f"tr.{kind}", graph.cell(step), cells, id=f"{self._prefix}receipt-{sequence}")

    def _flags(self, sequence: int | None) -> list[Html]:
        """Links to the findings about a receipt."""
        return [
            tag("a.flag", f"⚑ {finding.code}", href=f"#{self._input_prefix}finding-{number}")
            if number
            else tag("b.flag", f"⚑ {finding.code} (overridden)")
            for number, finding in self._findings.get(sequence or 0, ())
        ]

    def _cells(self, step: Step, at: str, flags: list[Html], longest: int) -> list[Html]:
        causes = [[", " * bool(n), self.link(p)] for n, p in enumerate(step.parents[:8])]
        detail = tag("span.quiet", text(step.detail, longest)) if step.detail else None
        return [
            tag("td", f"{step.sequence:,}", title=f"digest {step.digest}"),
            tag("td", at),
            tag("td", text(self._names.get(step.actor, step.actor[:20]), 64)),
            tag("td", text(step.what, longest), " ", detail),
            tag("td", self._result(step, longest), flags),
            tag("td", causes, " …" * (len(step.parents) > 8)),
        ]

    def _result(self, step: Step, longest: int) -> Html | None:
        """The denial or the outcome. Links to the outcome's own receipt lead here."""
        if step.denial == CLIENT_DENIED:
            return tag("b.denial", "✕ blocked by the agent's client")
        if step.denial:
            return tag("b.denial", f"✕ {step.denial}")
        if self.seen.lacks_outcome(step.sequence):
            return tag("span.quiet", "no outcome recorded")
        if (number := self.seen.outcome_of(step.sequence)) is None:
            return None
        outcome = self._steps[number]
        reason = [": ", text(outcome.detail, longest)] if outcome.detail else None
        where = tag("small", f"no. {number:,}")
        return tag("span", outcome.what, reason, where, id=f"{self._prefix}receipt-{number}")

    def _overview(self) -> Html:
        """Where in the history the denials and findings lie."""
        count, marks = self.seen.count, []
        denied = Counter((sequence - 1) * _COLUMNS // count for sequence in self.seen.denied)
        most = max(denied.values(), default=0)
        for column, denials in denied.items():
            height = max(2, 36 * denials // most)
            title = tag("title", f"{denials:,} denied")
            bar = {"x": f"{column}.1%", "y": 52 - height, "width": ".8%", "height": height}
            marks.append(tag("rect.handed", title, **bar))
        flagged = {(s - 1) * _COLUMNS // count: s for s in sorted(self._findings, reverse=True)}
        for column, sequence in flagged.items():
            flag = tag("text.flag", "⚑", x=f"{min(max(column, 0), _COLUMNS - 1)}%", y=12)
            marks.append(tag("a", flag, href=f"#{self._prefix}receipt-{sequence}"))
        axis = [
            tag("line", x1=0, x2="100%", y1=52, y2=52),
            tag("text", "receipt 1", y=68),
            tag("text", f"{count:,}", x="100%", y=68, text_anchor="end"),
        ]
        caption = f"Denials in each hundredth of the history (at most {most:,}); ⚑ marks a finding."
        return tag("figure", tag("svg.overview", marks, axis), tag("figcaption.note", caption))

    def _tools(self) -> Html | None:
        calls, totals = self.seen.calls, Counter[str]()
        for (tool, _), number in calls.items():
            totals[tool] += number
        rows = [
            tag(
                "tr",
                tag("td", text(tool, 200)),
                [tag("td", f"{calls[tool, denied]:,}") for denied in (False, True)],
            )
            for tool, _ in totals.most_common(_MOST_TOOLS)
        ]
        if (others := len(totals) - _MOST_TOOLS) > 0:
            rows.append(tag("tr", tag("td.quiet", f"and {counted(others, 'other')}", colspan=3)))
        return table("tools", ["Tool", "Went ahead", "Denied"], rows) if rows else None


class Timelines:
    """The timeline of each round, by its number."""

    def __init__(self, report: Report, seen: Observation, prefix: str) -> None:
        self._last = last = seen.last_round
        numbers = sorted({last, *seen.rounds})
        self._left_out = max(len(numbers) - MOST_ROUNDS, 0)
        self.rounds = {n: Timeline(report, seen, n, prefix) for n in numbers[-MOST_ROUNDS:]}

    def link(self, round_number: int | None, sequence: int, words: str | None = None) -> Html:
        """Link to a receipt of a round, which is the last if `round_number` is None."""
        number = round_number or self._last
        words = words or f"round {number}, " * (self._last > 1) + f"{sequence:,}"
        return self.rounds[number].link(sequence, words) if number in self.rounds else text(words)

    def each(self, render: Callable[[Timeline], Content]) -> Iterator[Content]:
        """Draw something for each round, under a heading if there are several."""
        if self._left_out:
            yield note(f"Not drawn: {counted(self._left_out, 'earlier round')}.")
        for timeline in self.rounds.values():
            yield [timeline.heading and tag("h3", timeline.heading), render(timeline)]


class _Graph:
    """Draws lines from causes to their effects, in lanes beside the rows.

    A cause occupies its lane down to the row of its last effect.
    """

    def __init__(self, steps: Mapping[int, Step]) -> None:
        self._row_of = {sequence: step.call or sequence for sequence, step in steps.items()}
        self._last_effect = {
            cause: sequence
            for sequence in sorted(steps)
            if not steps[sequence].call
            for cause in self._causes(steps[sequence])
        }
        self._lanes: dict[int, int] = {}  # x, by cause

    def _causes(self, step: Step) -> list[int]:
        """The earlier rows that hold a step's parents."""
        rows = (self._row_of.get(parent) for parent in step.parents)
        return [row for row in rows if row and row < step.sequence]

    def cell(self, step: Step | None) -> Html:
        """Draw the next row's piece of the graph. Call it in order, with None for a gap."""
        dot, drawn = (_LANES + 1) * _LANE_WIDTH + 4, []
        strokes = [
            f"M{x} {_DOT_Y - 8}q0 8 8 8H{dot}"
            for cause in (self._causes(step) if step else ())
            if (x := self._lanes.get(cause))
        ]
        for cause, x in list(self._lanes.items()):
            ends = step is not None and self._last_effect[cause] == step.sequence
            strokes.append(f"M{x} 0V{_DOT_Y - 8 if ends else 999}")
            if ends:
                del self._lanes[cause]
        if step:
            free = set(range(_LANE_WIDTH, dot - _LANE_WIDTH, _LANE_WIDTH)) - {*self._lanes.values()}
            if step.sequence in self._last_effect and free:
                # A short link takes the nearest lane, which leaves room for long ones.
                is_short = self._last_effect[step.sequence] <= step.sequence + 2
                x = self._lanes[step.sequence] = max(free) if is_short else min(free)
                strokes.append(f"M{dot} {_DOT_Y}q0 9 -6 9H{x + 4}q-4 0 -4 5V999")
            drawn.append(tag("circle", cx=dot, cy=_DOT_Y, r=4))
        path = tag("path", d="".join(strokes)) if strokes else None
        return tag("td", tag("svg", path, drawn))


def _ends(sequences: Sequence[int], most: int) -> list[int]:
    """The first and last items, `most` in all."""
    return [*sequences[: most // 2], *sequences[-most // 2 :]]
