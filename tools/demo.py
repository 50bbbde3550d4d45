"""Run spaceflights on two branches of a new project: `python tools/demo.py FOLDER`."""

import json
import os
import subprocess
import sys
from pathlib import Path

TEMPLATE = Path(__file__).resolve().parents[1]
BRANCH = "forest"
METRICS = Path("data/08_reporting/metrics.json")
BRANCH_METRICS = METRICS.parent / "_branches" / BRANCH / METRICS.name
MODEL_CODE = Path("src/spaceflights/pipelines/data_science/nodes.py")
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
        env=env | {"PYTHONUTF8": "1"},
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


def compare_metrics() -> None:
    """Print the two branches' metrics side by side."""
    trunk = json.loads(METRICS.read_bytes())
    branch = json.loads(BRANCH_METRICS.read_bytes())
    print(f"{'':6}{'main':>10}{BRANCH:>10}")
    for name in trunk:
        print(f"{name:6}{trunk[name]:10.3f}{branch[name]:10.3f}")
    print(f"\n{'main':8}{METRICS}\n{BRANCH:8}{BRANCH_METRICS}")


def main(folder: Path) -> None:
    """Tell the story in `folder`, and leave the project there to explore."""
    folder.mkdir(parents=True)
    os.chdir(folder)
    announce("Generating and installing a project")
    kedro = create_project()

    announce("On main, with a linear model: kedro run")
    run(kedro, "run")
    files = {p: p.read_bytes() for p in Path("data").rglob("*") if p.is_file()}

    announce(
        f"On {BRANCH}, with a random forest: kedro run --from-nodes split_data_node"
    )
    run("git", "switch", "--create", BRANCH)
    change_model()
    run(kedro, "run", "--from-nodes", "split_data_node")

    announce("kedro branch status")
    for line in run(kedro, "branch", "status").splitlines():
        if not line.startswith(("[", " ")):  # Kedro's own log
            print(line)

    announce("The two results")
    compare_metrics()
    if changed := [str(p) for p, content in files.items() if p.read_bytes() != content]:
        sys.exit(f"The branch changed main's files: {', '.join(changed)}")
    print(f"\nAll {len(files)} of main's files are unchanged, to the byte.")
    print(f"The project is in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
