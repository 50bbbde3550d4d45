import json
import os
import shutil
import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from kedro.framework.session import KedroSession
from kedro.pipeline import node

from kedro_steelcap import Steelcap
from kedro_steelcap.errors import RefusedError
from kedro_steelcap.git.builds import inspect_build
from kedro_steelcap.git.current import Branch, Checkout, Reach, decide
from kedro_steelcap.store.names import slug
from tests.support.nodes import gives, shout
from tests.support.project import custom, text, tree

TRUNK = Branch(None)
UNKNOWN = Branch(None, Reach.NOWHERE)
DETACHED = Checkout()
GITHUB_PR = {"GITHUB_REF": "refs/pull/7/merge", "GITHUB_HEAD_REF": "fix"}
GITLAB_MR = {
    "CI_MERGE_REQUEST_IID": "7",
    "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": "fix",
    "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": "1",
    "CI_MERGE_REQUEST_PROJECT_ID": "1",
}
AZURE_PR = {
    "SYSTEM_PULLREQUEST_PULLREQUESTID": "7",
    "SYSTEM_PULLREQUEST_SOURCEBRANCH": "refs/heads/fix",
}
JENKINS = {"JENKINS_URL": "x"}
JENKINS_PR = {
    **JENKINS,
    "CHANGE_ID": "7",
    "CHANGE_BRANCH": "fix",
    "BRANCH_NAME": "PR-7",
}


def branch_for(env, checkout=DETACHED, **options):
    return decide(Steelcap(**options), env, checkout, inspect_build(env))


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, UNKNOWN),
        ({"GITHUB_REF": "refs/heads/main"}, TRUNK),
        ({"GITHUB_REF": "refs/heads/a/b"}, Branch("a/b")),
        ({"GITHUB_REF": "refs/tags/main", "GITHUB_REF_NAME": "main"}, UNKNOWN),
        (GITHUB_PR, Branch("fix")),
        ({**GITHUB_PR, "GITHUB_HEAD_REF": "main"}, Branch("pr-7")),
        (
            {"GITHUB_EVENT_NAME": "pull_request", "GITHUB_REF": "refs/heads/main"},
            UNKNOWN,
        ),
        ({"CI_COMMIT_BRANCH": "main"}, TRUNK),
        ({"CI_COMMIT_TAG": "main", "CI_COMMIT_REF_NAME": "main"}, UNKNOWN),
        (GITLAB_MR, Branch("fix")),
        ({**GITLAB_MR, "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": "2"}, Branch("pr-7")),
        ({"BUILD_SOURCEBRANCH": "refs/heads/a/main"}, Branch("a/main")),
        (AZURE_PR, Branch("fix")),
        ({**AZURE_PR, "SYSTEM_PULLREQUEST_ISFORK": "True"}, Branch("pr-7")),
        ({"BRANCH_NAME": "main"}, UNKNOWN),
        ({**JENKINS, "BRANCH_NAME": "main"}, TRUNK),
        ({**JENKINS, "GIT_BRANCH": "origin/a/b"}, Branch("a/b")),
        ({**JENKINS, "BRANCH_NAME": "main", "TAG_NAME": "main"}, UNKNOWN),
        (JENKINS_PR, Branch("fix")),
        ({**JENKINS_PR, "CHANGE_FORK": "someone"}, Branch("pr-7")),
        ({**GITHUB_PR, "STEELCAP_BRANCH": "main"}, Branch(None, Reach.PROJECT)),
        ({**GITHUB_PR, "STEELCAP_BRANCH": "x"}, Branch("x")),
    ],
)
def test_on_a_detached_head_the_ci_system_says(env, expected):
    assert branch_for(env) == expected


def test_the_order_of_the_sources():
    git = Checkout(branch="git")
    env = {
        "STEELCAP_BRANCH": "new",
        "STEEL_TOES_BRANCH": "old",
        "CI_COMMIT_BRANCH": "ci",
    }
    assert branch_for(env, git, branch="given").name == "given"
    assert branch_for(env, git).name == "new"
    assert branch_for(env | {"STEELCAP_BRANCH": ""}, git).name == "old"
    assert (
        branch_for({"STEELCAP_BRANCH": " ", "CI_COMMIT_BRANCH": "ci"}, git).name
        == "git"
    )


def test_a_pull_request_is_not_the_trunk_even_with_it_checked_out():
    assert branch_for(GITHUB_PR, Checkout(branch="main")) == Branch("fix")


@pytest.mark.parametrize(
    ("head", "name"),
    [({"full_name": "us/p"}, "fix"), ({"full_name": "them/p"}, "pr-7"), (None, "pr-7")],
)
def test_a_github_fork_never_takes_a_teams_branch(tmp_path, head, name):
    request = {
        "number": 7,
        "head": {"repo": head},
        "base": {"repo": {"full_name": "us/p"}},
    }
    (tmp_path / "event").write_text(json.dumps({"pull_request": request}))
    env = {
        "GITHUB_EVENT_NAME": "pull_request_target",
        "GITHUB_REF": "refs/heads/main",
        "GITHUB_HEAD_REF": "fix",
        "GITHUB_EVENT_PATH": str(tmp_path / "event"),
    }
    assert branch_for(env, Checkout(branch="fix")) == Branch(name)


@given(st.text(min_size=1), st.text(min_size=1))
@example("feature/x", "feature-x")
@example("Feature-X", "feature-x")
@example("feature/x", slug("feature/x"))
@example("nul", "../..")
def test_slugs_are_safe_and_distinct(one, other):
    assert (slug(one) == slug(other)) == (one == other)
    for name in (slug(one), slug(other)):
        assert 0 < len(name) <= 40
        assert set(name) <= set("abcdefghijklmnopqrstuvwxyz0123456789_-")
        assert name not in ("nul", "con", "com1")


