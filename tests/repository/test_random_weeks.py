"""Random weeks, in which the gate and the audit must agree with a model of what was accepted.

Each pull request replaces a line of its own in some shared files, so most landings need a merge.
"""

import random
from dataclasses import dataclass, field

import pytest

from owp_verify.repository import evidence_branch
from tests.support.made_up_team import LISTED, MadeUpTeam, numbered

FILES, LINES = ("src/a", "src/b", "src/c"), 200


@dataclass(eq=False)
class Request:
    """The model of one pull request."""

    line: int
    paths: list
    author: str
    job: object = None
    unspent: dict = field(default_factory=dict)  # acceptances since it last landed, by person
    objections: dict = field(default_factory=dict)  # those that stand, by person

    def verdict(self, accepted_by, needed):
        if any(self.objections.values()):
            return "REFUTED"
        return "VERIFIED" if len(set(accepted_by) - {self.author}) >= needed else "UNKNOWN"


class Week:
    """Plays events on a real repository, and keeps what the audit should say of each change."""

    def __init__(self, folder, seed):
        self.chance, self.needed = random.Random(seed), 1 + seed % 2
        files = dict.fromkeys(FILES, numbered(LINES))
        self.team = MadeUpTeam(folder, files, acceptances=self.needed)
        self.lines = iter(range(0, LINES, 3))
        self.open, self.landed, self.expected = [], [], []

    def edits(self, line, paths, text):
        """One commit for each path, on top of main."""
        files = self.team.files_at(self.team.tip)
        lines = {path: files[path].decode().splitlines(keepends=True) for path in paths}
        return [{p: "".join([*old[:line], text, *old[line + 1 :]])} for p, old in lines.items()]

    def propose(self):
        paths = self.chance.sample(FILES, self.chance.randint(1, 2))
        request = Request(next(self.lines), paths, self.chance.choice(LISTED))
        edits = self.edits(request.line, paths, f"new {request.line}\n")
        request.job = self.team.job(*edits, by=request.author)
        self.open.append(request)
        for _ in range(self.chance.randint(1, 4)):
            self.accept(request)

    def accept(self, request=None):
        request = request or self.chance.choice(self.open)
        who = self.chance.choice([*LISTED, "mallory"])
        record = self.team.accept(request.job, who, supersedes=request.objections.pop(who, []))
        if who in LISTED:
            request.unspent[who] = record

    def object(self):
        request = self.chance.choice(self.open + self.landed)
        who = self.chance.choice([*LISTED, "mallory"])
        if acceptance := request.unspent.get(who):
            record = self.team.withdraw(request.job, acceptance, who)
        else:
            record = self.team.reject(request.job, who)
        if who in LISTED:
            request.objections.setdefault(who, []).append(record)

    def delete_evidence(self):
        self.team.store({path: None for path in self.team.stored if self.chance.random() < 0.5})

    def push(self):
        (edit,) = self.edits(next(self.lines), [self.chance.choice(FILES)], "direct\n")
        edit, verdict = self.chance.choice([(edit, "UNKNOWN"), ({"docs/x": str(edit)}, "EXEMPT")])
        self.expected.append(([self.team.push(edit)], lambda: verdict))

    def land(self):
        """Land a request whatever the gate says, as an administrator can."""
        team, request = self.team, self.open.pop(self.chance.randrange(len(self.open)))
        edits = self.edits(request.line, request.paths, f"new {request.line}\n")
        whole = {path: text for edit in edits for path, text in edit.items()}
        accepted_by, request.unspent = request.unspent, {}
        rebased = team.commit(whole, team.tip)
        assert team.gate(rebased) == request.verdict(accepted_by, self.needed)
        if self.chance.random() < 0.3:
            assert team.gate(team.commit({"src/hidden": "x\n"}, rebased)) != "VERIFIED"
        match self.chance.choice(["squash", "merge", "rebase"]):
            case "squash":
                commits = [team.push(whole)]
            case "merge":
                merge = team.commit(whole, team.tip, request.job.head)
                commits = [team.set_ref("heads/main", merge)]
            case "rebase":
                commits = [team.push(edit) for edit in edits]
        self.expected.append((commits, lambda: request.verdict(accepted_by, self.needed)))
        self.landed.append(request)

    def revert(self):
        """Undo a request by a direct push, so that it can be brought again."""
        request = self.landed.pop(self.chance.randrange(len(self.landed)))
        edits = self.edits(request.line, request.paths, f"line {request.line}\n")
        commit = self.team.push({path: text for edit in edits for path, text in edit.items()})
        self.expected.append(([commit], lambda: "UNKNOWN"))
        self.open.append(request)

    def play(self, events):
        for _ in range(events):
            possible = [self.propose] * 3 + [self.push, self.delete_evidence]
            possible += [self.accept, self.accept, self.object, *[self.land] * 5] * bool(self.open)
            self.chance.choice(possible + [self.revert] * bool(self.landed))()


@pytest.mark.parametrize("seed", range(4))
def test_the_gate_and_the_audit_agree_with_the_model(tmp_path, monkeypatch, seed):
    if seed >= 2:  # the gate reads a long evidence branch in another way
        monkeypatch.setattr(evidence_branch, "_RECENT_COMMITS", 1)
    week = Week(tmp_path, seed)
    week.play(45)
    found = [([c.id for c in change.commits], change.verdict) for change in week.team.audit()]
    assert found == [(commits, verdict()) for commits, verdict in week.expected]
    assert len({verdict for _, verdict in found}) >= 2
