"""`kedro branch diff` on S3, in databases, and with other libraries' tables."""

import dask.dataframe as dd
import ibis
import pandas as pd
import polars as pl
import pytest
import sqlalchemy
from kedro_datasets.pandas import SQLQueryDataset, SQLTableDataset

from tests.integration.test_diff import NEW, OLD, branch_with, counts, diff, entry
from tests.support.project import parts, text


def all_counts(project):
    return {name: counts(found) for name, found in diff(project, "--key=id").items()}


def test_s3_is_read_with_the_entrys_own_credentials(make_project, s3_server, bucket):
    keys = {"credentials": "s3"}
    tables = {
        name: {"type": f"pandas.{name}Dataset", "filepath": f"{bucket}/k=v/{name}"}
        for name in ("CSV", "Parquet")
    }
    entries = tables | {
        "parts": parts(f"{bucket}/d/p", dataset="pandas.ParquetDataset"),
        "json": {"type": "json.JSONDataset", "filepath": f"{bucket}/d/m.json"},
        "text": text(f"{bucket}/d/t[1].txt"),
    }
    project = make_project(
        {name: config | keys for name, config in entries.items()},
        credentials={"s3": s3_server.credentials},
    )
    old, new = (
        dict.fromkeys(tables, frame)
        | {"parts": {"a": frame}, "json": n, "text": str(n)}
        for n, frame in enumerate((OLD, NEW))
    )
    found = diff(branch_with(project, old, new), "--key=id")
    assert [counts(found[name]) for name in (*tables, "parts")] == [(1, 1, 1)] * 3
    assert found["json"]["document"]["values"][0]["difference"] == 1
    assert found["text"]["files"]["changed"] == 1


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    is_file = request.param == "sqlite"
    yield (
        f"sqlite:///{tmp_path}/a.db"
        if is_file
        else request.getfixturevalue("postgres_url")
    )
    for kind in (SQLTableDataset, SQLQueryDataset):
        while kind.engines:
            kind.engines.popitem()[1].dispose()


def test_sql_tables_and_queries(make_project, url):
    entries = {
        name: {"type": "pandas.SQLTableDataset", "table_name": name}
        for name in ("t", "large", "empty")
    }
    entries["query"] = {"type": "pandas.SQLQueryDataset", "sql": "SELECT * FROM t"}
    project = make_project(
        {name: config | {"credentials": "db"} for name, config in entries.items()},
        credentials={"db": {"con": url}},
    )
    large = [OLD.assign(n=pd.array([2**60 + n, None, 0], "Int64")) for n in (0, 1)]
    branch_with(
        project,
        {"t": OLD, "large": large[0], "empty": OLD},
        {"t": NEW, "large": large[1], "empty": OLD[:0]},
    )
    expected = {"t": (1, 1, 1), "large": (0, 0, 1), "empty": (0, 3, 0)}
    assert all_counts(project) == expected
    assert counts(diff(project, "query")["query"]) == (2, 2, None)


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_postgresqls_own_types(make_project, url):
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "CREATE TABLE t AS SELECT 1 AS id, 1.5::numeric AS n, now() AS at, "
            """gen_random_uuid() AS u, '{"a": [1]}'::jsonb AS j, ARRAY[1] AS l"""
        )
    config = {"type": "pandas.SQLTableDataset", "table_name": "t", "credentials": "db"}
    config["save_args"] = {"if_exists": "append"}
    project = make_project({"t": config}, credentials={"db": {"con": url}})
    added = pd.DataFrame({"id": [2], "n": [10.125]})
    found = diff(branch_with(project, {}, {"t": added}), "--key=id")["t"]
    assert counts(found) == (1, 0, 0)
    assert {column["change"] for column in found["tables"][0]["columns"]} == {"values"}


def test_polars_dask_delta_and_duckdb(make_project, tmp_path):
    connection = {"backend": "duckdb", "database": str(tmp_path / "a.duckdb")}
    entries = {
        "csv": entry("polars.EagerPolars", "p.csv", file_format="csv"),
        "eager": entry("polars.EagerPolars", "e.parquet", file_format="parquet"),
        "lazy": entry("polars.LazyPolars", "l.csv", file_format="csv"),
        "dask": entry("dask.Parquet", "d"),
        "delta": entry("pandas.DeltaTable", "delta", save_args={"mode": "overwrite"}),
        "duckdb": {
            "type": "ibis.TableDataset",
            "table_name": "t",
            "connection": connection,
            "save_args": {"materialized": "table"},
        },
    }
    old, new = (
        dict.fromkeys(("csv", "eager", "lazy"), pl.from_pandas(frame))
        | {"dask": dd.from_pandas(frame, 2), "delta": frame}
        | {"duckdb": ibis.memtable(frame)}
        for frame in (OLD, NEW)
    )
    project = branch_with(make_project(entries), old, new)
    assert all_counts(project) == dict.fromkeys(entries, (1, 1, 1))


def test_sparks_folders_need_no_session(make_project, spark):
    by_city = {"partitionBy": ["city"]}
    header = {"header": True}
    entries = {
        "parquet": entry("spark.Spark", "k=v/p", save_args=by_city),
        "csv": entry("spark.Spark", "c", file_format="csv", load_args=header),
        "json": entry("spark.Spark", "j", file_format="json", versioned=True),
    }
    entries["csv"]["save_args"] = header | by_city
    old, new = (
        spark.sql(f"SELECT * FROM VALUES {rows} AS t(id, city, note)")
        for rows in (
            """(1, NULL, 'a,"b'), (2, 'a/b', ''), (3, 'c', 'x')""",
            """(1, NULL, 'a,"b'), (2, 'a b', ''), (4, 'c', 'x')""",
        )
    )
    project = make_project(entries)
    branch_with(project, dict.fromkeys(entries, old), dict.fromkeys(entries, new))
    options = ("--key=id", "--rows=1", "--exit-code")
    output = project.kedro(
        "branch", "diff", *options, code=1, env={"JAVA_HOME": "nowhere"}
    )
    assert output.count("rows: 1 added, 1 removed, 1 changed\n") == len(entries)
    assert "a/b -> a b" in output
    project.set_catalog({"parquet": entry("pandas.Parquet", "k=v/p")})
    assert all_counts(project) == {"parquet": (1, 1, 1)}
