"""Times what `owp-bundle run` adds to an agent that changes one file, apart from the checks."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from candidate import git, make_tree
from measure import command, process_cost, show

# The real command, with a clock around the checks. It appends their wall and CPU time to a file.
_TIMED = """
import os, sys, time
from owp_verify.cli.bundle import main
from owp_verify.producer.rounds import round as rounds

log, real = sys.argv.pop(1), rounds.each_check
def timed(*arguments):
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    yield from real(*arguments)
    with open(log, "w") as file:
        print(time.perf_counter() - wall, sum(os.times()[:4]) - cpu, file=file)
rounds.each_check = timed
main()
"""


def make_project(scratch, count):
    """Make a repository with a trust file, and become a user who has a key of their own."""
    repo, key = scratch / "repo", scratch / "home/.ssh/id_ed25519"
    key.parent.mkdir(parents=True)
    for name in ("SSH_AUTH_SOCK", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        os.environ.pop(name, None)
    os.environ["HOME"] = str(scratch / "home")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (scratch / "home/.gitconfig").write_text("[user]\nname = a\nemail = a@example.invalid\n")
    paths = make_tree(repo, count)
    os.chdir(repo)
    process_cost(command("owp-bundle"), "init", "--person", f"a={key}.pub", "--check", "true")
    git(repo, "add", "-A")
    git(repo, "commit", "--quiet", "-m", "Trust")
    return paths


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        paths, log, rows = make_project(Path(scratch), options.files), Path(scratch, "checks"), []
        for path in paths[: options.rounds]:
            agent = ["sh", "-c", f"echo changed >> {os.path.relpath(path)}"]
            cost = process_cost(sys.executable, "-Pc", _TIMED, log, "run", "Change", "--", *agent)
            wall, cpu = map(float, log.read_text().split())
            rows.append((cost.seconds - wall, cost.cpu_seconds - cpu, wall))
        os.chdir("/")
    wall, cpu, checks = map(median, zip(*rows, strict=True))
    figure = f"{wall:.2f} s, {cpu:.2f} s of CPU"
    show(f"run in {options.files} files, apart from the checks", figure, "under 1 s", wall < 1)
    print(f"the check `true`, on a fresh copy: {checks:.2f} s")


if __name__ == "__main__":
    main()
