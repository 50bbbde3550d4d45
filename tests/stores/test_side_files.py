"""Files that a node writes to a bucket by itself."""

import pytest

from kedro_steelcap.errors import RefusedError
from tests.integration.test_build import plan
from tests.integration.test_side_files import FRAME, set_bodies
from tests.support.project import parts, text


@pytest.fixture
def project(make_project, s3_server, bucket):
    entries = {
        n: text(f"{bucket}/lake/{n}.txt", credentials="s3") for n in ("raw", "out")
    }
    keys = {"s3": s3_server.credentials}
    project = make_project(entries, credentials=keys)
    project.write("conf/base/globals.yml", f"data_root: {bucket}/lake")
    s3_server.put(f"{bucket}/lake/raw.txt", b"raw")
    project.switch("dev")
    return project


@pytest.mark.parametrize(
    "deed",
    [
        FRAME + ".to_csv('{lake}/side.csv', storage_options={keys})",
        FRAME + ".to_parquet('{lake}/side.parquet', storage_options={keys})",
        "import s3fs; s3fs.S3FileSystem(**{keys}).rm('{lake}', recursive=True)",
    ],
)
def test_a_branch_is_refused(project, s3_server, bucket, deed):
    deed = deed.replace("{lake}", f"{bucket}/lake")
    set_bodies(project, out=deed.replace("{keys}", repr(s3_server.credentials)))
    before = s3_server.objects(bucket)
    with pytest.raises(RefusedError, match="may not write"):
        project.run_registered()
    assert s3_server.objects(bucket) == before


def test_branch_path_gives_a_url_that_is_checked_and_cleaned(
    project, s3_server, bucket
):
    path, keys = f"branch_path('{bucket}/lake/side.csv')", s3_server.credentials
    set_bodies(project, out=f"{FRAME}.to_csv({path}, storage_options={keys})")
    before = s3_server.objects(bucket)
    project.run_registered()
    assert plan(project) == {"out": ["it reaches another machine, `127.0.0.1`"]}

    s3_server.put(f"{bucket}/lake/_branches/dev/side.csv", b"edited")
    assert f"`{bucket}/lake/side.csv`, which the node writes itself, differs" in str(
        plan(project)
    )
    project.cli("branch", "clean")
    assert s3_server.objects(bucket) == before


@pytest.mark.parametrize(
    ("kind", "where"),
    [("partitions", "local"), ("partitions", "s3"), ("dask", "local")],
)
def test_a_lazy_input_is_not_read_on_the_side(
    make_project, s3_server, bucket, where, kind
):
    root = "data" if where == "local" else bucket
    keys = {} if where == "local" else {"credentials": "s3"}
    if kind == "dask":
        entry = {"type": "dask.ParquetDataset", "filepath": f"{root}/p", **keys}
        made = "dask.dataframe.from_dict({'a': [1]}, 1)"
        read = "len(p.compute())"
    else:
        entry, made, read = parts(f"{root}/p", **keys), "{'a': '1'}", "p['a']()"
    entries = {"p": entry, "out": text(f"{root}/out.txt", **keys)}
    project = make_project(entries, credentials={"s3": s3_server.credentials})
    project.write(
        "src/demo/pipeline_registry.py",
        "import dask.dataframe\n"
        "from kedro.pipeline import Pipeline, node\n"
        f"def make():\n    return {made}\n"
        f"def read(p):\n    return str({read})\n"
        "def register_pipelines():\n"
        "    nodes = [node(make, None, 'p'), node(read, 'p', 'out')]\n"
        "    return dict(__default__=Pipeline(nodes))\n",
    )
    project.switch("dev")
    project.cli("build")
    assert plan(project) == {}
    shown = project.cli("lineage", "--json")["datasets"]
    assert [deed for dataset in shown for deed in dataset["observed"]] == []
