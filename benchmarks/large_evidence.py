"""Gigabytes of evidence, from a file and from a pipe, beside bare SHA-256 of the same bytes."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from generate import generate
from measure import command, process_cost, show

BARE = "import hashlib, sys; hashlib.file_digest(sys.stdin.buffer, 'sha256')"
ROUNDS = 3


def from_file(bundle, *arguments):
    with bundle.open("rb") as file:
        return process_cost(*arguments, stdin=file)


def from_pipe(bundle, *arguments):
    with subprocess.Popen(["cat", bundle], stdout=subprocess.PIPE) as cat:
        return process_cost(*arguments, stdin=cat.stdout)


def main(size):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        generate(folder, 100, size)
        bundle, trust = folder / "bundle.owp.tar", folder / "trust.toml"
        for way, run in (("a file", from_file), ("a pipe", from_pipe)):
            verify = (command("owp-verify"), "-", "--trust", trust)
            ours = min(run(bundle, *verify) for _ in range(ROUNDS))
            bare = min(run(bundle, sys.executable, "-c", BARE) for _ in range(ROUNDS))
            work, ratio = f"{size >> 20:,} MiB of evidence from {way}", bare.seconds / ours.seconds
            figure = f"{ours.seconds:.2f} s, bare SHA-256 {bare.seconds:.2f} s: {ratio:.2f}x"
            show(work, figure, "0.8x", ratio >= 0.8)
            show(work, f"{ours.megabytes:.0f} MB", "100 MB", ours.megabytes <= 100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bytes", type=int, default=2 << 30)
    main(parser.parse_args().bytes)
