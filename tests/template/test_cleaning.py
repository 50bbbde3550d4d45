"""The generated CI removes a deleted branch's data, and nothing else."""

import json
import os
import re
import shutil

import pytest
import yaml

from .helpers import Project, commit, contents, generate, git, own_code, run

SCRIPT = "scripts/clean_branches.py"
WORKFLOWS = {"github": ".github/workflows/clean.yml", "gitlab": ".gitlab-ci.yml"}
ROOTS = ["/mnt/team", "s3://bucket/x", "gs://bucket", "abfs://box/x"]
# Git allows this name, which is both an option and a command.
AWKWARD = "--dryrun;$(touch${IFS}ran)'\"`"

PIPELINE = """
from kedro.pipeline import Node, Pipeline

def make():
    return "made"

def register_pipelines():
    return {"__default__": Pipeline([Node(make, None, "made", name="make")])}
"""
CATALOG = """
made: {type: text.TextDataset, filepath: "${globals:data_root}/made.txt"}
typed: {type: text.TextDataset, filepath: "${globals:data_root}/typed.txt"}
"""
# Each branch runs the pipeline. One of them also saves by hand, as in a notebook.
WORK = """
import os, sys
from kedro.framework.session import KedroSession
from kedro.framework.startup import bootstrap_project

bootstrap_project(os.getcwd())
for name in sys.argv[1:]:
    os.environ["STEELCAP_BRANCH"] = name
    with KedroSession.create() as session:
        session.run()
        if name == "by-hand":
            session.load_context().catalog.save("typed", "the only copy")
"""

needs_bash = pytest.mark.skipif(os.name == "nt", reason="runs the jobs' bash lines")


def read_workflow(project, ci):
    return yaml.safe_load((project / WORKFLOWS[ci]).read_bytes())


class Team:
    """A store that several branches wrote, and a remote that has only two of them."""

    def __init__(self, template, folder, programs, ci, forge):
        self.forge = forge
        self.folder, self.programs, self.ci = folder, programs, ci
        self.store = folder / "team store"
        answers = {"ci": ci, "example": "none", "data_root": str(self.store)}
        path = generate(template, folder / "laptop", **answers)
        (path / "src/new_kedro_project/pipeline_registry.py").write_text(PIPELINE)
        (path / "conf/base/catalog.yml").write_text(CATALOG)
        commit(path)
        git(path, "branch", "alive")
        git(folder, "clone", "--bare", path, "origin.git")
        self.remote = (folder / "origin.git").as_uri()
        names = ["main", "alive", "gone", "by-hand", "old", AWKWARD]
        # Their results are of a commit that the trunk never got.
        git(path, "switch", "--create", "work")
        git(path, "commit", "--allow-empty", "--message=Work")
        Project(path, programs).run("python", "-c", WORK, *names)
        git(folder, "clone", "--depth=1", self.remote, "job")
        self.job = Project(folder / "job", programs)

    def branches(self):
        return {file.parent.name for file in self.store.glob("_branches/*/made.txt")}

    def age(self, branch):
        """Move a branch's writes to the year 2001."""
        for file in (self.store / "_branches" / branch).rglob("*"):
            if file.suffix == ".json":
                dated = re.sub(r'"\d{4}(-\d\d-\d\dT)', r'"2001\1', file.read_text())
                file.write_text(dated)
            os.utime(file, (1e9, 1e9))

    def run_job(self, deleted="", check=True):
        """Run the workflow's own lines, but for the one that installs."""
        config = read_workflow(self.job.path, self.ci)
        if self.ci == "github":
            lines = [s["run"] for s in config["jobs"]["clean"]["steps"] if "run" in s]
            event = self.folder / "event.json"
            event.write_text(json.dumps({"ref": deleted, "ref_type": "branch"}))
            env = {
                "GITHUB_ACTIONS": "true",
                "GITHUB_EVENT_NAME": "delete" if deleted else "schedule",
                "GITHUB_EVENT_PATH": str(event),
                "GITHUB_REF": "refs/heads/main",
            }
        else:
            lines = config[".trunk"]["before_script"] + config["clean"]["script"]
            git(self.job.path, "switch", "--detach")
            git(self.job.path, "update-ref", "-d", "refs/heads/main")
            # Stands for a remote that does not answer without the job's token.
            git(self.job.path, "remote", "set-url", "origin", self.folder / "closed")
            env = {
                "GITLAB_CI": "true",
                "CI_COMMIT_BRANCH": "main",
                "CI_PIPELINE_SOURCE": "web" if deleted else "schedule",
                "CI_REPOSITORY_URL": self.remote,
            }
        env |= self.forge.variables(self.ci) | {
            "CI": "true",
            "DELETED_BRANCH": deleted,
            "PATH": f"{self.programs}{os.pathsep}{os.environ['PATH']}",
            **own_code(self.job.path),
        }
        script = "\n".join(line for line in lines if "install.py" not in line)
        return run("bash", "-ec", script, cwd=self.job.path, env=env, check=check)


