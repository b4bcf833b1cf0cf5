"""Confining an MCP server, which works in the real workspace while other programs use it too."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from owp_verify.git.throwaway import read_settings
from owp_verify.producer.confinement import credentials
from owp_verify.producer.confinement.files import Kept
from owp_verify.producer.confinement.guard import Guard, path_without
from owp_verify.producer.confinement.home import PrivateHome
from owp_verify.producer.confinement.mechanisms.access import Access
from owp_verify.producer.confinement.mechanisms.choice import Mechanism
from owp_verify.producer.confinement.sandbox import Sandbox, scratch_folder


@contextmanager
def confine_server(
    mechanism: Mechanism,
    workspace: Path,
    *,
    hidden: Sequence[Path] = (),
    environment: Mapping[str, str] = os.environ,
) -> Iterator[Sandbox]:
    """Give a sandbox that can write the workspace's files, but not its repository.

    `hidden` names the ledger and any key folders. Landlock can keep `.git` read-only only by
    allowing the entries beside it, so there a server cannot add or remove an entry at that level.
    """
    workspace, environment = workspace.resolve(), dict(environment)
    with scratch_folder(workspace) as scratch:
        temporary = scratch / "tmp"
        if mechanism is Mechanism.UNCONFINED:
            with Sandbox(mechanism, workspace, Path.home(), temporary, environment) as sandbox:
                yield sandbox
            return
        settings = read_settings(workspace)
        access = Access([scratch], hidden=credentials.key_paths(workspace, settings, hidden))
        guard = Guard.survey(workspace, settings, [])
        guard.protect(access)
        home = PrivateHome(scratch / "home")
        home.create(access.hidden)
        environment = home.environment(credentials.without_keys(environment), temporary)
        sandbox = Sandbox(mechanism, workspace, home.folder, temporary, environment, access)
        try:
            with path_without(workspace), sandbox:
                yield sandbox
        finally:
            guard.restore(kept := Kept(credentials.sessions_folder() / "kept"))
            sandbox.notes += kept.notes
