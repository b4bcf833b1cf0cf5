"""Durable receipts a second through the API, beside what the disk's fsync allows."""

import os
import tempfile
from pathlib import Path

from generate import new_keys, start_job
from measure import seconds_of, show

CALLS = 1500


def record(job, agent):
    for number in range(CALLS):
        call = job.ask("Edit", {"number": number}, writes=["src/app.py"], agent=agent)
        job.record_outcome(call.sequence, output=b"ok")


def append_and_sync(path):
    with path.open("wb", buffering=0) as file:
        for _ in range(2 * CALLS):
            file.write(bytes(1000))
            os.fsync(file.fileno())


if __name__ == "__main__":
    keys = new_keys()
    with tempfile.TemporaryDirectory() as folder, start_job(folder, keys, CALLS) as started:
        rate = 2 * CALLS / seconds_of(record, started, keys["agent-1"])
        disk = 2 * CALLS / seconds_of(append_and_sync, Path(folder, "bare"))
    figure = f"{rate:,.0f} durable receipts a second; bare fsync allows {disk:,.0f}"
    show("Recording", figure, "1,000 where fsync allows it", rate >= min(1000, disk / 2))
