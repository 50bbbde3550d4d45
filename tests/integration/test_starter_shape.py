"""A project whose split stays in memory, and whose last node only logs."""

import os
import py_compile

import numpy as np
import pytest

from kedro_steelcap.debug import failures
from kedro_steelcap.errors import RefusedError
from kedro_steelcap.planning.wave_execution import Execution
from tests.integration.test_build import plan
from tests.integration.test_promote import leave, promote
from tests.support.project import csv, parts, text, tree
from tests.support.team import choose, publish

NODES = """
import logging
import numpy as np

def note(name):
    with open("../calls.log", "a") as log:
        log.write(name + " ")

def split(table, options):
    note("split")
    order = np.random.default_rng(options["seed"]).permutation(len(table))
    rows = options["rows"]
    test, train = table.iloc[order[:rows]], table.iloc[order[rows:]]
    return train[["x"]], test[["x"]], train["y"], test["y"]

def train(X_train, y_train):
    note("train")
    return {"slope": y_train.sum() / X_train["x"].sum(), "rows": list(X_train.index)}

def evaluate(regressor, X_test, y_test):
    note("evaluate")
    assert not set(regressor["rows"]) & set(X_test.index)
    error = (X_test["x"] * regressor["slope"] - y_test).abs().mean()
    logging.getLogger(__name__).info("The error is %.3f", error)

def join(name, *inputs):
    note(name)
    return "+".join(map(str, inputs))

def fail(*inputs):
    raise ValueError("no luck")
"""
PIPELINE = """
node(split, ["table", "params:options"], ["X_train", "X_test", "y_train", "y_test"],
     name="split"),
node(train, ["X_train", "y_train"], "regressor", name="train"),
node(evaluate, ["regressor", "X_test", "y_test"], None, name="evaluate"),
"""
ENTRIES = {
    "table": csv("data/table.csv"),
    "regressor": {
        "type": "pickle.PickleDataset",
        "filepath": "data/regressor.pkl",
        "versioned": True,
    },
    **{name: text(f"data/{name}.txt") for name in "abcd"},
}
CODE, PARAMETERS = "src/demo/nodes.py", "conf/base/parameters.yml"
ALL = {"split", "train", "evaluate"}
RUNNERS = ["SequentialRunner", "ThreadRunner", "ParallelRunner"]


@pytest.fixture
def start(make_project):
    def start(nodes=PIPELINE, seed=3, run=True, **entries):
        project = make_project(ENTRIES | entries)
        project.write(CODE, NODES)
        project.set_nodes(nodes)
        project.edit(
            "src/demo/pipeline_registry.py",
            "from tests.support import nodes",
            "from functools import partial\nfrom demo.nodes import *",
        )
        project.write(PARAMETERS, f"options: {{rows: 10, seed: {seed}}}")
        rows = "".join(f"{n},{n * n % 17}\n" for n in range(40))
        project.write("data/table.csv", f"x,y\n{rows}")
        project.write("data/inbox/1.txt", "1")
        project.commit()
        if run:
            project.run_registered()
        return project

    return start


def build(project, *options):
    """The log lies outside the project, so that it is no node's side file."""
    log = project.write("../calls.log", "")
    project.cli("build", *options)
    return set(log.read_text().split())


def step(name, inputs, output, more=""):
    return (
        f'node(partial(join, "{name}"), {inputs}, {output!r}, name="{name}", {more}),'
    )


def edit_evaluation(project):
    project.edit(CODE, ".abs().mean()", ".abs().max()")


def edit_split(project):
    project.edit(CODE, "permutation(len(table))", "permutation(table.shape[0])")


def test_an_idle_build_runs_nothing_on_the_trunk_or_a_new_branch(start):
    project = start()
    assert build(project) == set()
    project.switch("dev")
    assert build(project) == set()
    assert not (project.data / "_branches").exists()


@pytest.mark.parametrize("runner", RUNNERS)
def test_after_an_edit_to_the_evaluation_the_model_is_not_retrained(start, runner):
    project = start()
    edit_evaluation(project)
    nodes = {each["name"]: each for each in project.cli("plan", "--json")["nodes"]}
    assert nodes["train"]["state"] == "maybe"
    assert nodes["train"]["reasons"] == ["if `X_train` changes", "if `y_train` changes"]
    assert "add these to the catalog: X_test, y_test" in project.cli("plan")

    project.write("../calls.log", "")
    if runner == "ParallelRunner":
        project.kedro("build", "--runner", runner)
    else:
        project.cli("build", "--runner", runner)

    assert project.read("../calls.log").split() == ["split", "evaluate"]
    assert plan(project) == {}


def test_a_split_that_gives_the_same_values_sets_off_nothing(start):
    project = start()
    edit_split(project)
    assert build(project) == {"split"}
    assert build(project) == set()
    project.edit(PARAMETERS, "10", "12")
    assert build(project) == ALL
    assert build(project) == set()


