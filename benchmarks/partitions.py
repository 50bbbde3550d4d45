"""Daily partitions, beside Snakemake and plain Kedro (median of rounds)."""

import os
import shutil
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

import yaml

from benchmarks.build import KEDRO, Command, _make_it_a_project, _time, _write
from tests.support.s3 import S3Server

ROUNDS = 3
CLEAN = """\
def clean(day):
    return day[day.amount > 0]
"""
REGISTRY = """
from kedro.pipeline import Node, Pipeline
def register_pipelines():
    return {"__default__": Pipeline([Node(work, "%s", "clean", name="work")])}
"""
PER_PARTITION = f"""\
from kedro_steelcap import per_partition
{CLEAN}
work = per_partition(clean)
{REGISTRY % "raw"}"""
LAZILY = f"""\
{CLEAN}
def work(days):
    return {{name: lambda load=load: clean(load()) for name, load in days.items()}}
{REGISTRY % "raw"}"""
REPLACING = f"""\
import pandas as pd
def work(turn):
    return {{f"{{n:03}}": pd.DataFrame([[n, turn]]) for n in range(300)}}
{REGISTRY % "params:turn"}"""
SNAKEFILE = f"""\
{CLEAN}
rule all:
    input: expand("data/clean/{{day}}.csv", day=glob_wildcards("data/raw/{{d}}.csv").d)
rule work:
    input: "data/raw/{{day}}.csv"
    output: "data/clean/{{day}}.csv"
    run:
        import pandas as pd
        clean(pd.read_csv(input[0])).to_csv(output[0], index=False)
"""


def run(folder: Path, arguments: Namespace) -> None:
    """Time whole commands. Ours and its peer take turns, and must make the same."""
    if not (snakemake := shutil.which(arguments.snakemake)):
        sys.exit("Snakemake was not found. Name its program with --snakemake.")
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    print(f"{'':46}{'ours':>8}{'peer':>8}{'ratio':>7}{'by processor time':>26}")
    for days in arguments.days:
        rounds = min(arguments.rounds, ROUNDS) if days <= 5000 else 1
        ours = _first_build(folder / str(days), days, rounds)
        _new_day(ours, snakemake, days, rounds)
    _replace_on_s3(folder / "s3", min(arguments.rounds, 2))


def _first_build(folder: Path, days: int, rounds: int) -> Path:
    commands = {
        "ours": (_project(folder / "ours", PER_PARTITION, True), [*KEDRO, "build"]),
        "peer": (_project(folder / "plain", LAZILY, False), [*KEDRO, "run"]),
    }

    def start_anew(project: Path, turn: int) -> None:
        for made in "data", ".steelcap":
            shutil.rmtree(project / made, ignore_errors=True)
        for day in range(days):
            _add_day(project, day)

    _compare(f"A first build of {days:,}; plain Kedro", commands, start_anew, rounds)
    _check_same(commands, days)
    return folder / "ours"


def _new_day(ours: Path, snakemake: str, days: int, rounds: int) -> None:
    # Its own first build would take hours, so it starts with our files. It then has
    # no records of them to read, which can only make it faster.
    theirs = ours.parent / "snakemake"
    _write(theirs / "Snakefile", SNAKEFILE)
    for name in "raw", "clean":
        shutil.copytree(ours / "data" / name, theirs / "data" / name)
    commands = {
        "ours": (ours, [*KEDRO, "build"]),
        "peer": (theirs, [snakemake, "--cores", "1"]),
    }

    def add_day(project: Path, turn: int) -> None:
        _add_day(project, days + turn)

    _compare(f"One new day among {days:,}; Snakemake", commands, add_day, rounds)
    _check_same(commands, days + rounds)


def _replace_on_s3(folder: Path, rounds: int) -> None:
    with S3Server() as server:
        os.environ.update(server.environment)
        commands = {}
        for side in "ours", "peer":
            store = server.new_bucket()
            project = _project(folder / side, REPLACING, side == "ours", store)
            commands[side] = project, [*KEDRO, "run"]

        def change(project: Path, turn: int) -> None:
            _write(project / "conf/base/parameters.yml", f"turn: {turn}")

        # Only a shared trunk's own job may save there unasked.
        os.environ["STEELCAP_BRANCH"] = "dev"
        for project, command in commands.values():
            change(project, -1)
            _time(project, command)
        server.delay = 0.05
        _compare("Replacing 300 on S3, at 50 ms; plain Kedro", commands, change, rounds)
        del os.environ["STEELCAP_BRANCH"]


def _compare(
    label: str,
    commands: dict[str, Command],
    prepare: Callable[[Path, int], None],
    rounds: int,
) -> None:
    wall, used = defaultdict(list), defaultdict(list)
    for turn in range(rounds):
        for side in list(commands)[:: -1 if turn % 2 else 1]:
            prepare(commands[side][0], turn)
            before = sum(os.times()[2:4])
            wall[side].append(_time(*commands[side]))
            used[side].append(sum(os.times()[2:4]) - before)
    cells = ""
    for times in wall, used:
        ours, peer = median(times["ours"]), median(times["peer"])
        cells += f"{ours:7.2f}s{peer:7.2f}s{ours / peer:7.2f}   "
    print(f"{label:46}{cells}", flush=True)


def _check_same(commands: dict[str, Command], days: int) -> None:
    ours, theirs = (
        {file.name: file.read_bytes() for file in project.glob("data/clean/*")}
        for project, _ in commands.values()
    )
    if ours != theirs or len(ours) != days:
        sys.exit("The two sides made different partitions.")


def _add_day(project: Path, day: int) -> None:
    rows = "".join(f"{day},{shop},{(day + shop) % 7}\n" for shop in range(20))
    _write(project / f"data/raw/{day:06}.csv", f"day,shop,amount\n{rows}")


def _project(project: Path, registry: str, has_hook: bool, store: str = "data") -> Path:
    entry = {
        "type": "partitions.PartitionedDataset",
        "dataset": "pandas.CSVDataset",
        "filename_suffix": ".csv",
    }
    catalog = {name: entry | {"path": f"{store}/{name}"} for name in ("raw", "clean")}
    hook = f"from kedro_steelcap import Steelcap\nHOOKS = (Steelcap(store={store!r}),)"
    _write(project / "src/daily/__init__.py", "")
    _write(project / "src/daily/pipeline_registry.py", registry)
    _write(project / "src/daily/settings.py", hook * has_hook)
    _write(project / "conf/base/catalog.yml", yaml.safe_dump(catalog))
    _write(project / "conf/local/parameters.yml", "")
    _write(project / ".gitignore", "data\n")
    _make_it_a_project(project, "daily")
    return project
