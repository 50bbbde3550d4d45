"""The model tests run the same way each time, unless they are given a seed."""

import os

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

# The nox session `models` sets both. Each seed is a test of its own, with its own id.
FIRST_SEED = int(os.environ.get("MODEL_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("MODEL_ROUNDS", "2")))


def run_seeded(make_machine, start, examples):
    seeded = settings(
        database=None,
        phases=[Phase.generate],
        max_examples=examples,
        stateful_step_count=20,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(start)(make_machine), settings=seeded)