def test_a_plain_name_is_its_own_slug():
    assert slug("fix_2-b") == "fix_2-b"


@pytest.fixture
def entries(tmp_path):
    return {"x": text("data/x.txt"), "outside": text(tmp_path / "shared/x.txt")}


def branch_of(project):
    return project.cli("branch", "status", "--json")["branch"]


class TestCheckouts:
    def test_a_repository_with_no_commit(self, make_project):
        project = make_project(git=False)
        project.git("init", "-b", "é/x")
        assert branch_of(project) == "é/x"

    def test_a_project_in_a_subfolder_of_a_worktree(self, make_project):
        make_project().git("worktree", "add", "-b", "dev", "../tree")
        assert branch_of(make_project(folder="tree/inner", git=False)) == "dev"

    def test_a_tag_with_the_branchs_name(self, make_project):
        project = make_project()
        project.git("tag", "main")
        assert branch_of(project) == "main"

    def test_a_rebase_keeps_its_branch(self, make_project):
        project = make_project()
        for branch in ("dev", "main"):
            project.git("checkout", "-B", branch, "main")
            project.write("conflict", branch)
            project.commit()
        with pytest.raises(subprocess.CalledProcessError):
            project.git("rebase", "main", "dev")
        assert branch_of(project) == "dev"

    @pytest.mark.parametrize("cause", ["detached", "git program", "dubious ownership"])
    def test_with_no_answer_reads_see_the_trunk_and_writes_are_refused(
        self, make_project, entries, monkeypatch, cause
    ):
        project = make_project(entries)
        project.save("x", "trunk")
        if cause == "detached":
            project.git("checkout", "--detach")
        elif cause == "git program":
            monkeypatch.setenv("PATH", "")
        else:
            monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
            monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")

        assert project.load("x") == "trunk"
        with pytest.raises(
            RefusedError, match=f"(?s)No node.*{cause}.*STEELCAP_BRANCH"
        ):
            project.run(gives("new", "x"))
        monkeypatch.setenv("STEELCAP_BRANCH", "dev")
        project.run(gives("dev", "x"))
        assert project.read("data/x.txt") == "trunk"


class TestOnlyInsideTheProject:
    @pytest.fixture(params=["no repository", "fresh master", "pull request"])
    def project(self, request, make_project, entries, monkeypatch):
        entries |= {
            "linked": text("link/x.txt"),
            "climbing": text("../x.txt"),
            "url": text("memory://bucket/x.txt"),
            "service": custom("Service", address="x"),
        }
        project = make_project(entries, git=False)
        if request.param == "fresh master":
            project.git("init", "-b", "master")
        if request.param == "pull request":
            for name, value in {**GITLAB_MR, "STEELCAP_BRANCH": "main"}.items():
                monkeypatch.setenv(name, value)
        return project

    def test_it_runs_on_the_catalogs_paths(self, project):
        project.run(gives("a", "x"))
        assert project.read("data/x.txt") == "a"

    def test_nothing_leaves_the_folder(self, project):
        names = ["climbing", "outside", "service", "url"]
        for name in names:
            with pytest.raises(RefusedError, match="outside the project's folder"):
                project.run(gives("a", "x"), node(shout, "x", name))
        assert not project.data.exists()

    @pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
    def test_nor_through_a_link(self, project, tmp_path):
        (project.path / "link").symlink_to(tmp_path)
        with pytest.raises(RefusedError, match="outside the project's folder"):
            project.save("linked", "a")


def test_a_folder_mounted_into_the_project_is_outside_it(make_project, tmp_path):
    if not shutil.which("unshare") or subprocess.call(["unshare", "-rm", "true"]):
        pytest.skip("needs Linux mount namespaces")
    project = make_project({"x": text("my data/x.txt")}, git=False)
    project.set_nodes('nodes.gives("a", "x")')
    for folder in (project.path / "my data", tmp_path / "production"):
        folder.mkdir()
    script = 'mount --bind ../production "my data" && exec "$@"'
    inside = ["unshare", "-rm", "sh", "-c", script, "sh"]
    assert "outside the project" in project.kedro("run", code=1, inside=inside)
    assert tree(tmp_path / "production") == {}


def test_master_is_a_branch_where_there_is_a_trunk(make_project, entries):
    project = make_project(entries)
    project.switch("master")
    project.save("x", "a")
    assert project.read("data/_branches/master/x.txt") == "a"


@pytest.mark.parametrize(("before", "after"), [("main", "dev"), ("dev", "main")])
def test_a_catalog_from_before_a_switch_cannot_save(make_project, before, after):
    project = make_project({"x": text("data/x"), "y": custom("Service", address="y")})
    project.switch(before)
    context = project.context()
    stale = context.catalog
    project.switch(after)
    for name in "xy":
        with pytest.raises(RefusedError, match="Reload"):
            stale.save(name, "a")
    with pytest.raises(RefusedError, match="Reload"):
        context.catalog.save("x", "a")
    project.save("x", "a")
    assert project.load("x") == "a"


def test_nor_can_a_session_from_before_it_run(make_project):
    project = make_project({"x": text("data/x")})
    project.set_nodes('nodes.gives("from the branch", "x")')
    project.switch("dev")
    project.activate()
    session = KedroSession.create(project.path)
    session.load_context()
    project.switch("main")
    with pytest.raises(RefusedError, match=r"No node ran.*Reload"):
        session.run()
