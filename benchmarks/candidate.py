"""Times start, close and `owp-verify --candidate` on a large tree, beside hashing its files."""

import argparse
import hashlib
import random
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import command, process_cost, seconds_of, show

BUNDLE, VERIFY = command("owp-bundle"), command("owp-verify")


def git(repo, *arguments):
    settings = ["user.name=benchmark", "user.email=benchmark@example.invalid", "gc.auto=0"]
    # Packing new objects as they come spares the disk one file for each.
    settings += ["commit.gpgsign=false", "core.bigFileThreshold=1"]
    options = [word for setting in settings for word in ("-c", setting)]
    subprocess.run(["git", "-C", repo, *options, *arguments], check=True)


def make_tree(repo, count):
    chance, paths = random.Random(1), []
    for number in range(count):
        path = f"{repo}/src/{number // 2500}/{number // 50 % 50}/file{number}.txt"
        if number % 50 == 0:
            Path(path).parent.mkdir(parents=True)
        Path(path).write_text(chance.randbytes(chance.randrange(100, 2000)).hex())
        paths.append(path)
    git(repo, "init", "--quiet")
    git(repo, "add", "-A")
    git(repo, "commit", "--quiet", "-m", "Base")
    return paths


def read_and_hash(paths):
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            hashlib.sha256(file.read()).digest()


def copy_and_remove(folder, copy):
    subprocess.run(["cp", "-R", folder, copy], check=True)
    subprocess.run(["rm", "-r", copy], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    count = parser.parse_args().files
    with TemporaryDirectory() as scratch:
        repo, keys, job, order, bundle = (
            f"{scratch}/{name}" for name in ("repo", "keys", "job", "order.toml", "job.owp.tar")
        )
        paths, options = make_tree(repo, count), ("--job", job, "--keys", keys)
        floor = min(seconds_of(read_and_hash, paths) for _ in range(2))
        print(f"reading and hashing {count} files: {floor:.2f} s")

        def timed(work, *arguments):
            cost = process_cost(*arguments)
            ratio = cost.seconds / floor
            print(
                f"{work}: {cost.seconds:.2f} s, {ratio:.1f}x, {cost.megabytes:.0f} MB", flush=True
            )

        process_cost(BUNDLE, "keygen", keys)
        terms = ("--objective", "Change ten files", "--check", "true", "-o", order)
        process_cost(BUNDLE, "order", repo, "--keys", keys, *terms)
        timed("start", BUNDLE, "start", order, *options)
        for path in paths[:10]:
            Path(path).write_text("changed")
        git(repo, "commit", "--quiet", "-am", "Change")
        timed("check, on a fresh copy", BUNDLE, "check", *options)
        copying = seconds_of(copy_and_remove, f"{repo}/src", f"{scratch}/copy")
        print(f"  cp -R and rm -r of the same files: {copying:.2f} s")
        timed("close", BUNDLE, "close", *options)
        timed("accept", BUNDLE, "accept", *options, "-o", bundle)
        trust = ("--trust", f"{keys}/trust.toml")
        cost = process_cost(VERIFY, bundle, *trust, "--candidate", repo)
        ratio = cost.seconds / floor
        figure = f"{cost.seconds:.2f} s, {ratio:.1f}x, {cost.megabytes:.0f} MB"
        show("owp-verify --candidate", figure, "at most 2x", ratio <= 2)


if __name__ == "__main__":
    main()
