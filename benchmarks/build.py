"""A build with nothing to do, and planning at scale (median of rounds)."""

import os
import shutil
import subprocess
import sys
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import kedro
import yaml

from benchmarks.catalogs import git
from benchmarks.commands import _project as spaceflights

Command = tuple[Path, list[str]]

KEDRO = [sys.executable, "-m", "kedro"]
IMPORT = (
    "from kedro.framework.startup import bootstrap_project; "
    "from kedro.framework.project import pipelines; "
    "bootstrap_project('.'); pipelines['__default__'].nodes"
)
LOAD = (
    f"import kedro.framework.cli.cli; {IMPORT}; "
    "from kedro.framework.session import KedroSession; "
    "KedroSession.create().load_context().catalog"
)
# Spaceflights by pipeline: each stage's nodes, inputs and outputs. Nodes that pass
# data in memory have to be one stage.
TABLES = ["shuttles", "companies", "reviews"]
CLEAN = [f"preprocessed_{table}" for table in TABLES]
STAGES = {
    "data_processing": [
        *(([f"preprocess_{t}"], [t], [f"preprocessed_{t}"]) for t in TABLES),
        (["create_model_input_table"], CLEAN, ["model_input_table"]),
    ],
    "data_science": [
        (
            ["split_data", "train_model", "predict_prices"],
            ["model_input_table"],
            ["regressor", "predictions"],
        )
    ],
    "reporting": [
        (["evaluate_model"], ["predictions"], ["metrics"]),
        (["plot_prices"], ["predictions"], ["price_plot"]),
    ],
}
REPORTS = ("branch list", "branch status", "lineage", "branch clean -b gone")
NODES_A_MODULE = 20
# For the untimed first run. Kedro scans the pipeline after each node for datasets to
# release, which takes minutes at 10,000 nodes.
RUNNER = """\
from kedro.runner import SequentialRunner
class Runner(SequentialRunner):
    def _release_datasets(self, *arguments): pass
"""


