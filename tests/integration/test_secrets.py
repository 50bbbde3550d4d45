"""What must not reach the disk, git or a Docker image."""

import json
import os
import time
from pathlib import Path

import nbformat
import psutil
import pytest
from kedro.framework.session import KedroSession
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from kedro_steelcap.errors import NodeError
from tests.integration.test_build import plan
from tests.support.notebooks import OPENING, notebook, set_steps
from tests.support.project import REPOSITORY, parts, text, tree

pytestmark = pytest.mark.slow

PASSWORD, TOKEN = "pw-5f1c9e", "tk-77ab02"
NODES = """
def login(token):
    raise ValueError(f"refused {token} and {'drowssap'[::-1]}-of-the-env")

def refuse(*given):
    raise ValueError(f"refused {given[0]['a']()}")

def same(value):
    return value
"""


@pytest.fixture
def project(make_project):
    project = make_project(
        {"p": parts("data/p", credentials="store"), "out": text("data/out.txt")},
        credentials={"store": {"password": PASSWORD}},
    )
    project.write("data/p/a.txt", "partition")
    project.write("src/demo/work.py", NODES)
    return project


def set_nodes(project, source):
    set_steps(project, source.replace("work.", "__import__('demo.work').work."))


def holding(folder, *secrets):
    return [
        name
        for name, content in tree(folder, branches=True).items()
        if any(secret.encode() in content for secret in secrets)
        and name != "conf/local/credentials.yml"
    ]


def fail(project, error=ValueError, **params):
    project.activate()
    with pytest.raises(error) as raised:
        KedroSession.create(project.path, runtime_params=params).run()
    return str(raised.value)


def test_a_killed_step_leaves_no_secret_and_a_later_run_clears_up(project, tmp_path):
    (temporary := tmp_path / "t").mkdir()
    work = 'step.save(step.load("p")["a"]() + step.load("params:token"), "out")'
    wait = 'import time; open("began", "w").close(); time.sleep(60)'
    project.write("n.ipynb", notebook(OPENING, work, wait))
    set_steps(project, 'notebook_node("n.ipynb", ["p", "params:token"], "out")')
    run, env = ("run", "--params", f"token={TOKEN}"), {"TMPDIR": str(temporary)}
    with project.start(*run, env=env) as process:
        while not (project.path / "began").exists():
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.05)
        parent = psutil.Process(process.pid)
        for each in (parent, *parent.children(recursive=True)):
            each.kill()

    assert holding(temporary, PASSWORD, TOKEN, "partition") == []
    assert holding(project.path, PASSWORD, TOKEN) == []
    modes = {left.stat().st_mode & 0o777 for left in temporary.iterdir()}
    assert os.name == "nt" or modes == {0o700}
    project.write("n.ipynb", notebook(OPENING, work))
    project.kedro(*run, env=env)
    assert project.load("out") == f"partition{TOKEN}"
    assert list(temporary.iterdir()) == []


def test_the_exchange_answers_only_with_its_token():
    from kedro_steelcap.steps.exchange import Client, Exchange

    with Exchange({"a": 1}) as exchange:
        assert Client(exchange.address).call("get", "a") == 1
        stranger = Client(f"{exchange.address.split()[0]} {'0' * 64}")
        with pytest.raises((EOFError, ConnectionError)):
            stranger.call("get", "a")


def test_the_executed_copy_holds_no_secret_that_the_notebook_showed(project):
    show = 'print(step.load("params:token"), open("conf/local/credentials.yml").read())'
    url = 'raise OSError("no db://me:" + "x9" * 4 + "@host")'
    project.write("n.ipynb", notebook(OPENING, show, url))
    set_steps(project, 'notebook_node("n.ipynb", "params:token", "out", name="n")')
    assert "no db://me:***@host" in fail(project, NodeError, token=TOKEN)
    assert "password: ***" in project.read(".steelcap/notebooks/n.ipynb")
    assert holding(project.path, PASSWORD, "x9x9") == []
    assert holding(project.path / ".steelcap/notebooks", TOKEN) == []


def test_a_failures_input_that_holds_credentials_is_rebuilt(project, open_shell):
    set_nodes(project, 'node(work.same, "p", "m"), node(work.refuse, "m", "out")')
    fail(project)
    assert holding(project.path, PASSWORD) == []
    shell = open_shell(project)
    cell = shell.cell()
    assert "it holds credentials" in cell
    with pytest.raises(ValueError, match="refused partition"):
        shell.run(cell)


