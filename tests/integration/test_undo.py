"""`kedro restore`, `kedro branch copy` and `kedro branch put`."""

import shutil

import pytest
from kedro.io import DatasetError

from tests.integration.test_build import plan
from tests.support.dying import killed_at_each_step, needs_fork
from tests.support.project import opened, parts, text, tree
from tests.support.team import NODES, choose, publish

pytestmark = pytest.mark.slow

CHECK = 'node(nodes.same, "report", "seen", name="check"),'


def entries(**more):
    return {n: text(f"data/{n}.txt") for n in ("raw", "model", "report")} | more


@pytest.fixture
def make(make_project):
    def make_(nodes=NODES, hook="", **more):
        project = make_project(entries(**more), hook)
        project.set_nodes(nodes)
        project.write("data/raw.txt", "raw")
        return project

    return make_


def run(project, *words):
    for word in words:
        choose(project, word)
        project.run_registered()


def both(project):
    catalog = project.catalog()
    return catalog.load("model"), catalog.load("report")


def made(word):
    return f"raw+{word}", f"RAW+{word.upper()}"


def actions(project, *arguments):
    changes = project.cli(*arguments, "--json")["changes"]
    return {change["name"]: change["action"] for change in changes}


def stale(project):
    return set(plan(project))


def last_id(project, name):
    return project.catalog().overlay(name).state().record.id[:8]


@pytest.mark.parametrize("branch", ["main", "dev"])
@pytest.mark.parametrize("versioned", [False, True])
def test_a_run_is_undone_and_so_is_the_restore(make, branch, versioned):
    project = make(NODES + CHECK, model=text("data/model.txt", versioned=versioned))
    project.switch(branch)
    run(project, "one", "two")
    before = tree(project.data, branches=True)
    assert "Would change 2 datasets" in project.cli("restore", "--dryrun")
    assert tree(project.data, branches=True) == before
    for word in ("one", "two", "one"):
        project.cli("restore")
        assert both(project) == made(word)
        choose(project, word)
        assert stale(project) == set()


@pytest.mark.parametrize("versioned", [False, True])
def test_a_branchs_first_copies_go_and_the_trunks_first_data_stays(make, versioned):
    project = make(NODES + CHECK, model=text("data/model.txt", versioned=versioned))
    run(project, "one")
    assert "the trunk had no earlier data" in project.cli("restore")
    project.switch("dev")
    run(project, "two")
    assert actions(project, "restore") == {"model": "drop", "report": "drop"}
    choose(project, "one")
    assert (both(project), stale(project)) == (made("one"), set())
    project.cli("restore")
    choose(project, "two")
    assert (both(project), stale(project)) == (made("two"), set())


def test_named_datasets_go_back_alone_and_the_plan_sees_it(make):
    project = make()
    run(project, "one", "two")
    project.save("raw", "other")
    project.cli("restore", "report")
    assert both(project) == ("raw+two", "RAW+ONE")
    project.cli("restore", "raw")
    assert (project.load("raw"), stale(project)) == ("raw", {"report"})
    assert "no dataset 'nope'" in project.cli("restore", "nope", fails=True)


def test_a_result_is_taken_by_its_id_but_on_the_trunk_only_its_own(make):
    project, ids = make(), {}
    for branch, word in [("main", "one"), ("main", "two"), ("a", "a"), ("b", "b")]:
        project.switch(branch)
        run(project, word)
        ids[word] = last_id(project, "model")
    for word in ("one", "a", "b"):
        project.cli("restore", "--to", ids[word])
        assert project.load("model") == f"raw+{word}"
    project.switch("main")
    refusal = project.cli("restore", "model", "--to", ids["a"], fails=True)
    assert "only the trunk's own" in refusal
    for word in ("one", "two", "one"):
        project.cli("restore", "model", "--to", ids[word])
        assert both(project) == (f"raw+{word}", "RAW+TWO")


def test_a_version_from_before_any_record_comes_back(make):
    project = make(model=text("data/model.txt", versioned=True))
    old = "2020-01-01T00.00.00.000Z"
    project.write(f"data/model.txt/{old}/model.txt", "old")
    run(project, "one")
    project.cli("restore")
    assert project.load("model") == "old"
    run(project, "two")
    project.cli("restore", "--to", old)
    assert project.load("model") == "old"
    assert len(list((project.data / "model.txt").iterdir())) == 5


