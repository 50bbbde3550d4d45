"""Take a change from a branch to the trunk's data: `python tools/demo.py FOLDER`."""

import os
import re
import subprocess
import sys
from pathlib import Path

TEMPLATE = Path(__file__).resolve().parents[1]
BRANCH = "forest"
# A message in Kedro's log, which puts the name of a source file after it.
DECISION = re.compile(r"INFO +(\w+ is (?:stale:|reused,) .*?|Built .*?) +\S+$", re.M)
MODEL_CODE = Path("src/spaceflights/pipelines/data_science/nodes.py")
PARAMETERS = Path("conf/base/parameters.yml")
METRICS = Path("data/_branches", BRANCH, "08_reporting/metrics.json")
PAGE = "build/diff.html"
MODEL_EDITS = {
    "linear_model import LinearRegression": "ensemble import RandomForestRegressor",
    "LinearRegression()": "RandomForestRegressor(random_state=0)",
}


def announce(step: str) -> None:
    """Say what happens next."""
    print(f"\n==> {step}", flush=True)


def run(*command: str | Path) -> str:
    """Run a command and return its output, which is shown only if it fails."""
    # The checked-out branch decides here, whatever the shell or a CI system has set.
    unset = ("STEEL", "KEDRO_", "GITHUB_", "GITLAB_", "CI_")
    env = {key: value for key, value in os.environ.items() if not key.startswith(unset)}
    done = subprocess.run(
        command,
        env=env | {"COLUMNS": "200", "PYTHONUTF8": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode:
        sys.exit(f"{done.stdout}\nFailed: {' '.join(map(str, command))}")
    return done.stdout


def commit(message: str) -> None:
    """Commit everything, on a machine where git may know no name."""
    settings = ["user.name=Demo", "user.email=demo@example.com", "commit.gpgsign=false"]
    options = [part for setting in settings for part in ("-c", setting)]
    run("git", "add", "--all")
    run("git", *options, "commit", "--message", message)


def create_project() -> Path:
    """Generate and install a project in the current folder; return its `kedro`."""
    options = ["--defaults", "--vcs-ref=HEAD", "--data=project_name=Spaceflights"]
    run(sys.executable, "-m", "copier", "copy", *options, TEMPLATE, ".")
    run(sys.executable, "-m", "uv", "venv", "--python", sys.executable, ".venv")
    run(sys.executable, "-m", "uv", "pip", "install", "--python", ".venv", "-e", ".")
    run("git", "init", "--initial-branch=main")
    commit("Start the project")
    return Path(".venv", "Scripts" if os.name == "nt" else "bin", "kedro").absolute()


def change_model() -> None:
    """Make the edit that a data scientist would."""
    code = MODEL_CODE.read_bytes().decode()
    for old, new in MODEL_EDITS.items():
        if old not in code:
            sys.exit(f"The demo expects {old!r} in {MODEL_CODE}.")
        code = code.replace(old, new)
    MODEL_CODE.write_bytes(code.encode())
    commit("Try a random forest")


def set_test_size(size: float) -> None:
    """Edit one parameter."""
    text = PARAMETERS.read_bytes().decode()
    text = re.sub(r"test_size: \S+", f"test_size: {size}", text)
    PARAMETERS.write_bytes(text.encode())
    print(f"\ntest_size: {size}", flush=True)


def experiment(kedro: Path) -> None:
    """Try other values of a parameter, and return to the first."""
    announce("Experiment: two other values of a parameter")
    scores = METRICS.read_bytes()
    for size in (0.3, 0.4):
        set_test_size(size)
        show(kedro, "build")

    announce("The experiments table: every result is kept, with its parameters")
    show(kedro, "history", "metrics", "--sort", "r2")

    announce("Go back: the earlier results are reused, and no node runs")
    run("git", "restore", PARAMETERS)
    print(f"\n$ git restore {PARAMETERS.as_posix()}")
    if "Built 0 of" not in show(kedro, "build") or METRICS.read_bytes() != scores:
        sys.exit("Going back did not reuse the earlier results.")


def show(kedro: Path, *arguments: str) -> str:
    """Run `kedro` and print its output; of a build's long log, only what it decided."""
    print(f"\n$ kedro {' '.join(arguments)}", flush=True)
    output = run(kedro, *arguments).rstrip()
    if arguments == ("build",):
        output = "\n".join(DECISION.findall(output))
    print(output)
    return output


def data_files() -> dict[Path, bytes]:
    """Read every file of the data root."""
    return {p: p.read_bytes() for p in Path("data").rglob("*") if p.is_file()}


def main(folder: Path) -> None:
    """Tell the story in `folder`, and leave the project there to explore."""
    folder.mkdir(parents=True)
    os.chdir(folder)
    announce("Generate and install a project, and run its linear model on main")
    kedro = create_project()
    run(kedro, "run")
    on_main = data_files()

    announce(f"Branch and edit: on '{BRANCH}', the model becomes a random forest")
    run("git", "switch", "--create", BRANCH)
    change_model()

    announce("Plan and build: only what the edit affects runs")
    show(kedro, "plan")
    show(kedro, "build")
    if not on_main.items() <= data_files().items():
        sys.exit("The branch changed main's files.")
    print(f"\nAll {len(on_main)} of main's files are unchanged, to the byte.")

    experiment(kedro)

    announce("Diff: what the edit did to the data")
    show(kedro, "branch", "diff", "--html", PAGE)

    announce("Merge and promote: main takes the results without computing them")
    run("git", "switch", "main")
    run("git", "merge", "--ff-only", BRANCH)
    show(kedro, "branch", "promote", BRANCH)

    announce("Clean: the branch's copies go")
    show(kedro, "branch", "clean", "--branch", BRANCH, "--yes")

    announce("On main, a build has nothing left to do")
    if not show(kedro, "build").startswith("Built 0 of"):
        sys.exit("Main had to build again.")
    print(f"\nThe project is in {folder}")
    print(f"Open the review of the branch in a browser: {(folder / PAGE).as_uri()}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
