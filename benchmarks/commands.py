"""Whole commands in a generated spaceflights project (median of rounds)."""

import os
import shutil
import subprocess
import sys
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from statistics import median
from time import perf_counter

import copier

from benchmarks.catalogs import SIDES, git

REPOSITORY = Path(__file__).resolve().parents[1]


def run(folder: Path, arguments: Namespace) -> None:
    """The sides take turns, and each ratio is the median of those within a round."""
    projects = {side: _project(folder / side, side, arguments.raw) for side in SIDES}
    print(f"{'':16}{'plain':>8}{'trunk':>26}{'branch':>26}")
    for command in ("run", "--help"):
        times = defaultdict(list)
        for turn in range(arguments.rounds + 1):
            for side in list(SIDES)[:: 1 if turn % 2 else -1]:
                times[side].append(_time(projects[side], side, command))
        plain, *others = (times[side][1:] for side in SIDES)
        cells = ""
        for other in others:
            pairs = list(zip(other, plain, strict=True))
            ratio = median(ours / theirs for ours, theirs in pairs)
            extra = median(ours - theirs for ours, theirs in pairs) * 1000
            cells += f"{f'{ratio:.3f} times, {extra:+.0f} ms':>26}"
        print(f"{f'kedro {command}':16}{median(plain):7.2f}s{cells}")


def _project(folder: Path, side: str, raw: Path | None) -> Path:
    answers = {"project_name": "Flights"}
    copier.run_copy(
        str(REPOSITORY), folder, answers, defaults=True, quiet=True, vcs_ref="HEAD"
    )
    for file in (*raw.glob("*.csv"), *raw.glob("*.xlsx")) if raw else ():
        shutil.copyfile(file, folder / "data/01_raw" / file.name)
    if side == "plain":
        (folder / "src/flights/settings.py").write_bytes(b"")
    git(folder, "init", "-b", SIDES[side])
    return folder


def _time(project: Path, side: str, command: str) -> float:
    # Both sides share an environment, so the plain one is shown no plugin of ours.
    hidden = "name" if side == "plain" else "''"
    program = (
        "from kedro.framework.cli import main, utils; find = utils._get_entry_points; "
        "name = 'kedro_steelcap'; utils._get_entry_points = lambda group: "
        f"[p for p in find(group) if p.module.partition('.')[0] != {hidden}]; main()"
    )
    start = perf_counter()
    subprocess.run(
        [sys.executable, "-c", program, command],
        cwd=project,
        env=os.environ | {"MPLBACKEND": "Agg"},
        check=True,
        capture_output=True,
    )
    return perf_counter() - start
