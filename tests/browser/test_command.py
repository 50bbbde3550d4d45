"""From a real project's records, through `kedro lineage --html`, to the screen."""

from pathlib import Path

import pytest

from tests.support.project import text

from .screen import box, facts, names, selected

NODES = (
    "node(nodes.shout, 'raw', 'held', name='shout'),"
    "node(nodes.join, ['held', 'params:n'], 'joined', name='join'),"
    "node(nodes.same, 'joined', 'última', name='copy')"
)


def chain_project(make_project):
    project = make_project(
        {name: text(f"data/{name}.txt") for name in ("raw", "joined", "última")}
    )
    project.write("data/raw.txt", "raw")
    project.write("conf/base/parameters.yml", "n: one")
    project.set_nodes(NODES)
    project.commit()
    return project


def test_the_command_shows_what_a_branch_made_and_what_is_stale(
    make_project, open_file
):
    project = chain_project(make_project)
    project.cli("build")
    project.switch("dev")
    project.write("conf/base/parameters.yml", "n: two")
    project.cli("build", "--to-outputs=joined")

    project.kedro("lineage", "--html", "page.html")

    page = open_file(project.path / "page.html")
    assert page.locator("h1").inner_text() == "demo on dev"
    assert set(names(page)) == {"raw", "held", "joined", "última"}
    assert names(page, ".box.own") == ["joined"]
    assert names(page, ".box.stale") == ["última"]
    page.locator(".box.own").click()
    assert selected(page) == "joined"
    assert facts(page).items() >= {"Node": "join", "Branch": "dev"}.items()
    assert facts(page)["Commit"].startswith(project.git("rev-parse", "HEAD")[:10])
    box(page, "última").click()
    assert page.locator("#panel .link").inner_text().splitlines() == [
        "joined",
        "from main",
    ]


def trail(project, *arguments):
    """Each dataset's inputs by name. No name may be drawn twice."""
    found = {
        d["id"]: d for d in project.cli("lineage", *arguments, "--json")["datasets"]
    }
    inputs = {
        d["name"]: [found[i]["name"] for i in d["inputs"]] for d in found.values()
    }
    assert len(inputs) == len(found)
    return inputs


WHOLE = {"raw": [], "held": ["raw"], "joined": ["held"], "última": ["joined"]}


@pytest.mark.parametrize(
    ("branch", "file"),
    [(None, "raw.txt"), (None, "joined.txt"), ("dev", "_branches/dev/joined.txt")],
)
def test_a_deleted_file_is_drawn_once_as_missing_and_the_trail_goes_on(
    make_project, open_file, branch, file
):
    project = chain_project(make_project)
    if branch:
        project.switch(branch)
    project.cli("build")
    (project.path / "data" / file).unlink()

    assert trail(project) == trail(project, "última") == WHOLE
    project.cli("lineage", "--html", "page.html")
    page = open_file(project.path / "page.html")
    assert names(page, ".box.missing") == [Path(file).stem]
    assert names(page, ".box.replaced") == []
    assert page.locator("#edges path").count() == 3


def test_what_was_never_built_is_joined_as_the_pipeline_joins_it(
    make_project, open_file
):
    project = chain_project(make_project)
    assert trail(project) == trail(project, "última") == WHOLE

    project.cli("build", "--to-outputs=joined")
    assert trail(project) == WHOLE
    project.cli("lineage", "última", "--html", "page.html")
    page = open_file(project.path / "page.html")
    assert page.locator("#edges path").count() == 3
    assert facts(page)["Node"] == "copy"
    assert "as the pipeline is now" in page.locator("#panel").inner_text()


def test_a_branch_behind_the_trunk_is_told_so(make_project, open_file):
    project = chain_project(make_project)
    project.switch("dev")
    assert "behind" not in project.cli("lineage")
    project.cli("lineage", "--html", "page.html")
    assert not open_file(project.path / "page.html").locator("#caution").is_visible()

    project.git("checkout", "main")
    project.git("commit", "--allow-empty", "-m", "A colleague's change")
    project.git("checkout", "dev")

    assert project.cli("lineage", "--json")["behind"] == 1
    assert "1 commit behind 'main'" in project.cli("lineage", "joined")
    project.cli("lineage", "--html", "page.html")
    page = open_file(project.path / "page.html")
    assert "1 commit behind 'main'" in page.locator("#caution").inner_text()