@pytest.mark.parametrize(
    "settings",
    [
        {"metadata": {"steelcap": {"keep": 0}}},
        {"fs_args": {"open_args_save": {"mode": "a"}}},
    ],
)
def test_nothing_changes_if_a_part_cannot_come_back(make, settings):
    project = make(report=text("data/report.txt", **settings))
    run(project, "one", "two")
    before = tree(project.data)
    assert "`kedro restore model`" in project.cli("restore", fails=True)
    assert tree(project.data) == before


def test_what_is_too_large_to_keep_is_replaced_only_when_confirmed(make):
    project = make(hook="keep_mb=0.00002")
    run(project, "one", "a" * 30)
    assert "add --yes" in project.cli("restore", fails=True)
    assert both(project) == made("a" * 30)
    project.cli("restore", "--yes")
    assert both(project) == made("one")
    assert "larger than the setting `keep_mb`" in project.cli("restore", fails=True)


@pytest.mark.parametrize("branch", ["main", "dev"])
def test_a_checkpoint_goes_back_with_the_run(make, branch):
    nodes = 'node(lambda new: " ".join(new), "days", "report", confirms="days")'
    project = make(nodes, days=parts("data/days", "Incremental"))
    project.write("data/report.txt", "none")
    project.switch(branch)
    for day, report in ("1", "none"), ("2", "1"):
        project.write(f"data/days/{day}.txt", day)
        project.run_registered()
        project.cli("restore")
        assert (project.load("report"), list(project.load("days"))) == (report, [day])
        assert stale(project)
        project.cli("restore")
        assert (project.load("report"), project.load("days")) == (day, {})


def test_partitions_nested_entries_and_factories(make):
    project = make(
        p=parts("data/p"), a=text("data/p/a.txt"), **{"{n}_x": text("data/x/{n}.txt")}
    )
    project.save("p", {"a": "a0", "b": "b0"})
    for value in ("1", "2"):
        project.save("my_x", value)
    project.cli("restore")
    assert project.load("my_x") == "1"
    project.switch("dev")
    project.save("a", "a1")
    project.save("p", {"c": "c1"})
    project.cli("restore")
    assert opened(project.load("p")) == {"a": "a1", "b": "b0"}
    project.save("p", {"b": "b2"})
    project.save("a", "a2")
    assert "holds 'a'" in project.cli("restore", "p", fails=True)
    project.cli("restore")
    assert opened(project.load("p")) == {"a": "a1", "b": "b2"}


@pytest.mark.parametrize("order", [("p", "a"), ("a", "p")])
@pytest.mark.parametrize("branch", ["main", "dev"])
def test_one_run_that_saved_a_folder_and_a_file_in_it(make, order, branch):
    project = make(p=parts("data/p"), a=text("data/p/a.txt"))
    project.save("p", {"a": "a0", "b": "b0"})
    project.switch(branch)
    catalog = project.catalog()
    catalog.steelcap.batch = "one"
    for name in order:
        catalog.save(name, {"p": {"a": "p1", "c": "c1"}, "a": "a1"}[name])
    after = opened(project.load("p"))
    project.cli("restore")
    assert opened(project.load("p")) == {"a": "a0", "b": "b0"}
    project.cli("restore")
    assert opened(project.load("p")) == after


def test_one_place_under_two_names_and_an_entry_that_has_gone(make):
    project = make(**{f"t@{kind}": text("data/t.txt") for kind in "ab"})
    project.save("t@a", "1")
    project.save("t@a", "2")
    project.cli("restore", "t@b")
    assert project.load("t@a") == "1"
    project.set_catalog(entries())
    project.cli("restore")
    assert project.read("data/t.txt") == "2"


@needs_fork
def test_after_a_killed_save_the_last_change_is_undone(make, tmp_path):
    project = make()
    for value in ("1", "2"):
        project.save("model", value)
    shutil.copytree(project.data, tmp_path / "saved")
    catalog = project.catalog()
    for _ in killed_at_each_step(lambda: catalog.save("model", "3")):
        expected = {"2": "1", "3": "2"}[project.load("model")]
        project.cli("restore")
        assert project.load("model") == expected
        shutil.rmtree(project.data)
        shutil.copytree(tmp_path / "saved", project.data)


@needs_fork
def test_a_killed_save_of_a_version_does_not_hide_the_one_before(make, tmp_path):
    project = make(model=text("data/model.txt", versioned=True))
    run(project, "one", "two")
    shutil.copytree(project.data, tmp_path / "saved")
    catalog = project.catalog()
    for _ in killed_at_each_step(lambda: catalog.save("model", "new")):
        expected = made("two" if project.load("model") == "new" else "one")
        project.cli("restore")
        assert both(project) == expected
        shutil.rmtree(project.data)
        shutil.copytree(tmp_path / "saved", project.data)


