"""The tooling lies outside src/, and each checkout runs its own."""

import shutil
import sys

from kedro_steelcap import __version__

from .helpers import REPOSITORY, Project, commit, create_venv, edit, generate, git, run
from .jobs import CATALOG, CODE

# Its node prints which tooling it has, and which a process that it starts has.
PIPELINE = """
import subprocess
import sys

import kedro_steelcap
from kedro.pipeline import Node, Pipeline

def count(text):
    show = "import kedro_steelcap; print('child:', kedro_steelcap.__file__)"
    subprocess.run([sys.executable, "-c", show], check=True)
    print("node:", kedro_steelcap.__file__, flush=True)
    return {"total": int(text) * 2}

def register_pipelines():
    return {"__default__": Pipeline([Node(count, "raw", "counted", name="count")])}
"""


def add_pipeline(path, code=CODE):
    (path / code).write_text(PIPELINE)
    catalog = path / "conf/base/catalog.yml"
    catalog.write_text(f"{catalog.read_text()}\n{CATALOG}")
    (path / "data/01_raw/raw.txt").write_text("100")
    commit(path)


def toolings(done):
    """The folder above the tooling, for the child and the node of each run."""
    lines = done.stdout.replace("\\", "/").splitlines()
    shown = (line for line in lines if line.startswith(("child: ", "node: ")))
    return [line.split(" ", 1)[1].rsplit("/", 2)[0] for line in shown]


def test_forges_fold_the_tooling_in_a_project_but_not_in_the_template(
    template, tmp_path
):
    path = generate(template, tmp_path / "project")
    commit(path)
    tooling = "vendor/kedro_steelcap/cli/branch.py"
    marks = ("check-attr", "linguist-generated", "gitlab-generated", "--")

    assert git(path, *marks, tooling).count(": set") == 2
    assert ": set" not in git(path, *marks, CODE)
    assert ": set" not in git(template, *marks, f"template/{tooling}")


def test_a_run_needs_only_the_dependencies(template, tmp_path):
    path = generate(template, tmp_path / "project", example="none")
    add_pipeline(path)
    git(path, "switch", "--create", "idea")
    programs = create_venv(tmp_path / "venv", "-r", path / "pyproject.toml")
    env = {"KEDRO_MP_CONTEXT": "spawn", "PYTHONPATH": ""}

    done = run(programs / "kedro", "run", "--runner=ParallelRunner", cwd=path, env=env)

    assert toolings(done) == [(path / "vendor").as_posix()] * 2
    assert (path / "data/_branches/idea/counted.json").exists()


def test_an_installed_0_2_0_project_is_updated_and_reviewed(engines, source, tmp_path):
    _, path = engines.copier(source, {"example": "none"})
    add_pipeline(path)
    project = Project(path, create_venv(tmp_path / "venv", "--editable", path))
    plain = {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
    project.run("kedro", "branch", "status", env=plain)
    git(path, "switch", "--create", "update")
    git(source, "read-tree", "-u", "--reset", "FETCH_HEAD")
    commit(source)

    engines.run_copier("update", "--defaults", cwd=path)

    left = [file for file in path.glob("src/kedro_steelcap/**/*") if file.is_file()]
    assert {file.parent.name for file in left} == {"__pycache__"}
    # Neither those caches nor the old installation lead Kedro astray.
    done = project.run("kedro", "build", env=plain)
    assert toolings(done) == [(path / "vendor").as_posix()] * 2

    install = ("pip", "install", "--python", tmp_path / "venv", "--editable", path)
    run(sys.executable, "-m", "uv", *install, cwd=path)
    edit(path / CODE, "* 2", "* 3")
    # The review must not count on the lines with which the settings find the tooling.
    edit((path / CODE).with_name("settings.py"), '/ "vendor"', '/ "nowhere"')
    done = project.run("python", "scripts/review_data.py", env=plain)

    base, _, branch, _ = toolings(done)
    assert base.endswith("/src")
    assert branch == base.removesuffix("src") + "vendor"
    assert "200 | 300" in done.stdout


def test_projects_share_a_required_tooling_but_not_a_bundled_one(template, tmp_path):
    source = shutil.copytree(template, tmp_path / "source")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, source)
    commit(source)
    pinned = f"git+{source.as_uri()}@{git(source, 'rev-parse', 'HEAD').strip()}"
    paths = [tmp_path / name for name in ("one", "two", "three")]
    for path, tooling in zip(paths, (pinned, pinned, "bundled"), strict=True):
        generate(
            template, path, python_package=path.name, example="none", tooling=tooling
        )
        add_pipeline(path, f"src/{path.name}/pipeline_registry.py")
        git(path, "switch", "--create", "idea")
    programs = create_venv(tmp_path / "venv", *paths[:2])

    def call(program, *arguments, cwd, check=True):
        env = {"PYTHONPATH": "", "STEELCAP_BRANCH": "idea"}
        return run(programs / program, *arguments, cwd=cwd, env=env, check=check).stdout

    for path in paths[:2]:
        call(path.name, cwd=path)
        assert (path / "data/_branches/idea/counted.json").exists()
    assert f"kedro_steelcap: {__version__} " in call("kedro", "info", cwd=paths[0])

    # The third brings other code, which takes the place of theirs.
    bundled = paths[2] / "vendor/kedro_steelcap/version.py"
    edit(bundled, __version__, "9.9.9")
    install = (
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--python",
        programs.parent,
    )
    run(*install, paths[2], cwd=tmp_path)
    assert "kedro_steelcap: 9.9.9 " in call("kedro", "info", cwd=paths[2])
    assert call("steelcap", "--version", cwd=tmp_path) == "steelcap, version 9.9.9\n"
    call("three", cwd=paths[2])

    run(*install, "--reinstall-package=kedro-steelcap", pinned, cwd=tmp_path)
    for command in (["three"], ["steelcap", "plan"]):
        refusal = call(*command, cwd=paths[2], check=False)
        assert f"a different copy is running: {__version__}, in " in refusal
