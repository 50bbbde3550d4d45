"""The tooling of a release, from this repository's history."""

import io
import os
import subprocess
import sys
import zipfile

import pytest

from tests.support.project import REPOSITORY

RELEASES = {"0.2.0": "cf97a39:template/src", "0.3.0": "b237962:template/vendor"}


class Released:
    def __init__(self, folder, version):
        command = [
            "git",
            "archive",
            "--format=zip",
            RELEASES[version],
            "kedro_steelcap",
        ]
        done = subprocess.run(command, cwd=REPOSITORY, capture_output=True)
        if done.returncode:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(
                f"needs {RELEASES[version]}"
            )
        with zipfile.ZipFile(io.BytesIO(done.stdout)) as archive:
            archive.extractall(folder)
        self._folder = str(folder)
        self._path = os.pathsep.join(map(str, (folder, REPOSITORY)))

    def run(self, project, script):
        """With `on(branch)`, a new session, `run(branch, *nodes)` and `cli(...)`."""
        done = subprocess.run(
            [sys.executable, "-c", PREAMBLE + script],
            cwd=project.path,
            env=os.environ | {"PYTHONPATH": self._path, "RELEASED": self._folder},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


PREAMBLE = """
import contextlib, logging, os, pathlib
logging.disable()
from kedro.framework.project import pipelines
from kedro.framework.session import KedroSession
from kedro.framework.startup import bootstrap_project
from kedro.pipeline import Pipeline, node
from tests.support.nodes import *
import kedro_steelcap
assert kedro_steelcap.__file__.startswith(os.environ["RELEASED"])
bootstrap_project(pathlib.Path.cwd())
registered = pipelines["__default__"]
def on(branch):
    os.environ["STEELCAP_BRANCH"] = branch
    return KedroSession.create()
def run(branch, *nodes):
    pipelines["__default__"] = Pipeline(nodes) if nodes else registered
    on(branch).run()
def cli(*arguments):
    from kedro_steelcap.cli import commands
    os.environ.pop("STEELCAP_BRANCH", None)
    commands(arguments, standalone_mode=False)
def catalog(branch):
    return on(branch).load_context().catalog
"""
