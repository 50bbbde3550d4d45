"""Two branches of one name are not one branch."""

import pandas
import pytest

from kedro_steelcap.errors import RefusedError
from tests.support.nodes import gives
from tests.support.project import opened, parts, text, tree
from tests.support.team import choose, publish

pytestmark = pytest.mark.slow


@pytest.fixture
def team(make_team):
    team = make_team()
    team.ann.run_registered()
    team.ann.switch("test")
    return team


@pytest.mark.parametrize("work", ["uncommitted", "committed", "pushed"])
def test_a_namesake_can_neither_read_nor_save_nor_clean(team, work):
    ann = team.ann
    choose(ann, "anns")
    if work != "uncommitted":
        ann.commit()
    if work == "pushed":
        ann.git("push", "origin", "test")
    ann.run_registered()
    bob = team.join("Bob")
    bob.git("switch", "--no-track", "-c", "test")
    before = tree(team.store, branches=True)

    with pytest.raises(
        RefusedError, match=r"No node ran(.|\n)*Ann made it.*\n.*branch -m"
    ):
        bob.run_registered()
    with pytest.raises(RefusedError, match="Ann made it"):
        bob.load("model")
    with pytest.raises(RefusedError, match="Ann made it"):
        bob.save("model", "mine")
    assert "Ann made it" in bob.cli("branch", "clean", fails=True)
    assert "Ann made it" in bob.cli("branch", "clean", "--only-built")
    assert tree(team.store, branches=True) == before

    bob.cli("branch", "clean", "--any-author")
    assert bob.load("model") == "raw+one"


def test_teammates_share_a_pushed_branch_through_rebases(team):
    ann = team.ann
    choose(ann, "anns")
    ann.run_registered()
    publish(ann, "anns")
    bob = team.join("Bob", "--branch=test")
    assert bob.load("model") == "raw+anns"
    publish(bob, "bobs")
    bob.run_registered()

    ann.git("pull")
    ann.git("reset", "--soft", "main")
    ann.commit()
    ann.run_registered()
    ann.git("commit", "--amend", "-m", "Reworded")
    ann.run_registered()
    assert "Removed 2" in ann.cli("branch", "clean")


def test_a_review_and_the_requests_author_replace_each_others_copies(team, monkeypatch):
    ann = team.ann
    publish(ann, "first")
    ann.run_registered()
    ann.git("reset", "--hard", "main")
    choose(ann, "second")
    ann.commit()
    ann.git("push", "--force")
    runner = team.join("runner")
    runner.git("switch", "--detach")
    runner.git("merge", "--no-ff", "-m", "Trial", "origin/test")
    with monkeypatch.context() as patch:
        patch.setenv("GITHUB_HEAD_REF", "test")
        runner.run_registered()

    assert ann.load("model") == "raw+second"
    ann.run_registered()


@pytest.mark.parametrize("merge", [["--no-ff"], ["--ff-only"], ["--squash"]], ids=str)
def test_cleaning_a_merged_branch_spares_an_unpushed_namesake(team, merge):
    ann, bob = team.ann, team.join("Bob")
    choose(ann, "anns")
    ann.run_registered(node_names=["train"])
    publish(ann, "anns")
    head = ann.git("rev-parse", "HEAD")
    bob.switch("test")
    choose(bob, "bobs")
    bob.run(gives("bobs", "report"))
    ann.git("switch", "main")
    ann.git("merge", *merge, "-m", "Merge", "test")
    ann.commit()
    ann.git("push")
    runner = team.join("runner")
    runner.git("push", "origin", ":test")

    output = runner.cli("branch", "clean", "-b", "test", "--only-built", f"--at={head}")

    assert "Removed 1 copy" in output
    assert "Bob made it" in output
    assert "Bob made it" in runner.cli("branch", "clean", "--stale", "--days=0")
    assert (bob.load("model"), bob.load("report")) == ("raw+one", "bobs")


def test_what_an_automatic_clean_keeps_is_set_aside(make_project, monkeypatch):
    table = {
        "type": "pandas.SQLTableDataset",
        "table_name": "t",
        "credentials": {"con": "sqlite:///t.db"},
    }
    entries = {name: text(f"data/{name}.txt") for name in ("raw", "fixed", "built")}
    project = make_project(entries | {"p": parts("data/p"), "t": table})
    project.write("data/raw.txt", "all")
    project.switch("fix")
    project.save("raw", "a sample")
    project.save("p", {"a": "mine"})
    project.save("t", pandas.DataFrame({"a": [1]}))
    project.run(gives("tpyo", "fixed"), gives("built", "built", name="other"))
    project.write("data/_branches/fix/fixed.txt", "typo")
    project.switch("main")

    [report] = project.cli("branch", "clean", "-b", "fix", "--only-built", "--json")[
        "branches"
    ]

    assert len(report["removed"]) == 1
    [aside] = {kept["set_aside"] for kept in report["kept"]}
    project.switch("fix")
    assert set(project.status().values()) == {"trunk", "missing"}
    assert project.load("raw") == "all"
    project.cli("branch", "clean", "--stale", "--days=0")
    listed = project.cli("branch", "list", "--json")["branches"]
    assert [branch["name"] for branch in listed] == [aside]
    monkeypatch.setenv("STEELCAP_BRANCH", aside)
    assert (project.load("raw"), project.load("fixed")) == ("a sample", "typo")
    assert opened(project.load("p")) == {"a": "mine"}
    assert project.load("t")["a"].tolist() == [1]
    project.cli("branch", "clean")
    assert tree(project.data, branches=True) == {"raw.txt": b"all"}


@pytest.mark.parametrize("merge", ["--no-ff", "--ff-only", "--squash"])
def test_a_colleague_promotes_what_was_built_before_its_commit(team, merge):
    ann = team.ann
    choose(ann, "anns")
    ann.cli("build")
    publish(ann, "anns")
    ann.git("switch", "main")
    ann.git("merge", merge, "-m", "Merge", "test")
    ann.commit()
    ann.git("push", "origin", "main", ":test")
    bob = team.join("Bob")

    output = bob.cli("branch", "promote", "test")

    assert "another branch" not in output
    assert "Built 0 of 2" in bob.cli("build")
    assert bob.load("model") == "raw+anns"
