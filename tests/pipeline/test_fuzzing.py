"""Short, seeded runs of what fuzz/ does at length."""

from importlib import import_module
from itertools import islice
from random import Random

import pytest

from fixtures.builder.open_job import OpenJob
from fuzz import differential
from fuzz.edits import mutated
from fuzz.targets import NAMES
from tests.support.owp_history_tables import judge, outcome


@pytest.mark.parametrize("name", NAMES)
def test_target_survives_changed_seeds(name):
    target, random = import_module(f"fuzz.targets.{name}"), Random(name)
    seeds = list(target.seeds())
    for _ in range(250):
        target.run(mutated(random.choice(seeds), random))


def test_the_reference_agrees_but_for_the_stricter_rules():
    trials = list(islice(differential.trials(changes=6), 60))
    assert [trial for trial in trials if not trial.is_expected] == []
    assert {trial.outcome for trial in trials} >= set(differential.AGREED)


@pytest.mark.parametrize("digest", ["", "no digest"])
@pytest.mark.parametrize(
    ("step", "member"), [("call", "request"), ("approve", "approval"), ("check", "result")]
)
def test_a_claim_whose_digest_is_any_text_is_invalid(step, member, digest):
    claim = getattr(OpenJob().start(), step)().receipts[-1][member] | {"digest": digest}
    job = getattr(OpenJob().start(), step)(**{member: claim}).finish()
    report = judge(job.bundle(), keys=[job.keys["maintainer"].text])
    assert outcome(report) == ("REFUTED", {"claim-invalid"})
