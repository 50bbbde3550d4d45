"""`kedro branch diff` beside datacompy, on several shapes (median of rounds)."""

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
LIMIT = 2 << 30


class Shape(NamedTuple):
    """Nine columns of Parquet, unless it says otherwise."""

    key: str = "id"
    order: str = ""
    """Of the branch's rows."""
    more_columns: int = 0
    form: str = "parquet"
    partitions: int = 0
    one_changed_in: int = 100
    fewer_rows: int = 1


SHAPES = {
    "plain": Shape(),
    "text": Shape(key="md5(id::VARCHAR)"),
    "shifted": Shape(order="ORDER BY id < 0, place"),
    "shuffled": Shape(order="ORDER BY hash(id, 9)"),
    "wide": Shape(more_columns=191, fewer_rows=20),
    "csv": Shape(form="csv"),
    "partitions": Shape(partitions=500),
    "half": Shape(one_changed_in=2),
}
# The branch drops one row in 1,000, adds as many in their places, and changes some
# prices. Where the added rows go to the end, the others are shifted.
REGISTRY = '''\
import json, os, pathlib, duckdb
from kedro.io import AbstractDataset
from kedro.pipeline import Pipeline, node

globals().update(json.loads(os.environ.get("SHAPE", "{}")))

class Written(AbstractDataset):
    def __init__(self, filepath): self._filepath = filepath
    def _describe(self): return {}
    def load(self): raise NotImplementedError
    def save(self, query):
        pathlib.Path(self._filepath).parent.mkdir(parents=True, exist_ok=True)
        duckdb.sql(f"COPY ({query}) TO '{self._filepath}'")

def orders():
    more = "".join(f", hash(id, -{n}) % 9999 / 7 AS x{n}" for n in range(more_columns))
    def query(start, stop):
        return f"""SELECT {key} AS id, (hash(id, 1) % 1000000)::BIGINT AS customer,
        (hash(id, 2) % 50)::INTEGER AS quantity, hash(id, 3) % 100000 / 100
            + ({edited} AND id % {one_changed_in} = 1)::INTEGER AS price,
        hash(id, 4) / 2e19 AS score, 'city ' || hash(id, 5) % 500 AS city,
        'order ' || hash(id, 6) % 100000000 AS reference, hash(id, 7) % 2 = 0 AS paid,
        make_timestamp((1.6e15 + hash(id, 8) % 100000000 * 1e6)::BIGINT) AS placed{more}
    FROM (SELECT if({edited} AND n % 1000 = 0, -n - 1, n) AS id, place
        FROM (SELECT place * 7919 % {rows} AS n, place
            FROM range({start}, {stop}) AS places(place)))
    {order * edited}"""
    if not partitions:
        return query(0, rows)
    ends = [rows * n // partitions for n in range(partitions + 1)]
    return {f"p{n}": query(*ends[n : n + 2]) for n in range(partitions)}

def register_pipelines():
    return {"__default__": Pipeline([node(orders, None, "orders")])}
'''
DATACOMPY = """\
import glob, sys, datacompy, {library}
def read(pattern):
    parts = [{library}.read_{form}(path) for path in sorted(glob.glob(pattern))]
    return {library}.concat(parts) if parts[1:] else parts[0]
old, new = map(read, sys.argv[1:])
found = datacompy.{kind}Compare(old, new, join_columns="id", rel_tol=1e-9)
found.report()
print(len(found.intersect_rows) - found.count_matching_rows())
"""


class Measured(NamedTuple):
    seconds: float
    processor: float
    megabytes: float
    output: str