def test_a_model_is_never_scored_on_another_split(start):
    project = start(seed="null")
    edit_evaluation(project)
    assert build(project) == ALL
    project.run_registered(node_names=["split", "train"])
    assert build(project) == ALL
    assert build(project) == set()


def test_a_value_that_is_not_copied_ties_its_nodes(start):
    project = start(X_train={"type": "MemoryDataset", "copy_mode": "assign"})
    edit_evaluation(project)
    assert build(project) == ALL


@pytest.mark.parametrize("before", ["def split", '    note("split")'])
def test_bytecode_that_outlived_an_edit_is_refused(start, before):
    project = start(run=False)
    module = project.write("src/demo/rates.py", "RATE = 0.1\n")
    indent = before.removesuffix(before.lstrip())
    project.edit(CODE, before, f"{indent}from demo.rates import RATE\n{before}")
    project.edit(CODE, 'note("split")', 'note("split"); float(RATE)')
    cache, then = py_compile.compile(str(module)), module.stat()
    os.utime(module, ns=(then.st_atime_ns, then.st_mtime_ns))
    assert build(project) == ALL

    module.write_text("RATE = 0.2\n")
    os.utime(module, ns=(then.st_atime_ns, then.st_mtime_ns))
    for command in ("plan", "build"):
        assert f"Delete {cache}" in project.cli(command, fails=True)
    with pytest.raises(RefusedError, match=r"older version of .*rates\.py"):
        project.run_registered()

    os.unlink(cache)
    assert "split" in build(project)


def test_a_node_is_not_spared_by_the_edit_that_unties_it(start):
    project = start(run=False)
    project.edit(CODE, "def note", "RNG = np.random.default_rng(1)\ndef note")
    for name in ("split", "train"):
        project.edit(CODE, f'note("{name}")', f'note("{name}"); RNG.random()')
    project.run_registered()
    project.edit(CODE, 'note("split"); RNG.random()', 'note("split")')
    assert "train" in build(project)


def test_a_node_that_draws_unseen_from_what_the_split_seeded_is_not_spared(start):
    np.random.seed()
    project = start(run=False)
    project.edit(CODE, 'note("split")', 'note("split"); np.random.seed(1)')
    project.edit(
        CODE, 'note("train")', 'note("train"); getattr(y_train, "sam" + END)()'
    )
    project.edit(CODE, "def note", 'END = "ple"\ndef note')
    project.run_registered()
    project.edit(CODE, "seed(1)", "seed(2)")
    assert "train" in build(project)


def test_a_value_that_is_large_beside_its_node_has_no_fingerprint(start):
    project = start(run=False)
    project.edit(CODE, 'train["y"], test', "np.zeros(30_000_000), test")
    project.edit(CODE, "y_train.sum()", "1")
    project.run_registered()
    edit_evaluation(project)
    assert plan(project)["train"][0].startswith("it runs together with `split`")


def test_a_node_that_changes_a_polars_table_is_not_spared(start):
    pytest.importorskip("polars")
    nodes = 'node(make, None, "t", name="make"), node(change, "t", "a", name="change"),'
    project = start(nodes + step("read", '"t"', "b"), run=False)
    more = """
import polars as pl
def make():
    return pl.DataFrame({"n": [1]})
def change(table):
    note("change")
    table[0, "n"] += 1
    return str(table[0, "n"])
"""
    project.write(CODE, NODES + more)
    project.run_registered()
    project.edit(CODE, '"n": [1]', '"n": [2]')
    assert build(project) == {"change", "read"}
    assert project.load("a") == "3"


@pytest.mark.parametrize("layout", ["folder", "suffix"])
def test_a_merged_model_is_promoted_and_leaves_nothing_to_build(start, layout):
    project = start()
    project.set_hook(f"layout={layout!r}")
    project.commit()
    build(project)
    project.switch("dev")
    project.edit(PARAMETERS, "10", "12")
    assert build(project) == ALL
    edit_evaluation(project)
    assert build(project) == {"split", "evaluate"}
    compared = project.cli("branch", "diff", "--json")["datasets"]
    assert [each["name"] for each in compared] == ["regressor"]
    project.cli("branch", "migrate", "--yes")
    assert plan(project) == {}
    leave(project)

    promoted = {"regressor", "train (record)", "evaluate (record)"}
    assert promote(project, "--cautious") == (promoted, {})
    assert promote(project)[0] == set()
    project.cli("branch", "clean", "-b", "dev", "--only-built")

    assert build(project) == set()
    assert len(project.load("regressor")["rows"]) == 28
    assert project.cli("branch", "list", "--json")["branches"] == []


def test_a_branch_leaves_the_trunks_record_and_an_unmerged_one_stays_there(start):
    project = start()
    project.switch("dev")
    edit_evaluation(project)
    build(project)
    assert len(project.cli("branch", "list", "--json")["branches"]) == 1
    leave(project, merge=False)
    assert promote(project)[0] == set()
    assert build(project) == set()


