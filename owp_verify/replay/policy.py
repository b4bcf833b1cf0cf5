"""A team's policy: what every job must meet, whatever its work order says. SPEC 15."""

import shlex
from collections.abc import Mapping

from msgspec import Struct

from owp_verify.replay.roots import covers


class Policy(Struct, frozen=True, kw_only=True):
    """The `[policy]` table of a trust file, with the keys that the file lists."""

    checks: tuple[tuple[str, ...], ...]  # commands that every job must pass
    acceptances: int = 1  # how many different people must accept
    independent: bool = False  # nobody who ordered a round counts as an Acceptor
    recorded: bool = False  # refuse a job with an unrecorded round
    unconfined: bool = False  # admit a round whose agent or checks ran unconfined
    retest: bool = False  # a rebased change needs results for its final tree
    exempt: tuple[str, ...] = ()  # roots that need no evidence
    protected: tuple[str, ...] = ()  # the trust file and the workflows, which `.` does not cover
    files: tuple[str, ...] = ()  # the trust file and its key files, if they were read from a commit
    people: Mapping[str, str] = {}  # each listed key's person, also for keys that no longer count
    # The ids of the keys that count in each role. If the file lists no Verifier, that is None,
    # and the work order's Verifiers count.
    maintainers: frozenset[str] = frozenset()
    acceptors: frozenset[str] = frozenset()
    verifiers: frozenset[str] | None = None

    def person(self, key_id: str) -> str:
        """Who holds a key. People are counted, not keys, and an unlisted key is its own person."""
        return self.people.get(key_id, key_id)

    def protects(self, path: str) -> bool:
        """Whether a path is the trust file, a workflow or a folder above one, in any case."""
        path = path.casefold()
        return any(
            covers([root.casefold()], path) or covers([path], root.casefold())
            for root in self.protected
        )

    def exempts(self, path: str) -> bool:
        """Whether a change to this path needs no evidence."""
        return covers(self.exempt, path) and not self.protects(path)


def command_text(command: tuple[str, ...] | list[str]) -> str:
    """A check's command as a person would type it."""
    return (
        command[2]
        if len(command) == 3 and tuple(command[:2]) == ("sh", "-c")
        else shlex.join(command)
    )
