import pytest

from kedro_steelcap.errors import RefusedError
from tests.support.nodes import gives
from tests.support.project import opened, parts, text, tree

SUFFIX = 'layout="suffix", trunk=None'
ENTRIES = {
    "X_test": text("data/X_test.pq"),
    "model": text("data/model.pkl", versioned=True),
    "p": parts("data/p"),
}


@pytest.fixture
def project(make_project):
    project = make_project(ENTRIES, hook=SUFFIX)
    project.write("data/X_test.pq", "base")
    return project


def test_files_that_steel_toes_left_are_read(project):
    assert project.load("X_test") == "base"
    project.write("data/X_test_main.pq", "left")
    project.write("data/model_main.pkl/2020-01-01T00.00.00.000Z/model_main.pkl", "old")
    assert (project.load("X_test"), project.load("model")) == ("left", "old")


@pytest.mark.parametrize(
    ("branch", "file"),
    [
        ("main", "X_test_main.pq"),
        ("PROD", "X_test_PROD.pq"),
        ("fix/a", "X_test_fix/a.pq"),
    ],
)
def test_copies_get_its_names(project, monkeypatch, branch, file):
    monkeypatch.setenv("STEEL_TOES_BRANCH", branch)
    project.run(gives("own", "X_test"), gives("m", "model", "fit"))
    assert project.read(f"data/{file}") == project.load("X_test") == "own"
    assert project.load("model") == "m"

    project.cli("clean-branch", "-b", branch, "-d", str(project.path))
    assert tree(project.data, branches=True) == {"X_test.pq": b"base"}


def test_partitions_are_isolated_too(project):
    project.write("data/p/a.txt", "A")
    project.save("p", {"b": "b"})
    assert opened(project.load("p")) == {"a": "A", "b": "b"}
    assert list(tree(project.data / "p")) == ["a.txt"]


def test_clean_lists_what_it_has_no_record_of(project):
    project.write("data/X_test_main.pq", "left")
    project.save("model", "m")
    assert "remove  data/model_main.pkl/" in project.cli("clean-branch", "--dryrun")
    output = project.cli("clean-branch")
    assert "keep    data/X_test_main.pq" in output
    assert list(tree(project.data, branches=True)) == ["X_test.pq", "X_test_main.pq"]


@pytest.mark.parametrize(
    ("branch", "other", "problem"),
    [
        ("v2", "data/X_test_V2.pq", "a location in the catalog"),
        ("v2_fix", "data/X_test_v2.pq", "also X_test_v2.pq on branch 'fix'"),
        ("v2/x", "data/X_test_v2", "a location in the catalog"),
        ("a/../X_test", "data/other", "not a plain file name"),
    ],
)
def test_a_name_that_collides_is_refused(project, branch, other, problem):
    project.set_catalog({**ENTRIES, "other": text(other)})
    project.set_hook(f"{SUFFIX}, branch={branch!r}")
    project.write(other, "someone's")
    before = tree(project.data, branches=True)
    with pytest.raises(RefusedError, match=problem):
        project.run(gives("own", "X_test"))
    with pytest.raises(RefusedError, match=problem):
        project.load("X_test")
    project.cli("clean-branch")
    assert tree(project.data, branches=True) == before


def test_a_factorys_dataset_collides_too(make_project):
    project = make_project(
        {"{name}.t": text("data/{name}.txt")}, hook='layout="suffix"'
    )
    project.save("x_v2.t", "the trunk's")
    project.switch("v2")
    with pytest.raises(RefusedError, match="the trunk has written"):
        project.save("x.t", "own")


def test_clean_spares_a_copy_that_the_catalog_now_names(project):
    project.save("X_test", "own")
    project.set_catalog({"kept": text("data/X_test_main.pq")})
    assert "keep" in project.cli("clean-branch")
    assert project.read("data/X_test_main.pq") == "own"


def test_a_change_of_layout_does_not_hide_copies(project):
    project.switch("dev")
    project.save("X_test", "own")
    project.set_hook("")
    with pytest.raises(RefusedError, match='layout="suffix"'):
        project.load("X_test")
    assert "keep    data/X_test_dev.pq" in project.cli("branch", "clean")
    assert list(tree(project.data, branches=True)) == ["X_test.pq", "X_test_dev.pq"]
    assert project.load("X_test") == "base"


@pytest.mark.parametrize(
    ("value", "file"), [("False", "X_test.pq"), ("1", "X_test_main.pq")]
)
def test_its_switch_works(project, monkeypatch, value, file):
    monkeypatch.setenv("STEEL_TOES_ENABLED", value)
    project.run(gives("new", "X_test"))
    assert project.read(f"data/{file}") == "new"


def test_clean_spares_a_folder_that_was_there_before_a_save_merged_into_it(project):
    project.write("data/p_main/only.txt", "someone's")
    project.save("p", {"a": "a"})
    project.save("p", {"b": "b"})
    assert "there before Steelcap" in project.cli("clean-branch")
    assert project.read("data/p_main/only.txt") == "someone's"


def test_a_branch_does_not_take_a_longer_branchs_folder_for_its_own(project):
    project.switch("fix/x")
    project.save("p", {"a": "a"})
    project.set_hook(f'{SUFFIX}, branch="fix"')
    with pytest.raises(RefusedError, match="copy of branch 'fix/x'"):
        project.load("p")


def test_a_name_that_was_never_gits_is_not_stale(project, monkeypatch):
    monkeypatch.setenv("STEEL_TOES_BRANCH", "PROD")
    project.run(gives("production", "X_test"))
    monkeypatch.delenv("STEEL_TOES_BRANCH")
    assert "keep" in project.cli("clean-branch", "--stale", "--days", "0")
    assert project.read("data/X_test_PROD.pq") == "production"
