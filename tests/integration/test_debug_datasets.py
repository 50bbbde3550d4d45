"""Failures beside the node's function, and which failure is the last."""

import json
from pathlib import Path

import pytest
from kedro.io import DatasetError
from kedro.runner import ParallelRunner, SequentialRunner, ThreadRunner

from kedro_steelcap.debug import failures
from tests.support.project import parts, text, tree

NODES = """
from kedro.pipeline import Pipeline, node

class DataFrame:
    def __reduce_ex__(self, protocol):
        raise RuntimeError("it lives on a cluster")

def same(raw):
    return raw

def number(raw):
    return 1

def three(raw):
    return "new", "new", 1

def chunks(raw):
    yield "new"
    yield 1

def lazy(raw):
    return {"a": lambda: "new", "b": lambda: 1 / 0}

def remote(raw):
    return DataFrame()

def opens(frame):
    with open("conf/m.json") as file:
        raise ValueError(file.read())

def register_pipelines():
    return {"__default__": Pipeline([
        node(same, "absent", "a", name="load"),
        node(same, "raw", "b", name="fine"),
        node(number, "raw", "out", name="save"),
        node(three, "raw", ["shared", "good", "bad"], name="several"),
        node(chunks, "raw", "stream", name="chunk"),
        node(lazy, "raw", "folder", name="partition"),
        node(remote, "raw", "frame", name="make"),
        node(opens, "frame", "c", name="read"),
    ])}
"""
FILES = ("raw", "out", "good", "bad", "stream", "shared")


@pytest.fixture
def project(make_project):
    entries = {name: text(f"data/{name}.txt") for name in (*FILES, "absent")}
    entries["shared"]["metadata"] = {"steelcap": {"shared": True}}
    project = make_project({**entries, "folder": parts("data/folder")})
    project.write("src/demo/pipeline_registry.py", NODES)
    project.write("conf/m.json", "the real error")
    for name in FILES:
        project.write(f"data/{name}.txt", "old")
    return project


def root_cause(error):
    return root_cause(error.__cause__) if error.__cause__ else repr(error)


def fail(project, *names, **options):
    with pytest.raises((DatasetError, ValueError)) as raised:
        project.run_registered(node_names=names, **options)
    return raised.value


@pytest.mark.parametrize(
    ("name", "runner", "branch"),
    [
        ("load", SequentialRunner(), "main"),
        ("load", SequentialRunner(is_async=True), "dev"),
        ("save", ThreadRunner(), "dev"),
        ("save", SequentialRunner(is_async=True), "main"),
        ("chunk", SequentialRunner(), "main"),
        ("partition", SequentialRunner(), "main"),
        ("several", SequentialRunner(), "main"),
    ],
)
def test_the_cell_fails_as_the_run_did_and_stores_nothing(
    project, open_shell, name, runner, branch
):
    project.switch(branch)
    error = fail(project, name, runner=runner)
    project.write("data/shared.txt", "old")
    shell, before = open_shell(project), tree(project.data, branches=True)
    with pytest.raises(type(error)) as raised:
        shell.run(shell.cell())
    assert root_cause(raised.value) == root_cause(error)
    assert tree(project.data, branches=True) == before


def test_a_mended_save_is_not_published(project, open_shell, capsys):
    fail(project, "several")
    project.write("data/shared.txt", "old")
    shell, before = open_shell(project), tree(project.data, branches=True)
    shell.run(shell.cell().replace('"new", 1', '"new", "new"'))
    assert "'shared' was not tried" in capsys.readouterr().err
    assert tree(project.data, branches=True) == before


def test_a_save_that_cannot_be_staged_is_left_out(
    project, open_shell, monkeypatch, capsys
):
    project.set_catalog(
        {
            "raw": text("data/raw.txt"),
            "out": text("data/out.txt", fs_args={"open_args_save": {"mode": "a"}}),
        }
    )
    fail(project, "save")
    monkeypatch.setattr("kedro_steelcap.store.commit._SEED_BYTES", 0)
    shell, before = open_shell(project), tree(project.data, branches=True)
    shell.run(shell.cell().replace("return 1", "return 'new'"))
    assert "'out' was not tried" in capsys.readouterr().err
    assert tree(project.data, branches=True) == before


@pytest.mark.slow
def test_a_workers_failed_save_is_kept(project):
    fail(project, "save", runner=ParallelRunner(max_workers=1))
    assert failures.latest(project.path).in_save


def test_only_the_last_runs_failure_opens_unasked(project):
    fail(project, "save")
    project.run_registered(node_names=["fine"])
    assert "No node failed in the last run" in project.cli("debug", fails=True)
    project.cli("debug", "save", "--failure")
    assert "may have been fixed" in project.read("notebooks/debug_save.ipynb")


def test_an_uncopyable_input_is_rebuilt_in_the_runs_folder(
    project, open_shell, monkeypatch
):
    fail(project, "make", "read")
    project.cli("debug")
    cells = json.loads(project.read("notebooks/debug_read.ipynb"))["cells"]
    shell = open_shell(project)
    monkeypatch.chdir(project.path / "notebooks")
    with pytest.raises(ValueError, match="the real error"):
        shell.run(shell.cell())
    assert Path.cwd().name == "notebooks"
    for cell in cells[:-1]:
        shell.run("".join(cell["source"]))
    with pytest.raises(ValueError, match="the real error"):
        shell.run("".join(cells[-1]["source"]))
