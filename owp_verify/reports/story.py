"""Who ordered what and when, how it was tested, and who accepted it and why.

Sentences are template strings. Their fixed parts are our own words, and their interpolated strings
may come from a bundle. That lets Markdown quote only the latter.
"""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from string.templatelib import Template
from typing import NamedTuple

from bundle_format.wire.open_v2 import NO_AGENT
from owp_verify.credentials.masking import clipped, masked_command
from owp_verify.replay.candidate import some_of
from owp_verify.reports.wording import counted, listed, name_of, short_name
from owp_verify.verdict import CheckSummary, DecisionSummary, Party, Report, Round

NOTE = "Note"  # the label of a caution
OVERRIDDEN = "Overridden"  # the label of a breach that a later work order goes on despite

_MOST_LISTED = 20  # of checks, decisions, breaches and untracked files
MOST_ROUNDS = 50  # that a report for people describes: the latest
_LONGEST_COMMAND = 1000
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d)(:\d\d)(?:\.\d+)?Z")


class Line(NamedTuple):
    """A labelled line of a report. One without a label continues the line before it."""

    label: str
    words: Template


def fill(words: Template, quote: Callable[[str], str] = str) -> str:
    """Turn a sentence into text, passing each string that may come from a bundle to `quote`."""
    pieces = []
    for piece in words:
        if isinstance(piece, str):
            pieces.append(piece)
        elif isinstance(piece.value, Template):
            pieces.append(fill(piece.value, quote))
        else:
            pieces.append(quote(piece.value))
    return "".join(pieces)


def lines(report: Report, longest_text: int = 240) -> Iterator[Line]:
    """Describe the job in the order in which it happened, and end with the cautions.

    The objective and the reasons for decisions are cut after `longest_text` characters.
    """
    yield from (Line(OVERRIDDEN, breach) for breach in overridden(report))
    if len(report.rounds) > 1:
        yield from _rounds(report, longest_text)
    else:
        yield from _order(report, longest_text)
        yield from _work(report)
    yield from _checks(report)
    for decision in report.decisions[-_MOST_LISTED:]:
        yield _decision(report, decision, longest_text)
    for stamp in report.timestamps:
        yield Line("Timestamp", t"existed by {stamp.existed_by}, says {stamp.authority}")
    for other in report.against:
        yield Line("Against", t"{other.input} ({other.bundle_id or 'no bundle'})")
        yield from (Line("", t"counted: {sentence}") for sentence in other.taken)
        yield from (Line("", t"not counted: {sentence}") for sentence in other.left)
    yield from (Line(NOTE, caution) for caution in cautions(report))


def overridden(report: Report) -> Iterator[Template]:
    """The breaches that a later work order names, and that therefore do not change the verdict."""
    breaches = [
        (found, later) for one, later in pairwise(report.rounds) for found in one.overridden
    ]
    for found, later in breaches[:_MOST_LISTED]:
        who, what = short_name(report, later.ordered_by), clipped(found.message, 400)
        regardless = Template(f"ordered round {later.number} regardless")
        yield t"{found.code} ({clipped(found.where, 100)}): {what}; {who} {regardless}"
    if (more := len(breaches) - _MOST_LISTED) > 0:
        yield t"and {_count(more, 'more finding')}, which the JSON report lists"


def cautions(report: Report) -> Iterator[Template]:
    """Facts that do not change the verdict, but that a reader would not expect behind it."""
    order, history, candidate = report.work_order, report.history, report.candidate
    for holders in _shared_keys(report)[:_MOST_LISTED]:
        roles = listed(list(dict.fromkeys(party.role for party in holders)))
        yield t"One key held several roles: {roles}."
    if order and history.began_at and history.began_at < order.issued_at:
        began = _time(history.began_at, with_seconds=True)
        ordered = _time(order.issued_at, with_seconds=True)
        yield t"The order came after the work, which began on {began}. It is dated {ordered}."
    if len(report.rounds) > 1:
        if silent := [
            f"{one.number}" for one in report.rounds if one.changed_paths and not one.calls
        ]:
            where = Template(f"in round {some_of(silent)}")
            yield t"Files changed with no call recorded {where}, so nothing shows who did it."
    elif candidate and candidate.changed_paths and history.began_at and not history.calls:
        yield t"Files changed with no call recorded, so nothing shows who did it."
    for one in [one for one in report.rounds if one.unrecorded_paths][-_MOST_LISTED:]:
        when = Template(f"round {one.number}" if len(report.rounds) > 1 else "the order")
        paths, who = _paths(one.unrecorded_paths, 5), short_name(report, one.ordered_by)
        yield t"Changed before {when} and not recorded, so it is the own work of {who}: {paths}"
    untouched = {name_of(party): None for party in report.parties if party.touched is False}
    if untouched:
        names = some_of(list(untouched))
        yield t"A security key signed without being touched, so a program may have signed: {names}"
    retried = [check for check in report.checks if check.passed and check.failed_attempts]
    for check in retried[:_MOST_LISTED]:
        failures = _count(check.failed_attempts, "failed attempt")
        name = clipped(check.name, 100)
        yield t'Check "{name}" passed only after {failures} on the same tree.'
    if candidate and (untracked := candidate.passed_over):
        names = _paths(untracked, _MOST_LISTED)
        files = _count(len(untracked), "untracked or absent file")
        yield t"Not compared: {files} in your folder: {names}"


