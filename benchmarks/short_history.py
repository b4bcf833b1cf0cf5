"""12-receipt OpenWorkProof 0.1 histories with fresh keys each, beside openworkproof 1.5.0."""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median
from unittest.mock import patch

import reference_verifier
from measure import command, process_cost, seconds_of, show

import owp_verify
from bundle_format.signatures.ed25519 import verify_signature

sys.path.append(str(Path(__file__).parent.parent))

from fixtures.builder import shapes, stories
from fixtures.builder.job import Job

SIDE_BY_SIDE = 200
PROCESSES = 15
# With typer's default settings, under which it imports pydantic.
EMPTY_TYPER_COMMAND = "import typer; app = typer.Typer(); app.command()(lambda: None); app()"


def write_history(folder, number):
    """Write one history as JSON and as a bundle. Return the JSON's path and its key."""
    job = stories.twelve_receipts(Job(seed=f"benchmark {number} "))
    assert len(job.receipts) == 12
    path = folder / f"{number}.json"
    path.write_bytes(shapes.reference_json(job))
    path.with_suffix(".tar").write_bytes(shapes.bundle(job))
    path.with_suffix(".pub").write_bytes(job.keys["maintainer"].pem)
    return path, job.keys["maintainer"].text


def verify(path, key):
    assert owp_verify.verify(path, keys=[key]).verdict == "VERIFIED"


def compare(work, ours, theirs, goal):
    """Print how many times faster than the reference we are."""
    figure = f"{ours * 1e3:.2f} ms, the reference {theirs * 1e3:.0f} ms: {theirs / ours:.1f}x"
    show(f"12 receipts, {work}", figure, f"{goal}x", theirs / ours >= goal)


def signatures_alone(path, key):
    """Seconds that libsodium needs for this history on one core, with every message prepared."""
    with patch(
        "bundle_format.signatures.signing.verify_signature", side_effect=verify_signature
    ) as checks:
        owp_verify.verify(path, keys=[key], jobs=1)
    arguments = [call.args for call in checks.call_args_list]
    return seconds_of(lambda: [verify_signature(*one) for one in arguments])


def in_process(histories):
    """Each verifier takes its turn at ten histories in a row, and meets none of them twice."""
    own, own_packed, others = [], [], []
    for start in range(0, len(histories), 20):
        first, second = histories[start : start + 10], histories[start + 10 : start + 20]
        own += [seconds_of(verify, path, key) for path, key in first]
        own_packed += [seconds_of(verify, path.with_suffix(".tar"), key) for path, key in second]
        others += [seconds_of(reference_verifier.verify_path, path) for path, _ in first]
    from_json, packed, theirs = map(median, (own, own_packed, others))
    compare("in process, from JSON", from_json, theirs, 40)
    compare("in process, packed", packed, theirs, 40)
    floor = median(signatures_alone(*history) for history in histories)
    print(f"12 receipts, their signatures alone: {floor * 1e3:.2f} ms: {theirs / floor:.1f}x")
    return theirs


def whole_process(histories):
    """Compare one run of the command with an empty typer command, and with the reference.

    CPU time is compared, since other load on the machine changes it least.
    """

    def cpu_seconds(path):
        ours = [command("owp-verify"), "--key", path.with_suffix(".pub")]
        commands = {
            "from JSON, JSON output": [*ours, path, "--format", "json"],
            "from JSON, text output": [*ours, path],
            "packed, text output": [*ours, path.with_suffix(".tar")],
            "typer": [sys.executable, "-c", EMPTY_TYPER_COMMAND],
            "reference": [sys.executable, reference_verifier.__file__, path],
        }
        return {name: process_cost(*words).cpu_seconds for name, words in commands.items()}

    runs = [cpu_seconds(path) for path, _ in histories]
    medians = {name: median(run[name] for run in runs) for name in runs[0]}
    empty, theirs = medians.pop("typer"), medians.pop("reference")
    for name, ours in medians.items():
        compare(f"whole process, {name}", ours, theirs, 2)
        figure = f"{ours / empty:.2f}x an empty typer command, which takes {empty * 1e3:.0f} ms"
        show(f"12 receipts, whole process, {name}", figure, "at most 1.25x", ours / empty <= 1.25)


def one_command(folder, histories, theirs):
    """Time one command that verifies all the histories."""
    trust = folder / "trust.toml"
    trust.write_text("".join(f'[[keys]]\nrole="maintainer"\nkey="{key}"\n' for _, key in histories))
    paths = [path for path, _ in histories]
    cost = process_cost(command("owp-verify"), *paths, "--trust", trust, "--format", "json")
    compare(f"each of {len(paths):,} in one command", cost.seconds / len(paths), theirs, 60)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--many", type=int, default=5000)
    parser.add_argument("--process-only", action="store_true", help="time only whole processes")
    arguments = parser.parse_args()
    count = PROCESSES if arguments.process_only else max(arguments.many, SIDE_BY_SIDE)
    with tempfile.TemporaryDirectory() as name:
        written = [write_history(Path(name), number) for number in range(count)]
        whole_process(written[:PROCESSES])
        if not arguments.process_only:
            one_command(Path(name), written, in_process(written[:SIDE_BY_SIDE]))
