"""Install the project into this Python, from its lock file if it has one.

`kedro build` takes a result of other library versions for stale, so CI needs yours.
An argument names the extra to install in place of `dev`.
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
PYTHON = sys.executable
EXTRA = sys.argv[1] if sys.argv[1:] else "dev"

# The first that the project has counts.
LOCK_FILES = [
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "Pipfile.lock",
    "pylock.toml",
    "requirements.lock",
    "requirements.txt",
]
# What to install, and to run, to turn a lock file into requirements.
EXPORTERS = {
    "poetry.lock": ("poetry poetry-plugin-export", f"export --extras={EXTRA}"),
    "pdm.lock": ("pdm", "export"),
    "Pipfile.lock": ("pipenv", "requirements --dev"),
}


def run(*command: str | Path, output: Path | None = None, **variables: str) -> None:
    """Run a command in the project, and stop if it fails."""
    done = subprocess.run(
        command,
        cwd=PROJECT,
        env=os.environ | variables,
        stdout=subprocess.PIPE if output else None,
    )
    if done.returncode:
        sys.exit(f"Failed: {' '.join(map(str, command))}")
    if output:
        output.write_bytes(done.stdout)


def tool(folder: Path, name: str, *plugins: str) -> list[str]:
    """Return a tool's command. It is installed apart, so it changes no version."""
    if not plugins and importlib.util.find_spec(name):
        return [PYTHON, "-m", name]
    venv.create(folder / name, with_pip=True, symlinks=os.name != "nt")
    python = folder / name / ("Scripts" if os.name == "nt" else "bin") / "python"
    run(python, "-m", "pip", "install", "--quiet", name, *plugins)
    return [str(python), "-m", name]


def install(lock: str | None, folder: Path) -> None:
    """Install the locked versions, then the project and whatever they leave out."""
    if lock == "uv.lock":
        sync = ["sync", "--locked", "--inexact", f"--extra={EXTRA}"]
        uv = tool(folder, "uv")
        run(*uv, *sync, f"--python={PYTHON}", UV_PROJECT_ENVIRONMENT=sys.prefix)
        return
    pip = [*tool(folder, "pip"), f"--python={PYTHON}", "install"]
    if lock == "pylock.toml":
        run(*tool(folder, "uv"), "pip", "install", f"--python={PYTHON}", "-r", lock)
    elif lock in EXPORTERS:
        packages, export = EXPORTERS[lock]
        exported = folder / "requirements.txt"
        run(*tool(folder, *packages.split()), *export.split(), output=exported)
        run(*pip, "-r", exported)
    elif lock:
        run(*pip, "-r", lock)
    run(*pip, "-e", f".[{EXTRA}]")


if __name__ == "__main__":
    found = next((name for name in LOCK_FILES if (PROJECT / name).is_file()), None)
    print(f"Installing from {found or 'pyproject.toml, with no lock file'}", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        install(found, Path(temporary))
