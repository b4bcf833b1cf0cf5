"""Withholding parts from a copy of a bundle, and joining copies. The bundle id stays the same."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError, UsageError
from bundle_format.limits import DEFAULT_LIMITS, Limits
from bundle_format.manifest import Part
from owp_verify.options import PathName
from owp_verify.producer.job.files import new_file
from owp_verify.producer.packing.bundle_copy import Progress
from owp_verify.producer.packing.pack import Packed, refuse_to_replace, write_copies
from owp_verify.producer.packing.screen import is_named
from owp_verify.sources import open_bundle


def redact(
    source: PathName,
    output: PathName,
    *,
    parts: Sequence[str] = (),
    roles: Sequence[str] = (),
    allow_secrets: Sequence[str] = (),
    overwrite: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    progress: Progress | None = None,
) -> Packed:
    """Write a copy without the parts of these names, globs or roles, or with the same content."""
    if not parts and not roles:
        raise UsageError("say what to withhold, with --part or --role")
    refuse_to_replace([source], output)
    with open_bundle(source, limits) as bundle, new_file(Path(output), overwrite=overwrite) as file:
        withhold = {part.sha256 for part in _chosen(bundle, parts, roles)}
        return write_copies(
            {"": bundle}, file, withhold=withhold, allow_secrets=allow_secrets, progress=progress
        )


def merge(
    sources: Sequence[PathName],
    output: PathName,
    *,
    allow_secrets: Sequence[str] = (),
    overwrite: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    progress: Progress | None = None,
) -> Packed:
    """Write every part that any of these copies has. A copy may be cut short, but not altered."""
    names = list(dict.fromkeys(os.fspath(source) for source in sources))
    if len(names) < 2:
        raise UsageError("name at least two copies to merge")
    refuse_to_replace(names, output)
    with ExitStack() as files:
        copies: dict[str, Bundle] = {}
        for name in names:
            try:
                copies[name] = files.enter_context(open_bundle(name, limits))
            except FormatError as fault:
                raise FormatError(fault.code, f"{name}: {fault.where}", fault.message) from None
            if copies[name].id != copies[names[0]].id:
                raise UsageError(
                    f"{name} is the bundle {copies[name].id} and {names[0]} is "
                    f"{copies[names[0]].id}; only copies of one bundle can be merged"
                )
        file = files.enter_context(new_file(Path(output), overwrite=overwrite))
        return write_copies(copies, file, allow_secrets=allow_secrets, progress=progress)


def _chosen(bundle: Bundle, patterns: Sequence[str], roles: Sequence[str]) -> list[Part]:
    """The chosen parts. A choice that matches nothing is refused: the meant part would leak."""
    listed, chosen = bundle.manifest.parts, []
    for pattern in patterns:
        if not (named := [part for part in listed if is_named(part.name, pattern)]):
            raise UsageError(f"no part is named {pattern}; `owp-bundle show` lists the parts")
        chosen += named
    for role in roles:
        if not (of_role := bundle.parts(role.strip().lower())):
            known = ", ".join(dict.fromkeys(part.role for part in listed))
            raise UsageError(f"no part has the role {role}; this bundle has {known}")
        chosen += of_role
    return chosen
