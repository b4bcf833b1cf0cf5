"""Committing what is left uncommitted, so that each round starts and ends at a commit."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE

from owp_verify.git.user_checkout import UserCheckout
from owp_verify.producer.confinement import Mechanism, Sandbox, confine_agent
from owp_verify.producer.confinement.guard import path_without
from owp_verify.producer.rounds.project import Project


def commit_own_work(project: Project, message: str) -> list[str]:
    """Commit the user's own changes as git would for them, and return the paths."""
    return project.checkout.commit_all(message, project.clone.local_excludes(), may_sign=True)


def commit_agents_work(
    project: Project, message: str, mechanism: Mechanism, hidden: Sequence[Path]
) -> list[str]:
    """Commit what an agent left, without running anything that it wrote, and return the paths.

    A filter such as nbstripout runs from a virtual environment, which the agent can write. So if
    the user has one, git runs confined.
    """
    checkout, excludes = project.checkout, project.clone.local_excludes()
    with path_without(checkout.top):
        if mechanism is Mechanism.UNCONFINED or not checkout.has_own_filters():
            return checkout.commit_all(message, excludes, may_sign=False)
    with confine_agent(mechanism, checkout.top, hidden=hidden) as box:
        confined = UserCheckout(checkout.top, partial(_run_in, box))
        return confined.commit_all(message, excludes, may_sign=False, scratch=box.temporary)


def _run_in(box: Sandbox, command: Sequence[str]) -> tuple[int, bytes, bytes]:
    process = box.start(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
    output, errors = process.communicate()
    return process.returncode, output, errors
