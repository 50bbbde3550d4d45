"""After an edit, nothing that an earlier command remembered hides a change."""

import time
from contextlib import contextmanager

import pytest

from tests.support.project import text

pytestmark = pytest.mark.slow

NODES, SETTINGS = "src/demo/nodes.py", "src/demo/settings.py"
SOURCE = """
from pathlib import Path

def first(raw):
    return raw

def second(a, suffix):
    return a + suffix

def third(b):
    return b

def other(raw):
    return raw + Path("parameters.yml").read_text()
"""
REGISTRY = """
from kedro.pipeline import Pipeline, node
from demo.nodes import *

def register_pipelines():
    return {"__default__": Pipeline([
        node(first, "raw", "a", name="first"),
        node(second, ["a", "params:suffix"], "made_b", name="second"),
        node(third, "made_b", "c", name="third"),
        node(other, "raw", "own", name="other"),
    ])}
"""
DATASET = """
from kedro_datasets.text import TextDataset

class Own(TextDataset):
    def load(self):
        return super().load()
"""
HOOK = """
from kedro.framework.hooks import hook_impl
from kedro_steelcap import Steelcap

class Moving:
    @hook_impl
    def after_catalog_created(self, catalog):
        catalog["a"]._filepath = catalog["made_b"]._filepath

HOOKS = (Steelcap(), Moving())
"""


@pytest.fixture
def project(make_project, monkeypatch):
    """Just built."""
    own = text("data/own.txt") | {"type": "demo.datasets.Own"}
    entries = {name: text(f"data/{name}.txt") for name in ("raw", "a", "c")}
    project = make_project(
        entries | {"own": own, "made_{name}": text("data/{name}.txt")}
    )
    project.write(NODES, SOURCE)
    project.write("src/demo/pipeline_registry.py", REGISTRY)
    project.write("src/demo/datasets.py", DATASET)
    project.write("conf/base/parameters.yml", "suffix: x")
    project.write("parameters.yml", "read by a node")
    project.write("data/raw.txt", "raw")
    with quickly(monkeypatch):
        project.cli("build")
    return project


@contextmanager
def quickly(monkeypatch):
    time.sleep(0.03)  # Or a file may be too young to be trusted.
    with monkeypatch.context() as patch:
        patch.setenv("STEELCAP_QUICK", "1")
        patch.delenv("PYTEST_CURRENT_TEST")
        yield


def planned(project, monkeypatch):
    """Return the nodes that are not fresh."""
    with quickly(monkeypatch):
        quick = project.cli("plan", "--json")
    assert quick == project.cli("plan", "--json")
    return {n["name"] for n in quick["nodes"] if n["state"] != "fresh"}


CHANGES = {
    "a dataset's class": (
        lambda p: p.edit("src/demo/datasets.py", ".load()", ".load() * 2"),
        "other",
    ),
    "a file that a node reads": (lambda p: p.write("parameters.yml", "new"), "other"),
    "a hook": (lambda p: p.write(SETTINGS, HOOK), "first"),
    "an output": (lambda p: (p.data / "a.txt").unlink(), "first"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_another_change_beside_the_edit_shows(project, monkeypatch, change):
    make, stale = CHANGES[change]
    project.edit(NODES, "return b", "return b * 2")
    make(project)
    assert {stale, "third"} <= planned(project, monkeypatch)


def test_going_back_to_a_result_imports_no_data_library(project):
    project.edit("conf/base/parameters.yml", ": x", ": y")
    project.cli("build")
    project.edit("conf/base/parameters.yml", ": y", ": x")
    output = project.kedro("build", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "reused 2" in " ".join(output.split())
    assert "kedro.io.core" in output
    assert "pandas" not in output
