"""A build computes each partition once, and stores only those that differ."""

import logging
import os
import re
import shutil

import pytest
from kedro.io import DatasetError

from tests.support.dying import killed_at_each_step, needs_fork
from tests.support.project import opened, parts, text, tree
from tests.support.released import Released

pytestmark = pytest.mark.slow

REGISTRY = "src/demo/pipeline_registry.py"
SOURCE = """
import functools, logging, os, time
from pathlib import Path
from kedro.pipeline import Pipeline, node
from kedro_steelcap import per_partition

@functools.cache
def rate():
    return Path(os.environ["RATE"]).read_text()

def fix(partition):
    file = Path("fixes") / (partition + ".txt")
    return file.read_text() if file.exists() else ""

def clean(day, partition):
    logging.getLogger("kedro").warning("<clean %s>", partition)
    assert day != "bad"
    return None if day == "empty" else day.strip() + "!"

def shout(day, partition):
    logging.getLogger("kedro").warning("<shout %s>", partition)
    return day.upper()

def register_pipelines():
    return dict(__default__=Pipeline([
        node(per_partition(clean), "raw", "cleaned", name="clean"),
        node(per_partition(shout), "cleaned", "loud", name="shout"),
    ]))
"""
ALL = ["a", "b", "c"]
CLEANED = {"a": "1!", "b": "2!", "c": "3!"}


class Days:
    def __init__(self, project, caplog):
        self.project, self._caplog = project, caplog
        project.write(REGISTRY, SOURCE)
        project.commit()

    def put(self, **days):
        for name, day in days.items():
            self.project.write(f"data/raw/{name}.txt", day)

    def withdraw(self, name):
        (self.project.data / f"raw/{name}.txt").unlink()

    def edit(self, old='"!"', new='"?"'):
        self.project.edit(REGISTRY, old, new)
        self.project.commit()

    def build(self, *options):
        """Return the partitions that the first node computes."""
        self._caplog.clear()
        self.project.cli("build", *options)
        assert self.plan() == {} or "time.time" in self.project.read(REGISTRY)
        return self.calls("clean")

    def calls(self, node):
        return sorted(re.findall(f"<{node} (.*)>", self._caplog.text))

    def plan(self):
        nodes = self.project.cli("plan", "--json")["nodes"]
        return {n["name"]: n["partitions"] for n in nodes if n["state"] == "stale"}

    def cleaned(self):
        return opened(self.project.load("cleaned"))


def entries(root="data", output=None, **more):
    made = {
        name: parts(f"{root}/{name}", **more | (output or {}))
        for name in ("cleaned", "loud")
    }
    return made | {"raw": parts(f"{root}/raw", **more)}


@pytest.fixture
def make_days(make_project, caplog):
    def make(hook="", builds=True, **output):
        days = Days(make_project(entries(output=output), hook), caplog)
        days.put(a="1", b="2", c="3")
        assert not builds or days.build() == ALL
        return days

    return make


@pytest.fixture
def days(make_days):
    return make_days()


def history(project):
    """List the data files and notes in the trunk's history of the first output."""
    files = tree(project.data / "_lineage/_history/cleaned").items()
    return sorted(
        "note" if "-m-note" in name else content.decode()
        for name, content in files
        if "-m-note" in name or "-f-" in name
    )


def test_only_new_and_changed_days_are_computed_and_the_plan_names_them(days):
    untouched = (days.project.data / "cleaned/a.txt").stat()
    days.put(b="5", c=" 3 ", d="4")
    assert days.plan() == {"clean": ["b", "c", "d"]}
    assert "computes 3 partitions: b, c, d" in days.project.cli("plan")
    assert days.build("--cautious") == ["b", "c", "d"]
    assert days.calls("shout") == ["b", "d"]
    assert days.cleaned() == CLEANED | {"b": "5!", "d": "4!"}
    assert (days.project.data / "cleaned/a.txt").stat()[8:] == untouched[8:]
    assert history(days.project) == ["2!"]
    assert days.build("--no-reuse") == []
    days.put(e="5")
    assert days.build("--no-reuse") == [*ALL, "d", "e"]


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("has_memo", [False, True])
def test_a_withdrawn_days_output_goes_to_the_history(make_days, overwrite, has_memo):
    days = make_days(overwrite=overwrite)
    days.withdraw("a")
    days.put(b="empty")
    for memo in [] if has_memo else days.project.data.rglob("*-m-memo*"):
        memo.write_text(memo.read_text().replace("a", "b"))
    assert days.build() == (["b"] if has_memo else ["b", "c"])
    assert days.cleaned() == opened(days.project.load("loud")) == {"c": "3!"}
    assert history(days.project) == ["1!", "2!"]
    days.project.cli("restore", "--yes")
    assert days.cleaned() == CLEANED
    assert days.build() == []
    assert days.cleaned() == {"c": "3!"}


