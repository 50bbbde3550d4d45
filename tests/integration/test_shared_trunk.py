"""Only the trunk's published code writes a trunk that a team shares."""

import shutil

import pytest
from kedro.pipeline import node

from kedro_steelcap.errors import RefusedError
from tests.support.nodes import gives, shout
from tests.support.project import text, tree
from tests.support.team import NODES, choose, publish

pytestmark = pytest.mark.slow


@pytest.fixture
def team(make_team):
    team = make_team()
    team.ann.run_registered()
    return team


def go_offline(team):
    shutil.move(team.remote, team.remote.with_name("unreachable"))


def unpushed(team, bob):
    choose(bob, "mine")
    bob.commit()


def writes(name, content):
    return lambda team, bob: bob.write(name, content)


STRAYS = {
    "edited": (
        lambda team, bob: choose(bob, "mine"),
        "parameters.yml is not committed",
    ),
    "new module": (writes("src/demo/new.py", ""), "new.py is not committed"),
    "unpushed": (unpushed, "has commits that origin/main has not.*\n.*switch -c NAME"),
    "behind": (lambda team, bob: publish(team.ann, "two"), "behind.*\n.*git pull"),
    "local parameter": (
        writes("conf/local/parameters.yml", "word: mine"),
        "conf/local/parameters.yml is not committed",
    ),
    "local entry": (
        writes("conf/local/catalog/raw.yml", "report: {type: MemoryDataset}"),
        "conf/local/catalog/raw.yml",
    ),
    "local global": (writes("conf/local/globals.yml", "rows: 2"), "globals.yml"),
}


@pytest.mark.parametrize("kind", STRAYS)
def test_a_checkout_that_strays_is_refused_before_any_node(team, monkeypatch, kind):
    bob, (stray, message) = team.join("Bob"), STRAYS[kind]
    stray(team, bob)
    before, ran = tree(team.store, branches=True), []
    first = node(lambda: ran.append(1) or "x", None, "early")

    with pytest.raises(RefusedError, match=f"No node ran.\n'model' .*{message}"):
        bob.run(first, node(shout, "early", "model"))
    with pytest.raises(RefusedError, match="team's trunk"):
        bob.save("raw", "by hand")
    assert (ran, tree(team.store, branches=True)) == ([], before)

    monkeypatch.setenv("STEELCAP_BRANCH", "main")
    bob.run(gives("deployed", "model"))
    assert (team.store / "model.txt").read_text() == "deployed"


def test_runtime_parameters_are_refused_on_the_trunk_alone(team):
    for command in ("run", "build"):
        output = team.ann.kedro(command, "--params=word=mine", code=1)
        assert "the run has --params" in output
    team.ann.switch("idea")
    team.ann.cli("build", "--params=word=mine")
    assert team.ann.load("report") == "RAW+MINE"
    assert (team.store / "report.txt").read_text() == "RAW+ONE"


def test_what_shapes_no_result_is_no_obstacle(team):
    bob = team.join("Bob")
    bob.write("notebooks/scratch.ipynb", "{}")
    bob.write("conf/local/credentials.yml", "bucket: {key: mine}")
    bob.write("conf/local/parameters.yml", "# word: mine")
    bob.write("conf/local/globals.yml", f"data_root: {team.store.as_posix()}")
    (team.store / "raw.txt").write_text("new")
    go_offline(team)
    bob.run_registered()
    assert bob.load("report") == "NEW+ONE"


def test_a_project_on_its_own_data_is_not_affected(team):
    team.ann.set_catalog({"model": text("data/model.txt")})
    team.ann.run(gives("mine", "model"))
    assert team.ann.read("data/model.txt") == "mine"


@pytest.mark.parametrize("depth", [[], ["--depth=1"]], ids=["full", "shallow"])
@pytest.mark.parametrize("versioned", [False, True])
def test_offline_a_later_commits_result_is_not_replaced(
    make_team, tmp_path, depth, versioned
):
    team = make_team(model=text(tmp_path / "store/model.txt", versioned=versioned))
    bob = team.join("Bob", *depth)
    publish(team.ann, "two")
    team.ann.run_registered()
    go_offline(team)

    with pytest.raises(RefusedError, match=r"No node ran.\n'model' .*later commit"):
        bob.run_registered(node_names=["train"])
    assert bob.load("model") == "raw+two"


def test_a_shallow_clone_replaces_older_results(team, monkeypatch):
    publish(team.ann, "two")
    publish(team.ann, "three")
    team.join("Online", "--depth=1").run_registered()
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2090-01-01T00:00:00Z")
    publish(team.ann, "four")
    publish(team.ann, "five")
    offline = team.join("Offline", "--depth=1")
    go_offline(team)
    offline.run_registered()
    assert offline.load("report") == "RAW+FIVE"


def test_a_trunk_that_was_forced_back_can_be_built(team):
    publish(team.ann, "two")
    team.ann.run_registered()
    team.ann.git("reset", "--hard", "HEAD^")
    team.ann.git("push", "--force")
    team.ann.run_registered()
    assert team.ann.load("report") == "RAW+ONE"


def test_a_slow_older_run_cannot_overwrite_a_promotion(team):
    ann, bob = team.ann, team.join("Bob")
    ann.switch("idea")
    publish(ann, "two")
    ann.run_registered()

    def slow():
        ann.git("switch", "main")
        ann.git("merge", "idea")
        ann.git("push")
        ann.kedro("branch", "promote", "idea")
        return "old"

    with pytest.raises(RefusedError, match="later commit"):
        bob.run(node(slow, None, "model"))
    assert (team.store / "model.txt").read_text() == "raw+two"


def test_an_unpushed_merge_is_not_promoted(team):
    ann = team.ann
    ann.switch("idea")
    publish(ann, "two")
    ann.run_registered()
    ann.git("switch", "main")
    ann.git("merge", "idea")
    assert "origin/main has not" in ann.cli("branch", "promote", "idea", fails=True)
    assert (team.store / "model.txt").read_text() == "raw+one"


def test_a_notebook_adds_raw_data_but_replaces_no_result(team, open_shell):
    shell = open_shell(team.ann)
    shell.run("catalog.save('raw', 'fresh')")
    with pytest.raises(RefusedError, match="a notebook may not replace"):
        shell.run("catalog.save('model', 'an experiment')")
    assert (team.ann.load("raw"), team.ann.load("model")) == ("fresh", "raw+one")


def test_a_repository_above_that_ignores_the_project_is_not_its_own(
    make_project, tmp_path
):
    entries = {"mine": text("data/x.txt"), "theirs": text(tmp_path / "store/x.txt")}
    project = make_project(entries, folder="home/project", git=False)
    project.set_nodes(NODES)
    project.git("init", "-b", "main", "..")
    project.write("../.gitignore", "*")
    with pytest.raises(RefusedError, match="there is no git repository"):
        project.save("theirs", "x")
    project.git("switch", "-c", "laptop")
    project.save("mine", "x")
    assert project.read("data/x.txt") == "x"


def test_our_folders_ignore_themselves_in_git(make_project):
    project = make_project({"x": text("results/x.txt")})
    project.write(".gitignore", "__pycache__")
    project.commit()
    project.run(gives("trunk", "x"))
    project.switch("dev")
    project.run(gives("dev", "x"))
    assert project.git("status", "--porcelain", "-uall") == "?? results/x.txt"
