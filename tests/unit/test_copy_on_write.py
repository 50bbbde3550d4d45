import copy
import logging
import pickle
from multiprocessing.reduction import ForkingPickler

import kedro
import pandas as pd
import pytest
from kedro.io import DatasetError
from kedro.pipeline import node
from kedro_datasets.pandas import CSVDataset
from kedro_datasets.text import TextDataset

from kedro_steelcap.errors import RefusedError, SettingsError
from tests.support.nodes import gives, shout
from tests.support.project import csv, custom, text, tree

FILE = "data/x.txt"
ENTRIES = {
    "plain": ("x", {"x": text(FILE)}),
    "versioned": ("x", {"x": text(FILE, versioned=True)}),
    "factory": ("x.txt", {"{name}.txt": text("data/{name}.txt")}),
    "namespaced": ("france.x", {"france.x": text(FILE)}),
    "cached": ("x", {"x": {"type": "CachedDataset", "dataset": text(FILE)}}),
    "cached versions": (
        "x",
        {"x": {"type": "CachedDataset", "versioned": True, "dataset": text(FILE)}},
    ),
    "own class": ("x", {"x": custom("Plain", filepath=FILE)}),
    "own class with _load": ("x", {"x": custom("Underscored", filepath=FILE)}),
    "odd name": ("x", {"x": text("data/é [1]/100% x.txt")}),
}


@pytest.mark.parametrize(("name", "entries"), ENTRIES.values(), ids=ENTRIES)
def test_a_branch_reads_the_trunk_until_it_writes_its_own(make_project, name, entries):
    project = make_project(entries)
    project.run(gives("trunk", name))
    trunk = tree(project.data)

    project.switch("dev")
    assert project.load(name) == "trunk"
    assert tree(project.data, branches=True) == trunk
    project.run(gives("dev", name))

    assert project.load(name) == "dev"
    assert tree(project.data) == trunk
    for other in ("other", "main"):
        project.switch(other)
        assert project.load(name) == "trunk"


def test_transcoded_names_share_one_copy(make_project):
    project = make_project({"x@text": text("data/x.csv"), "x@csv": csv("data/x.csv")})
    project.save("x@text", "a\n1\n")
    project.switch("dev")
    project.save("x@text", "a\n2\n")
    assert project.load("x@csv")["a"].tolist() == [2]


def test_one_catalog_sees_a_copy_as_soon_as_there_is_one(make_project):
    project = make_project({"x": text(FILE)})
    project.write(FILE, "trunk")
    project.switch("dev")
    catalog = project.catalog()
    assert catalog.load("x") == "trunk"
    project.save("x", "dev")
    assert catalog.load("x") == "dev"


def test_a_file_with_no_record_is_not_a_branchs_copy(make_project):
    project = make_project({"x": text(FILE)})
    project.write(FILE, "trunk")
    project.write("data/_branches/dev/x.txt", "left over")
    project.switch("dev")
    with pytest.raises(DatasetError, match="with no record"):
        project.load("x")


def test_a_recorded_copy_that_is_gone_is_an_error(make_project):
    project = make_project({"x": text(FILE)})
    project.write(FILE, "trunk")
    project.switch("dev")
    project.save("x", "dev")
    (project.data / "_branches/dev/x.txt").unlink()
    with pytest.raises(DatasetError, match="No such file"):
        project.load("x")


@pytest.mark.parametrize(
    "entry",
    [
        text(FILE, fs_args={"open_args_save": {"mode": "a"}}),
        custom("Log", filepath=FILE),
        custom("Merging", filepath=FILE),
    ],
    ids=["append mode", "own class", "subclass"],
)
def test_an_appending_save_starts_from_the_trunks_content(make_project, entry):
    project = make_project({"x": entry})
    project.save("x", "trunk ")
    project.switch("dev")
    project.save("x", "one ")
    project.save("x", "two")
    assert project.load("x") == "trunk one two"
    assert project.read(FILE) == "trunk "


def test_a_folder_of_figures_keeps_the_trunks_others(make_project):
    from matplotlib.figure import Figure

    entry = {"type": "matplotlib.MatplotlibDataset", "filepath": "data/plots"}
    project = make_project({"plots": entry})
    project.save("plots", {"a.png": Figure((1, 1))})
    project.switch("dev")
    project.save("plots", {"b.png": Figure((1, 1))})
    assert list(tree(project.data / "plots")) == ["a.png"]
    assert list(tree(project.data / "_branches/dev/plots", branches=True)) == ["b.png"]
    assert project.status() == {"plots": "both"}


