"""`kedro branch diff` beside datacompy, on 9 columns of Parquet (median of rounds)."""

import json
import os
import subprocess
import sys
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

import kedro

from benchmarks.catalogs import git

KEDRO = [sys.executable, "-m", "kedro"]
DIFF = [*KEDRO, "branch", "diff", "--json"]
LIMIT = 2 << 30
FILES = ["data/orders.parquet", "data/_branches/dev/orders.parquet"]
CATALOG = "orders: {type: %s, filepath: data/orders.parquet}"
# The branch drops one row in 1,000, adds as many, and changes one price in 100.
REGISTRY = '''\
import os, pathlib, duckdb
from kedro.io import AbstractDataset
from kedro.pipeline import Pipeline, node

class Written(AbstractDataset):
    def __init__(self, filepath): self._filepath = filepath
    def _describe(self): return {}
    def load(self): raise NotImplementedError
    def save(self, query):
        pathlib.Path(self._filepath).parent.mkdir(parents=True, exist_ok=True)
        duckdb.sql(f"COPY ({query}) TO '{self._filepath}'")

def orders():
    rows, edited = int(os.environ["ROWS"]), os.environ["EDITED"]
    return f"""SELECT id, (hash(id, 1) % 1000000)::BIGINT AS customer,
        (hash(id, 2) % 50)::INTEGER AS quantity,
        hash(id, 3) % 100000 / 100 + ({edited} AND id % 100 = 1)::INTEGER AS price,
        hash(id, 4) / 2e19 AS score, 'city ' || hash(id, 5) % 500 AS city,
        'order ' || hash(id, 6) % 100000000 AS reference, hash(id, 7) % 2 = 0 AS paid,
        make_timestamp((1.6e15 + hash(id, 8) % 100000000 * 1e6)::BIGINT) AS placed
    FROM (SELECT if({edited} AND n % 1000 = 0, -n - 1, n) AS id
        FROM (SELECT range * 7919 % {rows} AS n FROM range({rows})))"""

def register_pipelines():
    return {"__default__": Pipeline([node(orders, None, "orders")])}
'''
DATACOMPY = """\
import sys, datacompy, {library}
old, new = map({library}.read_parquet, sys.argv[1:])
found = datacompy.{kind}Compare(old, new, join_columns="id", rel_tol=1e-9)
found.report()
print(len(found.intersect_rows) - found.count_matching_rows())
"""


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def run(folder: Path, arguments: Namespace) -> None:
    """The commands take turns. Each one's counts are checked."""
    if sys.platform == "win32":
        print("Skipped: it measures and limits memory by POSIX calls.")
        return
    rows, many = arguments.rows
    ours = {"diff --key id": [*DIFF, "--key", "id"], "diff": DIFF}
    theirs = {
        f"datacompy, {library}": [
            arguments.datacompy,
            "-c",
            DATACOMPY.format(library=library, kind=library.title()),
            *FILES,
        ]
        for library in ("pandas", "polars")
    }
    rounds = max(3, arguments.rounds // 3)
    print(f"{rows:,} rows")
    _table(_project(folder / "some", rows), rows, ours | theirs, rounds)
    print(f"{many:,} rows, with the process's data limited to 2 GiB")
    _table(_project(folder / "many", many), many, ours, 1, LIMIT)
    print(f"Load average: {os.getloadavg()[0]:.1f}")


def _table(
    project: Path,
    rows: int,
    commands: dict[str, list[str]],
    rounds: int,
    limit: int | None = None,
) -> None:
    results = defaultdict(list)
    for _ in range(rounds):
        for name, command in commands.items():
            results[name].append(_measure(project, command, limit))
            _check(results[name][-1].output, rows)
    for name, found in results.items():
        seconds = median(each.seconds for each in found)
        megabytes = median(each.megabytes for each in found)
        print(f"  {name:20}{seconds:8.2f} s{megabytes:8,.0f} MiB", flush=True)


def _project(folder: Path, rows: int) -> Path:
    files = {
        "pyproject.toml": '[tool.kedro]\npackage_name = "shop"\nproject_name = "shop"\n'
        f'kedro_init_version = "{kedro.__version__}"',
        "conf/base/catalog.yml": CATALOG % "pandas.ParquetDataset",
        "conf/base/parameters.yml": "",
        "conf/local/credentials.yml": "",
        "conf/setup/catalog.yml": CATALOG % "shop.pipeline_registry.Written",
        "src/shop/__init__.py": "",
        "src/shop/settings.py": "from kedro_steelcap import *\nHOOKS = (Steelcap(),)",
        "src/shop/pipeline_registry.py": REGISTRY,
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    git(folder, "init")
    for branch, edited in (("main", "false"), ("dev", "true")):
        git(folder, "symbolic-ref", "HEAD", f"refs/heads/{branch}")
        subprocess.run(
            [*KEDRO, "run", "--env=setup"],
            cwd=folder,
            env=os.environ | {"ROWS": str(rows), "EDITED": edited},
            check=True,
            capture_output=True,
        )
    return folder


def _measure(project: Path, command: list[str], limit: int | None) -> Measured:
    import resource

    def restrict() -> None:
        if limit:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))

    start = perf_counter()
    with subprocess.Popen(
        command,
        cwd=project,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        preexec_fn=restrict,
    ) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed: {output}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Measured(perf_counter() - start, usage.ru_maxrss * unit / 2**20, output)


def _check(output: str, rows: int) -> None:
    moved, changed = rows // 1000, rows // 100
    if "{" not in output:
        assert int(output.split()[-1]) == changed, output
        return
    [table] = json.loads(output[output.index("{") :])["datasets"][0]["tables"]
    found = [table["rows"][kind] for kind in ("added", "removed", "changed")]
    whole = [moved + changed, moved + changed, None]
    assert found == ([moved, moved, changed] if table["key"] else whole), found
