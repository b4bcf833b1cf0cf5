"""Reading what `run` stored, and starting it in the background."""

import subprocess
from contextlib import contextmanager

import owp_verify
from owp_verify.producer.rounds.branch_store import BranchStore
from tests.support.recording import BIN
from tests.support.team import TRUST_FILE


def store_of(person, top=None):
    """The store of the branch that is checked out."""
    branch = person.git("branch", "--show-current", cwd=top)
    return BranchStore.of(top or person.clone, branch)


def report_of(person, top=None):
    """Verify the branch's bundle under the trust file on the origin's main."""
    trust = person.home / "trust.toml"
    trust.write_text(person.git("show", f"origin/main:{TRUST_FILE}"))
    return owp_verify.verify(store_of(person, top).closed_bundle(), trust=trust)


def codes(report):
    return sorted({finding.code for finding in report.findings})


def agent(script):
    """The end of a command line whose agent is a shell script."""
    return ["--", "sh", "-ec", script]


@contextmanager
def running(person, *arguments, cwd=None, env=None):
    """Start `run` in a process group of its own, and wait until it prints the line `ready`."""
    with subprocess.Popen(
        [BIN / "owp-bundle", "run", *arguments],
        cwd=cwd or person.clone,
        env=person.environment | (env or {}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            said = []
            while (line := process.stdout.readline()) != "ready\n":
                said.append(line)
                assert line, "".join(said)
            yield process
        finally:
            process.kill()
