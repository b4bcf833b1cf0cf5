"""Committing what is left uncommitted, so that each round starts and ends at a commit."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE

from owp_verify.git.user_checkout import UserCheckout
from owp_verify.producer.confinement import Mechanism, Sandbox, confine_agent
from owp_verify.producer.rounds.project import Project


def commit_leftovers(
    project: Project, message: str, mechanism: Mechanism, hidden: Sequence[Path], *, may_sign: bool
) -> list[str]:
    """Commit all changes without running anything that an agent wrote, and return their paths.

    A filter such as nbstripout runs from a virtual environment, which this round's agent or an
    earlier one could write. So if the user has a filter, git runs confined, and cannot sign.
    """
    checkout, excludes = project.checkout, project.clone.local_excludes()
    if mechanism is Mechanism.UNCONFINED or not checkout.has_own_filters():
        return checkout.commit_all(message, excludes, may_sign=may_sign)
    with confine_agent(mechanism, checkout.top, hidden=hidden) as box:
        confined = UserCheckout(checkout.top, partial(_run_in, box))
        paths = confined.commit_all(message, excludes, may_sign=False, scratch=box.temporary)
    checkout.git("merge", "--quit")  # the commit has concluded any merge
    return paths


def _run_in(box: Sandbox, command: Sequence[str]) -> tuple[int, bytes, bytes]:
    process = box.start(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
    output, errors = process.communicate()
    return process.returncode, output, errors
