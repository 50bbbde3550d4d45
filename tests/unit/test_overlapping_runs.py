"""A run reads what it wrote, or fails."""

import pytest
from kedro.pipeline import node

from kedro_steelcap.errors import UnfinishedError
from tests.support.nodes import gives, join, same
from tests.support.project import opened, parts, text

MIXED = "Something else has saved or cleaned 'x'"


def meanwhile(action, after="go", output="then"):
    """A node that acts once its input is there."""

    def act(_):
        action()
        return "done"

    return node(act, after, output, name="meanwhile")


def writing_then_reading(value, action, read=lambda x, _: x):
    return (
        gives((value, "go"), ["x", "go"]),
        meanwhile(action),
        node(read, ["x", "then"], "out"),
    )


@pytest.fixture(params=["main", "dev"])
def make(make_project, request):
    def make(entry):
        project = make_project({"x": entry, "out": text("data/out.txt")})
        project.switch(request.param)
        return project

    return make


def test_another_runs_intermediate_is_not_read(make):
    project = make(text("data/x.txt"))
    other = project.catalog()
    with pytest.raises(UnfinishedError, match=MIXED):
        project.run(*writing_then_reading("mine", lambda: other.save("x", "theirs")))
    assert not project.catalog().exists("out")


def test_the_same_bytes_from_another_run_do_no_harm(make):
    project = make(text("data/x.txt"))
    other = project.catalog()
    project.run(*writing_then_reading("same", lambda: other.save("x", "same")))
    assert project.load("out") == "same"


def test_a_run_reads_its_own_version(make):
    project = make(text("data/x.txt", versioned=True))
    project.run(*writing_then_reading("mine", lambda: project.save("x", "later")))
    assert (project.load("out"), project.load("x")) == ("mine", "later")


def test_kedro_still_warns_of_a_version_that_a_load_would_not_give(make):
    project = make(text("data/x.txt", versioned=True))

    def overtaken():
        project.save("x", "later")
        return "mine"

    with pytest.warns(UserWarning, match="did not match load version"):
        project.run(node(overtaken, None, "x"))


@pytest.mark.parametrize("written", ["in this run", "before it"])
def test_a_clean_does_not_switch_a_run_to_the_trunks_data(make_project, written):
    project = make_project({"x": text("data/x.txt"), "out": text("data/out.txt")})
    project.save("x", "trunk")
    project.switch("dev")
    project.save("x", "dev")
    steps = writing_then_reading("dev", lambda: project.cli("branch", "clean"))
    first = steps[0] if written == "in this run" else gives("go", "go")
    with pytest.raises(UnfinishedError, match=MIXED):
        project.run(first, *steps[1:])


@pytest.mark.parametrize("versioned", [False, True])
def test_an_input_is_the_same_for_all_of_a_run(make_project, versioned):
    project = make_project({"x": text("data/x.txt", versioned=versioned)})
    project.save("x", "old")
    steps = (
        node(same, "x", "go"),
        meanwhile(lambda: project.save("x", "new")),
        node(join, ["x", "go", "then"], "out"),
    )
    if versioned:
        assert project.run(*steps)["out"].load() == "old+old+done"
    else:
        with pytest.raises(UnfinishedError, match=MIXED):
            project.run(*steps)


def test_lazy_partitions_are_never_a_mix_of_old_and_new(make_project):
    project = make_project({"x": parts("data/x", overwrite=True)})
    project.save("x", {"a": "old", "b": "old"})
    trunk = project.catalog()
    partitions = project.load("x")
    assert partitions["a"]() == "old"
    trunk.save("x", {"a": "new", "b": "new"})
    with pytest.raises(UnfinishedError, match="a mix of old and new"):
        partitions["b"]()


def test_nothing_is_published_from_a_lazy_input_that_changed(make_project):
    entry = {
        "type": "pandas.CSVDataset",
        "filepath": "data/x.csv",
        "load_args": {"chunksize": 1},
    }
    project = make_project(
        {"x": entry, "raw": text("data/x.csv"), "out": text("data/out.txt")}
    )
    project.save("raw", "n\n1\n")
    other = project.catalog()

    def count(chunks):
        other.save("raw", "n\n1\n2\n")
        with chunks:
            return str(len(list(chunks)))

    with pytest.raises(UnfinishedError, match=MIXED):
        project.run(node(count, "x", "out"))
    assert not (project.data / "out.txt").exists()


@pytest.mark.parametrize(("theirs", "works"), [("b", True), ("a", False)])
def test_another_run_may_add_partitions_but_not_replace_this_ones(make, theirs, works):
    project = make(parts("data/x"))
    other = project.catalog()
    steps = writing_then_reading(
        {"a": "mine"},
        lambda: other.save("x", {theirs: "theirs"}),
        lambda x, _: x["a"](),
    )
    if works:
        project.run(*steps)
        assert opened(project.load("x")) == {"a": "mine", "b": "theirs"}
    else:
        with pytest.raises(UnfinishedError, match=MIXED):
            project.run(*steps)
