"""The calls of a `per_partition` node, on real projects and executors."""

import functools
import pickle
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from kedro.pipeline import node

from kedro_steelcap import SteelcapError, per_partition, progress
from kedro_steelcap.partitions.collecting import COLLECTOR, Collector
from tests.support.project import opened, parts, tree

NODES = """
import os
from contextlib import contextmanager
from pathlib import Path

from kedro_steelcap import branch_path, per_partition

def join(partition, sales, costs, seen):
    seen.append(partition)
    return None if sales == "void" else f"{sales}-{costs}-{seen}"

@per_partition
def shout(day, *, partition):
    return f"{partition}:{day.upper()}"

def with_note(day, partition):
    # A folder that the code names would count without being seen.
    return day + Path("NOTES".lower(), partition).read_text()

def overwrite(day, partition):
    Path("data", "raw", partition + ".txt").write_text("lost")

def with_log(day, partition):
    branch_path(f"data/logs/{partition}").write_text(day)
    return day

def number(day, partition):
    return str(int(day))

@contextmanager
def cluster():
    from distributed import Client

    with Client(os.environ["TEST_SCHEDULER"]) as client:
        yield client.get_executor()
"""
REGISTRY = """
from concurrent.futures import ProcessPoolExecutor
from kedro.pipeline import Pipeline, node
from demo.nodes import *

def register_pipelines():
    return dict(__default__=Pipeline({}))
"""
CHAIN = """[
    node(per_partition(join, workers=2), ["raw", "costs", "params:seen"], "joined"),
    node(shout, {"day": "joined"}, "out"),
], namespace="n", inputs={"raw", "costs"}, outputs="out", parameters="seen"
"""


def set_pipeline(project, source):
    project.write("src/demo/pipeline_registry.py", REGISTRY.format(source))


def set_node(project, function):
    set_pipeline(project, f"[node({function}, 'raw', 'out', name='step')]")


def is_fresh(project):
    return "Nothing to run" in project.cli("plan")


@pytest.fixture
def project(make_project):
    project = make_project({n: parts(f"data/{n}") for n in ("raw", "costs", "out")})
    project.write("src/demo/nodes.py", NODES)
    project.write("conf/base/parameters.yml", "seen: []")
    for name, sales in {"a": "1", "b": "2", "c": "void", "d": "4"}.items():
        project.write(f"data/raw/{name}.txt", sales)
        project.write(f"notes/{name}", "!")
    for name in "abce":
        project.write(f"data/costs/{name}.txt", "x")
    return project


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path_factory.mktemp("dask"),
    ) as cluster:
        yield cluster.scheduler_address


def enter(folder):
    """Have a worker open a project, as one that was started there has."""
    import importlib
    import os
    import sys

    os.chdir(folder)
    sys.path.insert(0, os.path.join(folder, "src"))
    for name in [name for name in sys.modules if name.partition(".")[0] == "demo"]:
        del sys.modules[name]
    importlib.invalidate_caches()


@pytest.fixture(params=["", "workers=3", "executor=ProcessPoolExecutor", "dask"])
def how(request, project, monkeypatch):
    if request.param != "dask":
        return request.param
    address = request.getfixturevalue("scheduler")
    monkeypatch.setenv("TEST_SCHEDULER", address)
    with pytest.importorskip("distributed").Client(address) as client:
        client.run(enter, str(project.path))
    return "executor=cluster"


def loaders(**values):
    return {name: (lambda value=value: value) for name, value in values.items()}


@pytest.mark.parametrize("has_hook", [True, False])
@pytest.mark.parametrize("runner", ["Sequential", "Thread", "Parallel"])
def test_a_chain_gives_the_same_results_however_it_is_run(project, runner, has_hook):
    set_pipeline(project, CHAIN)
    if not has_hook:
        project.write("src/demo/settings.py", "")
    project.kedro("run", "--runner", f"{runner}Runner")
    assert tree(project.data / "out") == {
        "a.txt": b"a:1-X-['A']",
        "b.txt": b"b:2-X-['B']",
    }


def test_the_log_names_the_partitions_that_lack_a_partner(caplog):
    results = per_partition(lambda x, y: x + y)(loaders(a=1, b=2), loaders(b=3, c=4))
    assert opened(results) == {"b": 5}
    assert "not all of its inputs have: a, c" in caplog.text


def test_a_dict_of_functions_with_arguments_is_an_ordinary_input():
    apply = per_partition(lambda day, steps: steps["up"](day))
    assert opened(apply(loaders(a="x"), {"up": str.upper})) == {"a": "X"}
    assert opened(apply(loaders(a="x"), {"up": list})) == {"a": ["x"]}


def test_a_chain_goes_on_when_every_partition_is_left_out():
    nothing = per_partition(lambda day: None)(loaders(a=1))
    assert per_partition(lambda x, y: 1 / 0)(loaders(a=1), nothing) == {}


def test_a_partial_is_named_after_its_function_and_can_be_pickled():
    function = pickle.loads(pickle.dumps(per_partition(functools.partial(round))))
    assert node(function, "a", "b").name.startswith("round")
    assert opened(pickle.loads(pickle.dumps(function(loaders(a=1.2))))) == {"a": 1}


@pytest.mark.parametrize("workers", [1, 3])
def test_only_the_partitions_under_way_are_in_memory(workers):
    days = {str(day): lambda: bytes(1_000_000) for day in range(60)}
    step = per_partition(lambda day: day + b"!", workers=workers)
    tracemalloc.start()
    try:
        results = step(step(days))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5_000_000 * workers
    assert [len(load()) for load in results.values()] == [1_000_002] * 60


