"""5,000 small bundles in one command, on one core and on all."""

import os
import tempfile
from pathlib import Path

from measure import command, process_cost, show

FIXTURE = Path(__file__).parent.parent / "fixtures" / "accepted"
COUNT = 5000
NEARLY = 0.9


def main():
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:
        bundle = (FIXTURE / "bundle.owp.tar").read_bytes()
        for number in range(COUNT):
            Path(folder, f"{number}.owp.tar").write_bytes(bundle)
        verify = [command("owp-verify"), folder, "--key", FIXTURE / "maintainer.pub"]
        one, every = (
            process_cost(*verify, "--format", "json", "--jobs", jobs) for jobs in (1, cores)
        )
    gain = one.seconds / every.seconds
    figure = f"{every.seconds:.1f} s and {every.megabytes:.0f} MB, {gain:.2f}x one core"
    show(f"{COUNT:,} bundles on {cores} cores", figure, f"nearly {cores}x", gain >= NEARLY * cores)


if __name__ == "__main__":
    main()
