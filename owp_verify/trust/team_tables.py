"""The trust file's `[[people]]` tables and its `[policy]` table. SPEC 15."""

import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from typing import Annotated

from msgspec import Meta, Struct, structs

from bundle_format.toml_files import BadValue, Checks, Mistake, key_of, one_of, with_format
from owp_verify.replay.policy import Policy
from owp_verify.replay.roots import covers
from owp_verify.trust.keys import TrustedKey

# Whoever changes these decides who is trusted, or what CI runs.
PROTECTED = (".github/owp", ".github/workflows", ".github/actions", ".gitlab-ci.yml")
_USUAL_ROLES = ("maintainer", "acceptor")
_NOT_EMPTY = Meta(min_length=1)

FIXES = {
    "people": "write each as a [[people]] table with `name` and `keys`",
    "roles": 'write a list of "maintainer", "acceptor" and "verifier"',
    "left": "give the whole commit id in quotes, as `git rev-parse origin/owp/evidence` prints it",
    "policy": "write one [policy] table with `checks`",
    "checks": 'write a list of commands, as in ["make test"]; one can be a list of its arguments',
    "acceptances": "write a whole number from 1, without quotes",
    "exempt": 'write a list of paths from the top of the repository, as in ["docs"]',
    **dict.fromkeys(
        ("independent", "recorded", "unconfined", "retest"), "write true or false, without quotes"
    ),
}
MEANINGS = {
    "roles": "What the person's keys are trusted for. Default: maintainer and acceptor.",
    "left": "The tip of the evidence branch when the person left. Only earlier records count.",
    "checks": "Commands that every job must pass. Text is run by `sh -c`.",
    "acceptances": "How many different people must accept.",
    "independent": "Nobody who ordered a round can accept. Default: true for two people or more.",
    "recorded": "Refuse a job that has unrecorded work.",
    "unconfined": "Admit a round whose agent or checks ran unconfined.",
    "retest": "A rebased change needs a listed Verifier's results for its final tree.",
    "exempt": "Files and folders whose changes need no evidence.",
}


class PersonEntry(Struct, forbid_unknown_fields=True):
    """A person, or a service such as CI, and their keys."""

    name: Annotated[str, Meta(pattern=r"\S")]
    keys: Annotated[list[Annotated[str, with_format("public-key")]], _NOT_EMPTY]
    roles: (
        Annotated[list[Annotated[str, one_of((*_USUAL_ROLES, "verifier"))]], _NOT_EMPTY] | None
    ) = None
    left: Annotated[str, Meta(pattern=r"^\s*[0-9a-fA-F]{40}(?:[0-9a-fA-F]{24})?\s*$")] | None = None


class PolicyTable(Struct, forbid_unknown_fields=True):
    """What every job must meet, whatever its work order says."""

    checks: Annotated[list[Annotated[str | list[str], with_format("command")]], _NOT_EMPTY]
    acceptances: Annotated[int, Meta(ge=1)] = 1
    independent: bool | None = None
    recorded: bool = False
    unconfined: bool = False
    retest: bool = False
    exempt: list[Annotated[str, with_format("exempt-root")]] = []


