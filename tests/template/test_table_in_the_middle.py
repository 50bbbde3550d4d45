"""Spaceflights with one of its datasets in SQLite."""

import json
import sys
from pathlib import Path

import pytest

from .helpers import Project, commit, edit, generate, git

AS_A_FILE = """pandas.ParquetDataset
  filepath: ${globals:data_root}/03_primary/model_input_table.parquet"""
AS_A_TABLE = """pandas.SQLTableDataset
  table_name: model_input
  credentials: db
  save_args: {if_exists: replace}"""


@pytest.mark.slow
def test_an_idle_build_runs_nothing_and_a_promotion_leaves_nothing(template, tmp_path):
    path = generate(template, tmp_path / "project")
    project = Project(path, Path(sys.executable).parent)
    edit(path / "conf/base/catalog.yml", AS_A_FILE, AS_A_TABLE)
    credentials = {"db": {"con": f"sqlite:///{tmp_path / 'team.db'}"}}
    (path / "conf/local/credentials.yml").write_text(json.dumps(credentials))
    commit(path)

    def built():
        return " ".join(project.run("kedro", "build").stdout.split())

    project.run("kedro", "run")
    assert "Built 0 of 9" in built()

    git(path, "switch", "--create", "fewer")
    [nodes] = path.glob("src/*/pipelines/data_processing/nodes.py")
    edit(nodes, "reviews.dropna()", "reviews.dropna().head(300)")
    commit(path)
    assert "Built 6 of 9" in built()

    git(path, "switch", "main")
    git(path, "merge", "fewer")
    said = project.run("kedro", "branch", "promote", "fewer").stdout
    assert "model_input_table" in said
    assert "That leaves nothing to `kedro build`." in said
