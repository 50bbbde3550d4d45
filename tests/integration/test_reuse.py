"""A build takes an earlier result in place of running its node."""

import os
from contextlib import nullcontext

import pytest

from kedro_steelcap.store.content import stamp_of
from tests.integration import test_starter_shape as starter
from tests.integration.test_build import MODELLING, build, plan, project  # noqa: F401
from tests.integration.test_promote import leave, promote
from tests.integration.test_starter_shape import start  # noqa: F401
from tests.support.project import opened, parts, text, tree
from tests.support.team import Team, choose, publish

pytestmark = pytest.mark.slow

# ruff: noqa: F811
PARAMETERS = "conf/base/parameters.yml"


def tune(project, size):
    project.write(PARAMETERS, f"options: {{test_size: {size}, token: hunter2}}")
    return build(project)


def seed(project):
    return project.load("model").seed


def reused(project, *options):
    nodes = project.cli("plan", "--json", *options)["nodes"]
    return {node["name"]: node["reuse"] for node in nodes if node["reuse"]}


@pytest.mark.parametrize(
    ("branch", "layout"), [("main", "folder"), ("dev", "folder"), ("dev", "suffix")]
)
def test_going_back_runs_nothing_and_gives_the_same_model(project, branch, layout):
    project.set_hook(f"layout={layout!r}")
    project.switch(branch)
    tune(project, 0.3)
    first = seed(project)
    assert tune(project, 0.4) == MODELLING
    second = seed(project)

    project.edit(PARAMETERS, "0.4", "0.3")
    assert reused(project) == dict.fromkeys(MODELLING, branch)
    assert f"reuse, from {branch}; `options.test_size` 0.4 → 0.3" in project.cli("plan")
    assert reused(project, "--no-reuse") == {}
    assert (build(project), seed(project), plan(project)) == (set(), first, {})
    assert (tune(project, 0.4), seed(project)) == (set(), second)
    assert project.load("score") == "True"

    project.edit(PARAMETERS, "0.4", "0.3")
    assert build(project, "--no-reuse") == MODELLING


def test_a_branch_of_a_branch_takes_its_results_and_outlives_it(project):
    project.switch("hers")
    tune(project, 0.3)
    hers = seed(project)
    project.switch("mine")
    project.edit("src/demo/nodes.py", "model.describe()", "model.describe().upper()")
    assert reused(project) == dict.fromkeys(MODELLING - {"report"}, "hers")
    assert build(project) == {"report"}
    project.cli("branch", "clean", "-b", "hers")
    assert (seed(project), plan(project)) == (hers, {})


def test_the_trunk_takes_nothing_from_a_branch_unasked(project):
    project.switch("dev")
    tune(project, 0.3)
    leave(project)
    assert build(project) == MODELLING


def test_a_promotion_finds_the_merged_result_in_the_branchs_history(project):
    project.switch("dev")
    tune(project, 0.3)
    merged = seed(project)
    build(project, "--params", "options.test_size=0.5")
    leave(project)
    assert promote(project) == ({"model", "score", "report"}, {})
    assert (build(project), seed(project)) == (set(), merged)


def test_a_revert_on_the_trunk_gives_back_the_very_same_model(project):
    good = seed(project)
    project.switch("dev")
    tune(project, 0.3)
    leave(project)
    promote(project)
    project.git("revert", "--no-edit", "HEAD")
    assert (build(project, "--cautious"), seed(project)) == (set(), good)


def test_a_branch_drops_its_copy_where_the_trunks_is_right(project):
    project.switch("dev")
    project.edit("src/demo/nodes.py", "    return raw", "    return raw * 2")
    assert build(project) == {"other"}
    project.git("stash")
    assert reused(project) == {"other": "main"}
    assert (build(project), project.status()["copy"]) == (set(), "trunk")
    assert not (project.data / "_branches/dev/out/copy.txt").exists()
    project.git("stash", "pop")
    assert (build(project), project.load("copy")) == (set(), "moremore")


def test_what_follows_a_node_that_always_runs_is_reused(project):
    project.edit("src/demo/pipeline_registry.py", '"clean")', '"clean", tags="always")')
    first = seed(project)
    tune(project, 0.3)
    assert (tune(project, 0.2), seed(project)) == ({"clean"}, first)


def test_a_node_after_a_reused_one_is_given_that_result(project):
    first = seed(project)
    tune(project, 0.3)
    project.edit("src/demo/nodes.py", "model.describe()", "model.seed")
    assert (tune(project, 0.2), project.load("report")) == ({"report"}, first)


def test_a_damaged_result_is_made_again(project):
    for word in "less", "more":
        for file in project.data.rglob("*-f-*"):
            file.write_text("evil")
        project.write("data/more.txt", word)
        assert (build(project), project.load("copy")) == ({"other"}, word)


def test_a_result_that_saw_another_file_is_passed_over(project):
    reads = "    return raw + Path('extra.txt').read_text()"
    project.edit("src/demo/nodes.py", "    return raw", reads)
    for word, ran in ("1", {"other"}), ("2", {"other"}), ("1", set()):
        project.write("extra.txt", word)
        assert (build(project), project.load("copy")) == (ran, f"more{word}")


def test_the_starters_shape_goes_back_through_a_spared_training(start):
    project = start(seed="null")
    model = project.load("regressor")
    project.switch("dev")
    starter.edit_split(project)
    assert build(project) == starter.ALL
    project.git("stash")
    assert (build(project), project.load("regressor")) == (set(), model)

    project.write(PARAMETERS, "options: {rows: 10, seed: 1}")
    assert build(project) == starter.ALL
    starter.edit_evaluation(project)
    assert build(project) == {"split", "evaluate"}
    for edit in (".max()", ".mean()"), (".mean()", ".max()"):
        project.edit(starter.CODE, *edit)
        assert (build(project), plan(project)) == (set(), {})
    project.switch("other")
    assert (build(project), plan(project)) == (set(), {})