def test_a_parameter_that_is_a_credential_is_asked_for(
    project, open_shell, monkeypatch
):
    credentials = "store: {password: '${runtime_params:db.pw,none}'}"
    project.write("conf/local/credentials.yml", credentials)
    set_nodes(project, 'node(work.login, "params:db.pw", "out")')
    fail(project, db={"pw": PASSWORD})
    monkeypatch.setattr("getpass.getpass", lambda prompt: PASSWORD)
    project.cli("debug")
    assert holding(project.path, PASSWORD) == []
    shell = open_shell(project)
    with pytest.raises(ValueError, match=PASSWORD):
        shell.run(shell.cell())


@pytest.mark.parametrize("arguments", [(), ("login", "--params", f"token={TOKEN}")])
def test_a_debug_notebook_has_no_secret_and_is_not_staged(
    project, monkeypatch, tmp_path, arguments
):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    set_nodes(project, 'node(work.login, "params:token", "out", name="login")')
    if arguments:
        project.write("notebooks/.gitignore", "mine")
    project.commit()
    error = fail(project, token=TOKEN)
    project.cli("debug", *arguments)

    folder = project.path / "notebooks"
    assert holding(folder, TOKEN, "password-of") == []
    assert holding(project.path, "password-of") == []
    project.write("notebooks/debug_mine.ipynb", "{}")
    project.git("add", "-A")
    assert project.git("diff", "--cached", "--name-only").split() == [
        *(["notebooks/.gitignore"] if arguments else []),
        "notebooks/debug_mine.ipynb",
    ]
    written = nbformat.read(folder / "debug_login.ipynb", as_version=4)
    with pytest.raises(CellExecutionError) as raised:
        NotebookClient(written, resources={"metadata": {"path": folder}}).execute()
    assert raised.value.evalue == error


def test_the_errors_text_in_an_older_failure_is_not_shown(project, open_shell):
    set_nodes(project, 'node(work.login, "params:token", "out")')
    fail(project, token=TOKEN)
    [file] = project.path.glob(".steelcap/failures/*/failure.json")
    older = json.loads(file.read_bytes()) | {"error": f"ValueError: no {PASSWORD}"}
    file.write_text(json.dumps(older))
    assert "\n# ValueError\n" in open_shell(project).cell()


def test_the_private_folder_leaves_a_project_that_docker_would_copy_it_from(
    project, open_shell, monkeypatch, tmp_path
):
    for variable in ("HOME", "XDG_CONFIG_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    set_nodes(project, 'node(work.login, "params:token", "out")')
    fail(project, token="first")
    project.write("Dockerfile", "FROM python\nCOPY . .\n")
    project.write(".dockerignore", "conf/local\n# .steelcap\n")
    fail(project, token=TOKEN)

    assert not (project.path / ".steelcap").exists()
    assert len(list(Path(tmp_path, "home").rglob("failure.json"))) == 2
    shell = open_shell(project)
    with pytest.raises(ValueError, match=TOKEN):
        shell.run(shell.cell())

    project.write(".dockerignore", (REPOSITORY / "template/.dockerignore").read_text())
    fail(project, token=TOKEN)
    assert (project.path / ".steelcap/failures").is_dir()


def test_a_secret_number_is_recorded_as_a_hash_only(project):
    project.write("conf/base/parameters.yml", "db: {pinCode: 73914562, max_tokens: 9}")
    set_steps(project, 'node(lambda db: "x", "params:db", "out", name="n")')
    project.cli("build")
    assert holding(project.data, "73914562") == []

    [file] = project.data.rglob("out.txt.json")
    older = json.loads(file.read_bytes())
    older["made"]["steps"][0]["parameters"]["db.pinCode"][1] = 73914562
    file.write_text(json.dumps(older))
    assert plan(project) == {}
    [shown] = project.cli("lineage", "out", "--json")["datasets"]
    assert shown["parameters"] == {"db.pinCode": None, "db.max_tokens": 9}
    project.cli("lineage", "--html", "page.html")
    assert "73914562" not in project.read("page.html") + project.cli("lineage")
    project.write("conf/base/parameters.yml", "db: {pinCode: 1, max_tokens: 8}")
    assert plan(project) == {"n": ["`db.pinCode` changed", "`db.max_tokens` 9 → 8"]}
