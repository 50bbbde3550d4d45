"""A branch's `kedro run` that replaces much data, in processor seconds."""

import os
import subprocess
import sys
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from statistics import median

import kedro

from benchmarks.catalogs import git

REGISTRY = """
from kedro.pipeline import Pipeline, node

def big(turn):
    return bytes([turn]) * (%d << 20)

def many(turn):
    return {f"{n:05}": f"{n} of {turn}" for n in range(%d)}

def register_pipelines():
    nodes = [node(f, "params:turn", f.__name__, name=f.__name__) for f in (big, many)]
    return {"__default__": Pipeline(nodes)}
"""
CATALOG = """
big: {type: pickle.PickleDataset, filepath: data/big.pkl}
many: {type: partitions.PartitionedDataset, path: data/many, dataset: text.TextDataset}
"""
SETTINGS = {
    "plain": "",
    "branch": "from kedro_steelcap import Steelcap\nHOOKS = (Steelcap(),)\n",
}


def run(folder: Path, arguments: Namespace) -> None:
    """The sides take turns, and each run saves other bytes than the last."""
    registry = REGISTRY % (arguments.megabytes, arguments.partitions)
    for side, settings in SETTINGS.items():
        _write_project(folder / side, settings, registry)
    cases = {
        "big": f"one file of {arguments.megabytes:,} MiB",
        "many": f"{arguments.partitions:,} partitions",
    }
    print(f"{'':26}{'plain':>8}{'branch':>8}")
    for node, case in cases.items():
        times = defaultdict(list)
        for turn in range(arguments.rounds + 1):
            for side in list(SETTINGS)[:: 1 if turn % 2 else -1]:
                times[side].append(_time(folder / side, node, turn))
        plain, ours = (times[side][1:] for side in SETTINGS)
        ratio = median(a / b for a, b in zip(ours, plain, strict=True))
        print(f"{case:26}{median(plain):7.2f}s{median(ours):7.2f}s{ratio:7.2f} times")


def _time(project: Path, node: str, turn: int) -> float:
    used = sum(os.times()[2:4])
    command = ["kedro", "run", "--nodes", node, "--params", f"turn={turn}"]
    subprocess.run(
        [sys.executable, "-m", *command], cwd=project, check=True, capture_output=True
    )
    return sum(os.times()[2:4]) - used


def _write_project(folder: Path, settings: str, registry: str) -> None:
    files = {
        "pyproject.toml": '[tool.kedro]\npackage_name = "saving"\n'
        f'project_name = "saving"\nkedro_init_version = "{kedro.__version__}"\n',
        ".gitignore": "data\n",
        "conf/base/parameters.yml": "turn: 0",
        "conf/base/catalog.yml": CATALOG,
        "conf/local/credentials.yml": "",
        "src/saving/__init__.py": "",
        "src/saving/pipeline_registry.py": registry,
        "src/saving/settings.py": settings,
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    git(folder, "init", "-b", "dev")
