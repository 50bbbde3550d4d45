"""What `kedro branch clean` and `migrate` do with a branch's earlier results."""

import json

import pytest

from kedro_steelcap.results.lookup import results_of
from tests.support.dying import killed_at_each_step, needs_fork
from tests.support.nodes import gives
from tests.support.project import parts, text, tree

pytestmark = pytest.mark.slow

CATALOG = {
    "a": text("data/a.txt"),
    "model": text("data/model.txt", versioned=True),
    "p": parts("data/p"),
}


def stored(project, name, branch):
    """The text of each result that one side has, newest first; None if it has gone."""
    results = results_of(project.catalog().overlay(name).entry, branch)
    return [
        each.files
        and "+".join(each.files[p][0].read(99).decode() for p in sorted(each.files))
        for each in results
    ]


def make(project, name, *values):
    for value in values:
        project.run(gives(value, name))


@pytest.fixture
def project(make_project):
    project = make_project(CATALOG)
    project.switch("fix")
    return project


@pytest.mark.parametrize("only_history", [False, True])
def test_nothing_of_a_branch_is_left(project, only_history):
    make(project, "a", "1", "2")
    make(project, "model", "1", "2")
    make(project, "p", {"x/y": "1"}, {"x/y": "2"})
    if only_history:
        home = project.data / "_branches/fix"
        for file in [*home.rglob("*.txt"), *home.rglob("*.json")]:
            if file.is_file() and "_history" not in file.parts:
                file.unlink()
    assert "fix" in project.cli("branch", "list")
    assert "2 earlier results." in project.cli("branch", "clean")
    assert tree(project.data, branches=True) == {}


def test_another_projects_history_stays(project, make_project):
    entries = {"b": text(project.data / "b.txt")}
    other = make_project(entries, folder="other", name="other")
    other.write("conf/base/globals.yml", f"data_root: {project.data.as_posix()}")
    other.switch("fix")
    make(other, "b", "1", "2")
    before = tree(project.data, branches=True)
    make(project, "a", "1", "2")
    project.cli("branch", "clean")
    assert tree(project.data, branches=True) == before


def test_on_the_current_branch_an_only_copy_stays_in_its_history(project):
    project.save("p", {"x": "hand", "y": "same"})
    project.set_catalog(CATALOG | {"p": parts("data/p", overwrite=True)})
    make(project, "p", {"x": "1", "y": "same"}, {"x": "2", "y": "same"})
    assert "no node produced it" in project.cli("branch", "clean", "--only-built")
    assert stored(project, "p", "fix") == ["hand+same"]


@needs_fork
def test_an_automatic_clean_sets_aside_what_no_node_made_even_if_killed(project):
    project.save("a", "hand")
    make(project, "a", "1", "2")
    project.switch("main")
    entry = project.catalog().overlay("a").entry

    def by_hand():
        found = (file.read_text() for file in project.data.rglob("*-f-*.txt"))
        return "hand" in found

    command = ("branch", "clean", "-b", "fix", "--only-built")
    for _ in killed_at_each_step(lambda: project.cli(*command), stride=2):
        assert by_hand()
    assert results_of(entry, "fix") == []
    names = [b["name"] for b in project.cli("branch", "list", "--json")["branches"]]
    assert all(name.startswith("fix~") for name in names)
    assert ["hand"] in [stored(project, "a", name) for name in names]


def test_a_history_moves_with_its_copy(make_project, tmp_path):
    root = tmp_path / "store"
    project = make_project({"p": parts(root / "x/y/p")})
    project.switch("fix")
    make(project, "p", {"x": "1", "y": "same"}, {"x": "2"})
    project.write("conf/base/globals.yml", f"data_root: {root.as_posix()}")
    project.set_hook("store='data'")
    project.cli("branch", "migrate")
    assert stored(project, "p", "fix") == ["2+same", "1+same"]
    assert tree(root / "x", branches=True) == {}


def aside(project):
    names = [b["name"] for b in project.cli("branch", "list", "--json")["branches"]]
    return next(name for name in names if "~" in name)


def test_an_only_copy_is_set_aside_though_the_present_one_stays(project):
    project.save("a", "hand")
    make(project, "a", "theirs")
    record = "data/_branches/fix/_lineage/a.txt.json"
    theirs = json.loads(project.read(record)) | {"project": "other"}
    project.write(record, json.dumps(theirs))
    make(project, "model", "1")
    project.switch("main")
    project.cli("branch", "clean", "-b", "fix", "--only-built")
    assert stored(project, "a", aside(project)) == ["hand"]
    assert project.read("data/_branches/fix/a.txt") == "theirs"


@pytest.mark.parametrize("layout", ["folder", "suffix"])
@pytest.mark.parametrize("here", ["main", "fix"])
def test_an_only_copy_outlives_the_built_folder_around_it(make_project, layout, here):
    project = make_project(CATALOG | {"in": text("data/p/in.txt")}, f"{layout=}")
    project.switch("fix")
    make(project, "p", {"x": "1"})
    project.save("in", "hand")
    project.switch(here)
    project.cli("branch", "clean", "-b", "fix", "--only-built")
    assert stored(project, "in", "fix" if here == "fix" else aside(project)) == ["hand"]


def test_an_earlier_result_with_a_damaged_record_stays_where_it_is(project):
    project.save("p", {"x": "hand"})
    make(project, "p", {"x": "1"})
    history = project.data / "_branches/fix/_lineage/_history"
    next(history.rglob("*-r-*")).write_text("{")
    project.switch("main")
    assert "damaged" in project.cli("branch", "clean", "-b", "fix", "--only-built")
    assert b"hand" in tree(history, branches=True).values()
