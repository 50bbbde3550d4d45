"""Kedro-Viz's server on the generated project: the graph, types and previews."""

import base64
import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pandas as pd
import pytest
from copier import run_copy

from tests.support.project import tree
from tests.template.helpers import Project, commit, edit, git, snapshot_template

pytest.importorskip("kedro_viz", reason="run `python dev.py neighbours`")

# What `kedro viz run` starts. The command itself always asks PyPI for a newer version.
SERVE = """
import sys
from kedro_viz.server import run_server
run_server("127.0.0.1", int(sys.argv[1]), include_hooks=sys.argv[2] == "True")
"""
OWN = "_branches/dev/"


def get(port, path):
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.status == 200
        return json.load(response)
    finally:
        connection.close()


@contextmanager
def serving(project, hooks):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, "-c", SERVE, str(port), str(hooks)]
    server = subprocess.Popen(command, cwd=project.path)
    try:
        for _ in range(1200):
            assert server.poll() is None
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield port
    finally:
        server.kill()
        server.wait()


def look(project, hooks):
    """The graph, and the panel that each stored dataset opens."""
    before = tree(project.path / "data", branches=True)
    with serving(project, hooks) as port:
        graph = get(port, "/api/main")
        panels = {
            node["name"]: get(port, f"/api/nodes/{node['id']}")
            for node in graph["nodes"]
            if node["type"] == "data" and "Memory" not in node["dataset_type"]
        }
    assert tree(project.path / "data", branches=True) == before
    names = {node["id"]: node["name"] for node in graph["nodes"]}
    return {
        "edges": {(names[e["source"]], names[e["target"]]) for e in graph["edges"]},
        "types": {node["name"]: node.get("dataset_type") for node in graph["nodes"]},
        "panels": panels,
    }


def shown(view, field):
    return {name: panel.get(field) for name, panel in view["panels"].items()}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Spaceflights, run in full on main and from the model on, on the branch dev."""
    template = snapshot_template(tmp_path_factory.mktemp("template"))
    path = tmp_path_factory.mktemp("project")
    run_copy(str(template), path, defaults=True, quiet=True)
    with (path / "src/new_kedro_project/settings.py").open("a") as settings:
        settings.write('DISABLE_HOOKS_FOR_PLUGINS = ("kedro_mlflow", "kedro-mlflow")\n')
    commit(path)
    project = Project(path, Path(sys.executable).parent)
    project.run("kedro", "run")
    git(path, "switch", "--create", "dev")
    edit(path / "conf/base/parameters.yml", "test_size: 0.2", "test_size: 0.3")
    commit(path)
    project.run("kedro", "run", "--from-nodes", "split_data_node")
    return project


@pytest.fixture(scope="module")
def views(project):
    found = {}
    for branch, hooks in (("main", False), ("dev", False), ("dev", True)):
        git(project.path, "switch", branch)
        found[branch, hooks] = look(project, hooks)
    return found


# One test, so that parallel workers do not each start the three servers.
def test_viz_shows_each_branch_its_own_data(project, views):
    plain, branch = views["main", False], views["dev", False]
    data = project.path / "data"

    assert ("model_input_table", "split_data_node") in plain["edges"]
    assert plain["types"]["companies"] == "pandas.csv_dataset.CSVDataset"
    assert shown(plain, "preview_type")["price_plot"] == "ImagePreview"
    for view in views.values():
        assert view["edges"] == plain["edges"]
        assert view["types"] == plain["types"]
        assert shown(view, "type") == shown(plain, "type")
        assert shown(view, "preview_type") == shown(plain, "preview_type")

    for field in ("preview", "filepath", "stats"):
        assert shown(views["dev", True], field) == shown(branch, field)

    for view, folder in ((plain, ""), (branch, OWN)):
        previews = shown(view, "preview")
        reports = data / f"{folder}08_reporting"
        metrics = json.loads((reports / "metrics.json").read_bytes())
        assert json.loads(previews["metrics"]) == metrics
        plot = (reports / "price_plot.png").read_bytes()
        assert base64.b64decode(previews["price_plot"]) == plot
        file = data / f"{folder}07_model_output/predictions.parquet"
        table = pd.read_parquet(file)
        assert shown(view, "stats")["predictions"] == {
            "rows": len(table),
            "columns": table.shape[1],
            "file_size": file.stat().st_size,
        }
        assert previews["predictions"]["data"] == table.head().to_numpy().tolist()
    assert shown(branch, "preview")["metrics"] != shown(plain, "preview")["metrics"]
    assert shown(branch, "filepath")["metrics"].endswith(
        f"{OWN}08_reporting/metrics.json"
    )

    for name in ("companies", "shuttles", "model_input_table"):
        assert shown(plain, "preview")[name]["data"]
        for field in ("preview", "filepath", "stats"):
            assert shown(branch, field)[name] == shown(plain, field)[name]
