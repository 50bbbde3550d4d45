"""The calls of a per-partition node, on a bucket and in other processes."""

import pytest

from kedro_steelcap import SteelcapError
from tests.integration.test_partition_calls import NODES, is_fresh, set_node
from tests.support.project import opened, parts, text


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


SPY = """
import pickle
from concurrent.futures import ThreadPoolExecutor

class Spy(ThreadPoolExecutor):
    def submit(self, call):
        sent = pickle.dumps(call)
        Path("sent.bin").write_bytes(sent)
        return super().submit(pickle.loads(sent))
"""


def test_workers_get_no_other_credentials(make_project, s3_server, bucket):
    key = s3_server.credentials
    names = "raw", "out", "other", "steelcap_store"
    credentials = {n: key | {"secret": f"secret-of-{n}"} for n in names}
    credentials["db"] = {"con": "sqlite:///t.db?password=secret-of-sql"}
    entries = {n: parts(f"{bucket}/{n}", credentials=n) for n in ("raw", "out")}
    entries["{any}_text"] = text(f"{bucket}/texts/{{any}}.txt", credentials="other")
    table = {"type": "pandas.SQLTableDataset", "table_name": "t", "credentials": "db"}
    entries["{any}_table"] = table
    project = make_project(entries, f"store={bucket!r}", credentials=credentials)
    project.write("src/demo/nodes.py", NODES + SPY)
    s3_server.put(f"{bucket}/raw/a.txt", b"01")
    project.switch("idea")
    set_node(project, "per_partition(number, executor=Spy)")
    project.cli("build", "--params", "token=secret-of-run")
    sent = (project.path / "sent.bin").read_bytes()
    secrets = [n for n in (*names, "sql", "run") if f"secret-of-{n}".encode() in sent]
    assert secrets == ["raw"]
    set_node(project, "per_partition(with_log, executor=Spy)")
    with pytest.raises(SteelcapError, match="not sent the store's credentials"):
        project.run_registered()