def run(folder: Path, arguments: Namespace) -> None:
    """The commands take turns, and are compared within each round."""
    _nothing_to_do(folder, arguments)
    titles = f"{'idle plan':>12}{'an edit adds':>14}{'with new data':>15}"
    print(f"\n{'nodes':>8}{'loading':>10}{titles}")
    for size in arguments.nodes:
        _planning(folder / str(size), size, max(3, arguments.rounds // 5))


def _nothing_to_do(folder: Path, arguments: Namespace) -> None:
    full = spaceflights(folder / "run", "trunk", arguments.raw)
    built = spaceflights(folder / "build", "trunk", arguments.raw)
    commands = {
        "kedro run": (full, [*KEDRO, "run"]),
        "kedro build": (built, [*KEDRO, "build"]),
        "steelcap build": (built, [sys.executable, "-m", "kedro_steelcap", "build"]),
        **{f"kedro {each}": (built, [*KEDRO, *each.split()]) for each in REPORTS},
        "kedro --version": (built, [*KEDRO, "--version"]),
        "importing the pipelines": (built, [sys.executable, "-c", IMPORT]),
    }
    if dvc := shutil.which(arguments.dvc):
        staged = spaceflights(folder / "dvc", "plain", arguments.raw)
        _add_stages(staged, dvc)
        commands["dvc repro"] = (staged, [dvc, "repro"])
    for command in commands.values():
        _time(*command)
    idle = {project for project, _ in commands.values()} - {full}
    before = {project: _saves(project) for project in idle}
    times = _take_turns(commands, arguments.rounds)
    for project, saves in before.items():
        _check_idle(project, saves)
    peer = "dvc repro" if dvc else "kedro run"
    print(f"{'':28}{'time':>8}{f'of {peer}':>14}")
    for label, own in times.items():
        ratio = median(a / b for a, b in zip(own, times[peer], strict=True))
        print(f"{label:28}{median(own):7.2f}s{ratio:14.2f}")
    if not dvc:
        print("DVC was not found. Name its program with --dvc.")


def _add_stages(project: Path, dvc: str) -> None:
    catalog = yaml.safe_load((project / "conf/base/catalog.yml").read_bytes())
    paths = {
        name: entry["filepath"].replace("${globals:data_root}", "data")
        for name, entry in catalog.items()
    }
    stages: dict[str, dict[str, Any]] = {}
    for pipeline, members in STAGES.items():
        code = f"src/flights/pipelines/{pipeline}/nodes.py"
        for nodes, inputs, outputs in members:
            selection = ",".join(f"{node}_node" for node in nodes)
            stages[nodes[0]] = {
                "cmd": f'"{sys.executable}" -m kedro run --nodes={selection}',
                "deps": [code, *(paths[name] for name in inputs)],
                "outs": [paths[name] for name in outputs],
            }
    stages["split_data"]["params"] = [{"conf/base/parameters.yml": ["model_options"]}]
    _write(project / "dvc.yaml", yaml.safe_dump({"stages": stages}))
    _write(project.parent / "dvc-home/config", "[core]\ncheck_update = false\n")
    _time(project, [dvc, "init"])


def _planning(project: Path, size: int, rounds: int) -> None:
    _large_project(project, size)
    _time(project, [*KEDRO, "run", "--runner=large.runner.Runner"])
    before = _saves(project)
    _time(project, [*KEDRO, "build"])
    _check_idle(project, before)
    _time(project, [*KEDRO, "plan"])
    idle = median(_time(project, [*KEDRO, "plan"]) for _ in range(rounds))
    load, adds, module = [], [], project / "src/large/m1.py"
    for turn in range(rounds):
        source = module.read_text("utf-8")
        _write(module, source.replace("(joined + '", f"(joined + '{turn}", 1))
        load.append(_time(project, [sys.executable, "-c", LOAD]))
        adds.append(_time(project, [*KEDRO, "plan"]) - load[-1])
    _write(module, source)
    _write(project / "data/0/0.txt", "other")
    both = _time(project, [*KEDRO, "plan"]) - median(load)
    print(
        f"{size:8}{median(load):9.2f}s{idle:11.2f}s{median(adds):13.2f}s{both:14.2f}s"
    )


def _large_project(project: Path, size: int) -> None:
    """Each node has its own function and output, and reads two earlier datasets."""
    package = project / "src/large"
    starts = range(1, size + 1, NODES_A_MODULE)
    for start in starts:
        numbers = range(start, min(start + NODES_A_MODULE, size + 1))
        _write(package / f"m{start}.py", _module(numbers))
        _write(project / f"conf/base/catalog_{start}.yml", _catalog(numbers))
    _write(package / "__init__.py", "")
    _write(package / "runner.py", RUNNER)
    _write(package / "helpers.py", "def shorten(text):\n    return text[-20:]\n")
    _write(
        package / "settings.py",
        "from kedro_steelcap import Steelcap\nHOOKS = (Steelcap(),)\n",
    )
    _write(
        package / "pipeline_registry.py",
        "from importlib import import_module\nfrom kedro.pipeline import Pipeline\n"
        "def register_pipelines():\n"
        f"    modules = [import_module(f'large.m{{n}}') for n in {starts}]\n"
        "    return {'__default__': Pipeline([n for m in modules for n in m.NODES])}\n",
    )
    _write(project / "conf/base/catalog.yml", _catalog(range(1)))
    _write(project / "conf/base/parameters.yml", "repeats: 2\n")
    _write(project / "conf/local/parameters.yml", "")
    # Kedro's default handler takes longer over a node's lines than the node does.
    _write(project / "conf/logging.yml", "version: 1\nroot: {level: WARNING}\n")
    _write(project / "data/0/0.txt", "raw")
    _write(project / ".gitignore", "data\n__pycache__\n")
    _make_it_a_project(project, "large")


def _make_it_a_project(project: Path, package: str) -> None:
    _write(
        project / "pyproject.toml",
        f'[tool.kedro]\npackage_name = "{package}"\nproject_name = "{package}"\n'
        f'kedro_init_version = "{kedro.__version__}"\n',
    )
    git(project, "init", "-b", "main")


def _module(numbers: range) -> str:
    source = (
        "from kedro.pipeline import Node\nfrom .helpers import shorten\nNODES = []\n"
    )
    for n in numbers:
        inputs = [f"d{n // 2}", f"d{n // 3}", "params:repeats"]
        source += (
            f"def f{n}(left, right, repeats):\n"
            "    joined = (left + right) * repeats\n"
            f"    return shorten(joined + '{n}')\n"
            f"NODES.append(Node(f{n}, {inputs}, 'd{n}', name='n{n}'))\n"
        )
    return source


def _catalog(numbers: range) -> str:
    entries = {
        f"d{n}": {"type": "text.TextDataset", "filepath": f"data/{n % 10}/{n}.txt"}
        for n in numbers
    }
    return yaml.safe_dump(entries)


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, "utf-8")


def _saves(project: Path) -> dict[Path, int]:
    """When each data file was last written."""
    files = project.glob("data/[0-9]*/**/*")
    return {file: file.stat().st_mtime_ns for file in files if file.is_file()}


def _check_idle(project: Path, before: dict[Path, int]) -> None:
    if changed := _saves(project).items() ^ before.items():
        sys.exit(
            f"There should have been nothing to do, but {min(changed)[0]} changed."
        )


def _take_turns(commands: dict[str, Command], rounds: int) -> dict[str, list[float]]:
    times = defaultdict(list)
    for turn in range(rounds):
        for label in list(commands)[:: -1 if turn % 2 else 1]:
            times[label].append(_time(*commands[label]))
    return times


def _time(project: Path, command: list[str]) -> float:
    quiet = {"MPLBACKEND": "Agg", "DVC_NO_ANALYTICS": "1"}
    # DVC's settings and cache stay out of the machine's own folders.
    home = str(project.parent / "dvc-home")
    dvc = {"DVC_GLOBAL_CONFIG_DIR": home, "DVC_SITE_CACHE_DIR": home}
    start = perf_counter()
    done = subprocess.run(
        command, cwd=project, env=os.environ | quiet | dvc, capture_output=True
    )
    if done.returncode:
        sys.exit((done.stdout + done.stderr).decode(errors="replace"))
    return perf_counter() - start
