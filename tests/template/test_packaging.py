"""What `kedro package` builds runs where the project's folder is not."""

import json
import shutil
import sys
import zipfile

from .helpers import Project, commit, contents, create_venv, generate, git, run


def test_the_wheel_and_its_configuration_run_in_a_new_environment(
    template, installed, tmp_path
):
    path = generate(template, tmp_path / "project", notebooks=True)
    project = Project(path, installed.programs)
    (project.path / "conf/local/credentials.yml").write_bytes(b"db: {password: x}\n")
    project.run("kedro", "package")
    (wheel,) = project.path.glob("dist/*.whl")
    (conf,) = project.path.glob("dist/conf-*.tar.gz")
    server = tmp_path / "server"
    shutil.copytree(project.path / "data", server / "data")
    programs = create_venv(tmp_path / "venv", wheel)

    command = programs / "new-kedro-project", "--conf-source", conf
    done = run(*command, cwd=server, env={"STEELCAP_BRANCH": "main"})

    metrics = json.loads((server / "data/08_reporting/metrics.json").read_bytes())
    assert "Pipeline execution completed" in done.stdout
    assert 0 < metrics["r2"] < 1
    worst = (server / "data/08_reporting/worst_predictions.csv").read_bytes()
    assert len(worst.splitlines()) == 1 + 20
    assert "credentials" not in run("tar", "-tzf", conf, cwd=server).stdout


def test_the_usual_ignore_rules_drop_none_of_the_tooling(template, tmp_path):
    project = generate(template, tmp_path / "project", example="none")
    tooling = set(contents(project / "vendor"))
    (project / "vendor/kedro_steelcap/__pycache__").mkdir()
    (project / "vendor/kedro_steelcap/__pycache__/hook.pyc").touch()
    (tmp_path / "global").write_text("vendor\nvendor/\n")
    git(project, "init")
    git(project, "config", "core.excludesFile", tmp_path / "global")
    with (project / ".gitignore").open("a") as file:
        file.write("build/\ndist/\nenv/\nlib/\nlogs/\nparts/\ntarget/\nvar/\n")
    commit(project)

    run(sys.executable, "-m", "uv", "build", "--wheel", cwd=project)

    assert "kedro_steelcap/hook.py" in tooling
    assert tooling == set(git(project / "vendor", "ls-files").splitlines())
    with zipfile.ZipFile(next(project.glob("dist/*.whl"))) as wheel:
        assert tooling == {n for n in wheel.namelist() if n.startswith("kedro_steel")}
