"""Measures the time, memory and size of a long job's HTML report, against plain verification."""

import argparse
import tempfile
from pathlib import Path

from generate import generate
from measure import command, process_cost, show

ROUNDS = 3


def main(receipts):
    """Generate a job of this many receipts, and print the best of several rounds."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        generate(folder, receipts)
        page = folder / "report.html"
        plain = [command("owp-verify"), folder / "bundle.owp.tar", "--trust", folder / "trust.toml"]
        html = [*plain, "--format", "html", "--output", page]
        rounds = [(process_cost(*plain), process_cost(*html)) for _ in range(ROUNDS)]
        without, with_page = map(min, zip(*rounds, strict=True))
        megabytes = page.stat().st_size / 1e6
    ratio = with_page.seconds / without.seconds
    figure = (
        f"{ratio:.2f}x plain verification ({with_page.seconds:.1f} s and "
        f"{with_page.megabytes:.0f} MB against {without.seconds:.1f} s and "
        f"{without.megabytes:.0f} MB)"
    )
    show(f"HTML report, {receipts:,} receipts", figure, "at most 1.5x", ratio <= 1.5)
    show("Size of that report", f"{megabytes:.2f} MB", "under 5 MB", megabytes < 5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--receipts", type=int, default=100_000, metavar="N")
    main(parser.parse_args().receipts)
