"""Run every benchmark, one after the other. Each prints its figures beside its goal."""

import subprocess
import sys
from pathlib import Path

BENCHMARKS = [
    "short_history",
    "packages",
    "many",
    "long_history",
    "large_evidence",
    "candidate",
    "html_report",
    "recording",
    "hook",
    "live_clients",
    "run_overhead",
    "audit",
    "importing",
    "secret_scan",
]

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"# {name}", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
