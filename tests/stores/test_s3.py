import cloudpickle
import fsspec
import pandas as pd
import pytest
from kedro.io import DataCatalog, DatasetError
from kedro.pipeline import node
from kedro.runner import ParallelRunner, SequentialRunner

from kedro_steelcap.catalog.status import state_of
from kedro_steelcap.errors import (
    RecordError,
    SettingsError,
    StoreError,
)
from tests.support.nodes import gives, join, same, shout, yields
from tests.support.project import csv, opened, parts, text
from tests.support.s3 import S3Server
from tests.unit.test_pickled_datasets import sent

KEYS = {"credentials": "s3"}


def entries_in(bucket):
    append = {"open_args_save": {"mode": "a"}}
    return {
        "raw": text(f"{bucket}/01/raw.txt", **KEYS),
        "a": text(f"{bucket}/02/a.txt", **KEYS),
        "odd": text(f"{bucket}/02/a[1] é.txt", **KEYS),
        "table": csv(f"{bucket}/02/table.csv", **KEYS),
        "log": text(f"{bucket}/02/log.txt", fs_args=append, **KEYS),
        "model": text(f"{bucket}/03/model.txt", versioned=True, **KEYS),
        "out": text(f"{bucket}/04/out.txt", **KEYS),
        "p": parts(f"{bucket}/05/p", **KEYS),
        "new": parts(f"{bucket}/05/p", "Incremental", **KEYS),
    }


@pytest.fixture
def make_clone(make_project, s3_server, bucket):
    def make(folder="project", server=s3_server, bucket=bucket):
        hook, credentials = f"store={bucket!r}", {"s3": server.credentials}
        return make_project(entries_in(bucket), hook, folder, credentials=credentials)

    return make


@pytest.fixture
def denying(s3_server):
    yield s3_server
    s3_server.denies = lambda method, target: False


def nodes(value):
    return [
        gives(value, "a"),
        node(shout, "a", "model"),
        node(join, ["raw", "model"], "out", name="last"),
    ]


@pytest.mark.parametrize("workers", [None, "fork", "spawn"])
def test_two_clones_share_branches(make_clone, s3_server, bucket, workers, monkeypatch):
    monkeypatch.setenv("KEDRO_MP_CONTEXT", workers or "")
    runner = (lambda: ParallelRunner(2)) if workers else SequentialRunner
    mine, theirs = make_clone("mine"), make_clone("theirs")
    s3_server.put(f"{bucket}/01/raw.txt", b"raw")
    mine.run(*nodes("main"), runner=runner())
    trunk = s3_server.objects(bucket)
    for clone in (mine, theirs):
        clone.switch("feature/x")
    watching = theirs.catalog()
    assert watching.load("out") == "raw+MAIN"

    mine.run(*nodes("dev"), runner=runner())

    assert watching.load("out") == "raw+DEV"
    assert theirs.load("model") == "DEV"
    assert theirs.status()["a"] == "branch"
    assert s3_server.objects(bucket) == trunk
    assert not any(b"s3cr3t" in v for v in s3_server.objects(bucket, True).values())
    theirs.switch("main")
    assert "feature/x" in theirs.cli("branch", "list")
    theirs.cli("branch", "clean", "-b", "feature/x")
    assert s3_server.objects(bucket, branches=True) == trunk


def test_partitions_appends_and_odd_names(make_clone, s3_server, bucket):
    project = make_clone()
    for name, value in {"p": {"a": "A", "b": "B"}, "log": "trunk ", "odd": "O"}.items():
        project.save(name, value)
    trunk = s3_server.objects(bucket)
    project.switch("dev")

    project.save("p", {"b": "b"})
    project.save("odd", "o")
    with pytest.raises(ValueError, match="midway"):
        project.run(yields(["x", ValueError("midway")], "log"))
    project.run(yields(["1", "2"], "log"), node(same, "new", "seen", confirms="new"))

    assert opened(project.load("p")) == {"a": "A", "b": "b"}
    assert [project.load(n) for n in ("log", "odd", "new")] == ["trunk 12", "o", {}]
    project.cli("branch", "clean")
    assert s3_server.objects(bucket, branches=True) == trunk


def test_clean_does_not_take_a_name_for_a_prefix(make_clone):
    project = make_clone()
    for branch in ("dev2", "dev"):
        project.switch(branch)
        project.save("a", branch)
    project.cli("branch", "clean")
    project.switch("dev2")
    assert project.load("a") == "dev2"


@pytest.mark.parametrize("name", ["a", "model", "p"])
def test_a_copy_that_cannot_be_checked_is_an_error(make_clone, denying, name):
    project = make_clone()
    project.save(name, {"a": "A"} if name == "p" else "trunk")
    project.switch("dev")
    denying.denies = lambda method, target: "_branches" in target
    with pytest.raises(StoreError, match="Could not"):
        project.load(name)
    with pytest.raises(StoreError, match="Could not"):
        project.catalog().exists(name)


@pytest.mark.parametrize("name", ["a", "p"])
def test_a_denied_write_changes_nothing(make_clone, denying, bucket, name):
    project = make_clone()
    project.save(name, {"a": "trunk"} if name == "p" else "trunk")
    before = denying.objects(bucket, branches=True)
    denying.denies = lambda method, target: (
        method == "PUT" and "_lineage" not in target and "/a.txt" in target
    )
    with pytest.raises(DatasetError, match="Denied"):
        project.run(gives({"a": "new"} if name == "p" else "new", name))
    assert denying.objects(bucket, branches=True) == before


