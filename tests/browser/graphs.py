"""Graphs in the form that `kedro lineage --json` prints."""

import random


def dataset(name, *inputs, **more):
    made = bool(inputs)
    return {
        "id": name,
        "name": name,
        "kind": "stored",
        "reads": "trunk",
        **dict.fromkeys(["location", "version", "branch", "commit", "dirty", "author"]),
        **dict.fromkeys(["time", "rows", "columns", "size", "note"]),
        "node": f"make_{name}" if made else None,
        "parameters": {},
        "step_parameters": {},
        "observed": [],
        "state": "fresh" if made else None,
        "reasons": [],
        "causes": {},
        "stale_ancestors": [],
        "accepted": [],
        "altered": False,
        "superseded": False,
        "inputs": list(inputs),
        **more,
    }


def graph(*datasets, **more):
    heading = {"project": "Flights", "branch": "dev", "is_trunk": False, "root": None}
    return {**heading, "datasets": list(datasets), **more}


def chain(size):
    return graph(
        dataset("d0"), *(dataset(f"d{n}", f"d{n - 1}") for n in range(1, size))
    )


def fan(size):
    middle = [dataset(f"d{n}", "d0") for n in range(1, size - 1)]
    last = dataset(f"d{size - 1}", *(each["id"] for each in middle))
    return graph(dataset("d0"), *middle, last)


def mix(size):
    """Pipelines of 25 datasets, which now and then read from an earlier one."""
    chance = random.Random(0)
    datasets = []
    for n in range(size):
        own = range(max(n - n % 25, n - 6), n) if n % 25 > 3 else []
        inputs = chance.sample(own, chance.randint(1, 3)) if own else []
        if own and chance.random() < 0.04:
            inputs.append(chance.randrange(n))
        marks = {
            "state": chance.choice(["fresh"] * 8 + ["stale", "maybe"]) if own else None,
            "reads": chance.choice(["trunk"] * 9 + ["branch"]),
        }
        datasets.append(dataset(f"d{n}", *(f"d{i}" for i in inputs), **marks))
    return graph(*datasets)