@pytest.fixture
def make_team(template, tmp_path, installed, forge):
    return lambda ci: Team(template, tmp_path, installed.programs, ci, forge)


@needs_bash
@pytest.mark.parametrize("ci", WORKFLOWS)
def test_the_job_cleans_deleted_branches_and_nothing_else(make_team, ci):
    team = make_team(ci)
    before = contents(team.store)

    team.run_job("gone")
    assert contents(team.store) == {
        name: file for name, file in before.items() if "/gone/" not in f"{name}/"
    }

    # A branch may be pushed again before the job starts.
    team.run_job("alive")
    team.run_job(AWKWARD)
    assert team.branches() == {"alive", "by-hand", "old"}
    assert not (team.job.path / "ran").exists()

    # The sweep spares what was just written: that branch may not be pushed yet.
    team.age("old")
    team.age("alive")
    team.run_job()
    assert team.branches() == {"alive", "by-hand"}

    kept = team.run_job("by-hand").stdout
    assert team.branches() == {"alive"}
    assert re.search(r"keep .*by-hand/typed\.txt", kept)
    [set_aside] = team.store.glob("_branches/by-hand-*/typed.txt")
    assert set_aside.read_text() == "the only copy"
    after = contents(team.store)
    assert all(
        after[name] == before[name] for name in before if "_branches" not in name
    )


def test_the_script_removes_nothing_when_in_doubt(make_team):
    team = make_team("none")
    before = contents(team.store)
    clean = ["python", SCRIPT, "--yes"]

    assert "Would remove" in team.job.run(*clean, "--branch=gone", "--dryrun").stdout
    assert "No stale branch" in team.job.run(*clean, "--branch=main").stdout

    git(team.job.path, "remote", "set-url", "origin", team.folder / "closed")
    done = team.job.run(*clean, "--branch=gone", check=False)
    assert done.returncode == 1
    assert "unknown which branches exist" in done.stdout
    assert contents(team.store) == before

    shutil.move(team.store, team.folder / "unmounted")
    done = team.job.run(*clean, check=False)
    assert done.returncode == 1
    assert "is not on this machine" in done.stdout


@pytest.mark.parametrize(
    ("data_root", "shared"),
    [
        ("data", False),
        ("my store", False),
        ("../store", True),
        ("D:\\team", True),
        *((root, True) for root in ROOTS),
    ],
)
def test_only_a_shared_data_root_is_cleaned(template, tmp_path, data_root, shared):
    github = generate(template, tmp_path / "a", data_root=data_root, ci="github")
    gitlab = generate(template, tmp_path / "b", data_root=data_root, ci="gitlab")

    assert (github / SCRIPT).exists() == shared
    assert (SCRIPT in (github / "README.md").read_text(encoding="utf-8")) == shared
    assert (github / WORKFLOWS["github"]).exists() == shared
    assert ("clean" in read_workflow(gitlab, "gitlab")) == shared
