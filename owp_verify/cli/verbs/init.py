"""`owp-bundle init`: say once who is trusted and which checks count, and write the workflows."""

import getpass
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from bundle_format.errors import UsageError
from bundle_format.signatures.public_keys import key_text, resolve_key
from owp_verify.cli.printing import print_lines
from owp_verify.git.user_checkout import UserCheckout
from owp_verify.producer.job.user_key import locate_user_key
from owp_verify.producer.team import workflows
from owp_verify.producer.team.project_checks import find_test_command
from owp_verify.producer.team.setup import Setup, write_setup
from owp_verify.repository.evidence_branch import BRANCH


def init_command(
    *,
    person: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=PUBLIC_KEY_FILE",
            description="Someone who orders and accepts work. Repeatable. Default: you.",
        ),
    ] = None,
    check: Annotated[
        list[str] | None,
        Option(
            metavar="COMMAND",
            description="Every job must pass it. Repeatable. Default: the project's tests.",
        ),
    ] = None,
    acceptances: Annotated[
        int, Option(metavar="N", min=1, description="How many people must accept a change.")
    ] = 1,
    exempt: Annotated[
        list[str] | None,
        Option(metavar="ROOT", description="A file or folder that needs no evidence. Repeatable."),
    ] = None,
    action: Annotated[
        str,
        Option(
            metavar="OWNER/REPOSITORY@COMMIT",
            description="Your copy of owp-verify on GitHub, for the workflow.",
            show_default=False,
        ),
    ] = workflows.UNSET_ACTION,
    force: Annotated[bool, Option("--force", description="Replace the files.")] = False,
) -> None:
    """Write the repository's trust file and the workflows that run the gate.

    \b
    Examples:
      owp-bundle init
      owp-bundle init --person author=author.pub --person reviewer=reviewer.pub --check "make test"
    """
    checkout = UserCheckout.around(Path.cwd())
    people = _people(person) if person else _only_the_user(checkout)
    checks = check or list(filter(None, [find_test_command(checkout.top)]))
    if not checks:
        raise UsageError("found no test command in this project; give one with --check COMMAND")
    setup = Setup(people, checks, acceptances, exempt or (), action)
    print_lines(_summary(setup, write_setup(checkout.top, setup, overwrite=force)))


def _people(given: list[str]) -> dict[str, list[str]]:
    """Read the --person options. A name that is given twice has two keys."""
    people: dict[str, list[str]] = {}
    for each in given:
        name, _, source = (piece.strip() for piece in each.partition("="))
        if not (name and source):
            raise UsageError("--person takes NAME=PUBLIC_KEY_FILE, such as lead=lead.pub")
        if (public_key := resolve_key(source)[1]) is None:
            raise UsageError(f"--person {name}: give the public key's file, and not its id")
        keys = people.setdefault(name, [])
        keys += [] if key_text(public_key) in keys else [key_text(public_key)]
    return people


def _only_the_user(checkout: UserCheckout) -> dict[str, list[str]]:
    name = checkout.git("config", "--get", "user.name", no=1).strip() or getpass.getuser()
    return {name: [key_text(locate_user_key(checkout.top, None).public_key)]}


def _summary(setup: Setup, written: list[str]) -> Iterator[str]:
    yield from (f"Wrote {path}" for path in written)
    yield f"People: {', '.join(setup.people)}"
    yield from (f"Check: {command}" for command in setup.checks)
    if len(setup.people) == 1:
        yield "With one person listed, you can accept your own work. Add others with --person."
    yield ""
    if setup.action == workflows.UNSET_ACTION:
        yield f"In {workflows.GATE_PATH}, put your copy of owp-verify for {setup.action}."
    yield "Commit these files, and push them to the default branch. Then, on the forge:"
    yield "  1. Require pull requests and the check `gate` on the default branch."
    yield f"  2. Block force pushes and deletion on the default branch and on {BRANCH}."
    yield f"  3. Let authors and reviewers push to {BRANCH} without a pull request."
    yield "  4. In a public repository, allow pull_request_target in Settings, Actions, Policies."
    yield "  5. Use the merge queue if you can. It runs the gate once more just before a merge."
    yield 'Then start work with: owp-bundle run "OBJECTIVE" -- claude'
