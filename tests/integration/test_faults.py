import os
import re
import shutil
import signal
import subprocess

import pytest

from tests.support.nodes import gives
from tests.support.project import custom, opened, parts, text, tree


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
@pytest.mark.parametrize(("kind", "branch"), [("Plain", "main"), ("Log", "dev")])
@pytest.mark.slow
def test_a_process_killed_while_it_writes(make_project, kind, branch):
    project = make_project(
        {"x": custom(kind, filepath="data/x.txt"), "y": text("data/y.txt")}
    )
    project.switch(branch)
    project.save("x", "old")
    before = tree(project.data, branches=True)
    project.set_nodes('nodes.gives("dying#", "x")')

    project.kedro("run", code=-signal.SIGKILL)

    assert project.load("x") == "old"
    project.run(gives("any", "y"))
    after = tree(project.data, branches=True)
    assert {n: after[n] for n in after if "y.txt" not in n and "index" not in n} == {
        n: before[n] for n in before if "index" not in n
    }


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
        "$@" --nodes read && echo "read $(cat data/_branches/dev/y.txt)"
        rm data/_branches/filler
        "$@" && wc -c data/_branches/dev/y.txt
    """
    inside = ["unshare", "-rm", "sh", "-c", script, "sh"]
    output = project.kedro("run", inside=inside, env={"COLUMNS": "300"})
    assert "No space left" in output
    assert "read TRUNK" in output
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


@pytest.mark.slow
def test_eight_runs_at_once_on_one_branch(make_project):
    """Each saves a partition of its own, and then its value through a shared file."""
    entries = {name: ENTRIES[name] for name in ("a", "model", "p")}
    project = make_project(
        entries | {"out": text("data/out/${runtime_params:who}.txt")}
    )
    project.switch("dev")
    project.set_nodes(
        """
        node(lambda who: {who: who}, "params:who", "p"),
        node(lambda who, p: p[who](), ["params:who", "p"], "model"),
        node(nodes.same, "model", "a"),
        node(lambda a: __import__("time").sleep(0.3) or a, "a", "slept"),
        node(nodes.join, ["a", "model", "slept"], "out"),
        """
    )
    names = [f"r{number}" for number in range(8)]
    runs = {name: project.start("run", f"--params=who={name}") for name in names}
    for name, run in runs.items():
        output = run.communicate(timeout=300)[0]
        if run.returncode:
            assert re.search(
                "Something else has saved or cleaned '(a|model)'|must not exist", output
            )
        else:
            assert project.read(f"data/_branches/dev/out/{name}.txt") == "+".join(
                [name] * 3
            )
    assert sorted(tree(project.data / "_branches/dev/p", True)) == [
        f"{n}.txt" for n in names
    ]


def test_a_process_for_each_node_gives_the_same_result(project):
    """As Airflow runs a pipeline."""
    project.switch("whole")
    project.kedro("run", "--params=who=x")
    whole = project.load("out")
    project.switch("apart")
    for name in ("first", "second", "third", "fourth", "fifth"):
        project.kedro("run", "--params=who=x", "--nodes", name)
    assert project.load("out") == whole == "TX+t+x"
