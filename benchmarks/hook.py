"""One hook call against a start that only imports the hook, at receipt 10 and at 10,000.

The call is the costliest usual one: a signed Read, whose file is also recorded as a document.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from measure import command, process_cost, show

from owp_verify.producer import recording

RUNS = 11
GOAL = 2


def start_job(folder):
    workspace, keys = folder / "workspace", folder / "keys"
    workspace.mkdir()
    (workspace / "app.py").write_text("answer = 42\n" * 1000)
    recording.make_keys(keys)
    (folder / "agent-keys").mkdir()
    for party in ("sidecar", "developer"):
        (keys / f"{party}.key").copy_into(folder / "agent-keys")
    draft = recording.draft_order(workspace, keys, "Time the hook", level="signed")
    return recording.start_job(draft, folder / "job", keys)


def fill(job, agent, receipts):
    with job.batch():
        sequence = 0
        while sequence < receipts - 1:
            call = job.ask("Bash", sequence, agent=agent, label=f"call {sequence}")
            sequence = job.record_outcome(call.sequence).sequence


def seconds_of_hook(folder, event):
    call = {"tool_name": "Read", "tool_input": {"file_path": "app.py"}, "tool_use_id": "toolu_1"}
    path = folder / "event.json"
    path.write_text(
        json.dumps({"hook_event_name": event, "cwd": str(folder / "workspace"), **call})
    )
    with path.open() as stdin:
        options = ["--job", folder / "job", "--keys", folder / "agent-keys"]
        return process_cost(command("owp-bundle"), "hook", *options, stdin=stdin).seconds


def main(folder):
    for receipts in (10, 10_000):
        with recording.Job(folder / "job", load(folder, "sidecar")) as job:
            fill(job, load(folder, "developer"), receipts)
        runs = [
            (
                process_cost(sys.executable, "-c", "import owp_verify.cli.hook_call").seconds,
                seconds_of_hook(folder, "PreToolUse"),
                seconds_of_hook(folder, "PostToolUse"),
            )
            for _ in range(RUNS)
        ]
        bare, before, after = map(statistics.median, zip(*runs, strict=True))
        ratio = max(before, after) / bare
        times = (
            f"{before * 1e3:.0f} ms before, {after * 1e3:.0f} ms after, {bare * 1e3:.0f} ms bare"
        )
        figure = f"{ratio:.2f}x a bare start: {times}"
        show(f"A hook call at receipt {receipts:,}", figure, f"at most {GOAL}x", ratio <= GOAL)


def load(folder, party):
    return recording.load_signer(folder / "keys" / f"{party}.key")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        with start_job(Path(name)):
            pass
        main(Path(name))