def keys(report: Report) -> Iterator[Line]:
    """Say whose keys the caller supplied. Only the bundle names the others."""
    yours = [_role_and_name(party) for party in report.parties if party.trusted]
    others = len(report.parties) - len(yours)
    if yours and others:
        names = some_of(yours, _MOST_LISTED)
        yield Line("Keys", t"yours: {names}; from the bundle: {_count(others, 'other')}")
    elif report.parties:
        yield Line("Keys", t"all are yours" if yours else t"all are from the bundle")


def digests(report: Report, *, with_base: bool = True) -> Iterator[Line]:
    """The ids of the code, the work order and the bundle, for comparing and pinning."""
    if candidate := report.candidate:
        if candidate.commit:
            yield Line("Commit", t"{candidate.commit}")
        elif tree := candidate.tree or candidate.manifest_digest:
            yield Line("Tree", t"{tree}")
    if order := report.work_order:
        if order.base_commit and with_base:
            yield Line("Base", t"{order.base_commit}")
        yield Line("Work order", t"{order.digest}")
    if report.bundle_id:
        yield Line("Bundle", t"{report.bundle_id}")


def properties(report: Report) -> list[tuple[str, str]]:
    """The same description as (label, text) pairs, for formats that programs read."""
    pairs: list[tuple[str, str]] = []
    for label, words in lines(report):
        if label:
            pairs.append((label.lower().replace(" ", "_"), fill(words)))
        else:
            pairs[-1] = (pairs[-1][0], f"{pairs[-1][1]}; {fill(words)}")
    return pairs


def ordered_by(report: Report) -> str:
    """The names of the Maintainers, who signed the work orders."""
    return some_of([name_of(party) for party in report.parties if party.role == "maintainer"], 3)


def command_of(check: CheckSummary) -> str:
    """A check's command as one would type it, with credentials masked."""
    return clipped(shlex.join(masked_command(check.command)), _LONGEST_COMMAND)


def _order(report: Report, longest_text: int) -> Iterator[Line]:
    if (order := report.work_order) is None:
        return
    yield Line("Ordered", t"{clipped(order.objective, longest_text)}")
    who = t"by {name} " if (name := ordered_by(report)) else t""
    where = t", in {clipped(order.repository, 200)}" if order.repository else t""
    yield Line("", t"{who}on {_time(order.issued_at)}{where}")


def _work(report: Report) -> Iterator[Line]:
    order, history, candidate = report.work_order, report.history, report.candidate
    if history.began_at:
        level = f" (level: {history.level})" if history.level else ""
        calls = Template(f"{counted(history.calls, 'call')} made, {history.denied:,} denied{level}")
        ended = t"ended {_time(history.closed_at)}" if history.closed_at else t"not closed"
        yield Line("Work", t"{calls}; {ended}")
    elif history.receipts:
        receipts = _count(history.receipts, "receipt")
        yield Line("Work", receipts + Template(f", {history.denied:,} denied"))
    yield from (Line("Agent", _agent(one)) for one in report.rounds if one.started)
    if order:
        roots = t"{_paths(order.write_roots, 5)}" if order.write_roots else t"nothing"
        if candidate and candidate.changed_paths:
            yield Line("Changed", t"{_paths(candidate.changed_paths, 5)} (permitted: {roots})")
        else:
            yield Line("May write", roots)