class Listing:
    """The keys of the `[[keys]]` and `[[people]]` tables together, and each key's person."""

    def __init__(
        self,
        entries: Sequence[TrustedKey],
        people: Sequence[tuple[PersonEntry, Sequence[tuple[str, bytes | None]]]],
    ) -> None:
        """`people` has each table with the id and the public key of each of its keys."""
        self._people = [person for person, _ in people]
        # Each key with the place of its table, for messages. People first: their spelling wins.
        self._placed: list[tuple[tuple[str, int], TrustedKey]] = [
            (("people", number), _key_of_person(person, role, *key))
            for number, (person, keys) in enumerate(people)
            for key in keys
            for role in person.roles or _USUAL_ROLES
        ]
        self._placed += [(("keys", number), key) for number, key in enumerate(entries)]
        spellings: dict[str, str] = {}
        self.person_of: dict[str, str] = {}
        # An entry that only revokes may be named after the incident, so it names a person last.
        for _, key in sorted(self._placed, key=lambda placed: placed[1].role is None):
            if name := (key.name or "").strip():
                self.person_of.setdefault(key.key_id, spellings.setdefault(_folded(name), name))
        tips = {_folded(one.name): one.left.strip().lower() for one in self._people if one.left}
        self.keys = tuple(
            structs.replace(key, left=tips.get(_folded(self.person_of.get(key.key_id, ""))))
            if tips
            else key
            for _, key in self._placed
        )

    def has_verifier(self) -> bool:
        """Whether any Verifier is listed, even one whose key no longer counts."""
        return any(key.role == "verifier" for key in self.keys)

    def count_people(self) -> int:
        """How many Maintainers and Acceptors are listed.

        Leavers are included, so that someone's leaving never turns independence off unnoticed.
        """
        deciders = {key.key_id for key in self.keys if key.role in _USUAL_ROLES}
        return len({self.person_of.get(key_id, key_id) for key_id in deciders})

    def conflicts(self, policy: PolicyTable | None) -> Iterator[Mistake]:
        """Yield the mistakes that involve two tables."""
        names = set[str]()
        for number, person in enumerate(self._people):
            if _folded(person.name) in names:
                fix = "give each person one table with all their keys, and a name of their own"
                yield Mistake(key_of(["people", number, "name"]), "is used twice", fix)
            names.add(_folded(person.name))
        # Without people or a policy a name is only a label, and may differ from role to role.
        for place, key in self._placed if policy or self._people else ():
            name, holder = _folded(key.name or ""), self.person_of.get(key.key_id, "")
            if key.role and name and name != _folded(holder):
                problem = f"has a key that is also listed for {holder}"
                yield Mistake(key_of(place), problem, "list each key under one name")
        if policy and policy.retest and not self.has_verifier():
            fix = 'list the key of CI in a [[people]] table with roles = ["verifier"]'
            yield Mistake("policy.retest", "needs a Verifier, and the file lists none", fix)


def policy_of(table: PolicyTable, listing: Listing, protected: tuple[str, ...]) -> Policy:
    """Turn a `[policy]` table into a Policy, or raise BadValue. `Trust.as_of` fills in its keys."""
    return Policy(
        checks=tuple(dict.fromkeys(map(_command, table.checks))),
        acceptances=table.acceptances,
        independent=listing.count_people() > 1 if table.independent is None else table.independent,
        recorded=table.recorded,
        unconfined=table.unconfined,
        retest=table.retest,
        exempt=tuple(_exempt_root(root, protected) for root in table.exempt),
        protected=protected,
        people=listing.person_of,
        verifiers=frozenset() if listing.has_verifier() else None,
    )


def checks(protected: Collection[str]) -> Checks:
    """The checks of these tables' values that the schema cannot express."""
    return {"command": _command, "exempt-root": lambda root: _exempt_root(str(root), protected)}


def _key_of_person(
    person: PersonEntry, role: str, key_id: str, public_key: bytes | None
) -> TrustedKey:
    return TrustedKey(
        role=role.strip().lower(), key_id=key_id, public_key=public_key, name=person.name.strip()
    )


def _folded(name: str) -> str:
    """A name as it is compared, so that letter case or blanks never make two people out of one."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _command(given: str | list[str]) -> tuple[str, ...]:
    text = "".join(map(str, given))
    if not text.strip() or "\0" in text:
        raise BadValue("is empty, or holds a NUL")
    return ("sh", "-c", given) if isinstance(given, str) else tuple(given)


def _exempt_root(given: str, protected: Collection[str]) -> str:
    """Return a root in its one spelling, or raise BadValue if it could exempt nothing."""
    text = given.strip()
    if re.search(r"[*?\\]", text):
        fix = "name a file or a whole folder, with / between its steps"
        raise BadValue("is a pattern, or has a backslash", fix)
    if not text or text.startswith("/") or ".." in text.split("/") or "\0" in text:
        raise BadValue("is not a path inside the repository")
    root = posixpath.normpath(text)
    for path in protected:
        if covers([path.casefold()], root.casefold()):
            fix = "remove it, since that path decides who is trusted or what CI runs"
            raise BadValue(f"is or lies inside {path}, which is never exempt", fix)
    return root