@pytest.mark.parametrize("how", ["built", "reused", "promoted"])
def test_a_withdrawn_days_output_outlasts_the_limits(make_days, how):
    days = make_days("keep=1, keep_mb=0")
    days.put(d="4", e="5")
    days.build()
    for name in "ed":
        days.withdraw(name)
        if how == "promoted":
            days.project.switch(name)
            days.build()
            days.project.git("switch", "main")
            days.project.cli("branch", "promote", name)
        days.build(*["--no-reuse"] * (how == "built"))
    for day in "67":
        days.put(f=day)
        days.build()
    days.project.cli("prune", "--keep", "1", "--yes")
    assert history(days.project) == ["4!", "5!"]
    days.project.cli("prune", "--keep", "0", "--yes")
    assert history(days.project) == []


@pytest.mark.parametrize("overwrite", [False, True])
def test_with_no_history_only_overwrite_removes_a_partition(make_days, overwrite):
    days = make_days("keep=0", overwrite=overwrite)
    days.withdraw("a")
    if not overwrite:
        with pytest.raises(DatasetError, match="with `keep: 0` they would be lost"):
            days.project.run_registered()
        assert days.cleaned() == CLEANED
        for name in "cleaned", "loud":
            (days.project.data / name / "a.txt").unlink()
    days.build()
    assert days.cleaned() == {"b": "2!", "c": "3!"}


def test_going_back_to_fewer_days_leaves_no_later_one(days):
    days.put(d="4")
    days.build()
    days.withdraw("d")
    assert (days.build(), days.cleaned()) == ([], CLEANED)


def test_a_file_that_the_node_never_made_stays(days):
    days.project.write("data/cleaned/mine.txt", "by hand")
    for name in "ab":
        days.withdraw(name)
        assert days.build() == []
    assert days.cleaned() == {"c": "3!", "mine": "by hand"}


def test_an_edit_reruns_all_and_going_back_runs_none(days):
    days.put(e="empty")
    days.build()
    days.edit()
    days.put(d="4")
    assert days.build() == [*ALL, "d", "e"]
    days.edit('"?"', '"!"')
    assert days.build() == ["d"]
    assert days.cleaned() == CLEANED | {"d": "4!"}


def test_an_accepted_edit_runs_none_until_it_is_taken_back(days):
    for new, day in ('"" + "!"', "d"), ('"" * 2 + "!"', "e"):
        days.edit('"!"', new)
        days.project.cli("accept")
        days.put(**{day: "4"})
        assert days.build() == [day]
    (days.project.path / "conf/base/accepted.yml").unlink()
    assert days.build() == [*ALL, "d"]


def test_an_altered_or_deleted_output_is_made_again(days):
    days.project.write("data/cleaned/a.txt", "altered")
    (days.project.data / "cleaned/b.txt").unlink()
    assert (days.build(), days.cleaned()) == (["a", "b"], CLEANED)
    assert history(days.project) == ["altered"]


def test_a_damaged_file_of_the_history_is_not_used(days):
    days.put(a="9", d="4")
    days.build()
    [kept] = days.project.data.glob("_lineage/_history/cleaned/*-f-*")
    kept.write_text("7!")
    days.put(a="1")
    assert (days.build(), days.cleaned()["a"]) == (["a"], "1!")


def test_a_branch_stores_only_what_differs_and_follows_the_trunk(days):
    project = days.project
    project.switch("dev")
    days.edit("day.strip()", 'day.strip().replace("2", "two")')
    assert days.build() == ALL
    assert days.calls("shout") == ["b"]
    [own] = project.data.glob("_branches/dev*/cleaned")
    assert tree(own, branches=True) == {"b.txt": b"two!"}

    project.git("switch", "main")
    days.edit()
    days.build()
    project.git("switch", "dev")
    assert days.plan()["clean"] == []
    assert (days.build(), days.cleaned()) == ([], CLEANED | {"b": "two!"})

    project.save("raw", {"a": "empty"})
    assert (days.build(), days.cleaned()) == (["a"], {"b": "two!", "c": "3!"})
    project.git("switch", "main")
    assert days.cleaned() == {"a": "1?", "b": "2?", "c": "3?"}
    project.cli("branch", "clean", "--yes", "--branch", "dev")
    assert not list(project.data.glob("_branches/dev*"))


def test_a_branch_reuses_anothers_whole_result_but_not_its_calls(days):
    days.project.switch("one")
    days.edit()
    days.build()
    days.project.switch("two")
    assert days.build() == []
    days.project.save("raw", {"a": "empty", "d": "4"})
    assert days.build() == [*ALL, "d"]
    assert days.cleaned() == {"b": "2?", "c": "3?", "d": "4?"}


