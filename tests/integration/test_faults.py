import os
import shutil
import signal
import subprocess

import pytest

from kedro_steelcap.errors import UnfinishedError
from tests.support.nodes import gives
from tests.support.project import custom, opened, parts, text, tree


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
@pytest.mark.parametrize(("kind", "expected"), [("Plain", "2"), ("Log", "trunk12")])
@pytest.mark.slow
def test_a_process_killed_during_a_save(make_project, kind, expected):
    project = make_project({"x": custom(kind, filepath="data/x.txt")})
    project.save("x", "trunk")
    trunk = tree(project.data)
    project.switch("dev")
    project.save("x", "1")
    project.set_nodes('nodes.gives("dying#", "x")')

    project.kedro("run", code=-signal.SIGKILL)

    with pytest.raises(UnfinishedError):
        project.load("x")
    project.run(gives("2", "x"))
    assert project.load("x") == expected
    assert tree(project.data) == trunk


@pytest.mark.slow
def test_a_full_disk(make_project):
    if not shutil.which("unshare") or subprocess.call(["unshare", "-rm", "true"]):
        pytest.skip("needs Linux mount namespaces")
    project = make_project({"x": text("data/x.txt"), "y": text("data/y.txt")})
    project.write("data/x.txt", "trunk")
    project.switch("dev")
    project.set_nodes(
        'nodes.gives("x" * 300_000, "x"), node(nodes.shout, "x", "y", name="read")'
    )
    (project.data / "_branches").mkdir()
    script = """
        mount -t tmpfs -o size=800k none data/_branches
        head -c 600k /dev/zero > data/_branches/filler
        "$@" && exit 2
        "$@" --nodes read && exit 3
        rm data/_branches/filler
        "$@" && wc -c data/_branches/dev/y.txt
    """
    inside = ["unshare", "-rm", "sh", "-c", script, "sh"]
    output = project.kedro("run", inside=inside, env={"COLUMNS": "300"})
    assert "No space left" in output
    assert "Error: 'x' is half-written" in output
    assert output.endswith("300000 data/_branches/dev/y.txt\n")
    assert tree(project.data) == {"x.txt": b"trunk"}


ENTRIES = {
    "a": text("data/a.txt"),
    "model": text("data/model.txt", versioned=True),
    "log": custom("Log", filepath="data/log.txt"),
    "p": parts("data/p"),
    "out": text("data/out.txt"),
}
NODES = """
    node(nodes.same, "params:who", "a", name="first"),
    node(nodes.shout, "a", "model", name="second"),
    node(nodes.same, "model", "log", name="third"),
    node(lambda a: {a: a}, "a", "p", name="fourth"),
    node(lambda log, p: nodes.join(log, *p), ["log", "p"], "out", name="fifth"),
"""


@pytest.fixture
def project(make_project):
    project = make_project(ENTRIES)
    project.set_nodes(NODES)
    project.save("log", "T")
    project.save("p", {"t": "t"})
    return project


@pytest.mark.slow
def test_eight_branches_at_once(project, monkeypatch):
    trunk = tree(project.data)
    names = [f"b{number}" for number in range(8)]
    runs = [
        project.start("run", f"--params=who={name}", env={"STEELCAP_BRANCH": name})
        for name in names
    ]
    for run in runs:
        output = run.communicate(timeout=300)[0]
        assert run.returncode == 0, output
    for name in names:
        monkeypatch.setenv("STEELCAP_BRANCH", name)
        assert project.load("out") == f"T{name.upper()}+{name}+t"
        assert opened(project.load("p")) == {name: name, "t": "t"}
    assert tree(project.data) == trunk


def test_a_process_for_each_node_gives_the_same_result(project):
    """As Airflow runs a pipeline."""
    project.switch("whole")
    project.kedro("run", "--params=who=x")
    whole = project.load("out")
    project.switch("apart")
    for name in ("first", "second", "third", "fourth", "fifth"):
        project.kedro("run", "--params=who=x", "--nodes", name)
    assert project.load("out") == whole == "TX+t+x"
