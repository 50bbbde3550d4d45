"""`kedro run` of a node that is costly to watch (median of rounds)."""

import os
import subprocess
import sys
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from statistics import median
from time import perf_counter

import kedro

from benchmarks.catalogs import git

FILES = 10_000
REGISTRY = """
import copy
import multiprocessing
from pathlib import Path

from kedro.pipeline import Pipeline, node

def read():
    size = 0
    for path in sorted(Path("texts").iterdir()):
        with open(path) as file:
            size += len(file.read())
    return size

def copy_rows():
    return len(copy.deepcopy([{"n": n, "tags": [str(n)]} for n in range(200_000)]))

def map_items():
    with multiprocessing.Pool(2) as pool:
        total = sum(pool.map(abs, range(30_000)))
        # Only workers that are waited for count in the processor time.
        pool.close()
        pool.join()
    return total

def nothing():
    return 0

def register_pipelines():
    functions = {"__default__": nothing, "files": read, "copy": copy_rows}
    functions["pool"] = map_items
    return {name: Pipeline([node(f, None, "out")]) for name, f in functions.items()}
"""
CASES = {
    "does nothing": "__default__",
    f"opens {FILES:,} files": "files",
    "deep-copies 200,000 rows": "copy",
    "maps 30,000 items in a pool": "pool",
}
SETTINGS = {
    "plain": "",
    "watched": "from kedro_steelcap import Steelcap\nHOOKS = (Steelcap(),)\n",
}


def run(folder: Path, arguments: Namespace) -> None:
    """The sides take turns, and each ratio is the median of those within a round."""
    for side, settings in SETTINGS.items():
        _write_project(folder / side, settings)
    print(f"{'A node that':28}{'plain':>7}{'elapsed':>14}{'CPU time':>14}")
    for case, pipeline in CASES.items():
        times = defaultdict(list)
        for turn in range(arguments.rounds + 1):
            for side in list(SETTINGS)[:: 1 if turn % 2 else -1]:
                times[side].append(_time(folder / side, pipeline))
        pairs = list(zip(times["watched"], times["plain"], strict=True))[1:]
        cells = f"{median(theirs[0] for _, theirs in pairs):6.2f}s"
        for clock in 0, 1:
            ratio = median(ours[clock] / theirs[clock] for ours, theirs in pairs)
            cells += f"{ratio:8.3f} times"
        print(f"{case:28}{cells}")


def _time(project: Path, pipeline: str) -> tuple[float, float]:
    start, used = perf_counter(), sum(os.times()[2:4])
    command = [sys.executable, "-m", "kedro", "run", "--pipeline", pipeline]
    subprocess.run(command, cwd=project, check=True, capture_output=True)
    elapsed = perf_counter() - start
    # Windows does not count a child's CPU time.
    return elapsed, sum(os.times()[2:4]) - used or elapsed


def _write_project(folder: Path, settings: str) -> None:
    files = {
        "pyproject.toml": '[tool.kedro]\npackage_name = "costly"\n'
        f'project_name = "costly"\nkedro_init_version = "{kedro.__version__}"\n',
        ".gitignore": "texts\ndata\n",
        "conf/base/parameters.yml": "",
        "conf/base/catalog.yml": "out: {type: json.JSONDataset, filepath: data/out}",
        "conf/local/credentials.yml": "",
        "src/costly/__init__.py": "",
        "src/costly/pipeline_registry.py": REGISTRY,
        "src/costly/settings.py": settings,
    }
    files |= {f"texts/{n}.txt": f"line {n}\n" * 100 for n in range(FILES)}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    git(folder, "init", "-b", "dev")
