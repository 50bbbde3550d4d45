"""`kedro accept` lets results stand for edited code, and for nothing else."""

import sys

import pytest
import yaml
from click.testing import CliRunner, _NamedTextIOWrapper

from kedro_steelcap.cli import commands
from kedro_steelcap.code import libraries
from kedro_steelcap.observing import fact_checker
from tests.integration.test_build import (
    ENTRIES,
    MODELLING,
    build,
    plan,
    project,  # noqa: F401
)
from tests.integration.test_promote import leave, promote
from tests.support.notebooks import OPENING, notebook, set_steps
from tests.support.project import csv, text
from tests.support.released import Released

pytestmark = pytest.mark.slow

# ruff: noqa: F811
NODES, REGISTRY = "src/demo/nodes.py", "src/demo/pipeline_registry.py"
PARAMETERS = "conf/base/parameters.yml"
ACCEPTED = "conf/base/accepted.yml"


def touch(project, *nodes):
    for node in nodes:
        project.edit(NODES, f'    note("{node}")', f'    note("{node}"); "".strip()')


def add_check(project):
    project.write(NODES, project.read(NODES) + "def check(score): assert score\n")
    check = 'node(check, "score", None, name="check"),'
    project.edit(REGISTRY, "main = Pipeline([", f"main = Pipeline([{check}")


def accepted(project):
    lines = (project.path / ACCEPTED).exists() and yaml.safe_load(
        project.read(ACCEPTED)
    )
    return [line["node"] for line in lines or ()]


def accept_on_branches(project, *nodes):
    for node in nodes:
        project.git("switch", "-c", node, "main")
        touch(project, node)
        project.commit()
        project.cli("accept")
        project.commit()
    project.git("switch", "main")


def test_a_renamed_helper_is_shown_accepted_and_undone(project):
    project.switch("dev")
    project.edit(NODES, "_strip", "_trim")
    assert "kedro accept" in project.cli("plan")
    shown = project.cli("accept", "--dryrun")
    assert "function `clean` changed" in shown
    assert "it now uses `_trim`" in shown
    assert not accepted(project)

    project.cli("accept")
    assert (plan(project), build(project)) == ({}, set())
    assert "no edit that can be accepted" in project.cli("accept")
    assert "accepted: function `clean` changed" in project.cli("lineage", "report")
    assert "Accepted with no run for `table`" in project.cli("branch", "diff")
    assert list(project.cli("branch", "diff", "--json")["accepted"]) == ["table"]
    (project.path / ACCEPTED).unlink()
    assert build(project) == {"clean"}


def test_it_covers_no_other_node_parameter_data_or_later_edit(project):
    touch(project, "clean", "other", "split")
    project.edit(PARAMETERS, "0.2", "0.3")
    project.write("data/more.txt", "else")
    assert "no node 'nope'" in project.cli("accept", "nope", fails=True)
    project.cli("accept", "split", "other")
    stale = plan(project)
    assert stale["clean"] == ["function `clean` changed"]
    assert stale["split"] == ["`options.test_size` 0.2 → 0.3"]
    assert stale["other"] == ["`more` changed on main"]
    project.cli("accept")
    assert "kedro accept" not in project.cli("plan")
    project.edit(PARAMETERS, "0.3", "0.2")
    assert build(project) == {"other"}
    touch(project, "clean")
    assert build(project) == {"clean"}


def test_joined_nodes_pickles_and_nodes_with_no_output(project):
    add_check(project)
    build(project)
    touch(project, "split", "train")
    project.edit(NODES, "assert score", "assert score, 1")
    project.edit(NODES, 'return "model"', 'return "mod" + "el"')
    assert "`model` was pickled with" in project.cli("accept")
    assert (plan(project), build(project, "--cautious")) == ({}, set())
    assert build(project) == set()