@pytest.mark.parametrize("hook", ["", "keep=0"])
def test_a_failure_shows_the_old_data_and_repeats_no_call(make_days, hook):
    days = make_days(hook)
    days.edit()
    days.put(c="bad")
    with pytest.raises(AssertionError):
        days.project.cli("build")
    assert days.cleaned() == CLEANED
    assert not tree(days.project.data / "_lineage/_scratch")
    days.put(c="3")
    assert days.build() == ["c"]
    assert days.cleaned() == {"a": "1?", "b": "2?", "c": "3?"}
    assert history(days.project) == ([] if hook else ["1!", "2!", "3!"])
    assert {f.stat().st_nlink for f in days.project.data.glob("cleaned/*")} == {1}


@pytest.mark.parametrize("branch", ["main", "dev"])
def test_what_a_failed_build_left_can_be_removed(make_days, branch):
    days = make_days(builds=False)
    days.project.switch(branch)
    days.put(c="bad")
    with pytest.raises(AssertionError):
        days.project.cli("build")
    assert list(days.project.data.rglob("*-f-*"))
    days.project.cli(*["prune"] if branch == "main" else ["branch", "clean"], "--yes")
    assert not list(days.project.data.rglob("??????-[fm]-*"))


def test_pruning_costs_no_call(days):
    days.put(a="9")
    days.build()
    days.project.cli("prune", "--keep", "0", "--yes")
    days.put(d="4")
    assert (history(days.project), days.build()) == ([], ["d"])


@needs_fork
def test_a_kill_at_any_step_shows_the_old_or_the_new(days, tmp_path):
    project, later = days.project, {"d": "4", "e": "5", "f": "6"}
    new = {name: f"{day}?" for name, day in ({"b": "2", "c": "3"} | later).items()}
    days.put(**later)
    days.edit()
    days.withdraw("a")
    shutil.copytree(project.data, tmp_path / "before")
    repeated = []
    build = lambda: project.cli("build", "--nodes", "clean")  # noqa: E731
    for _ in killed_at_each_step(build, stride=4):
        assert days.cleaned() in (CLEANED, new)
        repeated.append(len(days.build()))
        assert days.cleaned() == new
        shutil.rmtree(project.data)
        shutil.copytree(tmp_path / "before", project.data)
    assert repeated == sorted(repeated, reverse=True)
    assert {0, 5} < set(repeated)


def test_a_file_that_one_call_reads_counts_for_its_partition(days):
    days.edit('Path("fixes")', 'Path("FIXES".lower() + "_")')
    days.edit('"!"', "fix(partition)")
    days.project.write("fixes_/a.txt", "+")
    days.build()
    days.put(d="4")
    days.project.write("fixes_/d.txt", "+")
    assert days.build() == ["d"]
    days.project.write("fixes_/a.txt", "-")
    days.project.write("fixes_/b.txt", "+")
    assert days.build() == ["a", "b"]
    assert days.cleaned() == {"a": "1-", "b": "2+", "c": "3", "d": "4+"}


def test_a_folder_that_the_code_names_counts_for_all(days):
    days.project.write("fixes/a.txt", "+")
    days.edit('"!"', "fix(partition)")
    days.build()
    days.put(d="4")
    assert days.build() == ["d"]
    # A library may have read it unseen.
    days.project.write("fixes/unread.bin", "")
    assert days.build() == [*ALL, "d"]


def test_what_a_cached_helper_read_counts_for_all(days, monkeypatch):
    monkeypatch.setenv("RATE", str(rate := days.project.write("rate.txt", "x")))
    days.edit('"!"', "rate()")
    days.build()
    days.put(d="4")
    assert days.build() == ["d"]
    rate.write_text("y")
    assert days.build() == [*ALL, "d"]


def test_a_call_may_write_into_a_folder_that_it_names(days):
    days.project.write("reports/old.txt", "")
    days.edit("    assert", '    Path("reports", partition).write_text(day); assert')
    days.build()
    days.put(d="4")
    (days.project.path / "reports/a").unlink()
    assert days.build() == ["a", "d"]


def test_calls_in_doubt_always_run(days):
    days.edit('"!"', "str(time.time() > 0)")
    assert days.build() == days.build() == ALL


def test_calls_that_share_a_changing_object_all_run(days):
    days.edit("def clean", "SEEN = []\ndef clean")
    days.edit('"!"', "str(SEEN.append(day) or len(SEEN))")
    days.build()
    days.put(d="4")
    assert (days.build(), days.cleaned()["d"]) == ([*ALL, "d"], "44")


