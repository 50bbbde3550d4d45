"""The program `steelcap`, in a project with Kedro's default logging."""

import json
import os
import subprocess
import sys

from tests.support.project import REPOSITORY, text

NOISE = """
import atexit, os
print("from Python")
os.write(1, b"from native code")
atexit.register(print, "at the end")
"""


def test_json_is_alone_and_kedros_deprecations_are_left_out(make_project):
    project = make_project({"x": text("data/x.txt")})
    project.set_nodes('nodes.gives("a", "x")')
    settings = "src/demo/settings.py"
    project.write(settings, project.read(settings) + NOISE)

    done = subprocess.run(
        [sys.executable, "-m", "kedro_steelcap", "plan", "--json"],
        cwd=project.path,
        env={**os.environ, "PYTHONPATH": str(REPOSITORY)},
        capture_output=True,
        text=True,
    )

    assert len(json.loads(done.stdout)["nodes"]) == 1
    for noise in ("from Python", "from native code", "at the end"):
        assert noise in done.stderr
    assert "register_new_resolver" not in done.stderr