def test_only_present_results_are_kept_and_promoted(project):
    add_check(project)
    build(project)
    project.commit()
    project.switch("dev")
    for old, new in ("0.2", "0.3"), ("0.3", "0.4"):
        project.edit(PARAMETERS, old, new)
        project.commit()
        assert build(project) == MODELLING
    touch(project, "split", "train")
    project.edit(NODES, "assert score", "assert score, 1")
    project.cli("accept")
    assert build(project) == set()
    leave(project)
    assert promote(project)[0] >= {"model", "score", "report"}
    assert build(project) == set()
    project.edit(PARAMETERS, "0.4", "0.3")
    assert build(project) >= {"split", "train"}


def test_a_spared_node_is_stale_once_its_acceptance_is_gone(project):
    project.edit(NODES, "str(random.random())", '"1"')
    build(project)
    touch(project, "train")
    project.cli("accept")
    touch(project, "split")
    assert build(project) == {"split"}
    assert plan(project) == {}
    (project.path / ACCEPTED).unlink()
    assert plan(project)["train"] == ["function `train` changed"]


def test_a_second_acceptance_replaces_the_first_and_keeps_what_it_said(project):
    project.switch("dev")
    touch(project, "other")
    project.cli("accept")
    project.write("data/more.txt", "else")
    assert build(project) == {"other"}
    touch(project, "other")
    project.cli("accept")
    assert accepted(project) == ["other"]
    project.write("data/more.txt", "more")
    leave(project)
    assert build(project) == set()

    project.edit(REGISTRY, 'name="other"', 'name="parameters"')
    project.cli("accept")
    assert accepted(project) == ["parameters"]
    assert (build(project), set(project.context().params)) == (set(), {"options"})


@pytest.mark.parametrize("attribute", ["merge=union", "merge=text"])
def test_two_branches_merge_and_a_revert_undoes_one(project, attribute):
    touch(project, "clean")
    project.cli("accept")
    project.commit()
    project.write(".git/info/attributes", f"accepted.yml {attribute}")
    assert "# split\n\n# train\n" in project.read(ACCEPTED)
    accept_on_branches(project, "split", "train")
    project.git("switch", "split")
    add_check(project)
    project.edit(REGISTRY, 'name="check"', 'name="test"')
    touch(project, "split")
    project.cli("accept")
    project.commit()
    project.git("merge", "--no-edit", "train")
    assert accepted(project) == ["clean", "split", "train"]
    assert set(plan(project)) == {"test"}
    project.git("revert", "--no-edit", "train")
    assert plan(project)["train"] == ["function `train` changed"]


def test_two_branches_that_both_create_the_file_merge(project):
    accept_on_branches(project, "clean", "other", "train")
    for branch in "clean", "train", "other":
        project.git("merge", "--no-edit", branch)
    assert (sorted(accepted(project)), plan(project)) == (
        ["clean", "other", "train"],
        {},
    )


def test_both_sides_of_a_merge_count_in_any_order_and_twice(project):
    project.write(".gitattributes", "/conf/base/accepted.yml merge=union\n")
    touch(project, "clean")
    assert ".gitattributes" not in project.cli("accept")
    first = project.read(ACCEPTED)
    touch(project, "clean")
    project.cli("accept")
    project.write(ACCEPTED, first + project.read(ACCEPTED) + first)
    assert plan(project) == {}
    touch(project, "clean")
    project.cli("accept")
    assert (accepted(project), plan(project)) == (["clean"], {})


def test_what_the_new_code_reads_is_watched(project, monkeypatch):
    project.write("conf/orders.sql", "")
    query = '(pathlib.Path("conf") / "orders.sql").read_text()'
    project.edit(NODES, "import random", "import os, pathlib, random")
    project.edit(
        NODES, "return raw\n", f'return raw + {query} + os.getenv("END", "")\n'
    )
    assert "watched from now on: file conf/orders.sql" in project.cli("accept")
    assert plan(project) == {}
    monkeypatch.setenv("END", "!")
    assert plan(project) == {"other": ["`END` changed"]}
    monkeypatch.delenv("END")

    project.write("conf/orders.sql", "select")
    assert "`conf/orders.sql` changed" in plan(project)["other"]
    touch(project, "other")
    project.cli("accept")
    assert build(project) == {"other"}
    touch(project, "other")
    project.cli("accept")
    assert plan(project) == {}