@pytest.mark.skipif(kedro.__version__.startswith("1.0."), reason="has no validators")
def test_validators_still_apply(make_project):
    entry = text(FILE, validator="tests.support.datasets.NotEmpty")
    project = make_project({"x": entry})
    project.write(FILE, " ")
    project.switch("dev")
    with pytest.raises(Exception, match="it is empty"):
        project.load("x")
    with pytest.raises(Exception, match="it is empty"):
        project.save("x", "")
    project.save("x", "dev")
    assert project.load("x") == "dev"


def test_datasets_keep_their_type_and_config(make_project):
    project = make_project({"x": csv("data/x.csv"), "{n}.t": text("data/{n}.txt")})
    project.save("x", pd.DataFrame({"a": range(9)}))
    project.switch("dev")
    catalog = project.catalog()
    real = "kedro_datasets.pandas.csv_dataset.CSVDataset"

    assert catalog.get_type("x") == real
    assert isinstance(catalog["x"], CSVDataset)
    assert catalog.get_type("x") == real
    assert catalog.get_type("a.t").endswith(".TextDataset")
    assert (
        catalog.to_config()[0]["x"]["filepath"] == (project.data / "x.csv").as_posix()
    )
    assert catalog["x"].preview(nrows=2)["data"] == [[0], [1]]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda d: pickle.loads(ForkingPickler.dumps(d))]
)
def test_a_cloned_dataset_stays_on_its_branch(make_project, clone):
    project = make_project({"x": text(FILE)})
    project.write(FILE, "trunk")
    project.switch("dev")
    dataset = clone(project.catalog()["x"])
    assert dataset.load() == "trunk"
    dataset.save("dev")
    assert (project.load("x"), project.read(FILE)) == ("dev", "trunk")


def test_what_a_hook_sets_on_a_dataset_holds_for_every_copy(make_project):
    project = make_project(
        {"x": csv("data/x.csv"), "y": custom("Plain", filepath=FILE)}
    )
    project.write("data/x.csv", "n\n1\n2\n")
    project.write(FILE, "trunk ")
    project.switch("dev")
    catalog = project.catalog()
    catalog["x"]._load_args["nrows"] = 1
    catalog["y"].mode = "a"

    assert catalog.load("x")["n"].tolist() == [1]
    catalog.save("x", pd.DataFrame({"n": [3, 4]}))
    assert catalog.load("x")["n"].tolist() == [3]
    catalog.save("y", "dev")
    assert catalog.load("y") == "trunk dev"


def test_nothing_is_built_before_it_is_used(make_project):
    project = make_project({"x": text(FILE), "y": {"type": "not.Installed"}})
    project.switch("dev")
    project.run(gives("dev", "x"))
    assert project.load("x") == "dev"


def test_a_run_logs_its_branch_and_each_redirected_save(make_project, caplog):
    project = make_project({"x": text(FILE), "y": text("data/y.txt")})
    project.switch("dev")
    with caplog.at_level(logging.INFO, "kedro.steelcap"):
        project.run(gives("a", "x"), node(shout, "x", "y"))
    assert [r.message for r in caplog.records if r.name == "kedro.steelcap"] == [
        "Running on branch 'dev' (from git)",
        "Redirecting 'x' to data/_branches/dev/x.txt",
        "Redirecting 'y' to data/_branches/dev/y.txt",
    ]


def test_datasets_from_other_hooks_are_isolated_or_refused(make_project):
    project = make_project()
    project.set_hook("", others="datasets.AddsDatasets()")
    project.run(gives("trunk", "added"), node(shout, "added", "late"))
    trunk = tree(project.data)
    project.switch("dev")

    project.run(gives("dev", "added"), node(shout, "added", "late"))
    with pytest.raises(RefusedError, match=r"No node ran.\n'late_service'"):
        project.run(gives("dev", "late_service"))

    assert project.read("data/_branches/dev/late.txt") == "DEV"
    assert tree(project.data) == trunk


