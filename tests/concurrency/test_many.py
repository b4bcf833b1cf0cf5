import io
import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from fixtures.builder import shapes
from fixtures.builder.job import Job
from owp_verify import UsageError, verify, verify_many

KEYS = [Job().keys["maintainer"].text]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    rejected = Job().tested().compose().request_acceptance().reject()
    kinds = [*map(shapes.bundle, [Job().accepted(), Job().tested(), rejected]), b"junk"]
    for number in range(240):
        (folder / f"{number:03}.tar").write_bytes(kinds[number * number % 7 % 4 or number % 4])
    return folder


@pytest.fixture
def names(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return sorted(os.listdir())


@pytest.fixture
def alone(names):
    reports = [verify(name, keys=KEYS) for name in names]
    assert len({report.verdict for report in reports}) == 3
    return reports


def test_any_executor_gives_the_reports_in_order(names, alone):
    spawned = ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))
    for executor in (ThreadPoolExecutor(3), spawned):
        with executor:
            assert list(verify_many(names, keys=KEYS, executor=executor)) == alone


_KILLS_A_WORKER = """
import multiprocessing, os, owp_verify
names = sorted(os.listdir())
reports = owp_verify.verify_many(names, processes=True, jobs=2)
first = next(reports)
victim, _ = multiprocessing.active_children()
victim.kill()
print([first, *reports] == list(owp_verify.verify_many(names)), multiprocessing.active_children())
"""
_HAS_A_THREAD = """
import os, threading, owp_verify
print("once", flush=True)
threading.Thread(target=threading.Event().wait, daemon=True).start()
print(len(list(owp_verify.verify_many(os.listdir(), processes=True, jobs=2))))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a script needs its guard")
@pytest.mark.parametrize(
    ("text", "due"),
    [(_KILLS_A_WORKER, "True []\n"), (_HAS_A_THREAD, "once\n240\n")],
    ids=["killed", "thread"],
)
def test_processes_in_a_script_without_a_guard(text, due, names, save):
    done = subprocess.run([sys.executable, save(text)], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == (due, "")


def test_only_a_few_batches_are_read_ahead(names):
    taken = itertools.count()
    endless = (names[0] for _ in taken)
    with ThreadPoolExecutor(2) as executor:
        reports = verify_many(endless, keys=KEYS, executor=executor, jobs=2)
        assert len(list(itertools.islice(reports, 400))) == 400
        reports.close()
    assert next(taken) < 700


@pytest.mark.parametrize(("count", "options"), [(5, "processes=True"), (240, "")])
def test_a_few_inputs_and_the_default_start_nothing(count, options, names, tmp_path):
    script = tmp_path / "unguarded.py"
    script.write_text(
        "import sys, owp_verify\n"
        f"print(len(list(owp_verify.verify_many({names[:count]}, jobs=2, {options}))))\n"
        "print('multiprocessing' in sys.modules, 'socket' in sys.modules)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert done.stdout.split() == [str(count), "False", "False"]


def test_streams_and_unreadable_inputs_keep_their_places(names, alone, tmp_path):
    (tmp_path / "dangling").symlink_to("nowhere")
    with open(names[1], "rb") as file:
        inputs = [names[0], io.BytesIO(file.read()), tmp_path / "dangling", *names[3:40]]
    reports = list(verify_many(inputs, keys=KEYS, processes=True, jobs=2))
    assert [reports[0], *reports[3:]] == [alone[0], *alone[3:40]]
    assert (reports[1].input, reports[1].bundle_id) == ("-", alone[1].bundle_id)
    assert reports[2].verdict.name == "UNKNOWN"
    assert "cannot read" in reports[2].findings[0].message


def test_mistakes_are_raised_before_anything_runs(names):
    for inputs, options in [
        ([*names, "absent.tar"], {}),
        (names[0], {}),
        (names, {"scheduler": " "}),
        (names, {"against": "absent.tar"}),
    ]:
        with pytest.raises(UsageError):
            verify_many(inputs, **options)


def test_the_command_gives_the_same_lines_on_any_number_of_cores(names, run_verify):
    one, two = (run_verify(*names, "--format", "json", "--jobs", jobs) for jobs in (1, 2))
    assert one.stdout == two.stdout
    assert [json.loads(line)["input"] for line in two.stdout.splitlines()] == names


@pytest.mark.parametrize("form", ["html", "in-toto"])
def test_the_command_gives_the_same_document_on_any_number_of_cores(names, run_verify, form):
    one, two = (run_verify(*names[:40], "--format", form, "--jobs", jobs) for jobs in (1, 2))
    assert (one.returncode, one.stdout) == (4, two.stdout)
    assert form != "html" or all(f'id="input-{n}"' in two.stdout for n in range(1, 41))


def test_a_cluster_with_a_worker_killed_midway(names, tmp_path, monkeypatch, run_verify):
    distributed = pytest.importorskip("distributed")
    folder = os.getcwd()
    monkeypatch.chdir(tmp_path)  # the workers' folder is not the caller's
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        monkeypatch.chdir(folder)
        options = {"keys": KEYS, "against": names[2]}
        local, address = list(verify_many(names * 3, **options)), cluster.scheduler_address
        victim = min(client.run(os.getpid).values())
        reports = verify_many(names * 3, scheduler=address, **options)
        early = list(itertools.islice(reports, 100))
        os.kill(victim, signal.SIGKILL)
        assert [*early, *reports] == local
        arguments = [*names[:20], "--format", "json", "--also", f"html={tmp_path / 'page.html'}"]
        remote = run_verify(*arguments, "--scheduler", address)
        page = (tmp_path / "page.html").read_text()
        assert (remote.returncode, remote.stdout) == (4, run_verify(*arguments).stdout)
        assert page == (tmp_path / "page.html").read_text()


def test_a_malformed_address_is_a_usage_error(names, run_verify):
    pytest.importorskip("distributed")
    done = run_verify(names[0], "--scheduler", "127.0.0.1:port")
    assert (done.returncode, "cannot reach" in done.stderr) == (2, True)


def test_a_missing_dask_is_named(names, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(UsageError, match=r"owp-verify\[dask\]"):
        list(verify_many(names, scheduler="tcp://127.0.0.1:1"))