@needs_fork
def test_a_killed_version_that_loads_gave_comes_back(make, tmp_path):
    project = make(model=text("data/model.txt", versioned=True))
    project.save("model", "old")
    shutil.copytree(project.data, tmp_path / "saved")
    catalog = project.catalog()
    for _ in killed_at_each_step(lambda: catalog.save("model", "new")):
        expected = project.load("model")
        project.save("model", "later")
        project.cli("restore")
        assert project.load("model") == expected
        shutil.rmtree(project.data)
        shutil.copytree(tmp_path / "saved", project.data)


def test_a_dropped_version_does_not_hide_an_older_one_copied_since(make):
    project = make(model=text("data/model.txt", versioned=True))
    for branch in ("main", "theirs", "mine"):
        project.switch(branch)
        project.save("model", branch)
    project.cli("restore")
    project.cli("branch", "copy", "theirs")
    assert project.load("model") == "theirs"
    project.cli("restore")
    assert project.load("model") == "main"


def test_moved_partitions_are_not_taken_for_a_checkpoint(make):
    project = make(days=parts("data/days", "Incremental"))
    project.save("days", {"1": "one"})
    project.edit("conf/base/catalog.yml", "data/days", "data/other")
    assert actions(project, "restore") == {"days": "leave"}
    assert project.read("data/days/1.txt") == "one"


@needs_fork
@pytest.mark.parametrize("words", [["two"], ["one", "two"]])
def test_a_killed_restore_does_all_or_nothing(make, tmp_path, words):
    project = make()
    run(project, "one")
    project.switch("dev")
    run(project, *words)
    shutil.copytree(project.data, tmp_path / "saved")
    for _ in killed_at_each_step(lambda: project.cli("restore"), stride=2):
        expected = {made("one"): "two", made("two"): "one"}[both(project)]
        project.cli("restore")
        assert both(project) == made(expected)
        shutil.rmtree(project.data)
        shutil.copytree(tmp_path / "saved", project.data)


def test_a_shared_trunk_and_a_namesakes_branch_are_guarded(make_team):
    team = make_team()
    ann, bob = team.ann, team.join("Bob")
    ann.run_registered()
    publish(ann, "two")
    ann.run_registered()
    assert "git pull" in bob.cli("restore", fails=True)
    bob.git("pull")
    choose(bob, "mine")
    assert "not committed" in bob.cli("restore", "--dryrun", fails=True)
    bob.git("checkout", ".")
    assert "by Ann" in bob.cli("restore")
    assert both(ann) == made("one")
    for project in (ann, bob):
        project.switch("test")
    run(ann, "hers")
    assert "belongs to another branch" in bob.cli("restore", fails=True)
    bob.switch("his")
    bob.cli("branch", "copy", "test")
    assert both(bob) == both(ann) == made("hers")


def test_a_copy_gives_the_same_loads_and_is_undone(make):
    model = text("data/model.txt", versioned=True)
    project = make(NODES + CHECK, model=model, p=parts("data/p"))
    project.save("p", {"a": "trunk", "b": "trunk"})
    project.switch("one")
    project.save("raw", "hand")
    project.save("p", {"a": "one"})
    run(project, "x", "y")
    project.switch("two")
    run(project, "z")
    project.cli("branch", "copy", "one")
    choose(project, "y")
    assert (both(project), stale(project)) == (("hand+y", "HAND+Y"), set())
    assert opened(project.load("p")) == {"a": "one", "b": "trunk"}
    project.cli("restore")
    assert (project.load("raw"), both(project)) == ("raw", made("z"))
    project.cli("branch", "clean", "-b", "one", "--only-built")
    aside = project.cli("branch", "list", "--json")["branches"]
    source = next(each["name"] for each in aside if each["name"].startswith("one"))
    assert actions(project, "branch", "copy", source, "raw") == {"raw": "copy"}
    assert project.load("raw") == "hand"
    project.switch("main")
    assert "only on a branch" in project.cli("branch", "copy", "two", fails=True)


@pytest.mark.parametrize("words", [["one"], ["one", "two"]])
def test_a_copy_does_not_pass_over_a_damaged_record(make, words):
    project = make()
    project.switch("theirs")
    run(project, *words)
    project.write("data/_branches/theirs/_lineage/model.txt.json", "{")
    project.switch("mine")
    refusal = project.cli("branch", "copy", "theirs", fails=True)
    assert "`kedro branch copy theirs report`" in refusal
    assert actions(project, "branch", "copy", "theirs", "report") == {"report": "copy"}


