"""What an unattended job builds and promotes, and what it leaves."""

import json

import pytest

from tests.integration.test_build import build
from tests.integration.test_promote import leave, promote
from tests.support.project import custom, parts, text, tree

pytestmark = pytest.mark.slow

NODES = """
import pandas as pd

def note(name):
    with open("../calls.log", "a") as log:
        log.write(name + " ")

def first(*inputs):
    note("first")
    return {result}

def second(*inputs):
    note("second")
    return "second 1"

def aside(raw):
    note("aside")
    return "aside 1"
"""
SHARED = {"metadata": {"steelcap": {"shared": True}}}
FRAME = 'pd.DataFrame({"a": ["first 1"]})'
APPENDING = text("data/mid.txt", fs_args={"open_args_save": {"mode": "a"}})
INNER = {"type": "text.TextDataset", "fs_args": APPENDING["fs_args"]}
CHAIN = (
    'node(first, "raw", "mid", name="first"), node(second, "mid", "end", name="second")'
)
WAITS = "`mid` has to be built first"


def table(mode):
    return {
        "type": "pandas.SQLTableDataset",
        "table_name": "mid",
        "credentials": "db",
        "save_args": {"if_exists": mode, "index": False},
    }


@pytest.fixture
def start(make_project, tmp_path):
    """A project after its first run."""

    def start(nodes=CHAIN, result='"first 1"', params=None, **entries):
        names = ("raw", "mid", "end", "side")
        project = make_project(
            {name: text(f"data/{name}.txt") for name in names} | entries,
            credentials={"db": {"con": f"sqlite:///{tmp_path}/db.sqlite"}},
        )
        project.write("src/demo/nodes.py", NODES.format(result=result))
        project.set_nodes(f'{nodes}, node(aside, "raw", "side", name="aside")')
        registry = "src/demo/pipeline_registry.py"
        project.edit(registry, "tests.support import nodes", "demo.nodes import *")
        project.write("conf/base/parameters.yml", "day: default")
        project.write("data/raw.txt", "raw")
        project.write("data/inbox/1.txt", "1")
        project.commit()
        project.cli("build", *([f"--params={params}"] if params else []))
        return project

    return start


def change(project, *nodes):
    for node in nodes:
        project.edit("src/demo/nodes.py", f"{node} 1", f"{node} 2")


def job(project):
    """The nodes that ran, and the first reason for each that is left."""
    ran = build(project, "--cautious")
    nodes = project.cli("plan", "--cautious", "--json")["nodes"]
    assert {node["state"] for node in nodes} <= {"left", "fresh"}
    return ran, {n["name"]: n["reasons"][0] for n in nodes if n["state"] == "left"}


def test_what_is_known_to_be_stale_and_replaces_is_built(start):
    project = start(mid=text("data/mid", versioned=True))
    change(project, "first")
    (project.data / "side.txt").unlink()

    assert job(project) == ({"first", "second", "aside"}, {})


@pytest.mark.parametrize(
    ("entry", "result", "reason"),
    [
        (APPENDING, '"first 1"', "a save appends to `mid`"),
        (table("append"), FRAME, "a save appends to `mid`"),
        (
            parts("data/mid", dataset=INNER),
            '{"a": "first 1"}',
            "a save appends to `mid`",
        ),
        (custom("Log", filepath="data/m"), '"first 1"', "a save may add to `mid`"),
    ],
    ids=["file", "table", "partitions", "own class"],
)
def test_a_save_that_adds_is_left_with_all_that_follows(start, entry, result, reason):
    project = start(mid=entry, result=result)
    change(project, "first", "second", "aside")

    assert job(project) == ({"aside"}, {"first": reason, "second": WAITS})


@pytest.mark.parametrize(
    ("entry", "result"),
    [
        (table("append") | SHARED, FRAME),
        (text("data/mid.txt") | SHARED, '"first 1"'),
    ],
    ids=["table", "file"],
)
def test_a_node_that_is_only_in_doubt_holds_up_nothing(start, entry, result):
    project = start(mid=entry, result=result)
    assert job(project)[0] == set()

    change(project, "second")
    ran, left = job(project)

    assert ran == {"second"}
    assert "first" in left


