"""Requests to a bucket overlap, and give what they give one by one."""

import re
import threading

import pytest

from kedro_steelcap.progress import Progress
from kedro_steelcap.store.files.addresses import locate
from kedro_steelcap.store.files.overlap import parallel_map
from tests.support.project import opened, parts, text
from tests.support.s3 import S3Server

NAMES = ["a", "b", "c"]


@pytest.fixture(scope="module")
def server():
    with S3Server() as server:
        yield server


@pytest.fixture
def project(server, make_project):
    bucket, access = server.new_bucket(), {"credentials": "s3"}
    entries = {name: text(f"{bucket}/in/{name}.txt", **access) for name in NAMES}
    entries["p"] = parts(f"{bucket}/in/p", **access)
    project = make_project(
        entries, f"store={bucket!r}", credentials={"s3": server.credentials}
    )
    project.set_nodes("node(lambda *values: 1, ['a', 'b', 'c'], 'sum', name='add')")
    project.commit()
    yield project
    server.denies = lambda method, target: False


def meeting(server, pattern, count):
    """The first such requests wait for each other. Gives those that did."""
    barrier, met = threading.Barrier(count, timeout=10), []

    def wait(method, target):
        if not met and re.match(pattern, f"{method} {target}"):
            barrier.wait()
            met.append(target)

    server.denies = wait
    return met


def test_records_are_asked_for_together_and_each_fails_alone(project, server):
    catalog = project.catalog()
    for name in NAMES:
        catalog.save(name, name)
    for command in ["plan"], ["restore", "--dryrun"]:
        met = meeting(server, r".*\.txt\.json\?$", len(NAMES))
        project.cli(*command)
        assert met
    server.denies = lambda method, target: "b.txt.json" in target
    reads = project.status()
    assert [reads[name] for name in NAMES] == ["trunk", "error", "trunk"]
    assert "b.txt.json" in project.cli("restore", "--dryrun", fails=True)


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [("a", "a", "new"), ("p", {"x": "1", "y": "2"}, {"x": "1", "y": "3"})],
)
def test_the_same_bytes_are_not_copied_and_can_still_be_restored(
    project, server, name, first, last
):
    catalog = project.catalog()
    catalog.save(name, first)
    server.requests.clear()
    catalog.save(name, first)
    assert [target for _, target in server.requests if "-f-" in target] == []
    project.save(name, last)
    project.cli("restore", name, "--yes")
    found = project.load(name)
    assert (opened(found) if name == "p" else found) == first


def test_a_long_promotion_or_pruning_says_how_far_it_is(make_project, monkeypatch):
    project = make_project({"a": text("data/a.txt")})
    project.set_nodes("node(lambda: 'new', None, 'a', name='make')")
    project.commit()
    project.save("a", "old")
    project.switch("dev")
    project.run_registered()
    project.switch("main")
    # So that each step counts as long.
    monkeypatch.setattr(Progress, "begin", lambda self, subject: self._tell(subject))
    assert "Promoting (1 of 1)" in project.cli("branch", "promote", "dev")
    assert "Removing (1 of 1)" in project.cli("prune", "--keep", "0")


def built_on_a_branch(project, server):
    """`a` and `b` need nothing, and `c` is made from `a`."""
    project.set_nodes(
        "node(lambda: 'new a', None, 'a'), node(lambda: 'new b', None, 'b'),"
        "node(nodes.shout, 'a', 'c')"
    )
    project.commit()
    catalog = project.catalog()
    for name in NAMES:
        catalog.save(name, "old")
    project.switch("dev")
    met = meeting(server, r"GET .*results\.d", 2)
    project.cli("build")
    assert met, "it looked for results to reuse one by one"
    project.switch("main")


def loaded(project):
    return list(map(project.catalog().load, NAMES))


def test_datasets_that_need_no_other_are_changed_together(project, server):
    built_on_a_branch(project, server)
    new, old = ["new a", "new b", "NEW A"], ["old"] * 3
    for command, request, count, then in [
        ("branch promote dev", r"PUT /\w+/in/[ab]\.txt", 2, new),
        ("restore", r"PUT /\w+/in/[bc]\.txt", 2, old),
        ("prune --keep 0", r"DELETE .*-f-", 3, old),
        ("branch clean -b dev", r"DELETE .*\.txt\.json", 3, old),
    ]:
        met = meeting(server, request, count)
        project.cli(*command.split(), "--yes")
        assert met, command
        assert loaded(project) == then


def test_small_datasets_are_compared_together(server, make_project):
    bucket = server.new_bucket()
    document = {"type": "json.JSONDataset", "credentials": "s3"}
    project = make_project(
        {name: document | {"filepath": f"{bucket}/in/{name}.json"} for name in "abcd"},
        f"store={bucket!r}",
        credentials={"s3": server.credentials},
    )
    project.commit()
    for branch, rows in ("main", [9] * 4), ("other", [1, 2]), ("dev", [3, 2, 5]):
        project.switch(branch)
        catalog = project.catalog()
        for name, amount in zip("abcd", rows, strict=False):
            catalog.save(name, {"rows": amount})

    def sizes(*options):
        report = project.cli("branch", "diff", "--json", *options)
        return [
            (each["name"], [(m["old"], m["new"]) for m in each["metrics"]])
            for each in report["datasets"]
        ]

    met = meeting(server, r"GET /\w+/in/[abc]\.json\?$", 3)
    assert sizes() == [("a", [(9, 3)]), ("b", [(9, 2)]), ("c", [(9, 5)])]
    assert met
    assert sizes("--against=other") == [("a", [(1, 3)]), ("b", []), ("c", [(9, 5)])]


def test_what_cannot_be_kept_stops_a_whole_restore(project, server):
    built_on_a_branch(project, server)
    server.denies = lambda method, target: method == "PUT" and "a.txt/" in target
    assert "'a' was not saved" in project.cli("branch", "promote", "dev", fails=True)
    assert loaded(project) == ["old", "new b", "old"]
    server.denies = lambda method, target: False
    project.cli("branch", "promote", "dev")

    server.denies = lambda method, target: method == "PUT" and "c.txt/" in target
    assert "'c' was not saved" in project.cli("restore", "--yes", fails=True)
    assert loaded(project) == ["new a", "new b", "NEW A"]


def test_steps_whose_places_meet_keep_their_order(server):
    paths = ["x/a", "y", "x", "x/b"]
    has_begun, done = threading.Event(), []

    def act(path):
        if path == "x":
            has_begun.set()
        elif path == "x/a":
            assert not has_begun.wait(0.1)
        done.append(path)
        return path

    def at(path):
        return locate(f"s3://box/{path}", {"credentials": server.credentials})

    assert parallel_map(act, paths, at, writes=True) == paths
    assert [path for path in done if path != "y"] == ["x/a", "x", "x/b"]
