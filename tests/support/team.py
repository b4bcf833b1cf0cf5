"""A team for tests: a bare origin, and people who each have a home, an SSH key and a clone.

    team = Team(tmp_path)                          # alice and bob, and a trust file on main
    team.alice.owp("run", "Fix it", "--", "sh", "-c", "echo 2 > src/value")
    team.alice.git("push", "origin", "HEAD")
    assert team.bob.owp("gate", "--target", "origin/main", code=None).returncode == 3

Each command gets only its person's environment, and no terminal.
"""

import json
import os
import shutil
import subprocess
from functools import cached_property
from pathlib import Path

from tests.support.recording import BIN, write

TRUST_FILE = ".github/owp/trust.toml"
FILES = {"src/value": "1\n", "docs/guide.md": "# Guide\n", "README.md": "An example.\n"}
CHECK = "! grep -rq broken src"


class Person:
    """One member of a team. The clone is made when it is first used."""

    def __init__(self, team, name, key_type="ed25519"):
        self.team, self.name, self.email = team, name, f"{name}@example.invalid"
        self.home, temporary = team.folder / name / "home", team.folder / name / "tmp"
        self.key = self.home / ".ssh" / f"id_{key_type}"
        self.public_key = self.key.with_suffix(".pub")
        for folder in (self.key.parent, temporary):
            folder.mkdir(0o700, parents=True)
        programs = [BIN, *(Path(shutil.which(each) or BIN).parent for each in ("git", "node"))]
        self.environment = {
            "HOME": str(self.home),
            "TMPDIR": str(temporary),
            "PATH": os.pathsep.join(map(str, [*dict.fromkeys(programs), "/usr/bin", "/bin"])),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        write(self.home, {".gitconfig": f"[user]\nname = {name}\nemail = {self.email}\n"})
        make_key = ["ssh-keygen", "-q", "-t", key_type, "-N", "", "-C", name, "-f", self.key]
        self.run(*make_key, cwd=self.home)

    @cached_property
    def clone(self):
        """The top of this person's clone of the origin."""
        folder = self.home.with_name("project")
        self.git("clone", "--quiet", self.team.origin, folder, cwd=self.home)
        return folder

    def run(self, *command, code=0, cwd=None, env=None, stdin=""):
        """Run a command in the clone, and require the exit code `code` unless that is None."""
        done = subprocess.run(
            list(map(str, command)),
            cwd=cwd or self.clone,
            env=self.environment | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=300,
            start_new_session=True,
        )
        done.output = done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        assert code in (None, done.returncode), f"exit code {done.returncode}\n{done.output}"
        return done

    def owp(self, *arguments, **options):
        """Run `owp-bundle`. The result's `output` has both of its streams."""
        return self.run(BIN / "owp-bundle", *arguments, **options)

    def git(self, *arguments, **options):
        """Run git, and return what it printed."""
        return self.run("git", *arguments, **options).stdout.strip()

    def write(self, files):
        """Write files, given by their paths in the clone."""
        write(self.clone, files)

    def commit(self, files=None, message="Change"):
        """Write files, commit everything, and return the commit's id."""
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")


class Team:
    """An origin whose branch main has `files`, and a trust file that lists `names`.

    Each person is an attribute. `policy` has further keys of the trust file's policy. With
    `checks=None` there is no trust file.
    """

    def __init__(self, folder, names=("alice", "bob"), files=FILES, checks=(CHECK,), **policy):
        self.folder, self.people = Path(folder), {}
        self.origin = self.folder / "origin.git"
        first, *_ = map(self.add_person, names)
        first.git("init", "--quiet", "--bare", "-b", "main", self.origin, cwd=first.home)
        first.git("symbolic-ref", "HEAD", "refs/heads/main")
        trust = {} if checks is None else {TRUST_FILE: self.trust_file(checks, **policy)}
        first.commit(files | trust, "Start the project")
        first.git("push", "--quiet", "--set-upstream", "origin", "main")
        first.git("remote", "set-head", "origin", "main")

    def add_person(self, name, key_type="ed25519"):
        """Add a person, whom the trust file on main does not list yet."""
        self.people[name] = person = Person(self, name, key_type)
        setattr(self, name, person)
        return person

    def trust_file(self, checks=(CHECK,), **policy):
        """Return the text of a trust file that lists everybody."""
        policy = {"checks": list(checks), **policy}
        lines = ["[policy]", *(f"{key} = {json.dumps(value)}" for key, value in policy.items())]
        for name, person in self.people.items():
            key = person.public_key.read_text().strip()
            lines += ["", "[[people]]", f'name = "{name}"', f'keys = ["{key}"]']
        return "\n".join(lines) + "\n"
