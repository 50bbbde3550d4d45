"""The calls of a per-partition node, on a bucket and in other processes."""

from tests.integration.test_partition_calls import NODES, is_fresh, set_node
from tests.support.project import opened, parts


def test_workers_load_a_buckets_partitions(make_project, s3_server, bucket):
    entries = {n: parts(f"{bucket}/{n}", credentials="s3") for n in ("raw", "out")}
    credentials = {"s3": s3_server.credentials}
    project = make_project(entries, f"store={bucket!r}", credentials=credentials)
    project.write("src/demo/nodes.py", NODES)
    s3_server.put(f"{bucket}/raw/a.txt", b"01")
    s3_server.put(f"{bucket}/raw/b.txt", b"02")
    project.switch("idea")
    set_node(project, "per_partition(number, executor=ProcessPoolExecutor)")
    project.kedro("build")
    assert opened(project.load("out")) == {"a": "1", "b": "2"}
    assert is_fresh(project)
