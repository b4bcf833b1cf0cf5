"""Covering, against what git itself makes of the same edits."""

import random

import pytest

from owp_verify.git.clone import open_clone
from owp_verify.repository import fingerprints
from owp_verify.repository.covering import Covering
from owp_verify.repository.job_loading import JobContents
from tests.support.made_up_team import MadeUpTeam, numbered


def edited(chance, text):
    """A text with a few lines added, removed, replaced or moved. Some lines occur many times."""
    lines = text.splitlines(keepends=True)
    for _ in range(chance.randint(1, 2)):
        at, new = chance.randrange(len(lines)), chance.choice(["\n", f"{chance.random()}\n"])
        match chance.randrange(4):
            case 0:
                lines.insert(at, new)
            case 1:
                lines[at] = new
            case 2:
                del lines[at]
            case 3:
                lines.insert(chance.randrange(len(lines)), lines.pop(at))
    return "".join(lines)


def random_edits(chance, files):
    paths = chance.sample(sorted(files), chance.randint(1, 2))
    return {path: None if chance.random() < 0.05 else edited(chance, files[path]) for path in paths}


@pytest.mark.parametrize("command", [["merge", "--no-edit"], ["cherry-pick"]])
def test_a_job_covers_what_git_makes_of_it_and_nothing_near_that(tmp_path, command):
    chance = random.Random(command[0])
    files = {f"src/{name}": numbered(40).replace("line", name) for name in "ab"}
    team, merges, conflicts = MadeUpTeam(tmp_path, files), 0, 0
    start = team.tip
    with open_clone(team.repo) as clone:
        covering = Covering(clone.trees, contents := JobContents(clone), lambda _: False)
        for _ in range(40):
            job = team.job(random_edits(chance, files), fork=start, publish=False)
            main = team.commit(random_edits(chance, files), start)
            old_tree = clone.tree_of(main)
            team.git("reset", "-q", "--hard", main)
            try:
                team.git(*command, job.head)
            except AssertionError:  # git reports a conflict
                conflicts += 1
                for resolved in (team.commit(job.edits, main), main):
                    assert not covering.covered_part(job.change, old_tree, clone.tree_of(resolved))
                continue
            new_tree = clone.tree_of(team.tip)
            assert covering.covered_part(job.change, old_tree, new_tree) is not None
            assert covering.contains(new_tree, []) and not covering.gives([], old_tree, new_tree)
            step = fingerprints.of_step(covering.step(old_tree, new_tree), contents)
            assert fingerprints.of_job(job.change, contents).admits(step)
            merges += any(
                team.files_at(team.tip).get(p) != team.files_at(job.head).get(p) for p in job.edits
            )
            landed = {p: text.decode() for p, text in team.files_at(team.tip).items() if p in files}
            for path, text in landed.items():
                for other in {edited(chance, text), text.replace("\n", " \n", 1)} - {text}:
                    near = clone.tree_of(team.commit({path: other}, team.tip))
                    assert covering.covered_part(job.change, old_tree, near) is None
    assert merges >= 10 and conflicts >= 2


@pytest.mark.parametrize(("line", "verdict"), [("draft", "VERIFIED"), ("final", "UNKNOWN")])
def test_a_restacked_job_may_add_to_the_job_below_but_take_nothing_back(tmp_path, line, verdict):
    team = MadeUpTeam(tmp_path)
    lower = {"src/a": numbered(_5="draft"), "src/new": "1\n"}
    upper = {"src/a": numbered(_5=line, _6="more"), "src/new": "2\n"}
    team.accept(team.job(lower, upper))
    team.land(lower)
    assert team.gate(team.commit(upper, team.tip)) == verdict


@pytest.mark.parametrize("path", ["src/a", "src/b"])
def test_a_job_cannot_undo_the_target_by_a_step_that_its_reviewers_never_saw(tmp_path, path):
    team = MadeUpTeam(tmp_path, {"src/b": numbered()})
    fork, fix, feature = team.tip, {path: numbered(_5="fix")}, {"src/a": numbered(_25="feature")}
    team.land(fix)
    undoing = {path: numbered()} | feature
    team.accept(job := team.job(fix, undoing, fork=fork))
    assert team.gate(job.head) == "VERIFIED"  # git's merge keeps the fix
    assert team.gate(team.commit(undoing, team.tip)) == "UNKNOWN"
