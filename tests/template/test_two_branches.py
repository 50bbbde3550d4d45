"""Spaceflights on two branches of a generated, installed project."""

import json

from .helpers import commit, contents, edit, git

METRICS = "08_reporting/metrics.json"
BRANCH_METRICS = "_branches/fewer-features/08_reporting/metrics.json"


def r2(files, name):
    return json.loads(files[name][0])["r2"]


def trunks(files):
    return {name: file for name, file in files.items() if "_branches" not in name}


def test_a_branch_has_its_own_results(project):
    path = project.path
    first_run = project.run("kedro", "run")
    on_main = contents(path / "data")
    assert "warn" not in first_run.stdout.lower()
    assert on_main["08_reporting/price_plot.png"][0].startswith(b"\x89PNG")

    # A partial run on a new branch has only main's model_input_table to start from.
    git(path, "switch", "--create", "fewer-features")
    edit(path / "conf/base/parameters.yml", "    - engines\n", "")
    commit(path)
    project.run("kedro", "run", "--from-nodes", "split_data_node")
    on_branch = contents(path / "data")
    assert r2(on_branch, BRANCH_METRICS) < r2(on_branch, METRICS)
    assert trunks(on_branch) == on_main
    assert not (path / "data/_branches/fewer-features/03_primary").exists()

    # Another branch, with no edit, arrives at main's result in copies of its own.
    git(path, "switch", "--create", "other", "main")
    project.run("kedro", "run", "--runner", "ParallelRunner")
    before = contents(path / "data")
    assert before["_branches/other/08_reporting/metrics.json"] == on_main[METRICS]
    assert git(path, "status", "--short") == ""

    project.run("kedro", "branch", "clean", "-b", "fewer-features", "--yes")
    after = contents(path / "data")
    assert after == {n: file for n, file in before.items() if "fewer-features" not in n}
    assert trunks(after) == on_main
