"""Measures importing a log, against the time of making two signatures for each call."""

import argparse
import csv
import json
import tempfile
import time
from pathlib import Path

from measure import command, process_cost, seconds_of, show

from bundle_format.values import to_time
from owp_verify.producer import recording

ROOT = "/home/dev/shop"
SIGNATURES_TIMED = 20_000


def calls(count):
    start = int(time.time()) - count
    for number in range(count):
        tool, path = ("Read", "Edit", "Bash", "Read")[number % 4], f"src/module_{number % 500}.py"
        arguments = {"command": f"pytest {path}"} if tool == "Bash" else {"file_path": path}
        yield f"call_{number}", to_time(start + number), tool, arguments, f"line {number}\n" * 20


def write_claude_code(file, count):
    for call_id, at, tool, arguments, output in calls(count):
        use = {"type": "tool_use", "id": call_id, "name": tool, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": call_id, "content": output}
        for role, block in (("assistant", use), ("user", result)):
            line = {"type": role, "parentUuid": None, "sessionId": "s", "cwd": ROOT}
            line |= {"timestamp": at, "message": {"role": role, "content": [block]}}
            file.write(json.dumps(line) + "\n")


def write_csv(file, count):
    rows = csv.writer(file)
    rows.writerow(["id", "time", "tool", "arguments", "output", "status"])
    rows.writerows([*call[:3], json.dumps(call[3]), call[4], "ok"] for call in calls(count))


def write_otlp(file, count):
    for number, (_, _, tool, arguments, output) in enumerate(calls(count)):
        texts = {"operation.name": "execute_tool", "tool.name": tool, "tool.call.result": output}
        texts["tool.call.arguments"] = json.dumps(arguments)
        span = {
            "spanId": f"{number:016x}",
            "startTimeUnixNano": f"{1_700_000_000 + number}000000000",
            "attributes": [
                {"key": f"gen_ai.{key}", "value": {"stringValue": text}}
                for key, text in texts.items()
            ],
        }
        file.write(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}) + "\n")


WRITERS = {"claude-code": write_claude_code, "csv": write_csv, "otlp": write_otlp}


def prepare(folder, log_format, count):
    """Make a job and a log, and return the arguments of the import."""
    keys, job, log = folder / "keys", folder / "job", folder / "log"
    (folder / "tree").mkdir()
    recording.make_keys(keys)
    with recording.start_job(
        recording.draft_order(folder / "tree", keys, "A benchmark", level="imported"), job, keys
    ):
        pass
    with open(log, "w", newline="") as file:
        WRITERS[log_format](file, count)
    return ["import", str(log), "--root", ROOT, "--job", str(job), "--keys", str(keys)]


def seconds_to_sign(folder, count):
    """Time the bare Ed25519 operation on the receipts that the import made."""
    signer = recording.load_signer(folder / "keys/sidecar.key")
    with recording.Job(folder / "job") as job:
        lines = list(job.store.lines(3, SIGNATURES_TIMED))
    return seconds_of(lambda: list(map(signer.signature, lines))) / len(lines) * 2 * count


def measure(log_format, count):
    with tempfile.TemporaryDirectory() as name:
        cost = process_cost(command("owp-bundle"), *prepare(Path(name), log_format, count))
        return cost, seconds_to_sign(Path(name), count)


def main(count, log_formats, grows):
    for log_format in log_formats:
        cost, signing = measure(log_format, count)
        work, ratio = f"Import {count:,} calls ({log_format})", cost.seconds / signing
        show(work, f"{cost.seconds:.1f} s, {ratio:.1f}x their signatures", "3x", ratio <= 3)
        show(work, f"{cost.megabytes:.0f} MB", "200 MB", cost.megabytes <= 200)
        if grows and log_format == log_formats[0]:
            large, _ = measure(log_format, 10 * count)
            work, ratio = f"Import {10 * count:,} calls", large.seconds / cost.seconds
            show(work, f"{ratio:.1f}x the time, {large.megabytes:.0f} MB", "12x", ratio <= 12)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000, metavar="N")
    parser.add_argument("--format", choices=WRITERS, action="append")
    parser.add_argument("--no-growth", action="store_true", help="skip ten times the size")
    options = parser.parse_args()
    main(options.calls, options.format or list(WRITERS), not options.no_growth)
