"""A node that failed on a branch holds back the results that it was given."""

import json

import pytest

from tests.integration.test_promote import leave, promote
from tests.support.project import text
from tests.support.released import Released

pytestmark = pytest.mark.slow
NODES = "src/demo/nodes.py"
CODE = """
def make():
    return "good"

def copy(value):
    return value

def check(value):
    assert value != "bad"
    return value
"""
REGISTRY = """
from kedro.pipeline import Pipeline, node
from demo.nodes import *

def register_pipelines():
    rest = [
        node(make, None, "x", name="make"),
        node(copy, "x", "y", name="after"),
        node(lambda: make() + "!", None, "aside", name="aside"),
    ]
    checks = [{checks}]
    return dict(__default__=Pipeline({default}), checks=Pipeline(checks))
"""
NO_OUTPUT = 'node(lambda x: check(x) and None, "x", None, name="check")'
STORED = 'node(check, "x", "z", name="check")'
GIVES_MEMORY = 'node(check, "x", "m", name="check"), node(copy, "m", "z", name="pass")'
TAKES_MEMORY = 'node(copy, "x", "m", name="pass"), node(check, "m", "z", name="check")'


def register(project, checks, default="rest + checks"):
    source = REGISTRY.format(checks=checks, default=default)
    project.write("src/demo/pipeline_registry.py", source)


def commit_nodes(project, *shape):
    project.write(NODES, CODE)
    register(project, *shape)
    project.commit()


@pytest.fixture
def failing(make_project):
    """The branch has made bad data, and its check has failed."""

    def failing(checks, default="rest + checks"):
        names = ("x", "y", "z", "aside")
        project = make_project({name: text(f"data/{name}.txt") for name in names})
        commit_nodes(project, checks, default)
        project.cli("build")
        project.switch("dev")
        project.edit(NODES, '"good"', '"bad"')
        project.cli("build", "--nodes=make,after,aside")
        project.cli("build", "--pipeline=checks", "--keep-going", fails=True)
        return project

    return failing


@pytest.mark.parametrize(
    "shape",
    [[NO_OUTPUT], [STORED], [GIVES_MEMORY], [TAKES_MEMORY], [STORED, "rest"]],
    ids=["no output", "stored", "gives memory", "takes memory", "another pipeline"],
)
def test_neither_a_promotion_nor_a_cautious_build_takes_the_data(failing, shape):
    project = failing(*shape)
    leave(project)
    promoted, left = promote(project)
    assert promoted == {"aside"}
    assert all("last run of `check` on the branch failed" in left[n] for n in "xy")
    project.cli("branch", "clean", "-b", "dev")
    project.cli("build", "--cautious")
    assert (project.load("x"), project.load("y")) == ("good", "good")
    assert "`check` failed" in project.cli("plan", "--cautious")

    project.edit(NODES, 'return "bad"', 'return "mended"')
    project.cli("build")
    project.edit(NODES, "mended", "later")
    project.cli("build", "--cautious")
    assert project.load("y") == "later"


@pytest.mark.parametrize("checks", [NO_OUTPUT, STORED, GIVES_MEMORY])
def test_a_later_run_that_passes_lets_the_data_go(failing, checks):
    project = failing(checks)
    project.edit(NODES, '!= "bad"', '!= "worse"')
    project.cli("build")
    leave(project)
    assert {"x", "y"} <= promote(project)[0]


def test_an_edited_check_must_run_again_and_a_deleted_one_need_not(failing):
    project = failing(STORED)
    project.edit(NODES, '!= "bad"', '!= "worse"')
    leave(project)
    assert promote(project)[0] == {"aside"}
    register(project, "")
    project.commit()
    assert promote(project)[0] == {"x", "y"}


def test_a_broken_edit_that_was_undone_holds_nothing_back(failing):
    project = failing(STORED)
    project.edit(NODES, 'return "bad"', 'return "mended"')
    project.cli("build")
    project.edit(NODES, "value !=", "value ==")
    project.cli("build", "--keep-going", fails=True)
    project.edit(NODES, "value ==", "value !=")
    project.cli("build")
    leave(project)
    assert {"x", "y", "z"} <= promote(project)[0]


def test_an_undone_edit_of_a_node_that_gives_memory_holds_nothing_back(make_project):
    names = ("x", "y", "z", "aside")
    project = make_project({name: text(f"data/{name}.txt") for name in names})
    commit_nodes(project, GIVES_MEMORY)
    project.switch("dev")
    project.cli("build")
    project.edit(NODES, '!= "bad"', '== "bad"')
    project.cli("build", "--keep-going", fails=True)
    project.edit(NODES, '== "bad"', '!= "bad"')
    leave(project)
    assert promote(project) == (set(names), {})


def test_a_hold_works_from_a_second_clone(make_project, tmp_path):
    lake = (tmp_path / "lake").as_posix()
    project = make_project(
        {name: text(f"{lake}/{name}.txt") for name in "xyz"}, f"store={lake!r}"
    )
    commit_nodes(project, STORED)
    project.cli("build")
    project.switch("dev")
    project.edit(NODES, '"good"', '"bad"')
    project.cli("build", "--keep-going", fails=True)
    leave(project)
    other = project.clone(project.path, tmp_path / "other")
    other.activate()
    assert "last run of `check`" in promote(other)[1]["x"]
    project.activate()
    project.cli("build", "--cautious")
    assert project.load("x") == "good"


@pytest.mark.parametrize(
    ("shape", "value", "taken"),
    [
        ([STORED], "bad", {"aside"}),
        ([STORED, "rest"], "bad", {"aside"}),
        ([GIVES_MEMORY], "bad", {"aside"}),
        ([NO_OUTPUT], "bad", {"aside"}),
        ([GIVES_MEMORY], "fine", {"aside", "x", "y", "z"}),
    ],
)
def test_a_clone_with_its_own_store_takes_only_what_has_passed(
    make_project, tmp_path, shape, value, taken
):
    lake = (tmp_path / "lake").as_posix()
    project = make_project({n: text(f"{lake}/{n}.txt") for n in [*"xyz", "aside"]})
    commit_nodes(project, *shape)
    project.cli("build")
    project.switch("dev")
    project.edit(NODES, '"good"', f'"{value}"')
    project.cli("build", "--nodes=make,after,aside")
    project.cli("build", "--pipeline=checks", "--keep-going", fails=value == "bad")
    leave(project)
    other = project.clone(project.path, tmp_path / "other")
    other.activate()
    promoted, left = promote(other)
    assert promoted == taken
    assert all("not known to have passed" in left[n] for n in {"x", "y"} - taken)


def test_the_last_release_takes_no_failure_for_a_pass(failing, tmp_path):
    project = failing(STORED)
    released = Released(tmp_path / "released", "0.3.0")
    plan = "cli('plan', '--json')"
    on_branch = released.run(project, plan)
    leave(project)
    promote(project)
    on_trunk = released.run(project, plan)
    for said in on_branch, on_trunk:
        states = {node["name"]: node["state"] for node in json.loads(said)["nodes"]}
        assert states["check"] != "fresh"
    assert states["make"] == "stale"
