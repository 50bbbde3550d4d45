import pytest
from kedro.io import DatasetError
from kedro.pipeline import node

from kedro_steelcap.errors import RefusedError, UnfinishedError
from tests.support.nodes import gives, same, yields
from tests.support.project import custom, opened, parts, text, tree

FOLDER = "data/p"
APPEND = {"open_args_save": {"mode": "a"}}
PLAIN = "tests.support.datasets.Plain"


def on_branch(make_project, entries):
    """The trunk has the partitions a and b."""
    project = make_project({"whole": parts(FOLDER), **entries})
    project.save("whole", {"a": "A", "b": "B"})
    project.switch("dev")
    return project


def test_a_branchs_partitions_lie_over_the_trunks_with_no_copying(make_project):
    project = on_branch(make_project, {})
    trunk = tree(project.data)
    project.run(gives({"b": "b", "sub/c": lambda: "c"}, "whole"))
    project.save("whole", {"d": "d"})

    assert opened(project.load("whole")) == {"a": "A", "b": "b", "d": "d", "sub/c": "c"}
    own = tree(project.data / "_branches/dev/p", branches=True)
    assert list(own) == ["b.txt", "d.txt", "sub/c.txt"]
    assert tree(project.data) == trunk
    assert project.status() == {"whole": "both"}

    project.write("data/p/e.txt", "E")
    assert opened(project.load("whole"))["e"] == "E"


def test_overwrite_hides_the_trunks_for_good(make_project):
    project = on_branch(make_project, {"anew": parts(FOLDER, overwrite=True)})
    trunk = tree(project.data)
    project.save("anew", {"c": "c"})
    project.save("whole", {"d": "d"})
    assert opened(project.load("whole")) == {"c": "c", "d": "d"}
    project.save("anew", {})
    assert not project.catalog().exists("whole")
    assert tree(project.data) == trunk


def test_a_failed_save_changes_nothing(make_project):
    project = on_branch(make_project, {"p": parts(FOLDER, dataset=PLAIN)})
    project.save("p", {"a": "own"})
    with pytest.raises(DatasetError, match="broke"):
        project.run(yields([{"c": "c"}, {"a": "half!"}], "p"))
    assert opened(project.load("p")) == {"a": "own", "b": "B"}
    project.save("p", {"d": "d"})
    assert opened(project.load("p")) == {"a": "own", "b": "B", "d": "d"}


@pytest.mark.parametrize(
    "options",
    [
        {"dataset": "tests.support.datasets.Log"},
        {"dataset": {"type": "text.TextDataset", "fs_args": APPEND}},
        {"fs_args": APPEND},
    ],
)
def test_an_appended_partition_starts_from_the_trunks(make_project, options):
    log = parts(FOLDER, **options)
    project = on_branch(make_project, {"log": log})
    project.save("log", {"a": "1"})
    project.save("log", {"a": "2"})
    assert opened(project.load("log")) == {"a": "A12", "b": "B"}
    assert list(tree(project.data / "_branches/dev/p", branches=True)) == ["a.txt"]


def test_versioned_partitions(make_project):
    inner = {"type": "text.TextDataset", "versioned": True}
    project = make_project({"p": parts(FOLDER, dataset=inner)})
    project.save("p", {"a": "A", "b": "B"})
    project.switch("dev")
    project.save("p", {"b": "b"})
    assert opened(project.load("p")) == {"a": "A", "b": "b"}


def test_a_subclass_loads_the_same_mix(make_project):
    entry = {**parts(FOLDER), **custom("Concatenated")}
    project = on_branch(make_project, {"joined": entry})
    project.save("joined", {"a": "a", "c": "c"})
    assert project.load("joined") == "a+B+c"


@pytest.mark.parametrize("name", ["../../../p/a", "_branches/x", "x/_lineage/y"])
def test_a_partition_cannot_leave_its_folder(make_project, name):
    project = on_branch(make_project, {})
    with pytest.raises(RefusedError, match="reserved"):
        project.save("whole", {name: "x"})


def test_partitions_that_are_not_files_are_refused(make_project):
    inner = "tests.support.datasets.Service"
    entry = parts(FOLDER, dataset=inner, filepath_arg="address")
    with pytest.raises(RefusedError, match="type of its partitions"):
        on_branch(make_project, {"p": entry}).run(gives({"a": "a"}, "p"))


def test_reserved_folders_are_never_partitions(make_project):
    project = on_branch(make_project, {})
    project.write("data/p/_branches/old/a.txt", "old")
    for branch in ("dev", "main"):
        project.switch(branch)
        assert list(project.load("whole")) == ["a", "b"]


