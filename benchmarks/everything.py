"""Every command, in this process: seconds, (processor seconds) and requests."""

import logging
import time
import warnings
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pytest
from click.testing import CliRunner
from kedro.framework.cli.project import run as kedro_run

from tests.support.project import Project, text
from tests.support.s3 import S3Server

DELAY_SECONDS = 0.02
REGISTRY = """\
from kedro.pipeline import Node, Pipeline
def make(source, value):
    return source + str(value)
def register_pipelines():
    nodes = [
        Node(make, ["raw", "params:value"], f"d{n}", name=f"n{n}") for n in range(%d)
    ]
    return {"__default__": Pipeline(nodes)}
"""


def run(folder: Path, arguments: Namespace) -> None:
    """Each request to moto waits 20 ms more. Its work counts as processor time."""
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    rows = defaultdict(list)
    with S3Server() as server, pytest.MonkeyPatch.context() as patch:
        server.delay = DELAY_SECONDS
        patch.setenv("STEELCAP_QUICK", "0")
        for role in "AUTHOR", "COMMITTER":
            patch.setenv(f"GIT_{role}_NAME", "Benchmark")
            patch.setenv(f"GIT_{role}_EMAIL", "benchmark@example.com")
        for store in "local", "S3":
            for size in arguments.datasets:
                rows[""].append(f"{store}, {size} datasets")
                root = server.new_bucket() if store == "S3" else "data"
                access = {"credentials": "s3"} if store == "S3" else {}
                names = ["raw", *(f"d{n}" for n in range(size))]
                project = Project(
                    folder / f"{store}{size}",
                    patch,
                    {name: text(f"{root}/in/{name}.txt", **access) for name in names},
                    f"store={root!r}",
                    credentials={"s3": server.credentials},
                )
                project.write("src/demo/pipeline_registry.py", REGISTRY % size)
                for label, command in _story(project):
                    server.requests.clear()
                    start, used = time.perf_counter(), time.process_time()
                    _invoke(project, command.split())
                    seconds = time.perf_counter() - start
                    cell = f"{seconds:.2f} ({time.process_time() - used:.2f})"
                    rows[label].append(f"{cell} {len(server.requests) or '':>5}")
    for label, cells in rows.items():
        print(f"{label:20}" + "".join(f"{cell:>22}" for cell in cells))


def _story(project: Project) -> Iterator[tuple[str, str]]:
    """The trunk runs, and a branch changes every output and is merged."""
    project.write("conf/base/parameters.yml", "value: 1\n")
    project.commit()
    project.save("raw", "text")
    yield "run", "run"
    project.switch("dev")
    yield "plan", "plan"
    yield "build, idle", "build"
    project.write("conf/base/parameters.yml", "value: 2\n")
    project.commit()
    yield "build, all stale", "build"
    yield "status", "branch status"
    yield "list", "branch list"
    yield "lineage", "lineage d0"
    yield "history", "history d0"
    yield "diff", "branch diff"
    project.switch("main")
    yield "promote", "branch promote dev --yes"
    yield "restore", "restore --yes"
    yield "prune", "prune --keep 0 --yes"
    yield "clean", "branch clean --branch dev --yes"


def _invoke(project: Project, arguments: list[str]) -> None:
    if arguments == ["run"]:
        project.activate()
        CliRunner().invoke(kedro_run, catch_exceptions=False)
    else:
        project.cli(*arguments)
