import pytest
from kedro.io import DatasetError

from kedro_steelcap.errors import RefusedError
from kedro_steelcap.observing.watch import watching
from tests.support.nodes import gives
from tests.support.project import tree

BY_KEY = {"mode": "overwrite", "partitionBy": ["k"]}


@pytest.fixture
def rows(spark):
    def rows(**values):
        listed = ", ".join(f"('{key}', {number})" for key, number in values.items())
        return spark.sql(f"SELECT * FROM VALUES {listed} AS t(k, n)")

    return rows


def entry(kind="SparkDataset", save_args=None, **more):
    return {
        "type": f"spark.{kind}",
        "filepath": "data/t",
        "save_args": save_args,
        **more,
    }


def content(project):
    return sorted((row.k, row.n) for row in project.load("t").collect())


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (entry(), [("b", 3)]),
        (entry(versioned=True), [("b", 3)]),
        (entry(save_args=BY_KEY), [("b", 3)]),
        (entry(save_args={"mode": "ignore"}), [("a", 1), ("b", 2)]),
        (entry("SparkDatasetV2", {"mode": "append"}), [("a", 1), ("b", 2), ("b", 3)]),
        (entry(save_args={**BY_KEY, "mode": "append"}), [("a", 1), ("b", 2), ("b", 3)]),
        (
            entry("SparkDatasetV2", {**BY_KEY, "partitionOverwriteMode": "dynamic"}),
            [("a", 1), ("b", 3)],
        ),
    ],
)
def test_a_branch_gets_what_the_trunk_would_have(make_project, rows, config, expected):
    project = make_project({"t": config})
    project.save("t", rows(a=1, b=2))
    trunk = tree(project.data)
    project.switch("dev")
    assert content(project) == [("a", 1), ("b", 2)]
    project.run(gives(rows(b=3), "t"))
    assert content(project) == expected
    assert tree(project.data) == trunk


def test_dynamic_overwrite_set_on_the_session(make_project, rows, spark):
    project = make_project({"t": entry(save_args=BY_KEY)})
    project.save("t", rows(a=1, b=2))
    project.switch("dev")
    spark.conf.set("spark.sql.sources.partitionOverwriteMode", "dynamic")
    try:
        project.save("t", rows(b=3))
    finally:
        spark.conf.unset("spark.sql.sources.partitionOverwriteMode")
    assert content(project) == [("a", 1), ("b", 3)]


def test_a_job_that_fails_changes_nothing(make_project, rows):
    project = make_project({"t": entry(save_args={"mode": "overwrite"})})
    project.save("t", rows(a=1))
    with pytest.raises(DatasetError):
        project.save("t", rows(a=1).selectExpr("k", "raise_error(k)::int AS n"))
    assert content(project) == [("a", 1)]
    project.save("t", rows(a=2))
    assert content(project) == [("a", 2)]


FAILING_NODES = """
from kedro.pipeline import Pipeline, node
from pyspark.sql import SparkSession

def make():
    return SparkSession.getActiveSession().range(3)

def check(frame):
    raise ValueError(f"{frame.count()} rows")

def register_pipelines():
    nodes = [node(make, None, "frame"), node(check, "frame", "t")]
    return {"__default__": Pipeline(nodes)}
"""


def test_a_failure_with_a_frame_in_memory_reopens(make_project, spark, open_shell):
    project = make_project({"t": entry()})
    project.write("src/demo/pipeline_registry.py", FAILING_NODES)
    with pytest.raises(ValueError, match="3 rows"):
        project.run_registered()
    shell = open_shell(project)
    with pytest.raises(ValueError, match="3 rows"):
        shell.run(shell.cell())


def test_a_format_that_ignores_the_path_is_refused(make_project, rows):
    project = make_project({"t": entry(file_format="jdbc")})
    project.switch("dev")
    with pytest.raises(RefusedError, match="'jdbc' format"):
        project.run(gives(rows(a=1), "t"))


def test_a_watch_hears_of_sparks_paths_and_not_of_its_jvm(spark, rows, tmp_path):
    first, second, events = str(tmp_path / "a"), str(tmp_path / "b"), []
    with watching(lambda *event: events.append(event)):
        rows(a=1).write.parquet(first)
        spark.read.parquet(first).write.option("path", second).save()
        spark.sql(f"SELECT current_date, n FROM parquet.`{second}`").collect()
        spark.createDataFrame([(1,)], "n int").collect()
    assert events == [
        ("write", first),
        ("read", first),
        ("write", second),
        ("clock", "current_date"),
        ("read", second),
    ]
