"""Writing a repository's trust file and workflows."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import tomlkit

from bundle_format.errors import UsageError
from owp_verify.credentials import refuse
from owp_verify.producer.job.files import new_file, refuse_taken
from owp_verify.producer.team import workflows
from owp_verify.repository.team_trust import DEFAULT_TRUST
from owp_verify.trust.trust_file import parse_trust_file

_ACTION = re.compile(r"\w[\w.-]*(/[\w.-]+)+@\w[\w./-]*", re.ASCII)

_POLICY = """\
# Who is trusted in this repository, and what every change must meet.
# The gate reads this file from the target branch, so a change to it counts once it is merged.

[policy]
# Commands that every job must pass.
checks = {checks}
# How many different people must accept a change.
acceptances = {acceptances}
# Files and folders that need no evidence. This file and the workflows always do.
exempt = {exempt}

# Whoever ordered a round cannot accept it. This is the default with two people or more.
# independent = true
# Refuse work whose calls were not recorded, such as a person's own fix-up.
# recorded = true
# Admit an agent or a check that ran without confinement.
# unconfined = true
# After a rebase, demand check results for the final tree. This needs a Verifier.
# retest = true

# Each person can order and accept work. For the key of CI, add: roles = ["verifier"]
# When someone leaves, add: left = "what `git rev-parse origin/owp/evidence` prints"
"""
_PERSON = "\n[[people]]\nname = {name}\nkeys = {keys}\n"


class Setup(NamedTuple):
    """What a team has chosen."""

    people: Mapping[str, Sequence[str]]  # each person's public keys, spelled out
    checks: Sequence[str]
    acceptances: int = 1
    exempt: Sequence[str] = ()
    action: str = workflows.UNSET_ACTION


def write_setup(top: Path, setup: Setup, *, overwrite: bool = False) -> list[str]:
    """Write the trust file and the workflows, or none of them. Returns their paths."""
    if not _ACTION.fullmatch(setup.action):
        raise UsageError(f"--action takes OWNER/REPOSITORY@COMMIT, not {setup.action[:80]!r}")
    files = {
        DEFAULT_TRUST: _checked_trust_file(setup),
        workflows.GATE_PATH: workflows.gate_workflow(setup.action).encode(),
        workflows.RERUN_PATH: workflows.RERUN.encode(),
    }
    for path in files:
        if (top / path).parent.resolve() != top / Path(path).parent:
            raise UsageError(f"{path} lies behind a link, where the gate would not find it")
        if os.path.lexists(top / path):
            refuse_taken(top / path, overwrite=overwrite)
    for path, content in files.items():
        (top / path).parent.mkdir(parents=True, exist_ok=True)
        with new_file(top / path, overwrite=overwrite) as file:
            file.write(content)
    return list(files)


def _checked_trust_file(setup: Setup) -> bytes:
    """The trust file's content. Refuses one that the gate could not read, or no change pass."""
    reviewers = max(len(setup.people) - 1, 1)
    if setup.acceptances > reviewers:
        raise UsageError(
            f"--acceptances {setup.acceptances} needs {setup.acceptances + 1} people, since the "
            f"author does not count; list more with --person"
        )
    text = _POLICY.format(
        checks=_toml(setup.checks), acceptances=setup.acceptances, exempt=_toml(setup.exempt)
    )
    for name, keys in setup.people.items():
        text += _PERSON.format(name=_toml(name), keys=_toml(keys))
    content = text.encode(errors="surrogateescape")  # the parser reports what is not UTF-8
    refuse(content, "the trust file")
    parse_trust_file(content, "the new trust file", _no_file, protected=[DEFAULT_TRUST])
    return content


def _toml(value: str | Sequence[str]) -> str:
    if isinstance(value, str):
        return tomlkit.string(value).as_string()
    return tomlkit.item(list(value)).multiline(len(value) > 1).as_string()


def _no_file(path: str) -> bytes:
    raise UsageError(f"{path} is not a key")
