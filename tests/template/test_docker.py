"""A generated project's Dockerfile, replayed in a folder with no Docker engine."""

import os
import re
import shutil
import subprocess

import pytest
from docker.utils.build import exclude_paths

from .helpers import create_venv, edit, generate, run

PRIVATE = (
    ".steelcap/failures/1/failure.json",
    "notebooks/debug_a_node.ipynb",
    "conf/local/parameters.yml",
    "conf/prod/credentials.yml",
    "data/02_intermediate/table.csv",
    ".env",
)
CATALOG = "note: {type: text.TextDataset, filepath: data/note.txt}"
REGISTRY = """
from kedro.pipeline import Node, Pipeline

def register_pipelines():
    write = Node(lambda: "container", None, "note", name="write")
    return {"__default__": Pipeline([write])}
"""
# These change the machine, so they are not replayed.
AS_ROOT = ("useradd", "apt-get")


def sent_from(project):
    lines = (project / ".dockerignore").read_text().splitlines()
    rules = [line for line in lines if line and not line.startswith("#")]
    return {name.replace("\\", "/") for name in exclude_paths(str(project), rules)}


def build(project, folder):
    """Return the image's working folder and its variables."""
    programs, image = create_venv(folder / "python", "pip"), folder / "image"
    env = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    files = [name for name in sent_from(project) if (project / name).is_file()]
    image.mkdir()
    for line in (project / "Dockerfile").read_text().splitlines():
        step, _, rest = line.partition(" ")
        if step == "ARG":
            env.update([rest.split("=")])
        elif step == "COPY":
            for name in (n for n in files if rest.split()[-2] in (n, ".")):
                (image / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(project / name, image / name)
        elif step == "RUN" and not any(word in rest for word in AS_ROOT):
            cached = re.sub(r" --no-cache\S*", "", rest)
            run("sh", "-c", cached, cwd=image, env=env)
    return image, env


def test_an_image_gets_the_project_and_nothing_private(template, tmp_path):
    path = generate(template, tmp_path / "project")
    for name in PRIVATE:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).touch()
    sent = sent_from(path)
    assert sent.isdisjoint(PRIVATE)
    assert sent >= {"conf/base/catalog.yml", "conf/local/README.md", "README.md"}
    assert "vendor/kedro_steelcap/hook.py" in sent


def test_the_dockerfiles_steps_give_an_image_that_must_be_told_its_branch(
    template, tmp_path
):
    if not shutil.which("unshare") or subprocess.call(["unshare", "-rm", "true"]):
        pytest.skip("needs Linux mount namespaces")
    host = generate(template, tmp_path / "project", example="none", project_name="Tiny")
    # JupyterLab would take most of this test's time to install.
    edit(host / "pyproject.toml", ', "jupyterlab>=4", "notebook>=7"', "")
    (host / "src/tiny/pipeline_registry.py").write_text(REGISTRY)
    (host / "conf/base/catalog.yml").write_text(CATALOG)
    (host / "data/note.txt").write_text("trunk")
    image, env = build(host, tmp_path)
    (image / "data").mkdir()

    def in_container(*command, branch=""):
        """With the host's data mounted, as by `kedro docker run`."""
        script = 'mount --bind "$0" data && exec "$@"'
        inside = "unshare", "-rm", "sh", "-c", script, host / "data"
        variables = env | {"STEELCAP_BRANCH": branch}
        return run(*inside, *command, cwd=image, env=variables, check=bool(branch))

    assert "Set STEELCAP_BRANCH" in in_container("kedro", "run").stdout
    in_container("kedro", "build", branch="dev")
    assert (host / "data/_branches/dev/note.txt").read_text() == "container"
    assert (host / "data/note.txt").read_text() == "trunk"