def test_a_result_is_not_promoted_once_a_newly_read_file_changes(project):
    project.switch("dev")
    touch(project, "other")
    assert build(project) == {"other"}
    project.write("end.txt", "")
    project.edit(NODES, "import random", "import pathlib, random")
    reading = 'return raw + pathlib.Path("end.txt").read_text()\n'
    project.edit(NODES, "return raw\n", reading)
    project.cli("accept")
    project.write("end.txt", "!")
    leave(project)
    assert promote(project)[0] == set()
    assert build(project) == {"other"}


def test_a_damaged_file_is_named_with_its_cause(project):
    for content, cause in {
        "<<<<<<< HEAD\nnode: a\n=======\n": "has a merge conflict",
        "node: [": "cannot be read",
        "node: clean": "needs a `node`",
        "- {node: clean}": "needs a `node`",
    }.items():
        project.write(ACCEPTED, content)
        for command in "plan", "build", "lineage", "accept":
            assert f"accepted.yml {cause}" in project.cli(command, fails=True)
    project.run_registered()


def test_a_terminal_is_asked(project, monkeypatch):
    touch(project, "clean")
    monkeypatch.setattr(_NamedTextIOWrapper, "isatty", lambda self: self is sys.stdin)
    project.activate()
    assert CliRunner().invoke(commands, ["accept"], input="n\n").exit_code == 1
    assert not accepted(project)
    assert "Accepted 1 node" in project.cli("accept", "--yes")


def test_a_hooks_parameter_is_never_excused(project):
    hook = (
        "from kedro.framework.hooks import hook_impl\nclass Seed:\n    @hook_impl\n"
        "    def before_node_run(self, catalog):\n        import random\n"
        "        random.seed(catalog.load('params:seed'))\n"
    )
    project.write("src/demo/hooks.py", hook)
    project.write(PARAMETERS, project.read(PARAMETERS) + "\nseed: 1")
    project.set_hook("", "__import__('demo.hooks').hooks.Seed()")
    project.cli("accept")
    assert plan(project) == {}
    for _ in "before", "after a run":
        project.write(PARAMETERS, project.read(PARAMETERS) + "1")
        project.cli("accept")
        assert "`seed`, which a hook reads, changed" in plan(project)["other"]
        build(project)


def test_a_module_loaded_by_name_and_a_class_of_ones_own(project):
    project.write("src/demo/plugin.py", "def same(x): return x")
    loading = '__import__("importlib").import_module("demo." + "plugin".lower())'
    project.edit(NODES, "return raw\n", f"return {loading}.same(raw)\n")
    own = "from kedro_datasets.text import TextDataset\nclass Own(TextDataset): n = 1"
    project.write("src/demo/own.py", own)
    entry = {"type": "demo.own.Own", "filepath": "data/raw.txt"}
    project.set_catalog(ENTRIES | {"raw": entry})
    build(project)
    project.edit("src/demo/plugin.py", "x", "y")
    project.edit("src/demo/own.py", "n = 1", "n = 2")
    assert {"clean", "other"} <= plan(project).keys()
    assert "module `demo.plugin` changed" in project.cli("accept")
    assert plan(project) == {}
    project.edit("src/demo/plugin.py", "return y", "return y * 2")
    assert build(project) == {"other"}


def test_a_notebook(make_project):
    project = make_project({"out": text("data/out.txt")})
    project.write("a.ipynb", notebook(OPENING, "step.save('a', 'out')"))
    set_steps(project, "notebook_node('a.ipynb', None, 'out', name='a')")
    project.cli("build")
    project.write("a.ipynb", notebook(OPENING, "print(1)", "step.save('a', 'out')"))
    assert "notebook `a.ipynb` changed" in project.cli("accept")
    assert plan(project) == {}


