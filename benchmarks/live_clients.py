"""The time that recording adds to one tool call, in the real Claude Code, Codex and Gemini CLI.

Each client writes small files for a scripted model: alone, with the recorder, and with the command
hook. A call's time is the median gap between two requests to the model. Nothing is confined, so
the differences are the cost of recording alone.

Usage: OWP_TEST_CLIENTS=$(.ci/agent-clients) python benchmarks/live_clients.py [OWP_BUNDLE]
OWP_BUNDLE is the program whose `hook` to compare with, such as an earlier release.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from measure import command, show

from tests.support.agent_clients.harness import INSTALLED, RealClient
from tests.support.agent_clients.script import Write
from tests.support.paths import SUPPORT
from tests.support.recorded_receipts import agent_keys, calls
from tests.support.recording import Recording, new_job, new_repository

CALLS = 25  # at 30, Gemini CLI asks the model whether it is in a loop
RUNS = 2  # the quickest counts
GOALS = {"claude": 23, "codex": 57, "gemini": 57}  # milliseconds


def alone(client, folder):
    return new_repository(folder / "repo"), client.command()


def with_recorder(client, folder):
    made, program = new_job(folder), SUPPORT / "agent_clients/recorded_run.py"
    client.environment["OWP_TEST_UNCONFINED"] = "1"
    wrapper = [sys.executable, program, made.job, made.keys, folder / "summary"]
    return made.repo, [*wrapper, *client.command()]


def with_command_hook(client, folder):
    program = os.path.abspath(sys.argv[1]) if sys.argv[1:] else command("owp-bundle")
    made = Recording(new_repository(folder / "repo"), folder / "keys", folder / "job")

    def bundle(*words):
        options = {"cwd": folder, "env": made.env, "capture_output": True, "check": True}
        return subprocess.run([program, *words], **options).stdout

    bundle("keygen", "keys")
    bundle("order", "repo", "--objective", "Time the hook", "--check", "true", "--write", "src")
    bundle("start", "work-order.toml")
    settings = bundle("hook", "--keys", agent_keys(made), "--settings").decode()
    return made.repo, client.command("--settings", settings)


def milliseconds_of_call(name, set_up):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        client = RealClient(name, folder / "client")
        workspace, words = set_up(client, folder)
        done = client.run([Write(f"src/{number}") for number in range(CALLS)], workspace, words)
        assert (workspace / f"src/{CALLS - 1}").exists(), done.stderr
        if set_up is not alone:
            assert len(calls(Recording(workspace, folder / "keys", folder / "job"))) == CALLS
        times = [request["time"] for request in done.requests]
        return 1e3 * statistics.median(later - earlier for earlier, later in pairwise(times))


def main():
    if not INSTALLED:
        sys.exit("Set OWP_TEST_CLIENTS to the folder that .ci/agent-clients prints.")
    for name, goal in GOALS.items():
        ways = (alone, with_recorder)
        runs = [[milliseconds_of_call(name, way) for way in ways] for _ in range(RUNS)]
        bare, recorded = map(min, zip(*runs, strict=True))
        added = recorded - bare
        figure = f"{added:.0f} ms on top of {bare:.0f} ms"
        if name == "claude":
            hook = milliseconds_of_call(name, with_command_hook) - bare
            figure += f"; the command hook adds {hook:.0f} ms"
        show(f"Recording one call of {name}", figure, f"at most {goal} ms", added <= goal)


if __name__ == "__main__":
    main()
