"""A project that runs away from its checkout, as a wheel or in Airflow's tasks."""

import json
import shutil
import sys

import pytest
from kedro.framework.project import configure_project
from kedro.framework.session import KedroSession
from kedro.pipeline import node

from kedro_steelcap.doctor.examination import examine
from kedro_steelcap.errors import RefusedError
from tests.support.nodes import gives, shout
from tests.support.project import text


@pytest.fixture
def project(make_project):
    return make_project({name: text(f"data/{name}.txt") for name in "ab"})


@pytest.fixture
def start_dag_run(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CTX_DAG_ID", "demo")
    return lambda name: monkeypatch.setenv("AIRFLOW_CTX_DAG_RUN_ID", name)


@pytest.mark.parametrize("folder", ["../installed", ".venv/lib/site-packages"])
def test_git_does_not_say_which_branch_a_wheel_is_of(project, monkeypatch, folder):
    project.save("a", "trunk")
    shutil.copytree(project.path / "src", project.path / folder)
    monkeypatch.syspath_prepend(project.path / folder)
    del sys.modules["demo"], sys.modules["demo.settings"]
    configure_project("demo")

    def save():
        KedroSession.create(project.path).load_context().catalog.save("a", "wheel")

    with pytest.raises(RefusedError, match=r"(?s)installed in .*STEELCAP_BRANCH"):
        save()
    monkeypatch.chdir(project.path)
    [told] = (each for each in examine(None, {}, False) if each.topic == "branch")
    assert "installed in" in told.text
    monkeypatch.setenv("STEELCAP_BRANCH", "dev")
    save()
    assert project.read("data/a.txt") == "trunk"
    assert project.read("data/_branches/dev/a.txt") == "wheel"
    record = json.loads(project.read("data/_branches/dev/_lineage/a.txt.json"))
    assert record["commit"] is None


def test_a_task_with_no_repository_must_be_told_its_branch(make_project, start_dag_run):
    project = make_project({"a": text("data/a.txt")}, git=False)
    start_dag_run("monday")
    with pytest.raises(RefusedError, match=r"(?s)Airflow.*STEELCAP_BRANCH"):
        project.run(gives("x", "a"))
    assert not project.data.exists()


def test_a_restore_undoes_a_whole_dag_run(project, start_dag_run):
    def stored():
        return project.read("data/a.txt"), project.read("data/b.txt")

    for day in ("monday", "tuesday"):
        start_dag_run(day)
        project.run(gives("first try", "a"))
        project.run(gives(day, "a"))
        project.run(node(shout, "a", "b"))

    project.cli("restore", "--yes")
    assert stored() == ("monday", "MONDAY")
    project.cli("restore", "--yes")
    assert stored() == ("tuesday", "TUESDAY")

    # A task of an older run is cleared, and so runs again.
    start_dag_run("monday")
    project.run(gives("again", "a"))
    project.cli("restore", "--yes")
    assert stored() == ("tuesday", "TUESDAY")