def _rounds(report: Report, longest_text: int) -> Iterator[Line]:
    rounds, order, candidate = report.rounds, report.work_order, report.candidate
    where = t", in {clipped(order.repository, 200)}" if order and order.repository else t""
    yield Line("Ordered", t"{clipped(rounds[0].objective, longest_text)}")
    yield Line("", t"{_count(len(rounds), 'round')} by {ordered_by(report)}{where}")
    if (more := len(rounds) - MOST_ROUNDS) > 0:
        yield Line("", t"only the JSON report lists the first {_count(more, 'round')}")
    for one in rounds[-MOST_ROUNDS:]:
        ended = "closed" if one.closed else "not closed" if one.started else "not started"
        yield Line(f"Round {one.number}", t"{clipped(one.objective, longest_text)}")
        yield Line("", t"by {short_name(report, one.ordered_by)} on {_time(one.issued_at)}")
        yield Line(
            "", Template(f"{counted(one.calls, 'call')} made, {one.denied:,} denied; {ended}")
        )
        if one.started:
            yield Line("", t"agent: {_agent(one)}")
        roots = t"{_paths(one.write_roots, 5)}" if one.write_roots else t"nothing"
        changed = t"changed {_paths(one.changed_paths, 5)}" if one.changed_paths else t"no change"
        yield Line("", t"{changed} (permitted: {roots})" if one.closed else t"may write {roots}")
    if candidate and candidate.changed_paths:
        yield Line("Changed", t"{_paths(candidate.changed_paths, 5)}")


def _agent(one: Round) -> Template:
    """A round's client, model and session, and whether it was confined and recorded."""
    if one.confinement == NO_AGENT:
        return t"no agent ran"
    words = t"{clipped(one.client, 100)}" if one.client else t"client not stated"
    if one.model:
        words += t", model {clipped(one.model, 100)}"
    if one.session:
        words += t", session {clipped(one.session, 100)}"
    words += t"; confined by {one.confinement}" if one.confinement else t"; not confined"
    if one.closed:  # only the closing record says so
        words += t"; calls recorded" if one.recorded else t"; calls not recorded"
    return words


def _decision(report: Report, decision: DecisionSummary, longest_text: int) -> Line:
    who = t"by {short_name(report, decision.signer)} on {_time(decision.decided_at)}"
    if any(party.touched for party in report.parties if party.key_id == decision.signer):
        who += t" (security key touched)"
    reason = clipped(decision.reason, longest_text)
    why = t": {reason}" if reason else t", with no reason given"
    if decision.stands:
        return Line(decision.decision.capitalize(), who + why)
    said = Template(f"no longer stands, or is about other work: {decision.decision} ")
    return Line("Not counted", said + who + why)


def _checks(report: Report) -> Iterator[Line]:
    for check in report.checks[:_MOST_LISTED]:
        unstated = t"{clipped(check.name, 100)} (the bundle does not state its command)"
        yield Line("Tested with", t"{command_of(check)}" if check.command else unstated)
        names = some_of([short_name(report, key_id) for key_id in check.verifiers], 5)
        who = t", run by {names}" if names else t""
        if report.rounds and check.attempts:  # only version 2 states these
            who += t"; confined" if check.confined else t"; not confined"
            who += t"; could read files that git ignores" if check.used_ignored_files else t""
        yield Line("", Template(_result(check)) + who)
    if (more := len(report.checks) - _MOST_LISTED) > 0:
        yield Line("", t"and {_count(more, 'more check')}, which the JSON report lists")


def _result(check: CheckSummary) -> str:
    if check.passed is None:
        return "no result that counts"
    result = "passed" if check.passed else "failed"
    if check.attempts <= 1:
        return f"{result} at the first attempt" if check.attempts else result
    return f"{result} ({check.attempts:,} attempts, {check.failed_attempts:,} failed)"


def _shared_keys(report: Report) -> list[list[Party]]:
    """For each key that holds more than one role, the parties that have it."""
    by_key: dict[str, list[Party]] = {}
    # A team's order names everyone as an Acceptor, its own Maintainer too. Only a decision counts.
    is_a_team = sum(party.role == "acceptor" for party in report.parties) > 1
    deciders = {decision.signer for decision in report.decisions}
    for party in report.parties:
        if party.role != "acceptor" or party.key_id in deciders or not is_a_team:
            by_key.setdefault(party.key_id, []).append(party)
    return [holders for holders in by_key.values() if len({party.role for party in holders}) > 1]


def _role_and_name(party: Party) -> str:
    name = name_of(party)
    return name if name.startswith(party.role) else f"{name} ({party.role})"


def _paths(paths: Sequence[str], most: int) -> str:
    return some_of([*(clipped(path, 200) for path in paths[:most]), *paths[most:]], most)


def _count(number: int, noun: str) -> Template:
    return Template(counted(number, noun))


def _time(time: str, *, with_seconds: bool = False) -> Template:
    """Write a time as "2026-01-05 10:00 UTC". Anything that is not a UTC time is quoted."""
    if match := _TIME.fullmatch(time):
        return Template(f"{match[1]} {match[2]}{match[3] if with_seconds else ''} UTC")
    return t"{time}"
