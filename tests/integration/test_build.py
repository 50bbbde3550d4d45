import os
import shutil

import pytest
from kedro.io import DatasetError

from kedro_steelcap.store import content
from tests.support.project import custom, parts, text, tree

NODES = """
import random
from pathlib import Path

def note(name):
    with open("../calls.log", "a") as log:
        log.write(name + " ")

def _strip(value):
    return value.strip()

class Model:
    def __init__(self, seed):
        self.seed = seed

    def describe(self):
        return "model"

def clean(raw):
    note("clean")
    return _strip(raw)

def split(table, options):
    note("split")
    seed = str(random.random())
    return seed, seed

def train(seed):
    note("train")
    return Model(seed)

def score(model, seed):
    note("score")
    if Path("broken").exists():
        raise ValueError("broken")
    return str(model.seed == seed)

def report(model):
    note("report")
    return model.describe()

def other(raw):
    note("other")
    return raw
"""
REGISTRY = """
from kedro.pipeline import Pipeline, node
from demo.nodes import *

def register_pipelines():
    main = Pipeline([
        node(clean, "raw", "table", name="clean"),
        node(split, ["table", "params:options"], ["X_train", "X_test"], name="split"),
        node(train, "X_train", "model", name="train"),
        node(score, ["model", "X_test"], "score", name="score"),
        node(report, "model", "report", name="report"),
    ])
    side = Pipeline([node(other, "more", "copy", name="other")])
    return {"__default__": main + side, "side": side}
"""
ENTRIES = {
    **{name: text(f"data/{name}.txt") for name in ("raw", "more", "table", "score")},
    **{name: text(f"data/out/{name}.txt") for name in ("report", "copy")},
    "model": {
        "type": "pickle.PickleDataset",
        "filepath": "data/m.pkl",
        "versioned": True,
    },
}
MODELLING = {"split", "train", "score", "report"}


@pytest.fixture
def project(make_project):
    """After a plain `kedro run` on the trunk."""
    project = make_project(ENTRIES)
    project.write("src/demo/nodes.py", NODES)
    project.write("src/demo/pipeline_registry.py", REGISTRY)
    project.write(
        "conf/base/parameters.yml", "options: {test_size: 0.2, token: hunter2}"
    )
    project.write("data/raw.txt", "raw")
    project.write("data/more.txt", "more")
    project.commit()
    project.run_registered()
    return project


def build(project, *options):
    log = project.write("../calls.log", "")
    project.cli("build", *options)
    return set(log.read_text().split())


def plan(project, *options):
    nodes = project.cli("plan", "--json", *options)["nodes"]
    return {n["name"]: n["reasons"] for n in nodes if n["state"] != "fresh"}


def test_a_new_branch_with_no_edit_runs_and_writes_nothing(project):
    project.switch("dev")
    before = tree(project.data, branches=True)
    assert "Nothing to run. 6 nodes are up to date." in project.cli("plan")
    assert build(project) == set()
    assert tree(project.data, branches=True) == before


def test_the_same_bytes_do_not_set_off_descendants(project):
    project.edit("src/demo/nodes.py", "value.strip()", "value.lstrip()")
    assert plan(project) == {
        "clean": ["helper `_strip` changed"],
        **{name: ["if `table` changes"] for name in ("split", "train", "score")},
        "report": ["if `model` changes"],
    }
    assert build(project) == {"clean"}
    assert plan(project) == {}
    assert len(list(project.data.glob("m.pkl/*"))) == 1


@pytest.mark.parametrize(
    "runner", ["SequentialRunner", "ThreadRunner", "ParallelRunner"]
)
def test_other_bytes_do(project, runner):
    project.switch("dev")
    trunk = tree(project.data)
    project.edit("src/demo/nodes.py", "value.strip()", "value.upper()")
    assert build(project, "--runner", runner) == {"clean", *MODELLING}
    assert project.load("score") == "True"
    assert build(project) == set()
    assert tree(project.data) == trunk


def test_spawned_workers_record_too(project, monkeypatch):
    monkeypatch.setenv("KEDRO_MP_CONTEXT", "spawn")
    project.write("data/raw.txt", "new")
    assert build(project, "--runner", "ParallelRunner") == {"clean", *MODELLING}
    assert plan(project) == {}


def test_a_parameter_reruns_all_that_share_memory(project):
    given = ("--params", "options.test_size=0.3")
    found = plan(project, *given)
    assert found["split"] == ["`options.test_size` 0.2 → 0.3"]
    assert found["train"] == ["if `X_train` changes"]
    assert build(project, *given) == MODELLING
    assert plan(project, "--params", "options.token=x,options.test_size=0.3")[
        "split"
    ] == ["`options.token` changed"]
    assert not any(b"hunter2" in content for content in tree(project.data).values())


def test_a_model_is_never_scored_on_another_runs_split(project):
    project.run_registered(to_nodes=["train"])
    assert "score" in plan(project)
    assert build(project) == MODELLING
    assert project.load("score") == "True"


