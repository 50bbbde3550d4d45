import pandas as pd
import pytest

from tests.integration.test_build import plan
from tests.integration.test_promote import gives, leave, promote
from tests.stores.test_s3 import denying, make_clone  # noqa: F401
from tests.support.project import opened, tree

# ruff: noqa: F811


def nodes(value):
    return (
        gives((value, {"a": value, value: value}), ["odd", "p"])
        + ', node(nodes.shout, "odd", "model"), node(nodes.same, "model", "out")'
        + ', node(lambda p: " ".join(p), "p", "a")'
    )


def tried(project, old, new):
    for branch, source in (("main", old), ("dev", new)):
        project.switch(branch)
        project.set_nodes(source)
        project.commit()
        project.run_registered()
    leave(project)
    return project


def test_a_bucket_copies_by_itself(make_clone, s3_server, bucket):
    project = tried(make_clone(), nodes("old"), nodes("new"))
    s3_server.requests.clear()
    assert promote(project) == ({"odd", "p", "model", "out", "a"}, {})
    downloads = [
        target
        for method, target in s3_server.requests
        if method == "GET" and target.endswith(".txt?")
    ]
    assert downloads == []
    project.cli("branch", "clean", "-b", "dev")
    assert plan(project) == {}
    assert (project.load("model"), project.load("a")) == ("NEW", "a new old")


def test_a_store_that_fails_midway(make_clone, denying):
    project = tried(make_clone(), nodes("old"), nodes("new"))
    denying.denies = lambda method, target: (
        method == "PUT" and "_lineage" not in target and "p/new.txt" in target
    )
    assert "Could not copy" in project.cli("branch", "promote", "dev", fails=True)
    assert (project.load("odd"), opened(project.load("p"))["new"]) == ("new", "new")
    denying.denies = lambda method, target: False
    assert promote(project)[0] == {"model", "out", "a"}
    assert opened(project.load("p")) == {"a": "new", "new": "new", "old": "old"}
    assert plan(project) == {}


def frame(rows):
    return f"__import__('pandas').DataFrame(dict(n=range({rows})))"


@pytest.mark.parametrize("overwrite", [True, False])
def test_the_trunks_parts_go_only_if_its_save_would_remove_them(
    make_project, overwrite
):
    entry = {
        "type": "dask.ParquetDataset",
        "filepath": "data/x",
        "save_args": {"overwrite": overwrite},
    }
    split = "__import__('dask.dataframe').dataframe.from_pandas"
    sources = (f'node(lambda: {split}({frame(n)}, {n}), None, "x")' for n in (3, 2))
    project = tried(make_project({"x": entry}), *sources)
    before = tree(project.data)
    if overwrite:
        assert promote(project) == ({"x"}, {})
        assert list(pd.read_parquet(project.data / "x").n) == [0, 1]
    else:
        assert "other files" in promote(project)[1]["x"]
        assert tree(project.data) == before


@pytest.mark.parametrize("mode", ["overwrite", None])
def test_a_spark_folder(make_project, spark, mode):
    entry = {"type": "spark.SparkDataset", "filepath": "data/x"}
    project = make_project({"x": entry | {"save_args": {"mode": mode}}})
    session = "__import__('pyspark.sql').sql.SparkSession.active()"
    tried(project, *(f'node(lambda: {session}.range({n}), None, "x")' for n in (3, 2)))
    promoted, left = promote(project)
    assert project.load("x").count() == (2 if mode else 3)
    assert promoted == {"x"} if mode else "never overwrites" in left["x"]
