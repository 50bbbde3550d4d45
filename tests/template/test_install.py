"""CI installs the versions that the user locked."""

import os
import shutil
import sys

import pytest

from .helpers import REPOSITORY, run

UV = [sys.executable, "-m", "uv"]
PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "tiny"
version = "1"
requires-python = ">=3.10"
dependencies = ["iniconfig>=1.1.1"]
optional-dependencies = {dev = ["six>=1.16"]}
"""
OLDEST = "--resolution=lowest-direct"
LOCKING = {
    "uv.lock": ["lock"],
    "pylock.toml": ["pip", "compile", "pyproject.toml", OLDEST, "-o", "pylock.toml"],
    "requirements.txt": [
        "pip",
        "compile",
        "pyproject.toml",
        OLDEST,
        "-o",
        "requirements.txt",
    ],
}
VERSION = "import importlib.metadata as m, six, tiny; print(m.version('iniconfig'))"


@pytest.fixture
def tiny(tmp_path):
    (tmp_path / "scripts").mkdir()
    shutil.copy(REPOSITORY / "template/scripts/install.py", tmp_path / "scripts")
    (tmp_path / "pyproject.toml").write_text(PYPROJECT)
    (tmp_path / "src/tiny").mkdir(parents=True)
    (tmp_path / "src/tiny/__init__.py").touch()
    run(*UV, "venv", "--seed", "--python", sys.executable, "env", cwd=tmp_path)
    return tmp_path


@pytest.mark.parametrize("lock", LOCKING)
def test_the_locked_version_is_installed(tiny, lock):
    python = tiny / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"
    # One case leaves the script to fetch uv itself, which takes seconds.
    if lock == "pylock.toml":
        run(*UV, "pip", "install", "--python", python, "uv", cwd=tiny)
    run(*UV, *LOCKING[lock], cwd=tiny, env={"UV_PYTHON": sys.executable})
    if lock == "uv.lock":
        run(*UV, "lock", "--upgrade-package=iniconfig==1.1.1", cwd=tiny)

    assert lock in run(python, "scripts/install.py", cwd=tiny).stdout
    assert run(python, "-c", VERSION, cwd=tiny).stdout == "1.1.1\n"
