"""What the caller asks for: claims, keys, and what the bundle must be about."""

import os
import re
from collections.abc import Collection, Iterable
from typing import IO, TypedDict, Unpack
lazy from concurrent.futures import Executor

from msgspec import Struct, structs

from bundle_format.errors import UsageError, shortened
from bundle_format.limits import DEFAULT_LIMITS, Limits
from owp_verify.checkout.working_tree import Checkout, read_checkout
from owp_verify.trust.keys import Trust, parse_key
from owp_verify.verdict import Claim
lazy from owp_verify.profiles.registry import profile_named
lazy from owp_verify.sources.catalog import Catalog, read_catalog
lazy from owp_verify.trust.trust_file import parse_present, read_trust_file

PathName = str | os.PathLike[str]
Input = PathName | IO[bytes]


class Options(TypedDict, total=False):
    """The keyword arguments of `verify`, named after the command's options."""

    keys: Iterable[PathName]
    trust: PathName | None
    at: str | None
    require: Iterable[str] | None
    work_order: str | None
    bundle_id: str | None
    commit: str | None
    candidate: PathName | None
    replay: bool
    against: PathName | Iterable[PathName] | None
    limits: Limits
    jobs: int | None
    processes: bool  # may start copies of this process
    # Where `verify_many` runs instead.
    executor: Executor | None
    scheduler: str | None


class Requirements(Struct, frozen=True, kw_only=True):
    """Options, checked and read once for any number of inputs."""

    trust: Trust
    required: tuple[Claim, ...]
    work_order: str | None
    bundle_id: str | None
    commit: str | None
    checkout: Checkout | None
    replay: bool
    against: list[Catalog]  # one for each file or folder that was named
    limits: Limits
    jobs: int
    processes: bool


def read_requirements(*, is_for_one: bool = False, **options: Unpack[Options]) -> Requirements:
    """Check the options, and read the files that they name.

    With `is_for_one`, one input is verified in this process, and the candidate is read meanwhile.
    """
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    candidate, jobs = options.get("candidate"), options.get("jobs")
    if jobs is not None and jobs < 1:
        raise UsageError("--jobs must be at least 1")
    if (scheduler := options.get("scheduler")) is not None:
        if not scheduler.strip():
            raise UsageError("--scheduler needs an address, such as tcp://HOST:8786")
        if options.get("executor") is not None:
            raise UsageError("give an executor or a scheduler, not both")
    bundle_id = _hex(options.get("bundle_id"), "--id", "[0-9a-f]{64}")
    jobs, processes = jobs or os.process_cpu_count() or 1, options.get("processes", False)
    may_fork = is_for_one and processes and jobs > 1
    return Requirements(
        trust=_trust(options),
        required=_required(options.get("require")),
        work_order=_hex(options.get("work_order"), "--work-order", "[0-9a-f]{64}"),
        bundle_id=bundle_id and f"sha256:{bundle_id}",
        commit=_hex(options.get("commit"), "--commit", "[0-9a-f]{40}|[0-9a-f]{64}"),
        checkout=None if candidate is None else read_checkout(os.fspath(candidate), may_fork),
        replay=options.get("replay", False),
        against=_others(options.get("against"), options.get("limits", DEFAULT_LIMITS)),
        limits=options.get("limits", DEFAULT_LIMITS),
        jobs=jobs,
        processes=processes,
    )


def count_inputs(inputs: Iterable[Input]) -> int | None:
    """Count the inputs, and refuse a path that is missing. Returns None for an iterator."""
    if isinstance(inputs, str | os.PathLike):
        raise UsageError("verify_many takes a list of inputs; `verify` takes one")
    if not isinstance(inputs, Collection):
        return None
    for source in inputs:
        if isinstance(source, str | os.PathLike) and not os.path.lexists(source):
            raise UsageError(f"cannot read {os.fspath(source)}: no such file or folder")
    return len(inputs)


def name_of(source: Input) -> str:
    """An input's name in a report: its path, or `-` for a stream."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "-"


def key_files(options: Options) -> list[str]:
    """Every path that `keys` and `trust` could name, with and without a `ROLE=` prefix."""
    keys = paths_in(options.get("keys"))
    return [*keys, *(key.partition("=")[2] for key in keys), *paths_in(options.get("trust"))]


def _trust(options: Options) -> Trust:
    trust = Trust(tuple(map(parse_key, paths_in(options.get("keys")))))
    path, at = options.get("trust"), options.get("at")
    if path is None and at is None:
        return trust

    filed = Trust() if path is None else read_trust_file(path)
    filed = filed.as_of(parse_present(at, "--at") or filed.at)
    # The file comes first so that its names are the ones shown.
    return structs.replace(filed, keys=filed.keys + trust.keys)


def _others(given: PathName | Iterable[PathName] | None, limits: Limits) -> list[Catalog]:
    paths = dict.fromkeys(paths_in(given))
    for path in paths:
        if not os.path.exists(path):
            raise UsageError(f"--against: cannot read {path!r}: no such file or folder")
        if not (os.path.isfile(path) or os.path.isdir(path)):
            raise UsageError(f"--against reads {path} more than once; save it to a file first")
    return [read_catalog(path, limits, profile_named) for path in paths]


def paths_in(given: PathName | Iterable[PathName] | None) -> list[str]:
    """An option that takes one path or several, as a list."""
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)]
    return [os.fspath(item) for item in given or ()]


def _required(given: Iterable[str] | None) -> tuple[Claim, ...]:
    if given is None:
        return tuple(Claim)
    listed = given if isinstance(given, str) else ",".join(given)
    names = {name.strip().lower() for name in listed.split(",")}
    if unknown := names - set(Claim):
        raise UsageError(f"--require: {min(unknown)!r} is not one of {', '.join(Claim)}")
    return tuple(claim for claim in Claim if claim in names or claim is Claim.INTACT)


def _hex(given: str | None, option: str, pattern: str) -> str | None:
    if given is None:
        return None
    text = given.strip().lower().removeprefix("sha256:")
    if not re.fullmatch(pattern, text):
        advice = "; `git rev-parse` prints it" if option == "--commit" else ""
        raise UsageError(
            f"{option} needs the whole id in hexadecimal, not {shortened(given, 200)!r}{advice}"
        )
    return text
