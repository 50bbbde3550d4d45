"""An answer is given again only while all that went into it holds."""

import compileall
import subprocess
import sys
import time

import pytest

from tests.integration.test_build import build, project  # noqa: F401

# ruff: noqa: F811
NODES, SETTINGS = "src/demo/nodes.py", "src/demo/settings.py"
PARAMETERS = "conf/base/parameters.yml"


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setenv("STEELCAP_QUICK", "1")


def ask(project, *command):
    """Its output, and whether it did without the pipelines."""
    time.sleep(0.03)  # As long as Python takes to start and read settings.py.
    output = project.cli(*command)
    return output, "demo.pipeline_registry" not in sys.modules


def is_quick(project):
    ask(project, "build")
    return ask(project, "build")[1]


def append(project, name, text):
    project.write(name, project.read(name) + text)


@pytest.mark.parametrize(
    "command", ["plan", "plan --json", "lineage", "branch status", "branch list"]
)
def test_a_report_is_the_same_from_memory(project, command):
    first = ask(project, *command.split())[0]
    assert ask(project, *command.split()) == (first, True)


def test_new_bytecode_is_no_change(project):
    assert is_quick(project)
    assert compileall.compile_dir(project.path / "src", force=True, quiet=1)
    assert ask(project, "build")[1]


def test_the_build_after_a_build_is_quick(project):
    project.edit(PARAMETERS, "0.2", "0.3")
    assert build(project)
    assert ask(project, "build") == (
        "Built 0 of 6 nodes; the rest were up to date\n",
        True,
    )


