"""The project's logging leaves a command's JSON alone, and a run's log whole."""

import json
import subprocess

import pytest

from .helpers import Project, create_venv, git


@pytest.fixture(params=["newest", "1.0.0"])
def on_each_kedro(request, project, installed, tmp_path):
    if request.param == "newest":
        return project
    wanted = ["--editable", installed.path, f"kedro=={request.param}"]
    return Project(project.path, create_venv(tmp_path / "venv", *wanted))


def test_json_is_alone_on_standard_output(on_each_kedro):
    project = on_each_kedro
    git(project.path, "switch", "--create", "dev")

    def report(*command):
        done = project.run(
            "kedro", "branch", *command, "--json", stderr=subprocess.PIPE
        )
        return json.loads(done.stdout)

    log = project.run("kedro", "run", "--to-nodes=preprocess_companies_node").stdout

    reads = {each["name"]: each["reads"] for each in report("status")["datasets"]}
    assert (reads["companies"], reads["preprocessed_companies"]) == ("trunk", "branch")
    assert [each["name"] for each in report("list")["branches"]] == ["dev"]
    assert len(report("clean", "--dryrun")["branches"][0]["removed"]) == 1
    assert log.count("Running node") == 1
    assert "_branches/dev/02_intermediate/preprocessed_companies.parquet" in log
    assert "Pipeline execution completed" in log
    assert "logging configuration" not in log
