"""A plan of one node that reads a large table, beside one of a single row."""

import json
import sqlite3
import subprocess
import sys
import time
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from statistics import median

import duckdb
import sqlalchemy
import yaml

from benchmarks.build import KEDRO, _time, _write
from benchmarks.history import _project

TABLE = "steelcap_benchmark"
CHECK = {"steelcap": {"check": f"SELECT max(updated) FROM {TABLE}"}}
REGISTRY = """\
from kedro.pipeline import Node, Pipeline
def register_pipelines():
    return {"__default__": Pipeline([Node(lambda rows: "done", "rows", "out")])}
"""


def run(folder: Path, arguments: Namespace) -> None:
    """A database that is a file is written to before each plan but the last kind."""
    print(f"{'':12}{'one row':>9}{'scan':>9}{'check':>9}{'file unchanged':>16}")
    urls = {"SQLite": f"sqlite:///{folder}/db", "DuckDB": f"duckdb:///{folder}/duck"}
    urls |= {"PostgreSQL": arguments.postgres} if arguments.postgres else {}
    rounds = max(1, arguments.rounds // 5)
    for label, url in urls.items():
        project = _project(folder / label, "Steelcap(),")
        _write(project / "src/going/pipeline_registry.py", REGISTRY)
        _fill(url, 1)
        times = [_plan(project, url, None, rounds)]
        _fill(url, arguments.table_rows)
        times += [_plan(project, url, each, rounds) for each in (None, CHECK)]
        if label != "PostgreSQL":
            times.append(_plan(project, url, None, rounds, writes=False))
        _execute(url, f"DROP TABLE {TABLE}")
        print(f"{label:12}" + "".join(f"{each:8.2f}s" for each in times), flush=True)


def _plan(
    project: Path, url: str, metadata: object, rounds: int, writes: bool = True
) -> float:
    entry: dict[str, object] = {
        "type": "pandas.SQLQueryDataset",
        "sql": f"SELECT * FROM {TABLE} WHERE updated = 1",
        "credentials": "db",
    }
    if url.startswith("duckdb"):
        connection = {"backend": "duckdb", "database": url.partition(":///")[2]}
        entry = {
            "type": "ibis.TableDataset",
            "table_name": TABLE,
            "connection": connection,
        }
    out = {"type": "text.TextDataset", "filepath": "data/out.txt"}
    catalog = {"rows": {**entry, "metadata": metadata}, "out": out}
    _write(project / "conf/base/catalog.yml", yaml.safe_dump(catalog))
    _write(project / "conf/local/credentials.yml", yaml.safe_dump({"db": {"con": url}}))
    time.sleep(0 if writes else 3)
    _time(project, [*KEDRO, "build"])
    times = []
    for _ in range(rounds):
        if writes:
            _execute(
                url, "CREATE TABLE steelcap_other (n INT)", "DROP TABLE steelcap_other"
            )
        start = time.perf_counter()
        plan = subprocess.check_output([*KEDRO, "plan", "--json"], cwd=project)
        times.append(time.perf_counter() - start)
        if (node := json.loads(plan[plan.index(b"{") :])["nodes"][0])[
            "state"
        ] != "fresh":
            sys.exit(f"The node should be fresh: {node['reasons']}")
    return median(times)


def _fill(url: str, rows: int) -> None:
    numbers = f"SELECT n FROM generate_series(1, {rows}) AS g(n)"
    if url.startswith("sqlite"):
        more = f"SELECT n + 1 FROM g WHERE n < {rows}"
        numbers = f"WITH RECURSIVE g(n) AS (SELECT 1 UNION ALL {more}) SELECT n FROM g"
    _execute(
        url,
        f"DROP TABLE IF EXISTS {TABLE}",
        f"CREATE TABLE {TABLE} AS SELECT n AS id, n / 7 AS shop, 'item ' || n AS name, "
        f"CAST(n AS FLOAT8) / 3 AS price, n AS updated FROM ({numbers}) t",
        *[f"CREATE INDEX {TABLE}_updated ON {TABLE} (updated)"] * ("duckdb" not in url),
    )


def _execute(url: str, *statements: str) -> None:
    kind, _, file = url.partition(":///")
    if kind in ("sqlite", "duckdb"):
        with closing((sqlite3 if kind == "sqlite" else duckdb).connect(file)) as opened:
            for statement in statements:
                opened.execute(statement)
        return
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as server:
        for statement in statements:
            server.exec_driver_sql(statement)
