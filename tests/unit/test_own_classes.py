"""Dataset classes as users really write them."""

import os

import pytest
from kedro.pipeline import node

from kedro_steelcap.errors import RefusedError
from tests.support.nodes import gives, same
from tests.support.project import custom, text, tree

FILE = "data/x.txt"


def test_a_version_that_builds_on_the_one_before(make_project):
    project = make_project({"x": custom("Merging", filepath=FILE, versioned=True)})
    for branch, value in (("main", "1"), ("main", "2"), ("dev", "3"), ("dev", "4")):
        project.switch(branch)
        project.save("x", value)
    assert project.load("x") == "1234"
    project.switch("main")
    assert project.load("x") == "12"


def test_a_subclass_that_appends_by_its_constructor(make_project):
    project = make_project({"x": custom("AlwaysAppends", filepath=FILE)})
    project.save("x", "1")
    project.switch("dev")
    project.save("x", "2")
    assert (project.load("x"), project.read(FILE)) == ("12", "1")


@pytest.mark.parametrize(
    ("entry", "argument"),
    [
        (custom("Archiving", outdir="elsewhere"), "outdir"),
        (custom("Archiving", save_args={"also": "s3://b/x"}), "save_args.also"),
        (custom("KeepsLatest"), "latest"),
    ],
)
def test_a_second_place_is_noticed(make_project, entry, argument):
    project = make_project({"x": {**entry, "filepath": FILE}})
    project.write(FILE, "trunk")
    project.switch("dev")
    with pytest.raises(RefusedError, match=f"may also write to its `{argument}`"):
        project.run(gives("dev", "x"))


def test_other_slashes_are_not_places(make_project):
    options = {"dates": "%d/%m/%Y", "rows": "//row", "key": "/group/t", "sep": "/"}
    project = make_project({"x": custom("Archiving", filepath=FILE, save_args=options)})
    project.switch("dev")
    project.save("x", "dev")
    assert project.load("x") == "dev"


def test_one_that_writes_beside_its_path_needs_a_family(make_project):
    project = make_project({"x": custom("Beside", filepath=FILE)})
    project.save("x", "trunk")
    project.switch("dev")
    with pytest.raises(RefusedError, match="outside its path"):
        project.save("x", "dev")
    assert project.status() == {"x": "trunk"}


def test_a_connection_to_the_trunks_file_is_not_handed_out(make_project):
    project = make_project({"x": custom("Connection", filepath="data/x.db")})
    project.write("data/x.db", "")
    project.load("x").close()
    project.switch("dev")
    with pytest.raises(RefusedError, match="object that can write"):
        project.load("x")


def test_a_path_under_another_argument_does_not_miss_the_copy(make_project):
    project = make_project({"x": text(FILE), "y": custom("Several", sources=[FILE])})
    project.save("x", "trunk")
    project.switch("dev")
    assert project.load("y") == "trunk"
    project.save("x", "dev")
    with pytest.raises(RefusedError, match="would miss the branch's copy"):
        project.load("y")


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_nor_does_a_link(make_project):
    project = make_project({"x": text(FILE), "y": text("data/latest.txt")})
    project.save("x", "trunk")
    (project.data / "latest.txt").symlink_to("x.txt")
    project.switch("dev")
    project.save("x", "dev")
    with pytest.raises(RefusedError, match="would miss the branch's copy"):
        project.load("y")


def test_a_path_set_by_hand_is_refused(make_project):
    project = make_project({"x": custom("Plain", filepath=FILE)})
    project.switch("dev")
    dataset = project.catalog()["x"]
    dataset.file = project.path / FILE
    with pytest.raises(RefusedError, match="path was changed"):
        dataset.save("dev")


def test_a_registered_folder_holds_nested_entries(make_project):
    project = make_project(
        {"all": custom("Shards", directory="data/s"), "a": text("data/s/a")},
        hook='families={datasets.Shards: Files("directory", Effect.REPLACE)}',
    )
    project.save("all", {"a": "A", "b": "B"})
    project.switch("dev")
    project.save("a", "a")
    assert project.load("all") == {"a": "a", "b": "B"}
    project.switch("other")
    project.save("all", {"c": "c"})
    assert project.load("all") == {"c": "c"}
    assert tree(project.data / "s", branches=True) == {"a": b"A", "b": b"B"}


def test_the_trunk_never_reads_copies_that_lie_in_its_folder(make_project):
    project = make_project({"a": text("far/s/t/a.txt")})
    project.switch("dev")
    project.save("a", "dev")
    project.switch("main")
    project.set_catalog({"all": custom("Folder", filepath="far/s")})
    with pytest.raises(RefusedError, match="a branch's copy as its own data"):
        project.run(node(same, "all", "out"))
    project.cli("branch", "migrate")
    assert project.load("all") == {}
    project.switch("dev")
    assert project.load("all") == {"t/a.txt": "dev"}