CHANGES = {
    "code": lambda p: p.edit(NODES, "    return raw", "    return raw * 2"),
    "raw data": lambda p: p.write("data/more.txt", "less"),
    "an output": lambda p: (p.data / "out/copy.txt").unlink(),
    "a record": lambda p: (p.data / "_lineage/out/copy.txt.json").unlink(),
    "a new configuration file": lambda p: p.write(
        "conf/local/catalog.yml", "copy: {type: text.TextDataset, filepath: data/c.txt}"
    ),
    "the branch": lambda p: p.switch("edited"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_shows(project, change):
    project.switch("edited")
    project.save("more", "hers")
    project.git("switch", "main")
    assert is_quick(project)
    CHANGES[change](project)
    assert build(project) == {"other"}


def test_where_only_the_data_changed_the_pipelines_are_not_imported(project):
    ask(project, "plan")
    project.write("data/more.txt", "less")
    output, is_light = ask(project, "plan")
    assert ("`more` changed" in output, is_light) == (True, True)
    assert ask(project, "branch", "clean", "-b", "gone")[1]


def test_a_diff_does_without_the_pipelines(project, monkeypatch):
    monkeypatch.setenv("ARROW_DEFAULT_MEMORY_POOL", "system")  # as the first would
    project.switch("edited")
    project.save("more", "hers")
    first = ask(project, "branch", "diff")[0]
    assert "copy" in first  # as not built yet, which only the pipelines tell
    assert ask(project, "branch", "diff") == (first, True)


HOOK = """
from kedro.framework.hooks import hook_impl
class Hook:
    @hook_impl
    def before_pipeline_run(self):
        {}
HOOKS += (Hook(),)
"""
DOUBTS = {
    "a resolver reads the clock": (
        SETTINGS,
        "import datetime\n"
        "CONFIG_LOADER_ARGS = {'base_env': 'base', 'default_run_env': 'local',"
        " 'custom_resolvers': {'day': lambda: str(datetime.date.today())}}",
    ),
    "a module draws": (NODES, "NUMBER = random.choice([1, 1])"),
    "a module warns": (NODES, "import logging\nlogging.getLogger('a').warning('b')"),
    "settings.py reads a file": (SETTINGS, "open('pyproject.toml').close()"),
    "a hook runs a program": (
        SETTINGS,
        HOOK.format("import subprocess; subprocess.run(['git', '--version'])"),
    ),
    "a hook writes": (SETTINGS, HOOK.format("open('../runs.log', 'a').close()")),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_in_doubt_it_takes_the_full_way(project, doubt):
    append(project, *DOUBTS[doubt])
    ask(project, "build")
    assert not is_quick(project)


def test_an_edit_brings_a_doubt_about_a_module_that_is_unchanged(project):
    project.write("src/demo/dice.py", "import os\ndef roll(): return os.urandom(1)")
    append(project, NODES, "\nfrom demo import dice\n")
    ask(project, "build")
    assert is_quick(project)
    append(project, NODES, "dice.roll()\n")
    ask(project, "build")
    assert not is_quick(project)


def test_a_resolver_may_be_a_native_function(project):
    resolver = DOUBTS["a resolver reads the clock"][1]
    append(
        project,
        SETTINGS,
        resolver.replace("lambda: str(datetime.date.today())", "'a'.upper"),
    )
    append(project, PARAMETERS, "\nword: ${day:}")
    ask(project, "plan")
    assert not ask(project, "plan")[1]


def test_a_folder_that_becomes_a_package_counts(project):
    project.write("src/demo/extras/__init__.py", "")
    project.write("src/demo/extras/new/notes.txt", "")
    registry = """
import importlib
for name in ["new"]:
    importlib.import_module(f"demo.extras.{name}")
"""
    append(project, "src/demo/pipeline_registry.py", registry)
    ask(project, "branch", "list")
    assert ask(project, "branch", "list")[1]
    project.write("src/demo/extras/new/__init__.py", "")
    assert not ask(project, "branch", "list")[1]


def test_a_file_that_no_import_finds_is_no_change(project, monkeypatch):
    # A new process has looked for plugins in `src` before its command begins.
    monkeypatch.setattr("importlib.invalidate_caches", lambda: None)
    ask(project, "plan")
    project.write("src/notes.txt", "")
    assert ask(project, "plan")[1]


def test_a_build_with_nothing_to_run_is_refused_all_the_same(project):
    project.edit("conf/base/catalog.yml", "data/out", str(project.path.parent / "out"))
    project.write("notes.md", "")
    project.commit()
    project.git("clone", "--bare", ".", "../remote.git")
    project.git("remote", "add", "origin", "../remote.git")
    assert is_quick(project)
    project.write("notes.md", "not committed")
    assert "cannot be saved on the team's trunk" in project.cli("build", fails=True)


def test_a_file_that_a_module_reads_counts(project):
    project.write("factor.txt", "1")
    project.edit(NODES, "    return raw", "    return raw * FACTOR")
    append(project, NODES, "FACTOR = int(Path('factor.txt').read_text())")
    assert is_quick(project)
    project.write("factor.txt", "2")
    assert build(project) == {"other"}


INTERCEPTED = """
import numpy, os, pandas, subprocess
from os import listdir
from shutil import rmtree
from sqlite3 import connect
TOOLS = [open, listdir, rmtree, connect, subprocess.Popen, os.stat]
TOOLS += [numpy.load, numpy.fromfile, pandas.read_parquet, {"read": pandas.read_csv}]
"""


def test_a_build_and_a_run_agree_on_what_was_imported_under_the_watch(project):
    uses = "    return raw * len(TOOLS) * bool(listdir and rmtree and connect)"
    project.edit(NODES, "    return raw", uses)
    append(project, NODES, INTERCEPTED)
    project.run_registered()
    assert build(project) == set()


def test_a_damaged_memory_is_passed_over(project):
    ask(project, "plan")
    for file in (project.path / ".steelcap/answers").iterdir():
        file.write_bytes(file.read_bytes().replace(b"6 nodes", b"7 nodes")[:-1] + b" }")
    output, is_light = ask(project, "plan")
    assert ("6 nodes" in output, is_light) == (True, False)


def test_no_secret_number_is_remembered(project):
    ask(project, "plan", "--params", "options.token=987654321")
    files = list((project.path / ".steelcap/answers").iterdir())
    assert files
    assert not any(b"987654321" in file.read_bytes() for file in files)


def test_the_program_answers_with_no_kedro_or_else_hands_over(project):
    def steelcap(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "kedro_steelcap"]
        done = subprocess.run(
            [*command, *arguments],
            cwd=project.path,
            capture_output=True,
            text=True,
            check=True,
        )
        return done.stdout, " kedro.io" in done.stderr

    project.edit(SETTINGS, "from tests.support import datasets", "")
    project.write("data/more.txt", "less")
    assert steelcap("build")[1]
    assert project.load("copy") == "less"
    assert steelcap("build") == (
        "Built 0 of 6 nodes; the rest were up to date\n",
        False,
    )


def test_a_variable_that_a_node_sets_is_not_there_for_the_next_build(
    project, monkeypatch
):
    project.edit(
        NODES, "    return _strip(raw)", "    os.environ['SET'] = '1'; return raw"
    )
    project.edit(
        NODES, "    return model.describe()", "    return os.getenv('SET', '')"
    )
    append(project, NODES, "import os")
    monkeypatch.setenv("SET", "0")
    ask(project, "build")
    monkeypatch.setenv("SET", "0")
    assert build(project) == {"report"}