def run(folder: Path, arguments: Namespace) -> None:
    """The commands take turns. Each one's counts are checked."""
    if sys.platform == "win32":
        print("Skipped: it measures and limits memory by POSIX calls.")
        return
    rows, many = arguments.rows
    diff = [arguments.ours, "-m", "kedro", "branch", "diff", "--json"]
    ours = {"diff --key id": [*diff, "--key", "id"], "diff": diff}
    rounds = max(1, arguments.rounds // 3)
    for name in arguments.shapes:
        shape = SHAPES[name]
        path = "orders/*" if shape.partitions else f"orders.{shape.form}"
        theirs = {
            f"datacompy, {library}": [
                arguments.datacompy,
                "-c",
                DATACOMPY.format(
                    library=library, kind=library.title(), form=shape.form
                ),
                *(f"{root}/{path}" for root in ("data", "data/_branches/dev")),
            ]
            for library in (("pandas", "polars") if name == "plain" else ("polars",))
        }
        some = rows // shape.fewer_rows
        print(f"{name}: {some:,} rows")
        _table(_project(folder / name, some, shape), some, shape, ours | theirs, rounds)
    if many:
        print(f"plain: {many:,} rows, with the process's data limited to 2 GiB")
        _table(_project(folder / "many", many, Shape()), many, Shape(), ours, 1, LIMIT)
    print(f"Load average: {os.getloadavg()[0]:.1f}")


def _table(
    project: Path,
    rows: int,
    shape: Shape,
    commands: dict[str, list[str]],
    rounds: int,
    limit: int | None = None,
) -> None:
    results = defaultdict(list)
    for _ in range(rounds):
        for name, command in commands.items():
            results[name].append(_measure(project, command, limit))
            _check(results[name][-1].output, rows, shape)
    for name, found in results.items():
        seconds, processor, megabytes = (
            median(float(m[n]) for m in found) for n in range(3)
        )
        print(
            f"  {name:20}{seconds:8.2f} s{processor:8.2f} s of processor"
            f"{megabytes:8,.0f} MiB",
            flush=True,
        )


def _catalog(shape: Shape, kind: str) -> str:
    if not shape.partitions:
        return f"orders: {{type: {kind}, filepath: data/orders.{shape.form}}}"
    return (
        "orders: {type: partitions.PartitionedDataset, path: data/orders, "
        f"dataset: {kind}, filename_suffix: .{shape.form}}}"
    )


def _project(folder: Path, rows: int, shape: Shape) -> Path:
    reader = "pandas.CSVDataset" if shape.form == "csv" else "pandas.ParquetDataset"
    files = {
        "pyproject.toml": '[tool.kedro]\npackage_name = "shop"\nproject_name = "shop"\n'
        f'kedro_init_version = "{kedro.__version__}"',
        "conf/base/catalog.yml": _catalog(shape, reader),
        "conf/base/parameters.yml": "",
        "conf/local/credentials.yml": "",
        "conf/setup/catalog.yml": _catalog(shape, "shop.pipeline_registry.Written"),
        "src/shop/__init__.py": "",
        "src/shop/settings.py": "from kedro_steelcap import *\nHOOKS = (Steelcap(),)",
        "src/shop/pipeline_registry.py": REGISTRY,
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    git(folder, "init")
    for branch, edited in (("main", False), ("dev", True)):
        given = shape._asdict() | {"rows": rows, "edited": edited}
        git(folder, "symbolic-ref", "HEAD", f"refs/heads/{branch}")
        subprocess.run(
            [*KEDRO, "run", "--env=setup"],
            cwd=folder,
            env=os.environ | {"SHAPE": json.dumps(given)},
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
    processor = usage.ru_utime + usage.ru_stime
    return Measured(
        perf_counter() - start, processor, usage.ru_maxrss * unit / 2**20, output
    )


def _check(output: str, rows: int, shape: Shape) -> None:
    moved, changed = rows // 1000, rows // shape.one_changed_in
    if "{" not in output:
        assert int(output.split()[-1]) == changed, output
        return
    [table] = json.loads(output[output.index("{") :])["datasets"][0]["tables"]
    found = [table["rows"][kind] for kind in ("added", "removed", "changed")]
    whole = [moved + changed, moved + changed, None]
    assert found == ([moved, moved, changed] if table["key"] else whole), found
