"""Random valid histories of protocol 0.1, and one random change to each, all signed again."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from random import Random
from typing import Self

from fixtures.builder import repository, stories
from fixtures.builder.chain import moment, seconds
from fixtures.builder.changes import DROP
from fixtures.builder.job import Job
from fixtures.builder.signing import sha
from fixtures.builder.work_order import ROLES, predicate

Step = tuple[str, dict]  # a method of `Job`, and its arguments

_DENIALS = [f"{why}_DENIED" for why in ("STATE", "ROLE", "CAPABILITY", "APPROVAL", "PREDICATE")]
_DENIALS.append("QUOTA_EXHAUSTED")
_STATES = "issued running needs_rework retrying locally_verified evidence_incomplete proof_ready"
_STATES += " awaiting_human accepted rejected frozen"
_SHIFTS = (1, 2, 9, 10, 11, 298, 299, 300, 301, 590, 600, 900, 3000, 3001, 3600, 86400)
_TEXTS = ("", " ", "x", "é", ".", "src", "src/", "src/../x", "srcx/a", "/src", "tests/a", "a\n")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")


def _step(name: str, /, **arguments: object) -> Step:
    return name, arguments


_START = [_step("activate"), *(_step("delegate", role=role) for role in ("developer", "verifier"))]
_SPARE = _step("delegate", role="developer", name="spare", calls=1)
_STRAY_PATCH = _step(
    "patch", files={**repository.SOURCE, "tests/titles.txt": b"A\n"}, denied="CAPABILITY_DENIED"
)
_EARLY = (
    [_step("read")],
    [_step("read", path="tests/titles.txt")],
    [_step("read", failed="TIMEOUT")],
    [_step("read", by="verifier", denied="ROLE_DENIED")],
    [_step("delegate", role="developer", name="greedy", calls=1000, denied="QUOTA_EXHAUSTED")],
    [_SPARE, _step("read", grant="spare"), _step("read", grant="spare", denied="QUOTA_EXHAUSTED")],
    [
        _SPARE,
        _step("revoke", name="spare"),
        _step("read", grant="spare", denied="CAPABILITY_DENIED"),
    ],
    [_STRAY_PATCH],
)
_REWORK = [
    _step("patch", files=repository.STILL_BROKEN),
    _step("tests", exit_code=1),
    _step("rollback"),
    _step("retry"),
]
_PATCHED = (
    [_step("read")],
    [_step("tests", mode="developer")],
    [_step("tests", failed="TIMEOUT")],
    [_step("request_proposal"), _step("approve"), _step("propose")],
    [
        _step("request_proposal"),
        _step("approve", approved=False),
        _step("propose", denied="APPROVAL_DENIED"),
    ],
)
_ENDINGS = ([], [], [_step("terminate")], [_step("expire")], [_step("expire"), _step("terminate")])
_ANY_STEP = [
    *(step for steps in (_START, _REWORK, *_EARLY, *_PATCHED, *_ENDINGS) for step in steps),
    *map(_step, ("patch", "tests", "compose", "request_acceptance", "accept", "reject")),
    _step("compose", answer=None),
    _step("compose", answer="security_violation"),
    _step("revoke", name="developer"),
    _step("revoke", name="root"),
    _step("wait", duration=3600),
    _step("wait", duration=86400),
]
_QUOTA = predicate("quota_remaining", ["owp.run_tests"], metric="tool_calls", amount=1)
_OTHER_TERMS = (
    {"order": {"preconditions": lambda others: [*others, _QUOTA]}},
    {"order": {"preconditions.0.applies_to_tools": ["owp.apply_patch"]}},
    {"order": {"preconditions.0.applies_to_tools": ["owp.repo_read"]}},
    {"order": {"approval_gates.0.max_validity_seconds": 600}},
    {
        "order": dict.fromkeys(
            ["deadline", "root_grant_template.expires_at"], "2026-01-05T09:15:00Z"
        )
    },
)
_WITHOUT_ACTOR = ("approve", "terminate", "expire", "accept", "reject", "wait")


@dataclass(frozen=True)
class Plan:
    """The steps of a history, and the changes to make to its records."""

    steps: list[Step]
    independent: bool
    edits: dict[str, dict] = field(default_factory=dict)
    change: str = "none"

    @classmethod
    def valid(cls, random: Random) -> Self:
        """Return a random plan whose history keeps every rule."""
        edits = random.choice(_OTHER_TERMS) if random.random() < 0.6 else {}
        plan = cls._with_usual_terms(random)
        # Only the usual `path_allowed` gives a ground for denying this patch.
        return plan if _STRAY_PATCH in plan.steps else replace(plan, edits=edits)

    @classmethod
    def _with_usual_terms(cls, random: Random) -> Self:
        independent = random.random() < 0.15
        steps = _START + _perhaps(random, 0.5, random.choice(_EARLY))
        steps += _perhaps(random, 0.15, _REWORK)
        steps += [_step("patch"), *_perhaps(random, 0.4, random.choice(_PATCHED)), _step("tests")]
        steps += _perhaps(random, 0.1, [_step("read", denied="STATE_DENIED")])
        if random.random() < 0.05:
            return cls([*steps, _step("compose", answer="security_violation")], independent)
        steps += [_step("compose"), _step("tests")] if independent else []
        steps += [_step("compose"), _step("request_acceptance")]
        if random.random() < 0.4:
            return cls(
                [*steps, _step("accept" if random.random() < 0.8 else "reject")], independent
            )
        return cls(steps[: random.randint(2, len(steps))] + random.choice(_ENDINGS), independent)

    def build(self) -> Job:
        """Carry out the steps, and return the signed history."""
        job = Job(self.edits, independent=self.independent)
        for name, arguments in self.steps:
            getattr(job, name)(**arguments)
        return job

    def changed(self, job: Job, random: Random) -> Self:
        """Return this plan with one random change.

        `job` is the history that it builds unchanged.
        """
        if random.random() < 0.25:
            steps, change = _other_steps(self.steps, random)
            return replace(self, steps=steps, change=change)
        offered = job.changes.offered
        label = random.choice([*offered, *["order"] * 3])
        path, old = random.choice(list(_places(offered[label])))
        if random.random() < 0.02:
            path, new = "signed_by", random.choice(ROLES)
        else:
            new = _other_value(_kind_of(path), old, job, random)
        change = f"{label}: {path} = {'nothing' if new is DROP else repr(new)[:100]}"
        edits = self.edits | {label: self.edits.get(label, {}) | {path: new}}
        return replace(self, edits=edits, change=change)


def _perhaps(random: Random, chance: float, steps: list[Step]) -> list[Step]:
    return steps if random.random() < chance else []


def _other_steps(steps: list[Step], random: Random) -> tuple[list[Step], str]:
    at, kind = random.randrange(len(steps)), random.randrange(8)
    if kind == 0:
        return steps[:at] + steps[at + 1 :], f"step {at + 1} left out"
    if kind == 1:
        swapped = steps[at : at + 2][::-1]
        return steps[:at] + swapped + steps[at + 2 :], f"step {at + 1} after the next"
    name, arguments = steps[at] if kind < 4 else random.choice(_ANY_STEP)
    if name not in _WITHOUT_ACTOR and kind < 7:
        for _ in range(random.randint(1, 2)):
            arguments = arguments | random.choice(
                [
                    *[{"denied": random.choice(_DENIALS)}] * 4,
                    {"failed": random.choice(["TIMEOUT", "ROLLBACK_FAILED"])},
                    {"by": random.choice(ROLES[1:4])},
                    {"grant": random.choice(["root", "developer", "verifier", "spare"])},
                ]
            )
    before = steps[:at] if kind < 4 else steps[: at + 1]
    shown = {key: value for key, value in arguments.items() if key != "files"}
    change = f"step {len(before) + 1} {'is' if kind < 4 else 'added:'} {name} {shown}"
    return [*before, (name, arguments), *steps[at + 1 :]], change


def _places(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    if path:
        yield path, value
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _places(inner, f"{path}.{key}".lstrip("."))


def _kind_of(path: str) -> str:
    """The member's name, and a star for each list that the place is in below it."""
    return re.search(r"[^.]+(\.\*)*$", re.sub(r"\.\d+", ".*", path))[0]


