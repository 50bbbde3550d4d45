"""Going back to an earlier parameter, beside DVC's run cache (median of rounds)."""

import os
import shutil
import sys
from argparse import Namespace
from pathlib import Path
from statistics import median

from benchmarks.build import KEDRO, _make_it_a_project, _take_turns, _time, _write
from benchmarks.catalogs import git

SIZES = {"1 kB": 1000, "1 GB": 1_000_000_000}
PARAMETERS = "conf/base/parameters.yml"
# No two runs give the same bytes, so a rerun cannot pass for a reuse.
REGISTRY = """\
import random
from kedro.pipeline import Node, Pipeline
def make(size, value):
    return random.randbytes(1000) * (size // 1000)
def register_pipelines():
    node = Node(make, ["params:size", "params:value"], "model", name="make")
    return {"__default__": Pipeline([node])}
"""
STAGES = f"""\
stages:
  make:
    cmd: '"{sys.executable}" -m kedro run'
    deps: [src/going/pipeline_registry.py]
    params: [{{{PARAMETERS}: [size, value]}}]
    outs: [data/model.pkl]
"""


def run(folder: Path, arguments: Namespace) -> None:
    """Each side makes two results, and then goes from one to the other."""
    if not (dvc := shutil.which(arguments.dvc)):
        sys.exit("DVC was not found. Name its program with --dvc.")
    print(f"{'output':8}{'kedro build':>13}{'dvc repro':>11}{'ratio':>7}{'stored':>18}")
    for label, size in SIZES.items():
        ours = _project(folder / label / "ours", "Steelcap(keep_mb=5000),")
        theirs = _project(folder / label / "dvc", "")
        _write(theirs / "dvc.yaml", STAGES)
        _write(theirs.parent / "dvc-home/config", "[core]\ncheck_update = false\n")
        _time(theirs, [dvc, "init"])
        commands = {ours: [*KEDRO, "build"], theirs: [dvc, "repro"]}
        times: dict[Path, list[float]] = {ours: [], theirs: []}
        made: dict[tuple[Path, int], bytes] = {}
        for turn in range(2 + max(3, arguments.rounds // 2)):
            for project, command in commands.items():
                _write(project / PARAMETERS, f"size: {size}\nvalue: {turn % 2}\n")
                times[project].append(_time(project, command))
                with open(project / "data/model.pkl", "rb") as file:
                    start = file.read(500)
                if made.setdefault((project, turn % 2), start) != start:
                    sys.exit(f"{project.name} ran the node again.")
        own, peer = times[ours][2:], times[theirs][2:]
        ratio = median(a / b for a, b in zip(own, peer, strict=True))
        stored = (
            _bytes(ours / "data"),
            _bytes(theirs / "data") + _bytes(theirs / ".dvc/cache"),
        )
        sizes = " and ".join(f"{each / 1000:,.0f}" for each in stored)
        cells = f"{median(own):12.2f}s{median(peer):10.2f}s{ratio:7.2f}"
        print(f"{label:8}{cells}  {sizes} kB")
        shutil.rmtree(folder / label)
    _among_branches(folder, arguments.rounds)


def _among_branches(folder: Path, rounds: int) -> None:
    commands = {}
    for count in 2, 200:
        project = _project(folder / str(count), "Steelcap(),")
        _write(project / PARAMETERS, "size: 1000\nvalue: 0\n")
        _time(project, [sys.executable, "-c", BRANCHES, str(count)])
        git(project, "switch", "-c", "mine")
        commands[str(count)] = project, [*KEDRO, "plan"]
    few, many = _take_turns(commands, rounds).values()
    ratio = median(a / b for a, b in zip(many, few, strict=True))
    print(f"A plan that finds a result among 200 branches: {ratio:.2f} of one among 2")


BRANCHES = """\
import os, sys
from kedro.framework.session import KedroSession
from kedro.framework.startup import bootstrap_project
bootstrap_project(".")
for number in range(int(sys.argv[1])):
    os.environ["STEELCAP_BRANCH"] = f"b{number}"
    KedroSession.create(runtime_params={"value": number}).run()
"""


def _project(project: Path, hooks: str) -> Path:
    _write(project / "src/going/__init__.py", "")
    _write(project / "src/going/pipeline_registry.py", REGISTRY)
    imported = "from kedro_steelcap import Steelcap\n" * bool(hooks)
    _write(project / "src/going/settings.py", f"{imported}HOOKS = ({hooks})\n")
    _write(
        project / "conf/base/catalog.yml",
        "model: {type: pickle.PickleDataset, filepath: data/model.pkl}\n",
    )
    _write(project / "conf/local/parameters.yml", "")
    _make_it_a_project(project, "going")
    return project


def _bytes(folder: Path) -> int:
    """A file with two names counts once."""
    files = (os.stat(file) for file in folder.rglob("*") if file.is_file())
    return sum({each.st_ino: each.st_size for each in files}.values())
