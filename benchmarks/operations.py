"""A local load or save of a small file, in ms a dataset (median of rounds)."""

from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from statistics import median
from time import perf_counter

from benchmarks.catalogs import SIDES, context_in


def run(folder: Path, arguments: Namespace) -> None:
    """Each round takes a new catalog, so building each dataset is counted."""
    print(f"{'':26}{'plain':>8}{'trunk':>16}{'branch':>16}")
    for size in (100, 1000):
        entries = {
            f"d{n}": {"type": "text.TextDataset", "filepath": f"data/{n % 10}/{n}.txt"}
            for n in range(size)
        }
        contexts = {s: context_in(folder / f"{s}{size}", s, entries) for s in SIDES}
        times = defaultdict(list)
        for _ in range(max(3, arguments.rounds // 3)):
            for side, context in contexts.items():
                for operation, data in (("save", ["text"]), ("load", [])):
                    action = getattr(context.catalog, operation)
                    start = perf_counter()
                    for name in entries:
                        action(name, *data)
                    times[operation, side].append(
                        (perf_counter() - start) * 1000 / size
                    )
        for operation in ("load", "save"):
            plain, *others = (median(times[operation, side]) for side in SIDES)
            cells = "".join(f"{f'{t:.2f} ({t - plain:+.2f})':>16}" for t in others)
            print(f"{f'{operation}, {size} datasets':26}{plain:8.2f}{cells}")
