"""Look-ups in a bucket overlap, and give what they give one by one."""

import threading

import pytest

from kedro_steelcap.progress import Progress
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


def test_records_are_asked_for_together_and_each_fails_alone(project, server):
    catalog = project.catalog()
    for name in NAMES:
        catalog.save(name, name)
    together, met = threading.Barrier(len(NAMES), timeout=10), []

    def wait_for_the_others(method, target):
        if not met and target.endswith(".txt.json?"):
            together.wait()
            met.append(target)

    server.denies = wait_for_the_others
    for command in ["plan"], ["restore", "--dryrun"]:
        met.clear()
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
