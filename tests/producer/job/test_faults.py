"""Real processes that race, are killed, or run out of disk."""

import os
import random
import resource
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from owp_verify.producer.orders import QuotaDraft
from owp_verify.producer.recording import draft_order, job_status, make_keys, write_order_file
from tests.support.recording import BIN, Recording, new_job, write

# Prints each receipt once the recorder has acknowledged it.
WRITER = """
import os, sys
from owp_verify.cli.job_access import open_job
job = open_job(os.environ["OWP_JOB"], os.environ["OWP_KEYS"])
os.write(1, b"ready\\n")
sys.stdin.read()
for number in range(int(sys.argv[1])):
    answer = job.ask(tool := f"tool-{os.getpid()}-{number}", writes=["src/app.py"])
    os.write(1, f"{answer.sequence} {tool} {answer.allowed}\\n".encode())
    if answer:
        job.record_outcome(answer.sequence, evidence={"log": os.urandom(3000)})
"""


@pytest.fixture
def writers():
    def start(made, count, calls, **options):
        options |= dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-c", WRITER, str(calls)]
        started = [
            stack.enter_context(subprocess.Popen(command, env=made.env, text=True, **options))
            for _ in range(count)
        ]
        for process in started:
            assert process.stdout.readline() == "ready\n"
        for process in started:
            process.stdin.close()
        return started

    with ExitStack() as stack:
        yield start


def acknowledged(processes):
    return [line.split() for process in processes for line in process.stdout]


def assert_nothing_lost(made, answers):
    assert answers
    with made.open() as job:
        calls = {r.sequence: r.request.tool for r in job.receipts() if hasattr(r, "request")}
        assert [calls.get(int(n)) for n, _, _ in answers] == [tool for _, tool, _ in answers]
        assert job.ask("afterwards").sequence > max(calls)
    assert made.verify().verdict == "VERIFIED"


def test_parallel_writers_keep_one_chain_and_the_quota(tmp_path, writers):
    made = new_job(tmp_path, quotas=[QuotaDraft("calls", 70)])
    ask = [BIN / "owp-bundle", "ask", "tool"]
    commands = [subprocess.Popen(ask, env=made.env, stdout=subprocess.DEVNULL) for _ in range(3)]
    answers = acknowledged(started := writers(made, 4, 40))
    assert [process.wait() for process in started] == [0] * 4
    exits = [process.wait() for process in commands]
    assert set(exits) <= {0, 4} and len({n for n, _, _ in answers}) == 160
    assert sum(allowed == "True" for _, _, allowed in answers) + exits.count(0) == 70
    assert_nothing_lost(made, answers)


def test_killed_writers_lose_nothing(tmp_path, writers):
    made, chance, answers = new_job(tmp_path), random.Random(1), []
    for _ in range(4):
        for process in (started := writers(made, 3, 10**6)):
            time.sleep(chance.uniform(0.01, 0.06))
            process.kill()
        answers += acknowledged(started)
    assert_nothing_lost(made, answers)


# Runs the command, and is killed in its nth statement that changes a ledger.
KILLED = """
import os, sqlite3, sys
left, changes, connect = int(sys.argv.pop(1)), False, sqlite3.connect
def count(statement):
    global left, changes
    if statement.startswith("INSERT") or (statement.startswith("COMMIT") and changes):
        left -= 1
    changes = statement.startswith("INSERT") or (changes and not statement.startswith("COMMIT"))
    if not left:
        os.kill(os.getpid(), 9)
def watched(*arguments, **options):
    (sql := connect(*arguments, **options)).set_trace_callback(count)
    return sql
sqlite3.connect = watched
from owp_verify.cli.bundle import main
main()
"""


def test_each_step_can_be_killed_and_run_again(tmp_path, run_bundle):
    made = new_job(tmp_path)
    made.job = made.repo / ".job"
    run_bundle("order", "repo", "--objective", "Fix", "--check", "true", cwd=tmp_path, env=made.env)
    for step in (["start", "work-order.toml"], ["check"], ["close"], ["accept"]):
        statement, exits = 4, []
        while not exits or exits[-1] == -9:
            command = [sys.executable, "-c", KILLED, str(statement), *step]
            exits.append(subprocess.run(command, cwd=tmp_path, env=made.env).returncode)
            statement += 9
        assert exits[0] == -9 and exits[-1] == 0, (step, exits)
        write(made.repo, {"src/app.py": "2"})
    run_bundle("accept", "-o", tmp_path / "job.owp.tar", env=made.env)
    assert made.verify(tmp_path / "job.owp.tar", replay=True).verdict == "VERIFIED"


def test_a_file_size_limit_loses_nothing(tmp_path, writers, run_bundle):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    made = new_job(tmp_path)
    answers = acknowledged(started := writers(made, 1, 10**6, preexec_fn=limit))
    assert "ledger failed, and is unchanged" in started[0].stderr.read()
    write(made.repo, {"src/large": os.urandom(900_000)})
    assert run_bundle("close", "--anyway", env=made.env, preexec_fn=limit).returncode == 2
    with made.open() as job:
        assert job_status(job).stage == "open"
    assert_nothing_lost(made, answers)


def test_a_start_that_runs_out_of_room_leaves_no_job(tmp_path, run_bundle):
    def limit():  # the ledger and its log each fit, but not the two in one file
        resource.setrlimit(resource.RLIMIT_FSIZE, (450_000, 450_000))

    files = {f"docs/{number}": "" for number in range(3000)} | {"src/large": bytes(300_000)}
    write(tmp_path / "repo", files)
    made = Recording(tmp_path / "repo", tmp_path / "keys", tmp_path / "job")
    make_keys(made.keys)
    order = tmp_path / "order.toml"
    write_order_file(draft_order(made.repo, made.keys, "Fix", write_roots=["src"]), order)
    refused = run_bundle("start", order, env=made.env, preexec_fn=limit)
    assert refused.returncode == 2 and not list(made.job.iterdir())
    assert run_bundle("start", order, env=made.env).returncode == 0


def test_a_full_disk_loses_nothing(tmp_path, writers, run_bundle):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("may not mount a tmpfs")
    try:
        made = new_job(disk)
        write(disk, {"ballast": bytes(3 << 20)})
        answers = acknowledged(started := writers(made, 1, 10**6))
        assert "full" in started[0].stderr.read()
        (disk / "ballast").unlink()
        assert_nothing_lost(made, answers)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
