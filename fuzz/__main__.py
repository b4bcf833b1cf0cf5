"""Run one target under atheris. It goes on after a fault, and keeps one input for each kind."""

import argparse
import os
import shutil
import signal
import sys
import time
import traceback
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from random import Random

import atheris

from fuzz.edits import mutated
from fuzz.targets import NAMES, scratch

_HANG_SECONDS = 10  # of CPU time, so that a busy machine is not taken for a hang


class Hang(BaseException):
    """An input used too much CPU time. Not an Exception, so that no handler swallows it."""


class Campaign:
    """Runs a target for a set CPU time, and saves one input for each kind of fault."""

    def __init__(self, target, folder: Path, seconds: float) -> None:
        self.target, self.folder, self.seconds = target, folder, seconds
        self.executions, self.faults = 0, set()
        self.cpu_before = time.process_time()

    def run(self, data: bytes) -> None:
        """Run the target on one input. Ends the process once the time is used up."""
        self.executions += 1
        signal.setitimer(signal.ITIMER_VIRTUAL, _HANG_SECONDS)
        try:
            self.target.run(data)
        except KeyboardInterrupt, SystemExit:
            raise
        except BaseException as error:  # a panic in a Rust library is no Exception
            self._keep(data, error)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if (cpu := time.process_time() - self.cpu_before) > self.seconds:
            counts = f"{self.executions} executions, {len(self.faults)} kind(s) of fault"
            print(f"{self.target.__name__}: {cpu:.0f} s of CPU, {counts}", flush=True)
            shutil.rmtree(scratch())
            os._exit(bool(self.faults))  # libFuzzer has no way to be told to stop

    def _keep(self, data: bytes, error: BaseException) -> None:
        places = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)[-4:]]
        name = f"{type(error).__name__}-{sha256(repr(places).encode()).hexdigest()[:8]}"
        if name not in self.faults:
            self.faults.add(name)
            (self.folder / name).write_bytes(data)
            (self.folder / f"{name}.txt").write_text("".join(traceback.format_exception(error)))


def _mutate(data: bytes, max_size: int, seed: int) -> bytes:
    if seed % 2:
        return atheris.Mutate(data, max_size)
    return mutated(data, Random(seed))[:max_size]


def _hang(*_: object) -> None:
    raise Hang


def main() -> None:
    """Seed the corpus, and start atheris on the chosen target."""
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    parser.add_argument("target", choices=NAMES)
    parser.add_argument("--minutes", type=float, default=20, help="of processor time")
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"))
    options = parser.parse_args()
    folder = options.folder / options.target
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGVTALRM, _hang)
    with atheris.instrument_imports(include=["bundle_format", "owp_verify"]):
        target = import_module(f"fuzz.targets.{options.target}")
        seeds = list(target.seeds())
        for seed in seeds:
            target.run(seed)  # imports what is loaded late, so that it is instrumented too
            (corpus / sha256(seed).hexdigest()).write_bytes(seed)
    flags = [f"-max_len={max(map(len, seeds)) + 8192}", f"-artifact_prefix={folder}/"]
    campaign = Campaign(target, folder, options.minutes * 60)
    atheris.Setup([sys.argv[0], *flags, str(corpus)], campaign.run, custom_mutator=_mutate)
    atheris.Fuzz()


main()
