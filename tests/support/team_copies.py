"""Copies of a `Team`, so that a scenario is built once, and the steps that its tests share."""

import copy
import shutil
from pathlib import Path

LINES = "".join(f"line {number}\n" for number in range(1, 31))
FILES = {"src/app": LINES, "src/other": "1\n", "docs/guide.md": "# Guide\n"}
EVIDENCE = "owp/evidence"


def copy_of(team, folder):
    """An independent team in `folder`, with the same people, keys, clones and origin."""
    shutil.copytree(team.folder, folder, symlinks=True, dirs_exist_ok=True)

    def moved(value):
        if isinstance(value, dict):
            return {key: moved(inner) for key, inner in value.items()}
        if isinstance(value, Path | str):
            return type(value)(str(value).replace(str(team.folder), str(folder)))
        return value

    new = copy.copy(team)
    vars(new).update(moved(vars(team)), people={})
    for name, person in team.people.items():
        new.people[name] = twin = copy.copy(person)
        vars(twin).update(moved(vars(person)), team=new)
        setattr(new, name, twin)
    for config in Path(folder).glob("*/project/.git/config"):
        config.write_text(moved(config.read_text()))
    return new


def edit(number, text):
    """A stand-in for an agent, which replaces one line of src/app."""
    return ["--", "sed", "-i", f"{number}s/.*/{text}/", "src/app"]


def propose(person, branch, *arguments, start="origin/main"):
    """Start a branch, record one round on it, and push."""
    person.git("fetch", "--quiet")
    person.git("switch", "--quiet", "--no-track", "--create", branch, start)
    another_round(person, f"Work on {branch}", *arguments)


def another_round(person, *arguments):
    person.owp("run", *arguments)
    return person.owp("push")


def gate(team, head="fix", *options, code=0):
    """Run the gate in the bare origin, and return what it printed, without line breaks."""
    runner = next(iter(team.people.values()))
    arguments = ("gate", "--target", "main", "--head", head, *options)
    return " ".join(runner.owp(*arguments, cwd=team.origin, code=code).output.split())


def on_main(person, *git_commands, files=None):
    """Change the origin's main directly, and return its new tip."""
    person.git("fetch", "--quiet")
    person.git("checkout", "--quiet", "--detach", "origin/main")
    for command in git_commands:
        person.git(*command.split())
    if files is not None:
        person.commit(files)
    person.git("push", "--quiet", "origin", "HEAD:main")
    return person.git("rev-parse", "HEAD")


def squash(person, branch):
    return on_main(person, f"merge --quiet --squash origin/{branch}", files={})


def on_evidence_branch(person, *git_commands, files=None):
    """Commit to the evidence branch by hand, as anyone who can push could."""
    person.git("fetch", "--quiet")
    person.git("checkout", "--quiet", "--detach", f"origin/{EVIDENCE}")
    for command in git_commands:
        person.git(*command.split())
    person.commit(files)
    person.git("push", "--quiet", "origin", f"HEAD:{EVIDENCE}")
    person.git("checkout", "--quiet", "--detach", "origin/main")


def origin_tip(team, branch=EVIDENCE):
    runner = next(iter(team.people.values()))
    return runner.git("rev-parse", f"refs/heads/{branch}", cwd=team.origin)
