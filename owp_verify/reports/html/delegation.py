"""The tree of grants on the HTML page, with how much of each quota was used."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from owp_verify.replay.candidate import some_of
from owp_verify.replay.grants import Grant
from owp_verify.reports.html.events import grant_label
from owp_verify.reports.html.markup import Content, Html, note, tag, text
from owp_verify.reports.html.timeline import Timeline
from owp_verify.reports.wording import counted, name_of
from owp_verify.verdict import Report

_MOST_GRANTS = 100
_MOST_QUOTAS = 6
_DEEPEST = 8  # below this, grants are listed without further indent


class Delegation:
    """Draws who granted what to whom."""

    def __init__(self, report: Report, timeline: Timeline) -> None:
        self._seen, self._timeline = timeline.seen, timeline
        self._names = {party.key_id: name_of(party) for party in report.parties}
        # A parent is issued before its children, so the earliest grants form a tree.
        self._shown = dict(islice(timeline.seen.grants.items(), _MOST_GRANTS))

    def render(self) -> Iterator[Content]:
        """The section's content: a legend and the tree."""
        if not self._shown:
            yield note("No grant was replayed.")
            return
        legend = [("spent", "spent"), ("handed", "delegated"), ("left", "left")]
        yield note(
            [tag("svg.key", tag(f"rect.{kind}", width="100%", height="100%")), f" {words} "]
            for kind, words in legend
        )
        roots = [grant for grant in self._shown.values() if grant.parent is None]
        yield tag("ul.tree", [self._branch(root, 0) for root in roots])
        if more := len(self._seen.grants) - len(self._shown):
            yield note(f"Not drawn: {counted(more, 'later grant')}.")

    def _branch(self, grant: Grant, depth: int) -> list[Html]:
        children = [self._shown[child] for child in grant.children if child in self._shown]
        below = [item for child in children for item in self._branch(child, depth + 1)]
        if depth >= _DEEPEST or not below:
            return [tag("li", self._card(grant, depth)), *below]
        return [tag("li", self._card(grant, depth), tag("ul", below))]

    def _card(self, grant: Grant, depth: int) -> Html:
        link = self._timeline.link
        history: list[Content] = [f" grant {grant_label(grant.id)}"]
        if depth >= _DEEPEST and grant.parent:
            history.append(f", under {grant_label(grant.parent)}")
        history += [", issued in receipt ", link(grant.issued_by)]
        if grant.revoked_by:
            history += [", ", tag("b", "revoked"), " in receipt ", link(grant.revoked_by)]
        terms = [
            f"tools {some_of(grant.tools, 4) or 'none'}",
            f"reads {some_of(grant.read_roots, 3) or 'nothing'}",
            f"writes {some_of(grant.write_roots, 3) or 'nothing'}",
            f"until {grant.expires_at}",
        ]
        holder = text(self._names.get(grant.holder, grant.holder[:20] or "nobody"), 200)
        return tag(
            f"div.grant.{'revoked' if grant.revoked_by else ''}",
            tag("div", tag("b", holder), history),
            tag("div.quiet", text(" · ".join(terms), 600)),
            self._quotas(grant),
        )

    def _quotas(self, grant: Grant) -> Iterator[Html]:
        handed = Counter[str]()
        for child in grant.children:
            handed.update(self._seen.grants[child].quotas)
        quotas = list(grant.quotas.items())
        for name, limit in quotas[:_MOST_QUOTAS]:
            spent = self._seen.spent[grant.id][name]
            words = f"{spent:,} spent" + (f", {handed[name]:,} delegated" if handed[name] else "")
            over = spent + handed[name] - limit
            excess = tag("b.flag", f" {over:,} too many") if over > 0 else None
            figures = tag("span", f"{words} of {limit:,}", excess)
            yield tag("div.quota", tag("span", name), _bar(spent, handed[name], limit), figures)
        if (more := len(quotas) - _MOST_QUOTAS) > 0:
            yield tag("div.quiet", f"and {counted(more, 'more quota')}")


def _bar(spent: int, handed: int, limit: int) -> Html:
    whole = max(limit, spent + handed, 1)
    bars = [
        tag(f"rect.{kind}", width=f"{amount / whole:.1%}", height="100%")
        for kind, amount in (("left", whole), ("handed", spent + handed), ("spent", spent))
        if amount
    ]
    return tag("svg", bars)
