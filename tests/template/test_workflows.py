"""The workflows fit their schemas, and give the data only to the jobs that need it."""

import sys

import pytest
import yaml

from .helpers import generate, run
from .jobs import read_jobs

FILES = {"github": ".github/workflows/*.yml", "gitlab": ".gitlab-ci.yml"}
SCHEMAS = {"github": "vendor.github-workflows", "gitlab": "vendor.gitlab-ci"}
ROOTS = [
    "data",
    "my store",
    "/mnt/team",
    "s3://bucket/x",
    "gs://bucket",
    "abfs://box/x",
]


@pytest.mark.parametrize("ci", FILES)
def test_the_workflows_fit_their_schema(template, tmp_path, ci):
    for n, root in enumerate(ROOTS):
        generate(template, tmp_path / str(n), data_root=root, ci=ci, trunk_branch="1.0")
    files = list(tmp_path.glob(f"*/{FILES[ci]}"))

    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", SCHEMAS[ci]]
    assert "ok" in run(*check, *files, cwd=tmp_path).stdout


@pytest.mark.parametrize("ci", FILES)
def test_local_data_needs_no_set_up(template, tmp_path, ci):
    jobs = read_jobs(generate(template, tmp_path, ci=ci))

    assert set(jobs) - {"workflow", "default"} == {"check", "review"}
    assert "environment" not in str(jobs)
    assert "secrets" not in str(jobs)


def test_on_github_a_fork_gets_no_credentials(template, tmp_path):
    project = generate(template, tmp_path, data_root="s3://bucket", ci="github")
    jobs = read_jobs(project)
    # YAML reads `on` as True.
    events = {
        file.stem: set(yaml.safe_load(file.read_bytes())[True])
        for file in project.glob(FILES["github"])
    }

    assert events == {
        "ci": {"push", "pull_request", "merge_group", "schedule", "workflow_dispatch"},
        "clean": {"delete", "schedule", "workflow_dispatch"},
    }
    assert {
        name: job.get("environment")
        for name, job in jobs.items()
        if "secrets" in str(job)
    } == {
        # With a role there is none, or a request could get the trunk's subject.
        "review": "${{ !vars.DATA_REVIEW_ROLE && 'data-review' || '' }}",
        "promote": "${{ !vars.DATA_ROLE && 'data' || '' }}",
        "clean": "${{ !vars.DATA_ROLE && 'data' || '' }}",
    }
    assert "head.repo.full_name == github.repository" in jobs["review"]["if"]
    # So that a merge queue, or a manual run on another branch, starts none of them.
    assert jobs["review"]["if"].startswith("github.event_name == 'pull_request' &&")
    assert jobs["promote"]["if"] == (
        "github.ref == 'refs/heads/main' && contains("
        """fromJSON('["push", "schedule", "workflow_dispatch"]'), github.event_name)"""
        " && !cancelled()"
        " && (needs.check.result == 'success' || github.event_name == 'schedule')"
    )
    assert jobs["promote"]["needs"] == "check"
    assert jobs["check"]["if"] == "github.event_name != 'schedule'"
    assert "|| github.ref == 'refs/heads/main')" in jobs["clean"]["if"]
    assert "STEELCAP_BRANCH" not in str(jobs)
    assert "ref_type == 'branch'" in jobs["clean"]["if"]
    assert jobs["clean"]["steps"][0]["with"]["ref"] == "main"
    assert jobs["promote"]["concurrency"] == jobs["clean"]["concurrency"]
    for job in jobs.values():
        assert not any("${{" in step.get("run", "") for step in job["steps"])


def test_on_gitlab_a_fork_gets_no_credentials(template, tmp_path):
    jobs = read_jobs(generate(template, tmp_path, data_root="s3://bucket", ci="gitlab"))

    assert {
        name: job["environment"]["name"]
        for name, job in jobs.items()
        if "environment" in job
    } == {"review": "data-review", ".trunk": "data"}
    train, request = jobs["review"]["rules"]
    assert ("merge_train" in train["if"], train["when"]) == (True, "never")
    assert "SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_P" in request["if"]
    assert jobs["promote"]["rules"] == [
        {
            "if": '$CI_COMMIT_BRANCH == "main" '
            "&& $CI_PIPELINE_SOURCE =~ /^(push|schedule|web)$/"
        }
    ]
    assert jobs["check"]["rules"] == [{"if": '$CI_PIPELINE_SOURCE != "schedule"'}]
    assert jobs["promote"]["needs"] == [{"job": "check", "optional": True}]
    assert jobs["clean"]["rules"][0] == {
        "if": '$CI_COMMIT_BRANCH != "main"',
        "when": "never",
    }
    assert jobs["promote"]["extends"] == jobs["clean"]["extends"] == ".trunk"
    assert jobs[".trunk"]["resource_group"] == "data"
