import json
import os
import re
from datetime import datetime, timezone

import pytest

from tests.support.nodes import gives
from tests.support.project import custom, text, tree

ENTRIES = {
    "raw": text("data/01/raw.txt"),
    "x": text("data/02/x.txt"),
    "model": text("data/03/model.txt", versioned=True),
    "{name}.made": text("data/{name}/made.txt"),
}


@pytest.fixture
def project(make_project):
    project = make_project(ENTRIES)
    project.write("data/01/raw.txt", "raw")
    for branch in ("main", "feature-x", "feature/x"):
        project.switch(branch)
        project.run(
            *(gives(branch, n, f"make_{n[0]}") for n in ("x", "model", "a.made"))
        )
    return project


def branch_names(project):
    return [b["name"] for b in project.cli("branch", "list", "--json")["branches"]]


def test_status_shows_which_copy_is_read(project):
    project.set_catalog(
        ENTRIES
        | {"new": text("data/new.txt"), "m": {"type": "MemoryDataset"}}
        | {"api": custom("Service", address="x"), "bad": {"type": "not.Installed"}}
    )
    project.set_nodes('node(nodes.same, "a.made", "in_memory")')
    assert project.status() == {
        "a.made": "branch",
        "api": "trunk",
        "bad": "error",
        "m": "memory",
        "model": "branch",
        "new": "missing",
        "raw": "trunk",
        "x": "branch",
    }
    output = project.cli("branch", "status")
    assert "On branch 'feature/x'" in output
    assert re.search(r"raw +trunk +data/01/raw.txt", output)


def test_list_shows_size_and_last_write(project):
    found = project.cli("branch", "list", "--json")["branches"][0]
    files = project.data.glob("_branches/feature-x/**/*")
    age = datetime.now(timezone.utc) - datetime.fromisoformat(found["last_write"])
    assert branch_names(project) == ["feature-x", "feature/x"]
    assert found["bytes"] == sum(f.stat().st_size for f in files if f.is_file())
    assert 0 <= age.total_seconds() < 600


@pytest.mark.parametrize("command", [("branch", "clean"), ("clean-branch",)])
def test_clean_removes_one_branchs_data(project, command):
    before = tree(project.data, branches=True)
    assert "Would remove 3 copies" in project.cli(*command, "--dryrun")
    assert tree(project.data, branches=True) == before

    assert "Removed 3 copies" in project.cli(*command)

    others = {path: data for path, data in before.items() if "feature-x-" not in path}
    assert tree(project.data, branches=True) == others
    assert project.load("x") == "main"
    assert branch_names(project) == ["feature-x"]


def test_clean_finds_entries_that_only_a_deleted_branch_had(make_project, tmp_path):
    project = make_project({"only": text(tmp_path / "far/away/only.txt")})
    project.switch("dev")
    project.save("only", "dev")
    project.switch("main")
    project.git("branch", "-D", "dev")
    project.set_catalog({})

    assert branch_names(project) == ["dev"]
    project.cli("branch", "clean", "-b", "dev")
    assert list((tmp_path / "far").iterdir()) == []
    assert list(project.data.iterdir()) == []


def test_clean_needs_no_index_for_the_catalogs_entries(project):
    for note in project.data.glob("_branches/index.d/*/*.json"):
        note.unlink()
    project.set_nodes('node(nodes.same, "a.made", "in_memory")')
    assert "Removed 3" in project.cli("branch", "clean", "-b", "feature-x")


@pytest.mark.parametrize("arguments", [(), ("-b", "main"), ("-b", "")])
def test_clean_refuses_the_trunk(project, arguments):
    project.switch("main")
    before = tree(project.data, branches=True)
    assert "Error: The" in project.cli("branch", "clean", *arguments, fails=True)
    assert tree(project.data, branches=True) == before


@pytest.mark.parametrize(
    "name", ["..", "../..", "*", "feature", "index.d", "FEATURE-X"]
)
def test_a_name_is_never_a_path_or_a_pattern(project, name):
    before = tree(project.data, branches=True)
    assert "has no data" in project.cli("branch", "clean", "-b", name)
    assert tree(project.data, branches=True) == before


def test_the_index_cannot_point_clean_at_other_data(project):
    trunk = tree(project.data)
    entries = [["files", str(project.data / "01"), "raw.txt"], ["files", "/", ".."]]
    note = {"format": 1, "project": "demo", "branch": "dev", "entries": entries}
    project.write("data/_branches/index.d/dev/a.json", json.dumps(note))
    project.cli("branch", "clean", "-b", "dev")
    assert tree(project.data) == trunk


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_links_to_the_trunk_are_neither_written_nor_cleaned_through(project):
    trunk = tree(project.data)
    (project.data / "_branches/dev").symlink_to(project.data)
    project.switch("dev")
    with pytest.raises(Exception, match="link to the trunk's data"):
        project.save("x", "dev")
    assert "a link leads there" in project.cli("branch", "clean")
    assert tree(project.data) == trunk


def test_clean_keeps_what_the_catalog_names(project):
    project.set_catalog(
        {**ENTRIES, "pinned": text("data/_branches/feature-x/02/x.txt")}
    )
    assert "the catalog or" in project.cli("branch", "clean", "-b", "feature-x")
    assert project.load("pinned") == "feature-x"


def test_clean_keeps_another_projects_branch_of_the_same_name(make_project, tmp_path):
    projects = {
        name: make_project(
            {"x": text(tmp_path / f"{name}.txt")}, folder=name, name=name
        )
        for name in ("sales", "stock")
    }
    for name, project in projects.items():
        project.switch("dev")
        project.save("x", name)
    assert "the project stock wrote it" in projects["sales"].cli("branch", "clean")
    assert projects["stock"].load("x") == "stock"
    assert not projects["sales"].catalog().exists("x")
    assert branch_names(projects["sales"]) == []


def test_env_chooses_the_catalog_and_the_store(make_project, tmp_path):
    project = make_project({"x": text("${globals:data_root}/x.txt")})
    project.write("conf/base/globals.yml", "data_root: data")
    project.write(
        "conf/team/globals.yml", f"data_root: {(tmp_path / 'team').as_posix()}"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KEDRO_ENV", "team")
        project.switch("dev")
        project.save("x", "dev")
    assert branch_names(project) == []
    assert "dev" in project.cli("branch", "list", "--env", "team")
    assert (tmp_path / "team/_branches/index.d/dev").is_dir()


def test_commands_need_the_hook(make_project):
    project = make_project()
    project.write("src/demo/settings.py", "")
    assert "end settings.py with" in project.cli("branch", "status", fails=True)


def test_a_catalog_that_needs_runtime_parameters(make_project):
    project = make_project({"x": text("data/${runtime_params:day}/x.txt")})
    assert "--params" in project.cli("branch", "list", fails=True)
    assert "data/mon/x.txt" in project.cli("branch", "status", "--params", "day=mon")