def test_nor_after_a_failure_between_the_two(project):
    broken = project.write("broken", "")
    project.write("data/raw.txt", "new")
    with pytest.raises(ValueError, match="broken"):
        build(project)
    broken.unlink()
    assert build(project) == MODELLING
    assert project.load("score") == "True"


def test_a_branchs_copies_go_stale_when_the_trunks_data_moves(project):
    project.switch("dev")
    project.run_registered()
    project.write("data/more.txt", "newer")
    assert plan(project) == {"other": ["`more` changed on main"]}
    status = {
        d["name"]: d for d in project.cli("branch", "status", "--json")["datasets"]
    }
    assert [status[name]["state"] for name in ("copy", "table", "raw")] == [
        "stale",
        "fresh",
        None,
    ]
    assert status["copy"]["author"] == "Test"
    assert build(project) == {"other"}
    assert project.load("copy") == "newer"


def test_an_edit_to_a_pickled_class_reaches_whoever_loads_it(project):
    project.edit("src/demo/nodes.py", 'return "model"', 'return "edited"')
    assert plan(project, "--nodes", "report") == {
        "report": ["the code that `model` was pickled with changed"]
    }
    assert build(project, "--nodes", "report") == {"report"}
    assert project.load("report") == "edited"


@pytest.mark.parametrize(
    ("harm", "reason"),
    [
        (lambda p: (p.data / "out/copy.txt").unlink(), "`copy` is missing"),
        (
            lambda p: p.write("data/out/copy.txt", "MORE"),
            "`copy` was altered after it was saved",
        ),
        (lambda p: p.save("copy", "more"), "`copy` has no record of how it was made"),
        (
            lambda p: p.edit(
                "data/_lineage/out/copy.txt.json", '"finished"', '"unfinished"'
            ),
            "`copy` is unfinished",
        ),
        (
            lambda p: p.set_catalog(
                {
                    **ENTRIES,
                    "more": text("data/more.txt", fs_args={"auto_mkdir": False}),
                }
            ),
            "the catalog entry `more` changed",
        ),
        (
            lambda p: p.set_catalog(
                {**ENTRIES, "copy": custom("Plain", filepath="data/out/copy.txt")}
            ),
            "the catalog entry `copy` changed",
        ),
    ],
)
def test_outputs_and_entries_are_checked(project, harm, reason):
    harm(project)
    assert plan(project) == {"other": [reason]}
    assert build(project, "--no-reuse") == {"other"}
    assert plan(project) == {}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            {"more": custom("Service", address="data/more.txt")},
            "`more` cannot be checked for changes",
        ),
        ({}, "it is tagged `always`"),
    ],
)
def test_in_doubt_a_node_runs(project, change, reason):
    project.set_catalog({**ENTRIES, **change})
    if not change:
        project.edit(
            "src/demo/pipeline_registry.py",
            'name="other"',
            'name="other", tags="always"',
        )
    assert build(project) == build(project) == {"other"}
    assert plan(project) == {"other": [reason]}


def test_a_shared_file_is_still_fingerprinted(project):
    shared = text("data/more.txt", metadata={"steelcap": {"shared": True}})
    project.set_catalog({**ENTRIES, "more": shared})
    assert build(project) == set()
    project.write("data/more.txt", "new")
    assert build(project) == {"other"}


def test_a_copy_of_the_project_in_another_folder_is_fresh(project, tmp_path):
    project.path = shutil.copytree(project.path, tmp_path / "elsewhere")
    assert plan(project) == {}


def test_selection_is_as_for_run(project):
    project.write("data/raw.txt", "new")
    project.write("data/more.txt", "new")
    assert list(plan(project, "--to-outputs", "table")) == ["clean"]
    assert build(project, "--pipeline", "side") == {"other"}
    assert "no pipeline 'x'" in project.cli("plan", "--pipeline", "x", fails=True)
    assert "nope" in project.cli("plan", "--nodes", "nope", fails=True)


def test_other_hooks_see_one_run_and_no_skipped_node(project):
    project.set_hook("", others="datasets.Witness()")
    project.edit("src/demo/nodes.py", "value.strip()", "value.upper()")
    log = project.write("../calls.log", "")
    project.cli("build")
    events = log.read_text().split()
    assert [events.count(event) for event in ("start", "end", "load:more")] == [1, 1, 0]
    assert "load:table" in events


def test_files_shared_under_two_names_are_built_in_order(project):
    entries = {"more": text("data/p/a.txt"), "folder": parts("data/p")}
    project.set_catalog({**ENTRIES, **entries})
    added = 'node(lambda raw: {"a": raw}, "raw", "folder", name="z"), node(other'
    project.edit("src/demo/pipeline_registry.py", "node(other", added)
    for value in ("one", "two"):
        project.write("data/raw.txt", value)
        build(project)
        assert project.load("copy") == value
    assert plan(project) == {}


def test_an_unchanged_large_file_is_not_read_again(project, monkeypatch):
    os.utime(project.write("data/more.txt", "x" * 2**21), (0, 0))
    build(project)
    read, real = [], content.file_hash
    monkeypatch.setattr(
        content, "file_hash", lambda f, how: read.append(f.parts[-1]) or real(f, how)
    )
    assert plan(project) == {}
    assert set(read) == {"raw.txt"}


