"""An acceptance bundle, beside `owp acceptance-bundle-verify`: python benchmarks/packages.py"""

import sys
import tempfile
from pathlib import Path

from measure import command, process_cost, seconds_of, show

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))  # for the fixture builder

from openworkproof.acceptance_bundle import verify_acceptance_bundle_directory

from fixtures.builder import package_reference
from fixtures.builder.case import write_files
from fixtures.builder.verification import Verified
from owp_verify import verify

RUNS = 5


def ours(folder, key):
    if verify(folder, keys=[key]).verdict.name != "VERIFIED":
        raise SystemExit("owp-verify does not verify the bundle")


def theirs(folder):
    if verify_acceptance_bundle_directory(folder).terminal_decision != "ACCEPTED":
        raise SystemExit("OpenWorkProof does not accept the bundle")


def compare(work, goal, time_ours, time_theirs):
    """The fastest of several runs each, taken in turns."""
    runs = [(time_ours(), time_theirs()) for _ in range(RUNS)]
    mine, reference = map(min, zip(*runs, strict=True))
    figure = f"{reference / mine:.1f}x ({mine * 1000:.1f} ms against {reference * 1000:.0f} ms)"
    show(f"Acceptance bundle, {work}", figure, f"{goal}x", reference / mine >= goal)


def main():
    work = Verified().accepted()
    key = work.job.keys["maintainer"].id
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_files(Path(scratch).resolve() / "bundle", package_reference.acceptance(work))
        compare(
            "whole process",
            7,
            lambda: process_cost(command("owp-verify"), folder, "--key", key).seconds,
            lambda: process_cost(command("owp"), "acceptance-bundle-verify", folder).seconds,
        )
        compare(
            "in process",
            25,
            lambda: seconds_of(ours, folder, key),
            lambda: seconds_of(theirs, folder),
        )


if __name__ == "__main__":
    main()
