"""What `docker build` would be sent from a generated project."""

from docker.utils.build import exclude_paths

from .helpers import generate

PRIVATE = (
    ".steelcap/failures/1/failure.json",
    "notebooks/debug_a_node.ipynb",
    "conf/local/parameters.yml",
    "conf/prod/credentials.yml",
    "data/02_intermediate/table.csv",
    ".env",
)


def test_an_image_gets_the_project_and_nothing_private(template, tmp_path):
    path = generate(template, tmp_path / "project")
    for name in PRIVATE:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).touch()
    lines = (path / ".dockerignore").read_text().splitlines()
    rules = [line for line in lines if line and not line.startswith("#")]
    sent = {name.replace("\\", "/") for name in exclude_paths(str(path), rules)}
    assert sent.isdisjoint(PRIVATE)
    assert sent >= {"conf/base/catalog.yml", "conf/local/README.md", "README.md"}
    assert "vendor/kedro_steelcap/hook.py" in sent
