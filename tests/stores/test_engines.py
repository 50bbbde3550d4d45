"""Delta, dask, polars and ibis, whose datasets may be folders."""

import dask.dataframe as dd
import ibis
import pandas as pd
import polars as pl
import pytest

from tests.support.nodes import yields
from tests.support.project import csv, parts, tree


def frame(*values):
    return pd.DataFrame({"n": values})


def in_dask(*values):
    return dd.from_pandas(frame(*values), npartitions=len(values))


def in_polars(*values):
    return pl.DataFrame({"n": values})


def in_ibis(*values):
    return ibis.memtable(frame(*values))


def numbers(data):
    for finish in ("compute", "collect", "execute"):
        data = getattr(data, finish)() if hasattr(type(data), finish) else data
    return sorted(data["n"])


def entry(kind, path="data/t", **more):
    return {"type": kind, "filepath": path, **more}


DELTA_APPEND = entry("pandas.DeltaTableDataset", save_args={"mode": "append"})
PARQUET = {"file_format": "parquet"}
CASES = {
    "delta": (entry("pandas.DeltaTableDataset"), frame, [3]),
    "delta append": (DELTA_APPEND, frame, [1, 2, 3]),
    "dask": (entry("dask.ParquetDataset"), in_dask, [3]),
    "dask append": (
        entry("dask.ParquetDataset", save_args={"append": True}),
        in_dask,
        [1, 2, 3],
    ),
    "dask csv": (entry("dask.CSVDataset", "data/t/part-*.csv"), in_dask, [3]),
    "polars": (entry("polars.EagerPolarsDataset", **PARQUET), in_polars, [3]),
    "lazy polars": (entry("polars.LazyPolarsDataset", **PARQUET), in_polars, [3]),
    "ibis": (entry("ibis.FileDataset", "data/t.parquet"), in_ibis, [3]),
    "ibis versions": (
        entry("ibis.FileDataset", "data/t.pq", versioned=True),
        in_ibis,
        [3],
    ),
}


@pytest.mark.parametrize(("config", "make", "expected"), CASES.values(), ids=CASES)
def test_a_branch_writes_its_own(make_project, config, make, expected):
    project = make_project({"t": config})
    project.save("t", make(1, 2))
    trunk = tree(project.data)
    project.switch("dev")
    watching, catalog = project.catalog(), project.catalog()
    assert numbers(watching.load("t")) == [1, 2]

    catalog.save("t", make(3))

    watching.release("t")
    assert numbers(catalog.load("t")) == numbers(watching.load("t")) == expected
    assert tree(project.data) == trunk
    project.cli("branch", "clean")
    assert tree(project.data, branches=True) == trunk


def test_a_failed_delta_append_is_undone(make_project):
    project = make_project({"t": DELTA_APPEND})
    project.save("t", frame(1))
    project.switch("dev")
    project.save("t", frame(2))
    with pytest.raises(ValueError, match="midway"):
        project.run(yields([frame(3), ValueError("midway")], "t"))
    assert numbers(project.load("t")) == [1, 2]
    project.run(yields([frame(3), frame(4)], "t"))
    assert numbers(project.load("t")) == [1, 2, 3, 4]


def test_a_delta_predicate_replaces_only_its_rows(make_project):
    some = entry("pandas.DeltaTableDataset", save_args={"predicate": "n > 1"})
    project = make_project({"all": entry("pandas.DeltaTableDataset"), "some": some})
    project.save("all", frame(1, 2))
    project.switch("dev")
    project.save("some", frame(5))
    assert numbers(project.load("all")) == [1, 5]


def test_delta_on_s3(make_project, s3_server, bucket):
    keys = {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_ENDPOINT_URL": s3_server.endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "conditional_put": "etag",
    }
    config = {**DELTA_APPEND, "filepath": f"{bucket}/t", "credentials": "s3"}
    project = make_project({"t": config}, credentials={"s3": keys})
    project.save("t", frame(1))
    trunk = s3_server.objects(bucket)
    project.switch("dev")
    project.save("t", frame(2))
    assert numbers(project.load("t")) == [1, 2]
    assert s3_server.objects(bucket) == trunk


@pytest.mark.parametrize(
    "reader",
    [
        entry("dask.ParquetDataset"),
        entry("pandas.ParquetDataset"),
        entry("polars.LazyPolarsDataset", **PARQUET),
        entry("ibis.FileDataset", "data/t/*.parquet"),
    ],
    ids=lambda reader: reader["type"],
)
def test_a_reader_of_the_folder_sees_the_branchs_partitions(make_project, reader):
    writer = parts(
        "data/t", dataset="pandas.ParquetDataset", filename_suffix=".parquet"
    )
    project = make_project({"w": writer, "r": reader})
    project.save("w", {"a": frame(1), "b": frame(2)})
    project.switch("dev")
    project.save("w", {"b": frame(3)})
    assert numbers(project.load("r")) == [1, 3]
    project.switch("main")
    assert numbers(project.load("r")) == [1, 2]


def test_a_wildcard_sees_the_branchs_file(make_project):
    entries = {name: csv(f"data/t/{name}.csv") for name in "ab"}
    project = make_project({**entries, "all": entry("dask.CSVDataset", "data/t/*")})
    project.save("a", frame(1))
    project.save("b", frame(2))
    project.switch("dev")
    project.save("b", frame(3))
    assert numbers(project.load("all")) == [1, 3]
    project.switch("main")
    assert numbers(project.load("all")) == [1, 2]


@pytest.mark.parametrize(
    "pattern", ["**/*.parquet", "y/m/d?.parquet", "*/m/d[12].parquet"]
)
def test_other_wildcards_see_it_too(make_project, pattern):
    entries = {
        n: entry("pandas.ParquetDataset", f"data/t/y/m/{n}.parquet")
        for n in ("d1", "d2")
    }
    project = make_project(
        {**entries, "all": entry("ibis.FileDataset", f"data/t/{pattern}")}
    )
    project.save("d1", frame(1))
    project.save("d2", frame(2))
    project.switch("dev")
    project.save("d2", frame(3))
    assert numbers(project.load("all")) == [1, 3]
    project.switch("main")
    assert numbers(project.load("all")) == [1, 2]


def test_a_branch_keeps_a_delta_tables_history(make_project):
    kind = "pandas.DeltaTableDataset"
    project = make_project(
        {"now": entry(kind), "then": entry(kind, load_args={"version": 0})}
    )
    project.save("now", frame(1))
    project.switch("dev")
    project.save("now", frame(3))
    assert (numbers(project.load("now")), numbers(project.load("then"))) == ([3], [1])
