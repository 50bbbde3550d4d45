import os
import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import joblib
import pytest
from kedro.pipeline import node
from kedro.runner import ParallelRunner, SequentialRunner, ThreadRunner

from tests.support.nodes import gives, join, shout, yields
from tests.support.project import custom, parts, text, tree

ENTRIES = {
    "raw": text("data/raw.txt"),
    "a": text("data/a.txt"),
    "model": text("data/model.txt", versioned=True),
    "own": custom("Underscored", filepath="data/own.txt"),
    "log": custom("Log", filepath="data/log.txt"),
    "{name}.out": text("data/out/{name}.txt"),
}
RUNNERS = {
    "sequential": SequentialRunner,
    "async": lambda: SequentialRunner(is_async=True),
    "thread": ThreadRunner,
    "fork": lambda: ParallelRunner(2),
    "spawn": lambda: ParallelRunner(2),
}


@pytest.fixture(params=RUNNERS)
def runner(request, monkeypatch):
    if request.param == "fork" and not hasattr(os, "fork"):
        pytest.skip("this system cannot fork")
    monkeypatch.setenv("KEDRO_MP_CONTEXT", request.param)
    return RUNNERS[request.param]


def nodes(value):
    return [
        gives(value, "a"),
        node(join, ["raw", "a"], "in_memory"),
        node(shout, "in_memory", "model"),
        node(shout, "a", "own"),
        node(join, ["model", "own"], "final.out", name="last"),
    ]


def test_each_runner_keeps_branches_apart(make_project, runner):
    project = make_project(ENTRIES)
    project.write("data/raw.txt", "raw")
    project.run(*nodes("main"))
    trunk = tree(project.data)

    project.switch("dev")
    project.run(*nodes("dev"), runner=runner())
    assert project.load("final.out") == "RAW+DEV+DEV"
    project.switch("partial")
    project.run(*nodes("unused"), runner=runner(), node_names=["last"])
    assert project.read("data/_branches/partial/out/final.txt") == "RAW+MAIN+MAIN"
    assert tree(project.data) == trunk


@pytest.mark.parametrize(
    "runner", ["sequential", "thread", "fork", "spawn"], indirect=True
)
def test_generators_finish_only_at_their_end(make_project, runner):
    project = make_project(ENTRIES)
    project.switch("dev")
    with pytest.raises(ValueError, match="midway"):
        project.run(yields(["a", ValueError("midway")], "log"), runner=runner())
    assert project.status()["log"] == "missing"
    project.run(yields(["a", "b"], "log"), node(shout, "log", "a"), runner=runner())
    assert project.load("a") == "AB"


class PicklingRunner(ThreadRunner):
    """Gives each node a pickled catalog, as a runner for a cluster does."""

    def __init__(self, dumps):
        super().__init__()
        self.dumps = dumps

    def _get_executor(self, max_workers):
        pool = ThreadPoolExecutor(1)
        submit = pool.submit

        def send(task):
            task.catalog = pickle.loads(self.dumps(task.catalog))
            return submit(task)

        pool.submit = send
        return pool


@pytest.mark.parametrize("kind", ["pickle", "cloudpickle", "forkserver"])
def test_any_other_way_to_a_worker_keeps_branches_apart(
    make_project, monkeypatch, kind
):
    if kind == "forkserver" and not hasattr(os, "fork"):
        pytest.skip("this system cannot fork")
    monkeypatch.setenv("KEDRO_MP_CONTEXT", "forkserver")
    runner = {
        "pickle": PicklingRunner(pickle.dumps),
        "cloudpickle": PicklingRunner(cloudpickle.dumps),
        "forkserver": ParallelRunner(2),
    }[kind]
    project = make_project(ENTRIES | {"in_memory": text("data/stored.txt")})
    project.write("data/raw.txt", "raw")
    project.run(*nodes("main"))
    trunk = tree(project.data)

    project.switch("dev")
    project.run(*nodes("dev"), runner=runner)

    assert project.load("final.out") == "RAW+DEV+DEV"
    assert tree(project.data) == trunk


def switch_to_main(value):
    subprocess.run(["git", "checkout", "-q", "main"], check=True)
    return value


def test_a_run_keeps_the_branch_it_started_on(make_project, runner):
    project = make_project(ENTRIES)
    project.switch("dev")
    steps = (
        gives("dev", "a"),
        node(switch_to_main, "a", "own"),
        node(shout, "own", "log"),
    )
    project.run(*steps, runner=runner())
    assert project.read("data/_branches/dev/log.txt") == "DEV"
    assert tree(project.data) == {}


# Kedro gives a spawned worker none of the project's hooks.
@pytest.mark.parametrize("runner", list(RUNNERS)[:-1], indirect=True)
def test_a_hook_finds_each_output_at_its_path(make_project, runner):
    project = make_project({name: text(f"data/{name}.txt") for name in "xy"})
    project.set_hook("", others="datasets.ReadsBack()")
    project.run(gives(("a", "b"), ["x", "y"]))
    project.run(gives(("c", "d"), ["x", "y"]), runner=runner())
    calls = project.read("../calls.log")
    assert (calls[:2], sorted(calls[2:])) == ("ab", ["c", "d"])


def read_with_joblib(partitions):
    loads = [joblib.delayed(load)() for load in partitions.values()]
    return "+".join(joblib.Parallel(2)(loads))


def test_a_node_may_pickle_its_partitions_loaders_for_a_pool(make_project):
    project = make_project({"p": parts("data/p"), "out": text("data/out.txt")})
    project.save("p", {"a": "trunk", "b": "trunk"})
    project.switch("dev")
    project.save("p", {"b": "dev"})
    project.run(node(read_with_joblib, "p", "out"))
    assert project.load("out") == "trunk+dev"
