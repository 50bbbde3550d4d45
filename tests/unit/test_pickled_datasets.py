"""A dataset that is pickled or copied carries only itself."""

import copy
import io
import pickle
from multiprocessing.reduction import ForkingPickler
from pathlib import PurePosixPath

import cloudpickle
import joblib
import pandas as pd
import pytest
from joblib.externals.loky import get_reusable_executor
from kedro.io import DatasetError

from kedro_steelcap.errors import RefusedError, UnfinishedError
from tests.support.project import custom, opened, parts, text, tree

CACHED = {"type": "CachedDataset", "dataset": text("data/x.txt")}
TABLE = {"type": "pandas.SQLTableDataset", "table_name": "x", "credentials": "db"}
KINDS = {
    "file": text("data/x.txt"),
    "versioned": text("data/x.txt", versioned=True),
    "cached": CACHED,
    "own": custom("Underscored", filepath="data/x.txt"),
    "partitioned": parts("data/x"),
    "table": TABLE | {"save_args": {"if_exists": "replace"}},
}


class WithoutSteelcap(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("kedro_steelcap")
        return super().find_class(module, name)


def joblib_dumps(value):
    joblib.dump(value, file := io.BytesIO())
    return file.getvalue()


def sent(value, dumps=pickle.dumps):
    content = dumps(value)
    assert b"secret-of" not in content
    return WithoutSteelcap(io.BytesIO(content)).load()


def loaded(dataset):
    # Kedro's CachedDataset takes its empty cache for data once it is unpickled.
    dataset.release()
    return dataset.load()


@pytest.fixture
def with_entry(make_project, tmp_path):
    def make(entry):
        credentials = {
            "db": {"con": f"sqlite:///{tmp_path.as_posix()}/x.db"},
            "used": {"key": "secret-of-another-entry"},
            "unused": {"key": "secret-of-no-entry"},
        }
        other = text("data/other.txt", credentials="used")
        return make_project({"x": entry, "other": other}, credentials=credentials)

    return make


def as_data(kind, word):
    kinds = {"partitioned": {"a": word}, "table": pd.DataFrame({"a": [word]})}
    return kinds.get(kind, word)


def as_word(data):
    if isinstance(data, pd.DataFrame):
        return data["a"][0]
    return data["a"]() if isinstance(data, dict) else data


@pytest.mark.parametrize("kind", KINDS)
def test_a_pickled_dataset_loads_what_the_catalog_does_and_never_saves(
    with_entry, kind
):
    project = with_entry(KINDS[kind])

    def check(word):
        dataset, before = project.catalog()["x"], tree(project.data, branches=True)
        for dumps in (pickle.dumps, cloudpickle.dumps, joblib_dumps):
            for each in (dataset, copy.copy(dataset), copy.deepcopy(dataset)):
                plain = copy.deepcopy(sent(sent(each, dumps), dumps))
                with pytest.raises(DatasetError, match=r"'x' was pickled.*catalog"):
                    plain.save(as_data(kind, "lost"))
                assert as_word(loaded(plain)) == word
        assert tree(project.data, branches=True) == before

    project.save("x", as_data(kind, "trunk"))
    check("trunk")
    project.switch("dev")
    check("trunk")
    project.save("x", as_data(kind, "dev"))
    check("dev")


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
@pytest.mark.parametrize("kind", ["file", "own"])
def test_so_do_its_pickled_methods(with_entry, kind, dumps):
    project = with_entry(KINDS[kind])
    project.save("x", "trunk")
    project.switch("dev")
    dataset = project.catalog()["x"]
    assert sent(dataset.load, dumps)() == "trunk"
    with pytest.raises(DatasetError, match="was pickled"):
        sent(dataset.save, dumps)("dev")


def test_a_dataset_stays_isolated_in_joblibs_workers(with_entry):
    project = with_entry(KINDS["file"])
    try:
        for branch in "main", "dev":
            project.switch(branch)
            dataset = project.catalog()["x"]
            joblib.Parallel(2)([joblib.delayed(dataset.save)(branch)])
    finally:
        get_reusable_executor().shutdown()
    assert (project.load("x"), project.read("data/x.txt")) == ("dev", "main")


def test_a_pickled_dataset_moves_no_checkpoint(with_entry):
    project = with_entry(parts("data/x", "Incremental"))
    project.write("data/x/a.txt", "a")
    project.switch("dev")
    catalog = project.catalog()
    plain = sent(catalog["x"])
    assert plain.load() == {"a": "a"}
    with pytest.raises(DatasetError, match="was pickled"):
        plain.confirm()
    project.write("data/x/b.txt", "b")
    assert catalog.load("x") == {"a": "a", "b": "b"}


def test_what_cannot_be_loaded_is_pickled_and_says_why_at_its_load(with_entry):
    plain = sent(with_entry(KINDS["versioned"]).catalog()["x"])
    with pytest.raises(DatasetError, match="any finished versions"):
        plain.load()


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
@pytest.mark.parametrize("kind", ["file", "versioned"])
@pytest.mark.parametrize("branch", ["main", "dev"])
def test_a_copy_can_be_pointed_at_other_data(with_entry, clone, kind, branch):
    project = with_entry(KINDS[kind])
    project.switch(branch)
    project.save("x", "the catalog's")
    project.write("model/x.txt" + "/1/x.txt" * (kind == "versioned"), "logged")
    catalog = project.catalog()
    moved = clone(catalog["x"])
    moved._filepath = PurePosixPath(project.path.as_posix(), "model/x.txt")
    assert moved.exists()
    assert moved.load() == sent(moved).load() == "logged"
    assert catalog.load("x") == "the catalog's"


def test_a_copy_that_is_pointed_at_the_trunks_data_is_refused(with_entry):
    project = with_entry(KINDS["file"])
    project.save("other", "trunk")
    project.switch("dev")
    moved = copy.deepcopy(project.catalog()["x"])
    moved._filepath = PurePosixPath(project.data.as_posix(), "other.txt")
    for use in (moved.load, lambda: moved.save("dev")):
        with pytest.raises(RefusedError, match="path was changed"):
            use()


def test_a_partitions_loader_is_pickled_plain_except_for_a_worker(with_entry):
    project = with_entry(KINDS["partitioned"])
    project.save("x", {"a": "trunk", "b": "trunk"})
    project.switch("dev")
    project.save("x", {"b": "dev"})
    loaders = project.load("x")
    for dumps in (pickle.dumps, cloudpickle.dumps):
        assert opened(sent(loaders, dumps)) == {"a": "trunk", "b": "dev"}
    in_worker = pickle.loads(ForkingPickler.dumps(loaders))
    project.save("x", {"b": "changed"})
    for each in (in_worker, copy.deepcopy(loaders), {"b": copy.copy(loaders["b"])}):
        with pytest.raises(UnfinishedError, match="a mix of old and new"):
            opened(each)


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
@pytest.mark.parametrize("kind", ["file", "cached"])
def test_a_pickled_catalog_stays_isolated_and_drops_unused_secrets(
    with_entry, kind, dumps
):
    project = with_entry(KINDS[kind])
    project.save("x", "trunk")
    project.switch("dev")
    catalog = project.catalog()
    assert catalog.load("x") == "trunk"
    content = dumps(catalog)
    assert b"secret-of-no-entry" not in content
    in_worker = pickle.loads(content)
    in_worker.save("x", "dev")
    assert (project.load("x"), project.read("data/x.txt")) == ("dev", "trunk")
    for each in (catalog, in_worker, copy.copy(catalog), copy.deepcopy(catalog)):
        assert loaded(sent(each["x"])) == "dev"


def test_a_worker_knows_every_secret_that_it_must_keep_off_the_disk(with_entry):
    catalog = pickle.loads(ForkingPickler.dumps(with_entry(CACHED).catalog()))
    assert "secret-of-no-entry" in catalog.steelcap.secrets
