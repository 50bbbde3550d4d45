"""Running a model-based test the same way each time."""

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test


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
