"""From a real project's records, through `kedro lineage --html`, to the screen."""

from tests.support.project import text

from .screen import box, facts, names, selected

NODES = (
    "node(nodes.shout, 'raw', 'held', name='shout'),"
    "node(nodes.join, ['held', 'params:n'], 'joined', name='join'),"
    "node(nodes.same, 'joined', 'última', name='copy')"
)


def test_the_command_shows_what_a_branch_made_and_what_is_stale(
    make_project, open_file
):
    project = make_project(
        {name: text(f"data/{name}.txt") for name in ("raw", "joined", "última")}
    )
    project.write("data/raw.txt", "raw")
    project.write("conf/base/parameters.yml", "n: one")
    project.set_nodes(NODES)
    project.commit()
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