@pytest.mark.parametrize("versioned", [False, True])
def test_a_file_is_put_on_a_branch_only(make, versioned):
    project = make(new=text("data/new.txt", versioned=versioned), p=parts("data/p"))
    project.save("new", "trunk")
    project.save("p", {"a": "trunk"})
    file = project.write("try/b.txt", "mine")
    assert "only on a branch" in project.cli(
        "branch", "put", "new", str(file), fails=True
    )
    project.switch("dev")
    trunk = tree(project.data)
    assert "is one file" in project.cli("branch", "put", "new", "try", fails=True)
    project.cli("branch", "put", "p", "try")
    project.cli("branch", "put", "new", "try/b.txt")
    assert (project.load("new"), opened(project.load("p"))) == ("mine", {"b": "mine"})
    assert project.catalog().overlay("new").state().record.by_hand
    project.cli("restore")
    assert (project.load("new"), tree(project.data)) == ("trunk", trunk)
    assert file.read_text() == "mine"


@pytest.mark.parametrize("file", ["raw.txt", "p/a.txt", "v.txt/1/v.txt"])
def test_a_file_dropped_into_the_branchs_folder_is_not_passed_over(make, file):
    name = file.partition("/")[0].removesuffix(".txt")
    project = make(
        f'node(nodes.same, "{name}", "seen")',
        p=parts("data/p"),
        v=text("data/v.txt", versioned=True),
    )
    project.save("v", "trunk")
    project.switch("dev")
    project.write(f"data/_branches/dev/{file}", "dropped")
    way_out = f"kedro branch put {name}"
    for action in (lambda: project.load(name), project.run_registered):
        with pytest.raises(DatasetError, match=way_out):
            action()
    assert way_out in project.cli("plan", fails=True)
    if name == "v":
        assert "Move it out" in project.cli("branch", "put", name, fails=True)
        return
    project.cli("branch", "put", name)
    loaded = project.load(name)
    assert (opened(loaded)["a"] if name == "p" else loaded) == "dropped"
    assert actions(project, "restore") == {name: "drop"}


@pytest.mark.parametrize("file", ["model.txt", "v.txt/1/v.txt"])
def test_what_a_killed_first_save_left_does_not_stop_its_node(make, file):
    project = make(
        NODES + 'node(nodes.same, "model", "v"),', v=text("data/v.txt", versioned=True)
    )
    run(project, "one")
    project.switch("dev")
    project.write(f"data/_branches/dev/{file}", "left")
    assert stale(project)
    run(project, "two")
    assert (project.load("v"), stale(project)) == ("raw+two", set())


def test_a_promotion_of_several_nodes_is_one_change(make):
    project = make()
    for branch, word in ("main", "one"), ("dev", "two"):
        project.switch(branch)
        run(project, word)
        project.commit()
    project.switch("main")
    project.cli("branch", "promote", "dev")
    assert both(project) == made("two")
    project.cli("restore")
    assert (both(project), stale(project)) == (made("one"), {"train", "report"})


@pytest.mark.parametrize("layout", ["folder", "suffix"])
def test_a_cleaned_copy_comes_back(make, layout):
    model = text("data/model.txt", versioned=True)
    project = make(hook=f"layout={layout!r}", model=model)
    run(project, "one")
    project.switch("dev")
    run(project, "two", "three")
    project.cli("branch", "clean", "report")
    assert project.load("report") == "RAW+ONE"
    project.cli("restore")
    assert (both(project), stale(project)) == (made("three"), set())
    project.switch("other")
    project.cli("branch", "copy", "dev")
    assert (both(project), stale(project)) == (made("three"), set())


@pytest.mark.parametrize("branch", ["main", "dev"])
@pytest.mark.parametrize("versioned", [False, True])
def test_a_restore_does_not_pass_over_a_damaged_record(make, branch, versioned):
    project = make(model=text("data/model.txt", versioned=versioned))
    project.switch(branch)
    run(project, *["one", "two"][: 1 + versioned])
    record = project.catalog().overlay("model").state().layers[0].copy.record_place
    record.write(b"{")
    before = tree(project.data, branches=True)
    for names in [], ["model"]:
        assert f"{record} is damaged" in project.cli("restore", *names, fails=True)
    assert tree(project.data, branches=True) == before
    assert set(actions(project, "restore", "report")) == {"report"}