def test_a_release_of_pandas_over_records_of_0_3_0(make_project, monkeypatch, tmp_path):
    entries = {"a": csv("data/a.csv"), "b": csv("data/b.csv", save_args={"mode": "a"})}
    project = make_project(entries)
    project.write(NODES, "import pandas\ndef f(a): return pandas.concat([a])")
    project.set_nodes("node(f, 'a', 'b', name='f')")
    project.write(REGISTRY, "from demo.nodes import f\n" + project.read(REGISTRY))
    project.write("data/a.csv", "n\n1\n")
    project.commit()
    released = Released(tmp_path / "released", "0.3.0")
    released.run(project, "run('main')")
    real = libraries.of_distribution
    monkeypatch.setattr(
        libraries, "of_distribution", lambda n: "9" if n == "pandas" else real(n)
    )
    project.edit(NODES, "[a]", "(a,)")

    project.set_catalog(entries | {"a": csv("data/a.csv", load_args={"nrows": 0})})
    assert "no edit that can be accepted" in project.cli("accept", "f")
    project.set_catalog(entries)
    assert f"`pandas` {real('pandas')} → 9" in project.cli("accept")
    assert plan(project) == {}
    assert "function `f` changed" in released.run(project, "cli('plan')")


def test_a_remembered_answer_notices_the_files(project):
    def answer():
        return project.kedro("plan", env={"STEELCAP_QUICK": "1"})

    touch(project, "clean")
    assert "Will run" in answer()
    assert list(project.path.glob(".steelcap/answers/*"))
    project.cli("accept")
    assert "Nothing to run" in answer()
    (project.path / ACCEPTED).unlink()
    assert "Will run" in answer()


def test_neither_of_two_appends_to_a_table_is_repeated(make_project, tmp_path):
    table = {
        "type": "pandas.SQLTableDataset",
        "table_name": "log",
        "credentials": "db",
        "save_args": {"if_exists": "append"},
    }
    login = {"db": {"con": f"sqlite:///{tmp_path}/db.sqlite"}}
    project = make_project({"a": table, "b": dict(table)}, credentials=login)
    project.write(NODES, "import pandas\ndef f(): return pandas.DataFrame({'n': [1]})")
    project.set_nodes("node(f, None, 'a', name='a'), node(f, None, 'b', name='b')")
    project.write(REGISTRY, "from demo.nodes import f\n" + project.read(REGISTRY))
    project.cli("build")
    project.edit(NODES, "[1]", "(1,)")
    project.cli("accept")
    project.cli("build")
    assert len(project.load("a")) == 2


def test_an_upgrade_is_accepted_and_what_set_up_reads_still_counts(project, tmp_path):
    settings = "src/demo/settings.py"
    seeding = "import pathlib, random\n"
    seeding += 'random.seed(pathlib.Path("conf/seed.txt").read_text())\n'
    project.write(settings, project.read(settings) + seeding)
    project.write("conf/seed.txt", "1")
    project.commit()
    Released(tmp_path / "released", "0.3.0").run(project, "run('main')")
    assert "conf/seed.txt" in project.cli("accept")
    assert plan(project) == {}
    touch(project, "other")
    project.cli("accept")
    assert plan(project) == {}
    project.write("conf/seed.txt", "2")
    project.cli("accept")
    assert "conf/seed.txt" in str(plan(project)["other"])


def test_a_library_that_only_another_requires(project, monkeypatch):
    project.edit(NODES, "import random", "import random, pandas")
    project.edit(NODES, "return raw\n", "return pandas.Series([raw])[0]\n")
    build(project)
    for release in "8", "9":
        real = fact_checker.of_distribution
        fake = {"numpy": release}.get
        monkeypatch.setattr(
            fact_checker, "of_distribution", lambda n, a=fake, b=real: a(n) or b(n)
        )
        assert "kedro accept" in project.cli("plan")
        assert f"→ {release}" in project.cli("accept")
        assert plan(project) == {}
