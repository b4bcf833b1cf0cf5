"""Short, seeded runs of what fuzz/ does at length."""

from importlib import import_module
from itertools import islice
from random import Random

import pytest

from fuzz import differential
from fuzz.edits import mutated
from fuzz.targets import NAMES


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
