"""A team's laptop and bare remote, and CI jobs that run their workflow's own lines."""

import json
import os
import tempfile
import time
from pathlib import Path

import yaml

from .forge import FORK, OWN, timestamp
from .helpers import Project, commit, edit, generate, git, own_code, run

CODE = "src/new_kedro_project/pipeline_registry.py"
PIPELINE = """
from kedro.pipeline import Node, Pipeline

def count(text):
    return {"total": int(text) * 2}

def register_pipelines():
    return {"__default__": Pipeline([Node(count, "raw", "counted", name="count")])}
"""
CATALOG = """
raw: {type: text.TextDataset, filepath: "${globals:data_root}/01_raw/raw.txt"}
counted: {type: json.JSONDataset, filepath: "${globals:data_root}/counted.json"}
typed: {type: text.TextDataset, filepath: "${globals:data_root}/typed.txt"}
"""


def head(folder, revision="HEAD"):
    return git(folder, "rev-parse", revision).strip()


class Team:
    def __init__(
        self, template, programs, folder, forge, ci, data_root="data", env=None, **more
    ):
        self.programs = programs
        self.folder, self.forge, self.ci, self.env = folder, forge, ci, env or {}
        answers = {"ci": ci, "example": "none", "data_root": data_root}
        self.path = generate(template, folder / "laptop", **answers, **more)
        self.remote = (folder / "origin.git").as_uri()
        git(folder, "init", "--bare", "--initial-branch=main", "origin.git")
        commit(self.path)
        git(self.path, "remote", "add", "origin", self.remote)

    def add_pipeline(self):
        (self.path / CODE).write_text(PIPELINE)
        (self.path / "conf/base/catalog.yml").write_text(CATALOG)
        (self.path / "data/01_raw/raw.txt").write_text("100")
        git(self.path, "add", "--force", "data/01_raw/raw.txt")
        self.push()
        return self

    def push(self):
        commit(self.path)
        git(self.path, "push", "origin", "HEAD")

    def start_branch(self, name):
        git(self.path, "switch", "--create", name)
        edit(self.path / CODE, "* 2", "* 3")

    def by_hand(self, *command, **options):
        return Project(self.path, self.programs).run(*command, env=self.env, **options)

    def review(self, branch, fork=False, check=True):
        """As each system checks a request out: GitHub merged, GitLab as it is."""
        base = git(self.path, "merge-base", "main", branch).strip()
        if self.ci == "gitlab":
            env = {
                "CI_MERGE_REQUEST_DIFF_BASE_SHA": base,
                "CI_MERGE_REQUEST_IID": "7",
                "CI_MERGE_REQUEST_PROJECT_ID": str(OWN),
                "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": branch,
                "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": str(FORK if fork else OWN),
                "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": "",
            }
            return self.job("review", head(self.path, branch), env, {}, check)
        git(self.path, "switch", "--detach", "main")
        git(self.path, "merge", "--no-ff", "--message=Merge", branch)
        git(self.path, "push", "--force", "origin", "HEAD:refs/pull/7/merge")
        merge = head(self.path)
        git(self.path, "switch", branch)
        request = {
            "number": 7,
            "base": {"sha": base, "repo": {"full_name": "team/sales"}},
            "head": {"repo": {"full_name": "else/sales" if fork else "team/sales"}},
        }
        env = {
            "GITHUB_EVENT_NAME": "pull_request",
            "GITHUB_HEAD_REF": branch,
            "GITHUB_REF": "refs/pull/7/merge",
        }
        return self.job("review", merge, env, {"pull_request": request}, check)

    def promote(self, revision="main", check=True):
        before = head(self.path, f"{revision}^")
        env = {"GITHUB_EVENT_NAME": "push", "GITHUB_REF": "refs/heads/main"}
        if self.ci == "gitlab":
            env = {
                "CI_COMMIT_BEFORE_SHA": before,
                "CI_COMMIT_BRANCH": "main",
                "CI_PIPELINE_CREATED_AT": timestamp(),
            }
        event = {"before": before, "repository": {"pushed_at": int(time.time())}}
        return self.job("promote", head(self.path, revision), env, event, check)

    def catch_up(self):
        """The trunk's job, as the schedule starts it."""
        env = {"GITHUB_EVENT_NAME": "schedule", "GITHUB_REF": "refs/heads/main"}
        if self.ci == "gitlab":
            env = {
                "CI_COMMIT_BEFORE_SHA": "0" * 40,
                "CI_COMMIT_BRANCH": "main",
                "CI_PIPELINE_CREATED_AT": timestamp(),
            }
        return self.job("promote", head(self.path, "main"), env, {})

    def on_delete(self, branch):
        env = {"GITHUB_REF": "refs/heads/main", "DELETED_BRANCH": branch}
        return self.job("clean", head(self.path, "main"), env, {"ref": branch})

    def job(self, name, revision, env, event, check=True):
        """On a detached checkout, whose folder is the result's `path`."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        path = folder / "checkout"
        git(folder, "init", path)
        git(path, "remote", "add", "origin", self.remote)
        git(path, "fetch", "origin", revision, *self._depth(name))
        git(path, "switch", "--detach", revision)
        (folder / "event.json").write_text(json.dumps(event))
        own = {"CI_REPOSITORY_URL": self.remote}
        if self.ci == "github":
            own = {
                "GITHUB_EVENT_PATH": str(folder / "event.json"),
                "GITHUB_SHA": revision,
                "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
            }
        installed = {
            "PATH": f"{self.programs}{os.pathsep}{os.environ['PATH']}",
            **own_code(path),
        }
        env = self.env | self.forge.variables(self.ci) | own | installed | env
        lines = [line for line in self._lines(name) if "install.py" not in line]
        done = run("bash", "-ec", "\n".join(lines), cwd=path, env=env, check=check)
        done.path = path
        return done

    def _depth(self, name):
        job = read_jobs(self.path)[name]
        if self.ci == "gitlab":
            is_whole = job.get("variables", {}).get("GIT_DEPTH") == "0"
            return [] if is_whole else ["--depth=1"]
        is_whole = job["steps"][0]["with"].get("fetch-depth") == 0
        return ["+refs/heads/*:refs/remotes/origin/*" if is_whole else "--depth=1"]

    def _lines(self, name):
        jobs = read_jobs(self.path)
        job = jobs[name]
        if self.ci == "github":
            return [step["run"] for step in job["steps"] if "run" in step]
        return jobs.get(job.get("extends"), {}).get("before_script", []) + job["script"]


def read_jobs(project):
    if (gitlab := project / ".gitlab-ci.yml").exists():
        return yaml.safe_load(gitlab.read_bytes())
    return {
        name: job
        for file in project.glob(".github/workflows/*.yml")
        for name, job in yaml.safe_load(file.read_bytes())["jobs"].items()
    }