def _other_value(kind: str, old: object, job: Job, random: Random) -> object:
    roll = random.random()
    if roll < 0.1:
        return random.choice([DROP, DROP, None, None, 1, True, "1", [], {}])
    if isinstance(old, str) and _TIME.fullmatch(old):
        return moment(seconds(old) + random.choice(_SHIFTS) * random.choice([1, -1]))
    if others := [value for value in _vocabulary()[kind] if value != old] if roll < 0.6 else []:
        return random.choice(others)
    if isinstance(old, bool):
        return not old
    if isinstance(old, int):
        return random.choice(
            [old + 1, old - 1, 0, 1, -1, 2 * old, 256, 2**53 - 1, 2**53, old + 0.0]
        )
    if isinstance(old, list):
        more = random.choice(_vocabulary()[f"{kind}.*"] or ["x"])
        grown = sorted([*old, more], key=str)
        return random.choice([old[1:], old[:-1], old[::-1], old + old[-1:], grown, grown])
    if isinstance(old, dict):
        return old | {"extra": 1}
    if old is None or re.fullmatch("[0-9a-f]{64}", old):
        receipt = random.choice(job.receipts)
        return random.choice([sha("other"), receipt[random.choice(["digest", "receipt_id"])]])
    near = [old.upper(), old[:-1] + "0", old + " ", old * 20, old.ljust(4097, "a")]
    return random.choice([*near, random.choice(_TEXTS), random.choice(_TEXTS)])


@cache
def _vocabulary() -> dict[str, list]:
    """The values that each member has in some valid history."""
    found: dict[str, dict] = defaultdict(dict)
    jobs = [story(Job()) for story in (stories.reworked, stories.with_proposal)]
    jobs += [stories.with_refusals(Job()), stories.independently_tested(Job(independent=True))]
    jobs.append(Job().tested().compose().request_acceptance().expire().terminate())
    for offered in (value for job in jobs for value in job.changes.offered.values()):
        for path, value in _places(offered):
            found[_kind_of(path)][repr(value)] = value
    values = defaultdict(list, {kind: list(seen.values()) for kind, seen in found.items()})
    values["state_before"] = values["state_after"] = _STATES.split()
    values["policy_error_code"] = [None, *_DENIALS]
    values["usage_mode"].append("single_use")
    values["protocol_version"].append("0.4")
    return values