class TestIncremental:
    READ = node(same, "new", "seen", confirms="new")

    def read_and_confirm(self, project):
        return project.run(self.READ)["seen"].load()

    @pytest.mark.parametrize("checkpoint", [None, {"filepath": "data/p/state/last"}])
    def test_a_branch_moves_only_its_own_checkpoint(self, make_project, checkpoint):
        entry = parts(FOLDER, "Incremental", checkpoint=checkpoint)
        project = on_branch(make_project, {"new": entry})
        project.switch("main")
        assert self.read_and_confirm(project) == {"a": "A", "b": "B"}
        project.save("whole", {"c": "C"})
        trunk = tree(project.data)

        project.switch("dev")
        assert self.read_and_confirm(project) == {"c": "C"}
        assert self.read_and_confirm(project) == {}
        project.save("whole", {"d": "d"})
        assert self.read_and_confirm(project) == {"d": "d"}

        assert tree(project.data) == trunk
        project.switch("main")
        assert project.load("new") == {"c": "C"}

    def test_a_forced_checkpoint_confirms_on_the_branch(self, make_project):
        entry = parts(FOLDER, "Incremental", checkpoint="a")
        project = on_branch(make_project, {"new": entry})
        trunk = tree(project.data)
        assert self.read_and_confirm(project) == {"b": "B"}
        assert tree(project.data) == trunk

    def test_confirm_covers_only_what_was_loaded(self, make_project):
        project = on_branch(make_project, {"new": parts(FOLDER, "Incremental")})
        catalog = project.catalog()
        catalog.load("new")
        project.write("data/p/c.txt", "C")
        catalog.confirm("new")
        assert project.load("new") == {"c": "C"}


class TestNestedEntries:
    ENTRIES = (
        ("a", text("data/p/a.txt")),
        ("folder", custom("Folder", filepath=FOLDER)),
    )

    @pytest.fixture
    def project(self, make_project):
        return on_branch(make_project, dict(self.ENTRIES))

    def test_the_trunks_readers_see_nothing_new(self, project):
        project.save("a", "own")
        project.switch("main")
        project.save("a", "A2")
        assert project.load("folder") == {"a.txt": "A2", "b.txt": "B"}
        assert project.read("data/_branches/dev/p/a.txt") == "own"

    def test_the_branchs_readers_see_its_file(self, project):
        project.save("a", "own")
        assert opened(project.load("whole")) == {"a": "own", "b": "B"}
        assert project.load("folder") == {"a.txt": "own", "b.txt": "B"}
        project.write("data/p/b.txt", "later")
        assert project.load("folder") == {"a.txt": "own", "b.txt": "later"}

    def test_the_inner_entry_sees_what_the_outer_wrote(self, project):
        project.save("whole", {"b": "b"})
        assert project.load("a") == "A"
        project.save("whole", {"a": "a"})
        assert project.load("a") == "a"

    def test_a_merging_save_keeps_the_inner_copy(self, project):
        project.save("a", "own")
        project.save("folder", {"c.txt": "c"})
        assert project.load("folder") == {"a.txt": "own", "b.txt": "B", "c.txt": "c"}

    def test_an_inner_save_survives_the_outers_failure(self, project):
        with pytest.raises(DatasetError, match="broke"):
            project.save("folder", {"c.txt": "half!"})
        assert project.load("a") == "A"
        project.save("a", "own")
        project.save("folder", {"d.txt": "d"})
        assert project.load("folder") == {"a.txt": "own", "b.txt": "B", "d.txt": "d"}

    def test_a_half_written_inner_file_stops_the_outer_reader(self, project):
        project.set_catalog(
            {"whole": parts(FOLDER), "a": text("data/p/a.txt", fs_args=APPEND)}
        )
        project.switch("main")
        with pytest.raises(ValueError, match="midway"):
            project.run(yields(["half", ValueError("midway")], "a"))
        with pytest.raises(UnfinishedError):
            project.load("whole")

    def test_factories_nest_too(self, make_project):
        entries = {"{n}.all": parts("data/{n}"), "{n}.a": text("data/{n}/a.txt")}
        project = make_project(entries)
        project.save("p.all", {"a": "A", "b": "B"})
        project.switch("dev")
        project.save("p.a", "own")
        assert opened(project.load("p.all")) == {"a": "own", "b": "B"}
        assert list(tree(project.data / "p", branches=True)) == ["a.txt", "b.txt"]

    @pytest.mark.parametrize("folder", [FOLDER, "elsewhere/p"])
    def test_a_copy_outlives_the_entry_around_it(self, make_project, folder):
        inner = {"a": text(f"{folder}/a.txt")}
        project = make_project(inner | {"p": parts(folder)})
        project.save("a", "trunk")
        project.switch("dev")
        project.save("p", {"a": "own"})
        project.set_catalog(inner)
        assert project.run(node(same, "a", "out"))["out"].load() == "own"

    def test_a_copy_that_a_new_outer_entry_displaces_is_not_missed(self, make_project):
        log = custom("Log", filepath="far/p/q/a.txt")
        project = make_project({"a": log})
        project.switch("dev")
        project.save("a", "own")
        project.set_catalog({"a": log, "p": parts("far/p")})
        for step in (node(same, "p", "out"), gives("more", "a")):
            with pytest.raises(RefusedError, match=r"would miss.*migrate"):
                project.run(step)
        project.cli("branch", "migrate")
        project.run(gives(" more", "a"))
        assert opened(project.load("p")) == {"q/a": "own more"}

    def test_a_folder_of_figures_does_not_freeze_the_entries_in_it(self, make_project):
        from matplotlib.figure import Figure

        plots = {"type": "matplotlib.MatplotlibDataset", "filepath": FOLDER}
        project = make_project({"plots": plots, "a": text("data/p/a.txt")})
        project.save("a", "old")
        project.switch("dev")
        project.save("plots", {"p.png": Figure((1, 1))})
        project.write("data/p/a.txt", "new")
        assert project.load("a") == "new"
