import pytest
from kedro.io import DatasetError
from kedro.io.core import VersionNotFoundError
from kedro.pipeline import node

from kedro_steelcap.errors import UnfinishedError
from tests.support.nodes import gives, same
from tests.support.project import custom, text, tree


@pytest.fixture
def project(make_project):
    model = custom("Fragile", filepath="data/m.txt", versioned=True)
    return make_project({"m": model, "out": text("data/out.txt")})


def saved(project, value):
    project.save("m", value)
    return project.catalog()["m"].resolve_load_version()


def test_the_branchs_newest_wins_over_a_later_one_on_the_trunk(project):
    saved(project, "old trunk")
    project.switch("dev")
    saved(project, "old dev")
    own = saved(project, "dev")
    project.switch("main")
    saved(project, "new trunk")

    project.switch("dev")
    assert project.load("m") == "dev"
    assert project.read(f"data/_branches/dev/m.txt/{own}/m.txt") == "dev"
    project.switch("other")
    assert project.load("m") == "new trunk"


def test_a_named_version_is_sought_on_both_sides(project):
    first, _ = saved(project, "first"), saved(project, "second")
    project.switch("dev")
    third, _ = saved(project, "third"), saved(project, "fourth")

    for version, value in ((first, "first"), (third, "third")):
        assert project.load("m", version=version) == value
        project.run(node(same, "m", "out"), load_versions={"m": version})
        assert project.load("out") == value
    project.switch("main")
    with pytest.raises(DatasetError, match="No such file"):
        project.load("m", version=third)


def test_a_branch_lists_its_versions_over_the_trunks(project):
    if not hasattr(project.catalog()["m"], "list_versions"):
        pytest.skip("this Kedro lists no versions")
    trunk = saved(project, "trunk")
    project.switch("dev")
    own = saved(project, "dev")
    dataset = project.catalog()["m"]
    assert dataset.list_versions(full_path=False) == [own, trunk]
    assert dataset.list_versions() == [
        (project.data / f"_branches/dev/m.txt/{own}/m.txt").as_posix(),
        (project.data / f"m.txt/{trunk}/m.txt").as_posix(),
    ]


@pytest.mark.parametrize("branch", ["main", "dev"])
def test_an_unfinished_version_is_passed_over_and_cannot_be_named(project, branch):
    saved(project, "whole")
    project.switch(branch)
    with pytest.raises(DatasetError, match="broke"):
        project.run(gives("half!", "m"))
    broken = max(file.parent.name for file in project.data.rglob("*Z/m.txt"))

    assert project.load("m") == "whole"
    with pytest.raises(UnfinishedError, match="rerun node 'make'"):
        project.load("m", version=broken)


def test_versions_from_before_the_hook_are_read(project):
    project.write("data/m.txt/2020-01-01T00.00.00.000Z/m.txt", "old")
    project.switch("dev")
    assert project.load("m") == "old"


def test_saving_a_version_twice_fails_and_harms_nothing(project):
    catalog = project.catalog()
    catalog.save("m", "first")
    before = tree(project.data)
    with pytest.raises(DatasetError, match="must not exist"):
        catalog.save("m", "second")
    assert tree(project.data) == before


def test_a_catalog_keeps_its_version_until_released(project):
    saved(project, "first")
    catalog = project.catalog()
    assert catalog.load("m") == "first"
    saved(project, "second")
    assert catalog.load("m") == "first"
    catalog.release("m")
    assert catalog.load("m") == "second"


def test_no_version_anywhere(project):
    project.switch("dev")
    assert not project.catalog().exists("m")
    with pytest.raises(VersionNotFoundError):
        project.catalog()["m"].load()
