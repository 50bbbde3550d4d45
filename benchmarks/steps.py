"""An empty notebook as a step, beside papermill alone (median of rounds)."""

import contextlib
import io
import json
import logging
import os
import subprocess
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter

import kedro
import papermill
from kedro.framework.session import KedroSession
from kedro.framework.startup import bootstrap_project

from benchmarks.catalogs import git

REGISTRY = """
from kedro.pipeline import Pipeline, node
from kedro_steelcap import notebook_node

def register_pipelines():
    return {
        "__default__": Pipeline([notebook_node("empty.ipynb", "params:a")]),
        "saving": Pipeline([notebook_node("saving.ipynb", "params:a", "b")]),
        "function": Pipeline([node(lambda a: None, "params:a", None)]),
    }
"""
SAVING = 'from kedro_steelcap import step; step.save(step.load("params:a"), "b")'


def run(folder: Path, arguments: Namespace) -> None:
    """The sides take turns, and each ratio is the median of those within a round."""
    _write_project(folder)
    os.chdir(folder)
    bootstrap_project(folder)
    logging.disable(logging.WARNING)
    source, copy = str(folder / "empty.ipynb"), str(folder / "copy.ipynb")
    in_process = {
        "papermill.execute_notebook": lambda: papermill.execute_notebook(
            source, copy, progress_bar=False
        ),
        "session.run, an empty step": lambda: _session_run("__default__"),
        "session.run, a load and a save": lambda: _session_run("saving"),
    }
    commands = {
        "the papermill command": lambda: _command("papermill", source, copy),
        "kedro run, an empty step": lambda: _command("kedro", "run"),
        "kedro run, an empty function": lambda: _command(
            "kedro", "run", "-p", "function"
        ),
    }
    for sides in (in_process, commands):
        _compare(sides, arguments.rounds)
    logging.disable(logging.NOTSET)
    os.chdir(folder.parent)


def _compare(sides: dict[str, Callable[[], None]], rounds: int) -> None:
    times = defaultdict(list)
    for turn in range(rounds + 1):
        for side in list(sides)[:: 1 if turn % 2 else -1]:
            start = perf_counter()
            with contextlib.redirect_stderr(io.StringIO()):
                sides[side]()
            times[side].append(perf_counter() - start)
    theirs = times[next(iter(sides))][1:]
    for side in sides:
        ours = times[side][1:]
        ratio = median(a / b for a, b in zip(ours, theirs, strict=True))
        print(f"{side:34}{median(ours):6.2f} s{ratio:7.2f} times")


def _session_run(pipeline: str) -> None:
    with KedroSession.create() as session:
        session.run(pipeline_names=[pipeline])  # type: ignore[call-arg]


def _command(*words: str) -> None:
    subprocess.run([sys.executable, "-m", *words], check=True, capture_output=True)


def _write_project(folder: Path) -> None:
    files = {
        "pyproject.toml": '[tool.kedro]\npackage_name = "steps"\n'
        f'project_name = "steps"\nkedro_init_version = "{kedro.__version__}"\n',
        "conf/base/parameters.yml": "a: 1",
        "conf/base/catalog.yml": "",
        "conf/local/credentials.yml": "",
        "src/steps/__init__.py": "",
        "src/steps/pipeline_registry.py": REGISTRY,
        "src/steps/settings.py": "from kedro_steelcap import Steelcap\n"
        "HOOKS = (Steelcap(),)\n",
        "empty.ipynb": _notebook("pass"),
        "saving.ipynb": _notebook(SAVING),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    git(folder, "init", "-b", "dev")


def _notebook(code: str) -> str:
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cell: dict[str, object] = {"cell_type": "code", "id": "only", "source": code}
    cell |= {"execution_count": None, "metadata": {}, "outputs": []}
    metadata = {"kernelspec": kernel}
    return json.dumps(
        {"cells": [cell], "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    )