def test_a_node_that_acts_runs_again(start):
    project = start(starter.step("send", '"params:options"', "sent"), run=False)
    project.edit(
        starter.CODE, "    note(name)", "    note(name); __import__('time').ctime()"
    )
    project.edit(
        "src/demo/pipeline_registry.py", 'name="send"', 'name="send", tags="pure"'
    )
    for rows in 1, 2, 1:
        project.write(PARAMETERS, f"options: {rows}")
        assert build(project) == {"send"}


def test_a_check_that_has_just_failed_is_not_passed_by_an_earlier_success(project):
    project.edit(
        "src/demo/pipeline_registry.py", '"X_test"], "score"', '"X_test"], None'
    )
    project.edit(
        "src/demo/nodes.py", 'Path("broken").exists()', "Path('../broken').exists()"
    )
    project.edit("src/demo/nodes.py", "return str(model.seed == seed)", "pass")
    build(project)
    project.write("../broken", "")
    with pytest.raises(ValueError, match="broken"):
        project.run_registered(node_names=["split", "score"])
    assert reused(project) == {}


def gives_word(output, wrap="word"):
    return f'node(lambda word: {wrap}, "params:word", "{output}", name="make")'


@pytest.mark.parametrize("branch", ["main", "dev"])
def test_partitions_are_added_as_their_run_would_add_them(make_project, branch):
    project = make_project({"p": parts("data/p")})
    project.save("p", {"first": "0"})
    project.switch(branch)
    project.set_nodes(gives_word("p", "{'last': word, word: word}"))
    for word in "aba":
        choose(project, word)
        found = reused(project)
        project.cli("build")
    assert (found, plan(project)) == ({"make": branch}, {})
    assert opened(project.load("p")) == {"first": "0", "a": "a", "b": "b", "last": "a"}


def test_what_appends_is_never_reused(make_project):
    appends = {"open_args_save": {"mode": "a"}}
    project = make_project({"log": text("data/log.txt", fs_args=appends)})
    project.switch("dev")
    project.set_nodes(gives_word("log"))
    for word in "aba":
        choose(project, word)
        project.cli("build")
    assert project.load("log") == "aba"


def test_a_step_gets_a_new_version(make_project):
    step = {
        "root": "data",
        "step": "s",
        "file_name": "s.txt",
        "version": "%Y%m%d%H%M%S%f",
    }
    project = make_project({"s": {"type": "kedro_steelcap.StepDataset", **step}})
    project.set_nodes(gives_word("s"))
    for word in "aba":
        choose(project, word)
        found = reused(project)
        project.cli("build")
    assert (found, project.load("s"), plan(project)) == ({"make": "main"}, "a", {})
    assert len(list(project.data.glob("step_s/*/s.txt"))) == 3


def test_a_colleagues_result_becomes_the_takers_own(
    make_project, tmp_path, monkeypatch
):
    team = Team(make_project, tmp_path, monkeypatch)
    ann, bob = team.ann, team.join("Bob")
    ann.cli("build")
    trunk = tree(team.store)
    ann.switch("hers")
    publish(ann, "two")
    ann.cli("build")
    bob.switch("his")
    choose(bob, "two")
    assert reused(bob) == {"train": "hers", "report": "hers"}
    bob.cli("build")
    assert (bob.load("report"), plan(bob), tree(team.store)) == ("RAW+TWO", {}, trunk)
    record = bob.catalog().overlay("model").state().record
    assert (record.author, record.reused.author) == ("Bob", "Ann")


HOOK = """
from kedro.framework.hooks import hook_impl
class Check:
    @hook_impl
    def after_dataset_saved(self, data):
        assert data != "bad"
HOOKS += (Check(),)
"""


def test_what_a_hook_rejected_is_neither_fresh_nor_reused(make_project):
    project = make_project({"a": text("data/a.txt")})
    project.write("src/demo/settings.py", project.read("src/demo/settings.py") + HOOK)
    project.set_nodes(gives_word("a"))
    for word in "bad", "bad", "good", "bad":
        choose(project, word)
        with pytest.raises(AssertionError) if word == "bad" else nullcontext():
            project.cli("build")


def test_an_increments_output_goes_back_only_with_its_checkpoint(make_project):
    project = make_project({"i": parts("data/i", "Incremental"), "o": parts("data/o")})
    project.set_nodes('node(nodes.same, "i", "o", confirms="i")')
    for name in "12":
        project.write(f"data/i/{name}.txt", name)
        project.cli("build")
    assert "`kedro restore o i`" in project.cli("restore", "o", fails=True)
    project.cli("restore", "o", "i")
    assert opened(project.load("o")) == {"1": "1"}
    project.cli("build")
    assert opened(project.load("o")) == {"1": "1", "2": "2"}


@pytest.mark.parametrize("name", ["a", "p"])
def test_what_was_reused_is_not_linked_and_need_not_be_hashed_again(make_project, name):
    project = make_project({"a": text("data/a.txt"), "p": parts("data/p")})
    project.set_nodes(gives_word(name, "word" if name == "a" else "{'x': word}"))
    for word in "aba":
        choose(project, word)
        project.cli("build")
    state = project.catalog().overlay(name).state()
    assert state.record.reused
    assert state.record.stamp == stamp_of(state.layers[0].stored)
    assert {os.stat(str(file)).st_nlink for file, _ in state.files().values()} == {1}
