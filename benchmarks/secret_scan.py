"""Packing with the secret scan on: text logs and binary evidence, at one size and ten times it."""

import argparse
import json
import random
import re
import tempfile
from functools import partial
from hashlib import sha256
from pathlib import Path

import generate
from measure import command, process_cost, seconds_of, show

from bundle_format.values import to_base64url
from owp_verify.producer import secrets
from owp_verify.producer.packing.pack import pack

GOAL_MB_PER_SECOND = 100


def log_chunks(size, chance):
    """A service's log, full of what resembles a credential and is none."""

    def line():
        digest = sha256(chance.randbytes(8)).hexdigest()
        return chance.choice(
            [
                f"INFO GET https://api.example.test:8443/v1/items/{digest[:12]}?page=2 200 41ms",
                f"DEBUG token refresh scheduled, max_tokens={chance.randrange(9999)} id={digest}",
                f"tests/test_auth.py::test_password_reset[{digest[:6]}] PASSED",
                json.dumps({"sha256": digest, "signature": to_base64url(chance.randbytes(64))}),
                json.dumps({"output": f"def test_{digest[:5]}():\n    assert total == 3\n"}),
            ]
            if chance.random() > 0.002
            else ["    login(user, password=settings.password, api_key=DEFAULT_SERVICE_API_KEY)"]
        )

    lines = [line().encode() + b"\n" for _ in range(20_000)]
    while size > 0:
        chunk = b"".join(chance.choices(lines, k=10_000))[:size]
        size -= len(chunk)
        yield chunk


def coloured_chunks(size, chance):
    """The same log as a terminal shows it, with colour codes on two lines in five."""
    for chunk in log_chunks(size, chance):
        yield re.sub(rb"INFO|PASSED", b"\x1b[32m\\g<0>\x1b[0m", chunk)


def write_job(folder, chunks):
    keys = generate.new_keys()
    with generate.start_job(folder, keys, 10) as job:
        call = job.ask("Bash", b"run", agent=keys[generate.AGENTS[0]])
        job.record_outcome(call.sequence, evidence={"output": chunks})
        generate.finish(job, keys)


def measure(work, make_chunks, size):
    speeds = []
    for amount in (size, 10 * size):
        with tempfile.TemporaryDirectory() as folder:
            job, out = Path(folder, "job"), Path(folder, "out.owp.tar")
            write_job(job, make_chunks(amount, random.Random(0)))
            speed = amount / 1e6 / seconds_of(pack, job, out)
            if out.stat().st_size < amount:
                raise SystemExit(f"the {work} was withheld")
            cost = process_cost(command("owp-bundle"), "pack", job, "-o", out, "--force")
        figure = f"{speed:.0f} MB/s; the command {cost.seconds:.1f} s and {cost.megabytes:.0f} MB"
        goal = f"{GOAL_MB_PER_SECOND} MB/s"
        show(f"Pack {amount / 1e6:.0f} MB of {work}", figure, goal, speed >= GOAL_MB_PER_SECOND)
        speeds.append(speed)
    growth = 10 * speeds[0] / speeds[1]
    show(f"Ten times the {work}", f"{growth:.1f}x the time", "at most 13x", growth <= 13)


def small_calls(content, count):
    for _ in range(count):
        secrets.mask(content)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=40, metavar="N")
    size = parser.parse_args().megabytes * 10**6
    measure("text log", log_chunks, size)
    measure("coloured log", coloured_chunks, size)
    measure("binary evidence", generate.random_chunks, size)
    call = json.dumps({"command": "pytest -q tests/test_orders.py", "cwd": "/src/shop" * 25})
    each = seconds_of(partial(small_calls, call.encode(), 100_000)) * 10
    show("Scan one call's arguments", f"{each:.1f} µs", "at most 5 µs", each <= 5)