def test_an_upload_counts_though_its_record_is_not_finished(make_clone, denying):
    project, uploads = make_clone(), []
    project.run(gives("old", "a", "old"))

    def denies(method, target):
        if method == "PUT" and "_lineage" not in target:
            uploads.append(target)
        return method == "PUT" and "_lineage" in target and bool(uploads)

    denying.denies = denies
    with pytest.raises(DatasetError, match="Denied"):
        project.run(gives("new", "a", "new"))
    state = state_of(project.catalog(), "a")
    assert (project.load("a"), state.record.node) == ("new", "new")
    assert not state.altered


def test_a_server_that_goes_away_midway(make_clone, monkeypatch):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    with S3Server() as server:
        bucket = server.new_bucket()
        project = make_clone(server=server, bucket=bucket)
        project.save("log", "trunk ")
        project.switch("dev")

        def stream():
            yield "lost"
            server.stop()

        with pytest.raises(StoreError):
            project.run(node(stream, None, "log"))
        with pytest.raises(StoreError):
            project.load("log")
        server.start()

        assert project.load("log") == "trunk "
        project.run(yields(["a"], "log"))
        assert project.load("log") == "trunk a"
        assert server.objects(bucket)["02/log.txt"] == b"trunk "


def test_an_empty_record_is_damaged(make_clone, s3_server, bucket):
    project = make_clone()
    s3_server.put(f"{bucket}/_branches/dev/_lineage/02/a.txt.json", b"")
    project.switch("dev")
    with pytest.raises(RecordError, match="damaged"):
        project.load("a")


def test_a_whole_bucket_cannot_be_an_entry_around_others(make_clone, bucket):
    project = make_clone()
    project.set_catalog({**entries_in(bucket), "all": parts(bucket, **KEYS)})
    with pytest.raises(SettingsError, match="Give it a folder of its own"):
        project.load("all")


def test_a_plan_downloads_no_object_and_sees_changes(make_clone, s3_server, bucket):
    mine, theirs = make_clone("mine"), make_clone("theirs")
    theirs.git("pull", "--quiet", "--rebase", str(mine.path), "main")
    for clone in (mine, theirs):
        clone.set_nodes(
            'node(nodes.shout, "raw", "model"), node(nodes.same, "model", "out")'
        )
    s3_server.put(f"{bucket}/01/raw.txt", b"raw")
    mine.cli("build")
    s3_server.requests.clear()

    assert "Nothing to run" in theirs.cli("plan")
    assert not [
        t for method, t in s3_server.requests if method == "GET" and t.endswith(".txt?")
    ]
    s3_server.put(f"{bucket}/01/raw.txt", b"RAW")
    s3_server.put(f"{bucket}/04/out.txt", b"bad")
    assert "`raw` changed on main" in theirs.cli("plan")
    assert "`out` was altered" in theirs.cli("plan")
    theirs.cli("build")
    assert mine.load("out") == "RAW"


def test_of_two_writers_at_once_the_later_counts(make_clone, s3_server):
    project = make_clone()
    mine, theirs = project.catalog(), project.catalog()

    def chunks():
        yield "mine"
        theirs.save("a", "theirs")

    project.run(node(chunks, None, "a"))
    assert mine.load("a") == "mine"


class TestRequests:
    @pytest.fixture
    def count(self, s3_server):
        def count(action, *arguments):
            fsspec.filesystem("s3", **s3_server.credentials).invalidate_cache()
            s3_server.requests.clear()
            action(*arguments)
            return len(s3_server.requests)

        return count

    def test_nothing_is_touched_before_it_is_used(self, make_clone, count):
        project = make_clone()
        project.switch("dev")
        assert count(lambda: project.catalog().values()) == 0

    @pytest.mark.parametrize("branch", ["main", "dev"])
    @pytest.mark.parametrize("name", ["a", "table", "model"])
    def test_a_load_or_save_takes_at_most_four_more(
        self, make_clone, s3_server, bucket, count, branch, name
    ):
        data = pd.DataFrame({"a": [1]}) if name == "table" else "a"
        project = make_clone()
        project.set_hook(f"store={bucket!r}, keep=0")
        project.save(name, data)

        def plain():
            return DataCatalog.from_config(
                entries_in(bucket), {"s3": s3_server.credentials}
            )

        project.switch(branch)
        # A branch with no copy also looks for a file that was dropped there.
        more = 4 + (branch != "main")
        assert count(project.load, name) <= count(plain().load, name) + more
        catalog = project.catalog()
        # A run writes the branch's index once, before its first node.
        if branch != "main":
            entry = catalog.overlay(name).entry
            entry.places.index.add(branch, [entry.adapter.place(entry).trunk.hint])
        assert count(catalog.save, name, data) <= count(plain().save, name, data) + 4
        assert count(project.load, name) <= count(plain().load, name) + 5

    def test_keeping_costs_the_same_however_much_is_kept(self, make_clone, count):
        project = make_clone()
        counts = [count(project.catalog().save, "a", str(n)) for n in range(13)]
        assert max(counts) <= 13
        assert counts[2] == counts[9]


def test_a_pickled_dataset_loads_the_branchs_object_and_saves_none(
    make_clone, s3_server, bucket
):
    project = make_clone("mine")
    project.save("a", "trunk")
    project.switch("dev")
    for word in ("trunk", "dev"):
        before = s3_server.objects(bucket, branches=True)
        plain = sent(project.catalog()["a"], cloudpickle.dumps)
        assert plain.load() == word
        with pytest.raises(DatasetError, match="was pickled"):
            plain.save("lost")
        assert s3_server.objects(bucket, branches=True) == before
        project.save("a", "dev")
