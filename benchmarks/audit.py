"""The audit against `git log --format=%G?`, its growth, and the gate on a long evidence branch.

    python benchmarks/audit.py [CHANGES [REPOSITORY]]

CHANGES is 20,000 unless given. REPOSITORY is one that `generate.py --changes CHANGES` has made.
Times are CPU times on one core, with those of the programs that a command starts, except where a
line says "all cores". Memory is that of the largest process.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from generate_repository import generate_repository
from measure import command, process_cost, show

SIGNED_COMMITS = 100
OWP = command("owp-bundle")


def git(*arguments):
    subprocess.run(["git", *map(str, arguments)], check=True)


def signed_log_cost(folder):
    key, signers = folder / "key", folder / "signers"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signers.write_text(f"benchmark@example.invalid {key.with_suffix('.pub').read_text()}")
    git("init", "-q", "-b", "main", folder / "signed")
    with chdir(folder / "signed"):
        git("config", "user.name", "Benchmark")
        git("config", "user.email", "benchmark@example.invalid")
        git("config", "user.signingkey", key)
        git("config", "gpg.format", "ssh")
        git("config", "gpg.ssh.allowedSignersFile", signers)
        for _ in range(SIGNED_COMMITS):
            git("commit", "-q", "-S", "--allow-empty", "-m", "Change")
        if subprocess.check_output(["git", "log", "-1", "--format=%G?"]) != b"G\n":
            raise SystemExit("git did not verify the signature")
        return process_cost("git", "log", "--format=%G?")


def audit_cost(repo, exit_code=0):
    with chdir(repo):
        return process_cost(OWP, "audit", "start..main", "--jobs", 1, exit_code=exit_code)


def show_speed(work, ours, gits):
    figure = f"{ours * 1000:.1f} ms against git's {gits * 1000:.1f} ms, {gits / ours:.1f}x"
    show(f"audit, for each change, {work}", figure, "5x as fast", gits / ours >= 5)


def generated(folder, changes, is_busy=False):
    generate_repository(out := folder / f"{changes}-{is_busy}", changes, is_busy)
    return out / "repo"


def show_growth(work, small, large, factor):
    growth = large.cpu_seconds / small.cpu_seconds
    show(work, f"{growth:.1f}x the time", f"{factor * 1.2:.0f}x", growth <= factor * 1.2)


def measure_gate(repo, folder):
    """The last change as a pull request: with its acceptance, and before that was added."""
    git("clone", "-q", "--mirror", repo, folder / "gate.git")
    with chdir(folder / "gate.git"):
        git("branch", "--no-track", "change", "main")
        git("update-ref", "refs/heads/main", "main~1")
        for state, exit_code in (("accepted", 0), ("not yet accepted", 3)):
            gate = (OWP, "gate", "--target", "main", "--head", "change")
            seconds = min(process_cost(*gate, exit_code=exit_code).cpu_seconds for _ in range(3))
            show(f"gate, {state}", f"{seconds:.2f} s", "1 s", seconds < 1)
            git("update-ref", "refs/heads/owp/evidence", "owp/evidence~1")


def main(changes="20000", repository=None):
    os.environ["GIT_CONFIG_GLOBAL"], changes = os.devnull, int(changes)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        repo = Path(repository).resolve() if repository else generated(folder, changes)
        measure_gate(repo, folder)
        small, large = audit_cost(generated(folder, changes // 10)), audit_cost(repo)
        log = signed_log_cost(folder)
        show_speed("one core", large.cpu_seconds / changes, log.cpu_seconds / SIGNED_COMMITS)
        with chdir(repo):
            wall = process_cost(OWP, "audit", "start..main").seconds
        show_speed("all cores", wall / changes, log.seconds / SIGNED_COMMITS)
        show_growth("audit, 10x the changes", small, large, 10)
        figure = f"{large.megabytes:.0f} MB"
        show(f"audit, {changes:,} changes", figure, "300 MB", large.megabytes <= 300)
        busy = [audit_cost(generated(folder, changes // n, is_busy=True), 3) for n in (40, 10)]
        show_growth("audit, 4x the merges and direct pushes in one file", *busy, 4)


if __name__ == "__main__":
    main(*sys.argv[1:])
