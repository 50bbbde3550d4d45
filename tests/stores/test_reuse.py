import sys

import pytest

from tests.integration.test_build import plan
from tests.integration.test_reuse import reused
from tests.stores.test_s3 import make_clone  # noqa: F401
from tests.support.project import opened
from tests.support.team import choose

# ruff: noqa: F811
NODES = """
node(lambda w: (w, {"x": w, "y": "same"}), "params:word", ["odd", "p"], name="a"),
node(nodes.shout, "odd", "model", name="b"),
"""


@pytest.mark.parametrize("branch", ["main", "dev"])
def test_a_bucket_keeps_and_reuses_with_no_download(make_clone, s3_server, branch):
    project = make_clone()
    project.set_nodes(NODES)
    project.switch(branch)
    for word in "ab":
        choose(project, word)
        project.cli("build")
    choose(project, "a")
    s3_server.requests.clear()
    assert reused(project) == {"a": branch, "b": branch}
    project.cli("build")
    assert [
        t for m, t in s3_server.requests if m == "GET" and t.endswith(".txt?")
    ] == []
    assert (project.load("model"), plan(project)) == ("A", {})
    assert opened(project.load("p")) == {"x": "a", "y": "same"}


def test_an_object_that_was_overwritten_is_not_taken(make_clone, s3_server, bucket):
    project = make_clone()
    project.set_nodes(NODES)
    for word in "ab":
        choose(project, word)
        project.cli("build")
    for key in s3_server.objects(bucket):
        if "-f-" in key:
            s3_server.put(f"{bucket}/{key}", b"!")
    choose(project, "a")
    assert reused(project) == {}


def test_finding_a_result_costs_the_same_with_200_branches(
    make_clone, s3_server, bucket
):
    project = make_clone()
    project.set_nodes(NODES)
    project.switch("hers")
    choose(project, "a")
    project.cli("build")
    project.switch("mine")

    def requests():
        s3_server.requests.clear()
        assert reused(project) == {"a": "hers", "b": "hers"}
        return len(s3_server.requests)

    few = requests()
    for number in range(200):
        s3_server.put(f"{bucket}/_branches/b{number}/_lineage/02/a.txt.json", b"{}")
        s3_server.put(f"{bucket}/_branches/index.d/results.d/{number}/b{number}", b"b")
    assert requests() == few


def test_a_remembered_build_still_looks_at_the_bucket(
    make_clone, s3_server, bucket, monkeypatch
):
    monkeypatch.setenv("STEELCAP_QUICK", "1")
    project = make_clone()
    project.set_nodes('node(nodes.shout, "raw", "out")')
    for word in "ab":
        s3_server.put(f"{bucket}/01/raw.txt", word.encode())
        project.cli("build")
        project.cli("build")
        assert "demo.pipeline_registry" not in sys.modules
        assert project.load("out") == word.upper()