@pytest.mark.parametrize("source", ['"unit"', '"in_memory"'])
def test_another_input_counts_for_all(days, source):
    project = days.project
    project.set_catalog(entries() | {"unit": text("data/unit.txt")})
    project.write("data/unit.txt", "kg")
    days.edit("clean(day, ", "clean(day, unit, ")
    days.edit('"!"', "unit")
    days.edit('"raw"', f'["raw", {source}]')
    if "memory" in source:
        days.edit("Pipeline([", 'Pipeline([node(lambda u: u, "unit", "in_memory"),')
    days.build()
    days.put(d="4")
    assert days.build() == ["d"]
    project.write("data/unit.txt", "g")
    assert (days.build(), days.cleaned()["a"]) == ([*ALL, "d"], "1g")


def test_a_hook_may_read_and_change_the_results(make_days):
    days = make_days(builds=False)
    hook = """
from kedro.framework.hooks import hook_impl
class Marking:
    @hook_impl
    def after_node_run(self, outputs):
        if days := outputs.get("cleaned"):
            days["all"] = "".join(load() for load in days.values())
HOOKS = (*HOOKS, Marking())
"""
    settings = "src/demo/settings.py"
    days.project.write(settings, days.project.read(settings) + hook)
    days.build()
    days.put(d="4")
    assert (days.build(), days.cleaned()["all"]) == (["d"], "1!2!3!4!")


@pytest.mark.parametrize("runner", ["ThreadRunner", "ParallelRunner"])
def test_other_runners_compute_as_little(days, runner):
    days.put(d="4")
    days.withdraw("a")
    log = days.project.kedro("build", "--runner", runner, "--async")
    assert re.findall(r"<\w+ \w>", log) == ["<clean d>", "<shout d>"]
    assert (days.plan(), days.cleaned()) == ({}, {"b": "2!", "c": "3!", "d": "4!"})


@pytest.mark.skipif(not hasattr(os, "chown"), reason="needs file modes")
def test_a_waiting_partition_is_no_easier_to_read_than_its_place(days):
    (days.project.data / "cleaned/a.txt").chmod(0o600)
    days.put(a="9", c="bad")
    with pytest.raises(AssertionError):
        days.project.cli("build")
    [file] = days.project.data.glob("_lineage/_history/cleaned/*-f-*")
    assert file.stat().st_mode & 0o077 == 0


def test_the_last_release_reads_restores_and_cleans_it(days, tmp_path):
    project = days.project
    days.put(a="9")
    days.withdraw("c")
    days.build()
    project.switch("dev")
    project.save("raw", {"b": "5"})
    days.build()
    project.git("switch", "main")
    project.set_nodes("")
    script = """
read = lambda branch: {k: v() for k, v in catalog(branch).load("cleaned").items()}
assert read("dev") == {"a": "9!", "b": "5!"}
cli("branch", "clean", "--yes", "--branch", "dev")
cli("restore", "--yes")
assert read("main") == {"a": "1!", "b": "2!", "c": "3!"}
"""
    Released(tmp_path / "old", "0.3.0").run(project, script)
    assert not list(project.data.glob("_branches/**/*-m-memo*"))
    project.write(REGISTRY, SOURCE)
    days.build()
    assert days.cleaned() == {"a": "9!", "b": "2!"}


def test_a_file_that_arrives_during_a_deletion_is_not_lost(days):
    days.withdraw("a")
    days.put(d="4")
    days.edit("    assert", "    logging.getLogger('arrival').warning(''); assert")
    logger = logging.getLogger("arrival")
    logger.addFilter(lambda _: days.project.write("data/cleaned/mine.txt", "by hand"))
    try:
        assert "Something else wrote" in days.project.cli("build", fails=True)
    finally:
        logger.filters.clear()
    assert days.build() == []
    assert days.cleaned() == {"b": "2!", "c": "3!", "d": "4!", "mine": "by hand"}


def test_the_plan_names_the_partitions_that_go(days, monkeypatch):
    days.project.write("data/cleaned/by_hand.txt", "stays")
    days.withdraw("a")
    assert "no partition; removes 1 partition: a\n" in days.project.cli("plan")
    assert days.project.cli("plan", "--json")["nodes"][0]["removed"] == ["a"]
    with monkeypatch.context() as patch:
        patch.setattr("kedro_steelcap.cli.build.unless_public", lambda _: "hidden")
        assert "removes 1 partition: hidden" in days.project.cli("plan", "--no-reuse")
        [first, _] = days.project.cli("plan", "--json", "--no-reuse")["nodes"]
        assert first["removed"] == ["hidden"]
    days.build()
    assert sorted(days.cleaned()) == ["b", "by_hand", "c"]
