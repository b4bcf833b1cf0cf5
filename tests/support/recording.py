"""Keys, a git repository and a started job, for any test: `from tests.recording import new_job`."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import owp_verify
from owp_verify.producer import recording

FILES = {"src/app.py": "VALUE = 1\n", "docs/guide.md": "# Guide\n", "README.md": "An example.\n"}
BIN = Path(sys.executable).parent
GIT_ENV = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(repo, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    command = ["git", "-C", repo, *identity, *arguments]
    done = subprocess.run(command, env=os.environ | GIT_ENV, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def commit(repo, files=None):
    write(repo, files or {})
    git(repo, "add", "-A")
    git(repo, "commit", "--quiet", "--allow-empty", "-m", "Change")
    return git(repo, "rev-parse", "HEAD")


def new_repository(repo, files=FILES, object_format="sha1"):
    repo.mkdir(parents=True)
    git(repo, "init", "--quiet", "-b", "main", f"--object-format={object_format}")
    commit(repo, files)
    return repo


@dataclass
class Recording:
    repo: Path
    keys: Path
    job: Path

    @property
    def options(self):
        return ["--job", self.job, "--keys", self.keys]

    @property
    def env(self):
        return os.environ | {"OWP_JOB": str(self.job), "OWP_KEYS": str(self.keys)}

    @property
    def trust(self):
        return self.keys / "trust.toml"

    def signer(self, party):
        return recording.load_signer(self.keys / f"{party}.key")

    def open(self):
        return recording.Job(self.job, self.signer("sidecar"))

    def finish(self, anyway=False):
        """Check, close and accept. Returns the bundle's path."""
        with self.open() as job:
            if job.order.checks:
                recording.run_checks(job, [self.signer("verifier")])
            recording.close_job(job, anyway=anyway)
            recording.accept_job(job, self.signer("acceptor"), anyway=anyway)
            recording.write_bundle(job.bundle(), bundle := self.job.with_suffix(".owp.tar"))
        return bundle

    def verify(self, bundle=None, **options):
        return owp_verify.verify(bundle or self.finish(), trust=self.trust, **options)


def new_job(folder, files=FILES, checks=("true",), parties=(), **members):
    """Uses `folder`/repo if it is there. `members` are OrderDraft's; src is the write root."""
    made = Recording(folder / "repo", folder / "keys", folder / "job")
    if not made.repo.exists():
        new_repository(made.repo, files)
    recording.make_keys(made.keys)
    if parties:
        recording.make_keys(made.keys, parties)
    members.setdefault("write_roots", ["src"])
    draft = recording.draft_order(made.repo, made.keys, "Change the value", checks, **members)
    with recording.start_job(draft, made.job, made.keys):
        return made
