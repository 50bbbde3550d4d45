"""Requests to S3 (moto, on loopback), with no listing cached."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fsspec
import pandas as pd

from benchmarks.catalogs import SIDES, context_in
from kedro_steelcap.store import copies
from tests.support.s3 import S3Server

APPEND = {"open_args_save": {"mode": "a"}}
# With the number that each one saves.
STEPS = {
    "first load": 0,
    "first save": 1,
    "next load": 0,
    "next save": 2,
    "save, record unseen": 3,
    "same save": 3,
}
KINDS: dict[str, tuple[dict[str, Any], Callable[[int], Any]]] = {
    "file": ({"type": "pandas.CSVDataset"}, lambda n: pd.DataFrame([n])),
    "versioned": (
        {"type": "pandas.CSVDataset", "versioned": True},
        lambda n: pd.DataFrame([n]),
    ),
    "partitioned": (
        {"type": "partitions.PartitionedDataset", "dataset": "pandas.CSVDataset"},
        lambda n: {"a": pd.DataFrame([n])},
    ),
    "appending": ({"type": "text.TextDataset", "fs_args": APPEND}, lambda n: f"{n}\n"),
}


def run(folder: Path, arguments: Namespace) -> None:
    """The trunk has the data; then each side loads and saves, in `STEPS`."""
    print(f"{'':34}" + "".join(f"{side:>8}" for side in SIDES))
    counts = defaultdict(list)
    with S3Server() as server:
        for kind, (config, data) in KINDS.items():
            key = "path" if "dataset" in config else "filepath"
            for side in SIDES:
                bucket = server.new_bucket()
                place = {key: f"{bucket}/in/d", "credentials": server.credentials}
                entries = {"d": config | place}
                first = "plain" if side == "plain" else "trunk"
                seed = context_in(folder / kind / side / "seed", first, entries, bucket)
                seed.catalog.save("d", data(0))
                context = context_in(
                    folder / kind / side / "use", side, entries, bucket
                )
                for step, number in STEPS.items():
                    catalog = context.catalog
                    fsspec.get_filesystem_class("s3").clear_instance_cache()
                    if step.endswith("unseen"):
                        copies._last_seen.clear()  # as in a new process
                    server.requests.clear()
                    catalog.save("d", data(number)) if number else catalog.load("d")
                    counts[f"{kind}, {step}"].append(len(server.requests))
    for label, numbers in counts.items():
        print(f"{label:34}" + "".join(f"{number:8}" for number in numbers))
