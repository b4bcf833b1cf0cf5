"""What a round needs to know of its repository: the target, the team's policy, and the branch."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from bundle_format.errors import UsageError
from owp_verify.git.clone import Clone, open_clone
from owp_verify.git.user_checkout import REMOTE, Target, UserCheckout
from owp_verify.replay.policy import Policy
from owp_verify.repository.evidence_branch import BRANCH as EVIDENCE_BRANCH
from owp_verify.repository.team_trust import DEFAULT_TRUST, trust_at
from owp_verify.trust.keys import Trust
from owp_verify.trust.trust_file import read_trust_file

_BRANCH_CHARACTERS = 48


class Project(NamedTuple):
    """A clone, with the trust file that binds work in it."""

    checkout: UserCheckout
    clone: Clone
    target: Target
    trust: Trust
    policy: Policy
    is_trust_on_target: bool

    def fork(self) -> str:
        """The commit at which the checked-out work leaves the target."""
        if fork := self.checkout.merge_base(self.target.tip, "HEAD"):
            return fork
        raise UsageError(f"this branch shares no history with {self.target.name}")

    def trust_file(self, scratch: str) -> Path:
        """The trust file on disk. The target's is written to `scratch`, with its key files."""
        if not self.is_trust_on_target:
            return self.checkout.top / DEFAULT_TRUST
        tree = self.clone.describe(self.target.tip).tree
        for name in self.policy.files:
            entry = self.clone.trees.entry_at(tree, name)
            assert entry
            (file := Path(scratch, "target", name)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(self.clone.blob(entry.id) or b"")
        return Path(scratch, "target", DEFAULT_TRUST)

    def work_branch(self) -> str | None:
        """The branch that is checked out, or None if the work still needs one of its own."""
        branch = self.checkout.branch()
        if branch == EVIDENCE_BRANCH:
            raise UsageError(f"{branch} holds only evidence; switch to another branch")
        return None if branch == self.target.name else branch

    def new_branch_name(self, objective: str) -> str:
        """A name made from the objective's first words, which no known branch has."""
        plain = unicodedata.normalize("NFKD", objective).encode("ascii", "ignore").decode()
        words = "-".join(re.findall("[a-z0-9]+", plain.lower()))
        if len(words) > _BRANCH_CHARACTERS:
            words = words[: _BRANCH_CHARACTERS + 1].rsplit("-", 1)[0][:_BRANCH_CHARACTERS]
        stem, prefix = words or "work", f"refs/(heads|remotes/{REMOTE})/"
        # Git cannot have both `fix` and `fix/parser`.
        taken = {re.sub(prefix, "", ref).split("/")[0].lower() for ref in self.checkout.branches()}
        taken |= {"head", EVIDENCE_BRANCH.split("/")[0]}
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        return next(name for name in names if name not in taken)


@contextmanager
def open_project(checkout: UserCheckout) -> Iterator[Project]:
    """Find the target, and read the trust file from it, so that no branch sets its own rules.

    The working tree's trust file counts only until the target has one.
    """
    target = checkout.target()
    with open_clone(checkout.top) as clone:
        on_target = trust_at(clone, target.tip)
        trust = on_target or _trust_in_working_tree(checkout.top, target)
        if trust.policy is None:
            raise UsageError(
                f"{DEFAULT_TRUST} has no [policy] table, which names the checks; "
                "`owp-bundle init` writes one"
            )
        yield Project(checkout, clone, target, trust, trust.policy, on_target is not None)


def _trust_in_working_tree(top: Path, target: Target) -> Trust:
    if not (top / DEFAULT_TRUST).exists():
        raise UsageError(
            f"neither {target.name} nor the working tree has {DEFAULT_TRUST}; "
            "`owp-bundle init` writes it"
        )
    return read_trust_file(top / DEFAULT_TRUST)
