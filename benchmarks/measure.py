"""What the benchmarks share: timing a function or a whole process, and printing a goal."""

import compileall
import subprocess
import sys
import time
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small process stands in between.
_METER = """
import os, sys, time
start = time.perf_counter()
pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ,
                      file_actions=[(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)])
_, status, usage = os.wait4(pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss, os.waitstatus_to_exitcode(status),
      usage.ru_utime + usage.ru_stime)
"""
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Cost(NamedTuple):
    """Wall time, peak memory and CPU time of one process."""

    seconds: float
    megabytes: float
    cpu_seconds: float


def command(name):
    """Return the path of an installed command."""
    return str(Path(sys.executable).with_name(name))


@cache
def _compile_bytecode():
    """Compile our modules, as installing a wheel does. An editable install may lack bytecode."""
    for package in ("bundle_format", "owp_verify"):
        compileall.compile_dir(Path(find_spec(package).origin).parent, quiet=1)


def process_cost(*arguments, stdin=None, exit_code=0):
    """Run a command, which has to end with `exit_code`, and return what it cost."""
    _compile_bytecode()
    meter = [sys.executable, "-S", "-c", _METER, *map(str, arguments)]
    done = subprocess.run(meter, stdin=stdin, stdout=subprocess.PIPE, check=True)
    seconds, peak, status, cpu_seconds = done.stdout.split()
    if int(status) != exit_code:
        raise SystemExit(f"{arguments[0]} exited with {int(status)}")
    return Cost(float(seconds), int(peak) * _RSS_UNIT / 1e6, float(cpu_seconds))


def seconds_of(function, *arguments):
    """Return the wall time of one call."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def show(work, figure, goal, is_met):
    """Print a measured figure beside its goal."""
    print(f"{work}: {figure} (goal: {goal}; {'met' if is_met else 'MISSED'})", flush=True)