def test_a_node_that_replaces_partitions_by_name_is_built(start):
    project = start(mid=parts("data/mid"), result='{inputs[0]: "first 1"}')
    project.write("data/raw.txt", "new")

    assert job(project) == ({"first", "second", "aside"}, {})
    assert list(project.load("mid")) == ["new", "raw"]


def test_a_changed_node_replaces_its_table_and_sets_off_the_next(start):
    project = start(mid=table("replace"), result=FRAME)
    change(project, "first")

    assert job(project)[0] == {"first", "second"}
    assert list(project.load("mid").a) == ["first 2"]
    assert job(project)[0] == set()


@pytest.mark.parametrize("confirms", [None, "inbox"])
def test_an_incremental_reader_is_left_even_if_its_code_changed(start, confirms):
    nodes = (
        'node(first, "inbox", "mid", name="first"), '
        f'node(second, "mid", "end", name="second", confirms={confirms!r})'
    )
    project = start(nodes, inbox=parts("data/inbox", "Incremental"))
    before = tree(project.data)
    assert job(project)[0] == set()

    change(project, "first")

    reason = "`inbox` gives only what is new since its checkpoint"
    assert job(project) == (set(), {"first": reason, "second": WAITS})
    assert tree(project.data) == before


def test_an_upsert_through_a_second_entry_is_left(start):
    project = start(before=text("data/mid.txt"))
    project.edit("src/demo/pipeline_registry.py", 'first, "raw"', 'first, "before"')

    ran, left = job(project)

    assert ran == set()
    assert left["first"] == "the node reads its own earlier output, through `before`"


def test_a_table_that_is_made_from_a_query_of_itself_is_left(start):
    query = {"type": "pandas.SQLQueryDataset", "sql": "SELECT * FROM Mid"}
    project = start(
        mid=table("replace"), result=FRAME, before=query | {"credentials": "db"}
    )
    project.edit("src/demo/pipeline_registry.py", 'first, "raw"', 'first, "before"')

    ran, left = job(project)

    assert ran == set()
    assert left["first"] == "the node reads its own earlier output, through `before`"


DATED = CHAIN.replace('"raw"', '["raw", "params:day"]')


def test_a_restore_stands_until_the_next_commit(start):
    project = start()
    change(project, "first")
    project.commit()
    build(project)
    project.cli("restore")
    reason = "`mid` was restored, and the code has not changed since"
    assert job(project) == (set(), {"first": reason, "second": WAITS})
    assert project.load("mid") == "first 1"

    project.edit("src/demo/nodes.py", "first 2", "first 3")
    project.commit()
    assert job(project) == ({"first", "second"}, {})

    # Where it fits the code, it holds back no new data.
    project.cli("restore")
    project.cli("restore")
    project.write("data/raw.txt", "new")
    assert job(project) == ({"first", "aside"}, {})


def test_a_result_of_runtime_parameters_is_neither_built_nor_promoted_over(start):
    project = start(DATED, "inputs[1]", params="day=monday")
    project.switch("dev")
    assert build(project) == {"first", "second"}
    leave(project)

    reason = "`mid` was made with --params day"
    promoted, left = promote(project, "--cautious")
    assert (promoted, left["mid"]) == (
        set(),
        f"--cautious keeps the trunk's data, as {reason}",
    )
    assert job(project) == (set(), {"first": reason, "second": WAITS})
    assert project.load("mid") == "monday"
    assert build(project) == {"first", "second"}


@pytest.mark.parametrize(
    ("params", "ran"),
    [(None, {"first", "second"}), ("day=monday", set()), ("file=inbox/1", set())],
)
def test_a_record_of_0_2_0_yields_only_to_a_change_of_code(start, params, ran):
    raw = text("data/${runtime_params:file,raw}.txt")
    project = start(DATED, params=params, raw=raw)
    for file in project.data.glob("_lineage/*.json"):
        fields = json.loads(file.read_text())
        del fields["overrides"]
        file.write_text(json.dumps(fields))
    change(project, "first")

    assert job(project)[0] == ran


def test_a_result_that_was_saved_by_hand_is_left(start):
    project = start()
    project.save("mid", "corrected")

    assert job(project) == (
        set(),
        {"first": "`mid` was saved by hand", "second": WAITS},
    )