def test_calls_that_are_under_way_at_a_failure_are_still_collected():
    together, failed = threading.Barrier(3, timeout=60), threading.Event()

    def step(day):
        together.wait()
        if day == 2:
            failed.set()
            raise KeyError(day)
        failed.wait()
        return day

    COLLECTOR.set(collector := Collector())
    with pytest.raises(KeyError, match="Partition 'b' failed"):
        per_partition(step, workers=3)(loaders(a=1, b=2, c=3))
    assert opened(collector.outputs()) == {"a": 1, "c": 3}


def test_long_work_shows_progress(monkeypatch):
    lines, shown = [], threading.Event()

    def echo(line, err):
        lines.append(line)
        if "(1 of 1)" in line:
            shown.set()

    monkeypatch.setattr(progress, "_FIRST_SECONDS", 0.01)
    monkeypatch.setattr(progress, "_LATER_SECONDS", 0.01)
    monkeypatch.setattr(progress.click, "echo", echo)
    assert opened(per_partition(shown.wait)(loaders(a=60))) == {"a": True}
    assert "Computing partitions with wait" in lines[-1]


def test_what_each_call_reads_is_recorded(project, how):
    set_node(project, f"per_partition(with_note, {how})")
    project.cli("build")
    assert is_fresh(project)
    project.write("notes/b", "?")
    assert "notes/b" in project.cli("plan")
    project.cli("build")
    assert opened(project.load("out"))["b"] == "2?"
    assert is_fresh(project)


def test_many_files_that_calls_read_are_recorded_too(project):
    for number in range(120):
        project.write(f"data/raw/z{number:03}.txt", "1")
        project.write(f"notes/z{number:03}", "!")
    set_node(project, "per_partition(with_note)")
    project.cli("build")
    assert is_fresh(project)
    project.write("notes/z119", "??")
    project.cli("build")
    assert project.read("data/out/z119.txt") == "1??"


def test_a_branchs_calls_write_only_its_own_files(project, how):
    project.switch("idea")
    before = tree(project.data)
    set_node(project, f"per_partition(overwrite, {how})")
    with pytest.raises(SteelcapError, match="would change the trunk's copy of 'raw'"):
        project.run_registered()
    set_node(project, f"per_partition(with_log, {how})")
    project.cli("build")
    assert tree(project.data) == before
    assert is_fresh(project)
    next(project.data.glob("_branches/*/logs/a")).unlink()
    assert not is_fresh(project)


@pytest.mark.parametrize("how", ["dask"], indirect=True)
def test_what_a_worker_with_old_code_made_is_never_fresh(project, how):
    set_node(project, f"per_partition(with_note, {how})")
    project.cli("build")
    project.edit("src/demo/nodes.py", "return day + Path", "return day * 2 + Path")
    project.cli("build")
    assert "ran on a worker that has another" in project.cli("plan")


def test_only_the_function_counts_as_code(project):
    set_node(project, "per_partition(with_note)")
    project.cli("build")
    set_node(project, "per_partition(with_note, workers=4, executor=cluster)")
    assert is_fresh(project)
    project.edit("src/demo/nodes.py", "return day + Path", "return day * 2 + Path")
    assert not is_fresh(project)


@pytest.mark.parametrize("option", ["", "--inline"])
def test_the_failed_partition_is_opened(project, open_shell, option):
    set_node(project, "per_partition(number, workers=2)")
    with pytest.raises(ValueError, match="Partition 'c' failed"):
        project.run_registered()
    assert "Wrote" in project.cli("debug")
    shell = open_shell(project)
    cell = shell.cell(option)
    assert "the partition c" in cell
    assert shell.run(cell.replace("str(int(day))", "(partition, day)")) == ("c", "void")
    project.write("data/raw/c.txt", "03")
    project.run_registered()
    assert opened(shell.run(shell.cell(f"step {option}")))["c"] == "3"


def test_what_cannot_work_is_refused_before_any_call(project):
    step = per_partition(lambda day: 1 / 0)
    with pytest.raises(SteelcapError, match="has one output"):
        project.run(node(step, "raw", ["out", "costs"]))
    with pytest.raises(SteelcapError, match="has no partitioned input"):
        step({"a": "loaded"})
    with pytest.raises(SteelcapError, match="workers="):
        per_partition(len, workers=0)
    with pytest.raises(SteelcapError, match="a function that makes"):
        per_partition(len, executor=ThreadPoolExecutor())
    project.set_catalog(
        {
            "raw": parts("data/raw"),
            "new": parts("data/costs", "Incremental"),
            "out": parts("data/out", save_lazily=False),
        }
    )
    with pytest.raises(SteelcapError, match="An IncrementalDataset will not do"):
        project.run(node(step, "new", "other"))
    with pytest.raises(SteelcapError, match="save_lazily"):
        project.run(node(step, "raw", "out"))


def test_a_sample_warns_only_of_its_own_partitions_that_lack_a_partner(caplog):
    COLLECTOR.set(Collector("a*"))
    per_partition(lambda x, y: x + y)(loaders(a1=1), loaders(a1=1, a2=2, b1=3))
    assert "not all of its inputs have: a2\n" in caplog.text


def doubled(day):
    return day * 2


doubled = per_partition(doubled, executor=lambda: ProcessPoolExecutor(1))


def test_a_function_that_is_wrapped_under_its_own_name_runs_in_processes():
    assert opened(doubled({"a": functools.partial(abs, 2)})) == {"a": 4}