def test_a_missing_input_fails_as_in_a_run(project):
    (project.data / "more.txt").unlink()
    assert plan(project) == {"other": ["`more` is missing"]}
    with pytest.raises(DatasetError, match="No such file"):
        build(project)


def test_recording_imports_nothing_before_its_time(project):
    late = 'with open("data/table.txt") as file:\n    TABLE = file.read()'
    project.write("src/demo/late.py", late)
    project.edit(
        "src/demo/nodes.py",
        "return model.describe()",
        "from .late import TABLE; return TABLE",
    )
    project.write("data/raw.txt", "new")
    project.run_registered()
    assert project.load("report") == "new"


def test_a_pickle_with_no_record_may_name_any_class(project):
    for record in project.data.glob("_lineage/m.pkl/*"):
        record.unlink()
    build(project, "--nodes", "report")
    assert plan(project, "--nodes", "report") == {}
    project.edit("src/demo/nodes.py", 'return "model"', 'return "edited"')
    assert build(project, "--nodes", "report") == {"report"}


def test_nodes_that_draw_from_one_generator_run_together(project):
    project.edit("src/demo/nodes.py", "def note", "RNG = random.Random(1)\ndef note")
    for name in ("clean", "other"):
        project.edit(
            "src/demo/nodes.py", f'note("{name}")', f'note("{name}"); RNG.random()'
        )
    build(project)
    project.write("data/more.txt", "new")
    assert build(project) == {"clean", "other"}


def test_so_do_those_joined_by_a_cached_dataset(project):
    project.set_catalog(
        {**ENTRIES, "table": {"type": "CachedDataset", "dataset": ENTRIES["table"]}}
    )
    assert build(project, "--params", "options.test_size=0.3") == {"clean", *MODELLING}


def test_the_class_of_a_partition_counts_and_so_does_an_empty_save(project):
    project.write(
        "src/demo/io.py",
        "from tests.support.datasets import Plain\nclass Mine(Plain): k = 1",
    )
    project.set_catalog({**ENTRIES, "copy": parts("data/p", dataset="demo.io.Mine")})
    project.edit("src/demo/nodes.py", "    return raw\n", "    return {}\n")
    assert (build(project), build(project)) == ({"other"}, set())
    project.edit("src/demo/io.py", "k = 1", "k = 2")
    assert plan(project) == {"other": ["the catalog entry `copy` changed"]}


def test_a_config_file_is_read_as_for_run(project):
    project.write("run.yml", "run: {params: {options: {test_size: 0.3}}}")
    assert "split" in plan(project, "--config", "run.yml")
    assert build(project, "--config", "run.yml") == MODELLING


class TestLineage:
    def lineage(self, project, name):
        return project.cli("lineage", name, "--json")["datasets"]

    def test_it_leads_back_to_the_raw_data_through_memory(self, project):
        found = {each["name"]: each for each in self.lineage(project, "score")}
        assert set(found) == {"score", "model", "X_test", "X_train", "table", "raw"}
        assert found["score"]["inputs"] == ["model", found["X_test"]["id"]]
        assert found["X_test"]["parameters"] == {
            "options.test_size": 0.2,
            "options.token": None,
        }
        model = found["model"]
        assert (model["node"], model["branch"], model["author"]) == (
            "train",
            "main",
            "Test",
        )
        assert (model["commit"], model["dirty"]) == (
            project.git("rev-parse", "HEAD"),
            False,
        )
        assert (found["raw"]["node"], found["raw"]["inputs"]) == (None, [])

    def test_it_shows_the_copy_that_was_read(self, project):
        project.switch("dev")
        project.run_registered(node_names=["other"])
        project.save("more", "own")
        [_, more] = self.lineage(project, "copy")
        assert (more["reads"], more["location"]) == ("trunk", "data/more.txt")

        project.write("data/more.txt", "replaced")
        assert self.lineage(project, "copy")[1]["superseded"]

    def test_the_tree_shows_a_file_changed_behind_its_record(self, project):
        project.write("data/table.txt", "edited by hand")
        output = project.cli("lineage", "report")
        assert output.startswith(
            "report  [trunk, may be stale]\n│ node report, on main at "
        )
        assert "└─ table  [trunk, stale, ALTERED after it was saved]" in output
        assert "raw  [trunk]" in project.cli("lineage")

    def test_a_table_has_its_rows_and_columns(self, project):
        import pandas as pd

        project.set_catalog(
            {**ENTRIES, "t": {"type": "pandas.CSVDataset", "filepath": "data/t.csv"}}
        )
        project.save("t", pd.DataFrame({"a": [1, 2], 3: [4, 5]}))
        [found] = self.lineage(project, "t")
        assert (found["rows"], found["columns"]) == (2, ["a", "3"])

    @pytest.mark.parametrize(
        ("name", "message"), [("scor", "mean score"), ("X_test", "in memory")]
    )
    def test_a_name_with_no_record(self, project, name, message):
        assert message in project.cli("lineage", name, fails=True)
