"""A class of the project's own replaces if its save is seen to."""

import pytest

from tests.integration.test_promote import gives, leave, merged, promote
from tests.support.project import custom, parts
from tests.support.released import Released

pytestmark = pytest.mark.slow
FILE = "data/x.txt"


def own(kind):
    return {"x": custom(kind, filepath=FILE)}


def cautious(project):
    return project.cli("plan", "--cautious", "--json")["nodes"][0]["state"]


@pytest.mark.parametrize("kind", ["Plain", "Renaming", "Parquet"])
def test_a_save_that_replaces_is_promoted_and_built_cautiously(make_project, kind):
    project = merged(make_project, own(kind), gives("old"), gives("new"))
    assert promote(project) == ({"x"}, {})
    assert project.load("x") == "new"
    assert "Never promoted" not in project.cli("branch", "doctor")
    project.set_nodes(gives("newer"))
    project.cli("build", "--cautious")
    assert project.load("x") == "newer"


@pytest.mark.parametrize("kind", ["Log", "Merging", "ReadsNatively", "WritesNatively"])
def test_a_save_that_may_build_on_its_file_is_left(make_project, kind):
    project = merged(make_project, own(kind), gives("old"), gives("new"))
    assert "may append" in promote(project)[1]["x"]
    assert project.load("x") == "old"
    project.cli("build")
    project.set_nodes(gives("newer"))
    assert cautious(project) == "left"
    assert "Never promoted" in project.cli("branch", "doctor")


def test_an_earlier_result_is_reused(make_project):
    project = make_project(own("Plain"))
    for value in "12":
        project.set_nodes(gives(value))
        project.cli("build")
    project.set_nodes(gives("1"))
    assert project.cli("plan", "--json")["nodes"][0]["reuse"] == "main"


@pytest.mark.parametrize("trunk_has_data", [False, True])
def test_a_first_save_is_promoted_only_to_an_empty_place(make_project, trunk_has_data):
    project = make_project(own("ReadsNatively"))
    project.switch("dev")
    project.set_nodes(gives("new"))
    project.cli("build")
    leave(project)
    if trunk_has_data:
        project.save("x", "old")
    promote(project)
    assert project.load("x") == ("old" if trunk_has_data else "new")


def test_a_cautious_build_publishes_no_save_that_turns_out_to_add(make_project):
    project = make_project(own("ReadsNatively"))
    project.set_nodes(gives("old"))
    project.cli("build")
    project.set_nodes(gives("new"))
    assert "without --cautious" in project.cli("build", "--cautious", fails=True)
    assert project.load("x") == "old"


def test_a_family_overrules_what_was_seen(make_project):
    project = merged(make_project, own("Plain"), gives("old"), gives("new"))
    project.set_hook("families={datasets.Plain: Files(effect=Effect.APPEND)}")
    project.commit()
    assert "the family of its class" in promote(project)[1]["x"]


def test_a_subclass_with_only_a_load_of_its_own_saves_as_its_parent(make_project):
    entry = parts("data/x") | custom("Concatenated")
    project = merged(make_project, {"x": entry}, gives({"a": "1"}), gives({"b": "2"}))
    assert promote(project) == ({"x"}, {})
    assert project.load("x") == "1+2"


@pytest.mark.parametrize("kind", ["Maps", "Remembers", "WritesOnce", "Logs"])
def test_no_other_way_to_keep_old_data_is_taken_for_a_replace(make_project, kind):
    project = merged(make_project, own(kind), gives("old"), gives("new"))
    assert "may append" in promote(project)[1]["x"]


def test_a_first_save_does_not_count_on_what_another_class_did(make_project):
    project = make_project(own("Plain"))
    project.set_nodes(gives("old"))
    project.commit()
    project.switch("dev")
    project.set_catalog(own("ReadsNatively"))
    project.set_nodes(gives("new"))
    project.cli("build")
    leave(project, merge=False)
    project.cli("build")
    project.set_nodes(gives("rows"))
    project.cli("build")
    project.git("checkout", "dev", "--", ".")
    project.commit()
    assert "not seen to replace" in promote(project)[1]["x"]
    assert project.load("x") == "rows"


def test_a_cautious_build_makes_no_save_in_place(make_project, monkeypatch):
    project = make_project(own("ReadsNatively"))
    project.set_nodes(gives("old"))
    project.cli("build")
    project.set_nodes(gives("new"))
    monkeypatch.setattr("kedro_steelcap.store.commit._SEED_BYTES", 1)
    assert "without --cautious" in project.cli("build", "--cautious", fails=True)
    assert project.load("x") == "old"
    project.write("data/x.txt.index", "")
    assert cautious(project) == "left"


def test_the_last_release_leaves_a_first_save(make_project, tmp_path):
    project = make_project(own("ReadsNatively"))
    project.switch("dev")
    project.set_nodes(gives("new"))
    project.cli("build")
    leave(project)
    project.save("x", "old")
    script = "cli('branch', 'promote', 'dev'); print(catalog('dev').load('x'))"
    said = Released(tmp_path / "released", "0.3.0").run(project, script)
    assert said.endswith("new\n")
    assert project.load("x") == "old"