class TestRefusals:
    @pytest.mark.parametrize(
        ("entry", "reason"),
        [
            (custom("Service", address=FILE), "has no `filepath`"),
            (custom("TwoPlaces", filepath=FILE, index_path="i"), "its `index_path`"),
            (custom("MustExist", filepath=FILE), "cannot be created"),
            (custom("Stubborn", filepath="x.txt"), "does not use the"),
        ],
    )
    def test_a_write_that_cannot_be_isolated_stops_the_run_at_once(
        self, make_project, entry, reason
    ):
        project = make_project({"first": text("data/first.txt"), "x": entry})
        project.write(FILE, "")
        project.save("x", "trunk")
        before = tree(project.data, branches=True)
        project.switch("dev")

        with pytest.raises(RefusedError, match=f"(?s)'x'.*{reason}.*ignore_types"):
            project.run(gives("dev", "first"), node(shout, "first", "x"))
        with pytest.raises(RefusedError, match=reason):
            project.catalog()["x"].save("dev")

        assert project.load("x") == "trunk"
        assert tree(project.data, branches=True) == before

    def test_a_path_changed_by_hand(self, make_project):
        project = make_project({"x": text(FILE)})
        project.switch("dev")
        dataset = project.catalog()["x"]
        dataset._filepath = project.data / "x.txt"
        with pytest.raises(RefusedError, match="path was changed"):
            dataset.save("dev")

    def test_a_dataset_changed_since_it_was_made(self, make_project):
        project = make_project()
        project.switch("dev")
        catalog = project.catalog()
        catalog["x"] = dataset = TextDataset(filepath="data/y.txt")
        dataset._filepath = project.data / "x.txt"
        with pytest.raises(RefusedError, match="cannot be created again"):
            catalog.save("x", "dev")

    def test_a_reader_that_would_miss_the_branchs_copy(self, make_project):
        entries = {"x": text(FILE), "y": custom("Wrapper", dataset=text(FILE))}
        project = make_project(entries)
        project.write(FILE, "trunk")
        project.switch("dev")
        assert project.load("y") == "trunk"
        project.save("x", "dev")
        with pytest.raises(RefusedError, match="would miss the branch's copy"):
            project.load("y")


class TestSharing:
    @pytest.mark.parametrize(
        "ignored",
        [
            '"text.TextDataset"',
            '"kedro_datasets.text.TextDataset"',
            '"tests.support.datasets.Merging"',
            "datasets.TextDataset",
        ],
    )
    def test_an_ignored_type_is_left_as_it_is(self, make_project, ignored):
        entries = {"x": custom("Merging", filepath=FILE), "y": csv("data/y.csv")}
        project = make_project(entries, hook=f"ignore_types=[{ignored}]")
        project.switch("dev")
        project.run(gives("dev", "x"))
        assert tree(project.data, branches=True) == {"x.txt": b"dev"}
        assert project.status() == {"x": "shared", "y": "missing"}

    def test_a_type_of_the_same_name_is_not_ignored(self, make_project):
        entry = {"type": "json.JSONDataset", "filepath": "data/x.json"}
        project = make_project({"x": entry}, hook='ignore_types=["pandas.JSONDataset"]')
        project.switch("dev")
        project.save("x", {})
        assert tree(project.data) == {}

    def test_one_entry_can_be_shared(self, make_project):
        shared = {"steelcap": {"shared": True}}
        project = make_project({"x": custom("Service", address=FILE, metadata=shared)})
        project.switch("dev")
        project.run(gives("dev", "x"))
        assert project.read(FILE) == "dev"

    @pytest.mark.parametrize(
        "setting", [{"shared": "false"}, {"share": True}, "shared"]
    )
    def test_a_mistyped_setting_is_an_error(self, make_project, setting):
        project = make_project({"x": text(FILE, metadata={"steelcap": setting})})
        with pytest.raises(SettingsError, match="shared: true"):
            project.save("x", "a")


def test_a_registered_family_isolates_a_class(make_project):
    project = make_project(
        {"x": custom("InFolder", directory="data/x")},
        hook='families={datasets.InFolder: Files("directory", Effect.REPLACE)}',
    )
    project.save("x", "trunk")
    project.switch("dev")
    project.save("x", "dev")
    assert (project.load("x"), project.read("data/x/value.txt")) == ("dev", "trunk")


def test_settings_may_be_an_iterator_a_path_or_none(make_project):
    hook = (
        "ignore_types=iter(['text.TextDataset']), families=None, "
        "store=__import__('pathlib').Path('data')"
    )
    project = make_project({"a": text("data/a.txt"), "b": text("data/b.txt")}, hook)
    project.switch("dev")
    for name in "ab":
        project.save(name, "shared")
        assert project.read(f"data/{name}.txt") == "shared"


@pytest.mark.parametrize(
    "arguments",
    ['ignore_types="a.B"', "ignore_types=[1]", 'layout="flat"', 'trunk=""', "branch=1"],
)
def test_bad_settings_are_named(make_project, arguments):
    with pytest.raises(SettingsError, match="Steelcap"):
        make_project(hook=arguments).catalog()
