"""The doctor only reads a bucket, unless it is asked to try a write."""

from tests.integration.test_doctor import about, doctor, names, problems
from tests.support.project import text
from tests.support.team import NODES, choose


def test_it_asks_a_bucket_and_goes_on_if_that_refuses(
    make_project, s3_server, bucket, monkeypatch
):
    files = ("raw", "model", "report")
    entries = {n: text(f"{bucket}/x/{n}.txt", credentials="s3") for n in files}
    credentials = {"s3": s3_server.credentials}
    project = make_project(entries, f"store='{bucket}/x'", credentials=credentials)
    project.set_nodes(NODES.replace('name="report"', 'name="report", tags="always"'))
    choose(project, "one")
    s3_server.put(f"{bucket}/x/raw.txt", b"raw")
    project.cli("build")
    s3_server.requests.clear()

    found = doctor(project)

    assert {method for method, _ in s3_server.requests} <= {"GET", "HEAD"}
    assert problems(found) == []
    assert bucket in about(found, "store", "unknown")[0]["text"]
    assert not about(found, "store", "ok")

    name = bucket.removeprefix("s3://")
    before = s3_server.objects(bucket, branches=True)
    found = doctor(project, "--try-write")
    assert len(about(found, "store", "ok")) == 2
    assert not about(found, "store", "unknown")
    assert s3_server.objects(bucket, branches=True) == before

    def closing(folder):
        return lambda method, target: method == "PUT" and f"{name}/x/{folder}" in target

    monkeypatch.setattr(s3_server, "denies", closing("_lineage"))
    found = doctor(project, "--try-write")
    assert problems(found) == []
    assert "only on a branch" in about(found, "store")[0]["text"]
    monkeypatch.setattr(s3_server, "denies", closing("_branches"))
    assert problems(doctor(project, "--try-write")) == ["store"]

    monkeypatch.setattr(s3_server, "denies", lambda method, target: True)
    found = doctor(project)
    assert problems(found) == ["store"]
    assert names(found, "always") == {"report"}
    assert s3_server.credentials["secret"] not in str(found)