def test_a_model_is_promoted_though_its_evaluation_always_runs(start):
    project = start(
        PIPELINE.replace('name="evaluate"', 'name="evaluate", tags="always"')
    )
    project.switch("dev")
    project.edit(PARAMETERS, "10", "12")
    build(project)
    leave(project)
    assert "regressor" in promote(project)[0]
    assert build(project, "--cautious") == set()
    assert build(project) == {"split", "evaluate"}


def test_a_failed_run_leaves_no_fresh_record(start):
    project = start()
    project.edit(CODE, "    assert not", "    assert False\n    assert not")
    with pytest.raises(AssertionError):
        project.run_registered()
    project.edit(CODE, "    assert False\n", "")
    assert plan(project)["evaluate"] == ["its last run failed"]


def test_a_store_that_cannot_be_written_fails_no_run(start):
    project = start(run=False)
    project.write("data/_lineage/_nodes", "a file where the folder belongs")
    project.run_registered()
    assert build(project) == {"split", "evaluate"}


def test_only_published_code_records_a_node_on_a_shared_trunk(make_team):
    team = make_team()
    team.ann.set_nodes('node(lambda *_: None, ["raw", "params:word"], None)')
    publish(team.ann, "one")
    team.ann.run_registered()
    bob, before = team.join("Bob"), tree(team.store)
    assert plan(bob) == {}

    choose(bob, "mine")
    bob.run_registered()

    assert tree(team.store) == before
    publish(team.ann, "two")
    bob.git("fetch")
    assert bob.cli("plan", "--json")["behind"] == 1


def test_a_cautious_build_runs_a_node_that_only_logged_unless_it_was_edited(start):
    project = start()
    project.edit(PARAMETERS, "10", "12")
    assert build(project, "--cautious") == ALL
    project.edit(PARAMETERS, "12", "14")
    edit_evaluation(project)
    assert build(project, "--cautious") == {"split", "train"}
    assert build(project, "--cautious") == set()
    assert set(plan(project, "--cautious")) == {"evaluate"}


def test_a_node_that_runs_a_program_stays_in_doubt_and_is_not_repeated(start):
    project = start(run=False)
    call = '    subprocess.run(["git", "--version"])\n    error ='
    project.write(CODE, "import subprocess" + NODES.replace("    error =", call))
    project.run_registered()
    assert build(project) == {"split", "evaluate"}
    project.edit(PARAMETERS, "10", "12")
    assert build(project, "--cautious") == set()


def test_an_incremental_dataset_with_nothing_new_is_fresh(start):
    nodes = step("collect", '"inbox"', "a", 'confirms="inbox"')
    project = start(nodes, inbox=parts("data/inbox", "Incremental"))
    assert build(project) == set()
    project.write("data/inbox/2.txt", "2")
    assert plan(project) == {"collect": ["`inbox` has new partitions"]}
    assert build(project) == {"collect"}
    (project.data / "inbox/1.txt").unlink()
    assert build(project) == set()
    assert project.load("a") == "{'2': '2'}"
    assert "replaced" not in project.cli("lineage", "a")


def test_a_partition_that_comes_during_a_build_is_not_confirmed_unread(
    start, monkeypatch
):
    nodes = step("collect", '"inbox"', "a") + step(
        "end", '"a"', "x", 'confirms="inbox"'
    )
    project = start(nodes, inbox=parts("data/inbox", "Incremental"))
    run = Execution.run

    def arrive_and_run(*arguments):
        project.write("data/inbox/2.txt", "2")
        run(*arguments)

    monkeypatch.setattr(Execution, "run", arrive_and_run)
    assert build(project) == {"end"}
    assert build(project) == {"collect", "end"}
    assert project.load("a") == "{'2': '2'}"


def test_a_plan_names_missing_inputs_and_the_commits_that_it_lacks(start):
    project = start(PIPELINE + step("more", '"params:absent"', "a"), run=False)
    project.git("branch", "dev")
    project.commit()
    assert project.cli("plan", "--json")["behind"] == 0
    project.git("switch", "dev")
    (project.data / "table.csv").unlink()

    found, shown = project.cli("plan", "--json"), project.cli("plan")

    assert (found["missing"], found["behind"]) == (["table", "params:absent"], 1)
    assert "1 commit behind 'main'" in shown
    assert "would fail" in shown
    assert "data/table.csv" in shown


@pytest.mark.parametrize("runner", RUNNERS)
def test_keep_going_runs_all_that_does_not_depend_on_a_failure(start, runner):
    nodes = (
        'node(fail, "table", "a", name="bad"), node(fail, "X_test", "b", name="worse"),'
        + step("after", '"a"', "c")
    )
    project = start(PIPELINE + nodes, run=False)
    arguments = ("build", "--keep-going", "--runner", runner)

    if runner == "ParallelRunner":
        output = project.kedro(*arguments, code=1)
    else:
        output = project.cli(*arguments, fails=True)

    assert set(project.read("../calls.log").split()) == ALL
    assert "  bad  ValueError: no luck\n  worse  ValueError: no luck\n" in output
    assert "Not run, as they depend on those: after" in output
    assert failures.latest(project.path, "bad").node == "bad"
