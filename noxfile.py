"""The repository's tasks. `python dev.py` installs nox and runs them."""

import os
import sys
import tempfile
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv"
nox.options.sessions = ["lint", "types", "tests", "smoke"]
os.environ["DO_NOT_TRACK"] = "1"

ROOT = Path(__file__).resolve().parent
SOURCE = ["template/src/kedro_steelcap", "hooks", "tools", "dev.py", "noxfile.py"]

# Between them: each example, each CI system, each kind of data root, both installers.
PROJECT_KINDS = [
    nox.param("pip", {}, id="default"),
    nox.param("uv", {"example": "none", "ci": "gitlab"}, id="empty"),
    nox.param(
        "uv",
        {
            "project_name": "Café Études",
            "trunk_branch": "release/1.0",
            "ci": "none",
            "data_root": "s3://example-bucket/project",
            "ignore_types": "[pandas.SQLQueryDataset]",
        },
        id="s3",
    ),
]


def install_dev(session: nox.Session) -> None:
    """Install the tooling package and everything that checks it."""
    session.install("--editable", ".", "--group", "dev")


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff on all code."""
    install_dev(session)
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session
def types(session: nox.Session) -> None:
    """Run strict mypy on the source. `smoke` does so on the generated code."""
    install_dev(session)
    session.run("mypy", *SOURCE)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests. Arguments after `--` go to pytest."""
    install_dev(session)
    session.run("pytest", "--numprocesses=auto", *(session.posargs or ["tests"]))


@nox.session
@nox.parametrize(("installer", "answers"), PROJECT_KINDS)
def smoke(session: nox.Session, installer: str, answers: dict[str, str]) -> None:
    """Generate a kind of project, install it and run its own checks."""
    data = [f"--data={name}={value}" for name, value in answers.items()]
    # Copier stays out of the session's environment, which is the project's.
    copier = ["uv", "tool", "run", "--python", sys.executable, "copier", "copy"]
    with tempfile.TemporaryDirectory() as project, session.chdir(project):
        session.run(
            *copier, "--defaults", "--vcs-ref=HEAD", *data, ROOT, ".", silent=True
        )
        if installer == "pip":
            session.install("pip")
            session.run("python", "-m", "pip", "install", "-e", ".[dev]", silent=True)
        else:
            session.install("-e", ".[dev]")
        for script in ("lint", "test", "smoke"):
            session.run("python", f"scripts/{script}.py")
        # A user's first step must leave the project green.
        session.run("kedro", "pipeline", "create", "first", silent=True)
        session.run("git", "init", "--quiet", external=True)
        session.run("git", "add", "--all", external=True)
        session.run("pre-commit", "run", "--all-files")


@nox.session
def demo(session: nox.Session) -> None:
    """Run spaceflights on main and on a branch, and compare the results."""
    session.install("copier", "uv")
    folder = tempfile.mkdtemp(dir=session.create_tmp())
    session.run("python", "tools/demo.py", Path(folder, "spaceflights"))
