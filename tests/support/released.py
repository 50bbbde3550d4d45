"""The tooling of release 0.2.0, from this repository's history."""

import io
import os
import subprocess
import sys
import zipfile

import pytest

from tests.support.project import REPOSITORY

RELEASE = "cf97a39"


class Released:
    def __init__(self, folder):
        command = [
            "git",
            "archive",
            "--format=zip",
            f"{RELEASE}:template/src",
            "kedro_steelcap",
        ]
        done = subprocess.run(command, cwd=REPOSITORY, capture_output=True)
        if done.returncode:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(
                f"needs the commit {RELEASE}"
            )
        with zipfile.ZipFile(io.BytesIO(done.stdout)) as archive:
            archive.extractall(folder)
        self._path = os.pathsep.join(map(str, (folder, REPOSITORY)))

    def run(self, project, script):
        """With `on(branch)`, a new session, and `run(branch, *nodes)`."""
        done = subprocess.run(
            [sys.executable, "-c", PREAMBLE + script],
            cwd=project.path,
            env=os.environ | {"PYTHONPATH": self._path},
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
import kedro_steelcap.build
bootstrap_project(pathlib.Path.cwd())
registered = pipelines["__default__"]
def on(branch):
    os.environ["STEELCAP_BRANCH"] = branch
    return KedroSession.create()
def run(branch, *nodes):
    pipelines["__default__"] = Pipeline(nodes) if nodes else registered
    on(branch).run()
def catalog(branch):
    return on(branch).load_context().catalog
"""
