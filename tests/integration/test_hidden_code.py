"""Code and libraries count where no name in a node's source leads to them."""

import builtins
import pickle
import sys
from importlib import metadata

import pytest

from kedro_steelcap.code import libraries
from tests.support.project import text

NODES = "src/demo/pipeline_registry.py"
REGISTRY = """
from kedro.pipeline import Pipeline, node
def register_pipelines():
    return dict(__default__=Pipeline([node(f, "params:kind", "out", name="f")]))
"""
PLUGIN = "class Model:\n    def rate(self):\n        return 1\n"


@pytest.fixture
def built(make_project):
    def build(source, kind="none"):
        project = make_project({"out": text("data/out.txt")})
        project.write(NODES, source + REGISTRY)
        project.write("src/demo/plugin.py", PLUGIN)
        project.write("conf/base/parameters.yml", f"kind: {kind}")
        # This is a pickle of a `Model`.
        project.write("model.pkl", "cdemo.plugin\nModel\n(tR.")
        project.cli("build")
        return project

    return build


def reasons(project):
    return project.cli("plan", "--json")["nodes"][0]["reasons"]


@pytest.mark.parametrize(
    "model",
    [
        "pickle.loads(Path('model.pkl').read_bytes())",
        "joblib.load('model.pkl')",
        "pydoc.locate('demo.plugin.Model')()",
        "__import__('plugin', globals(), locals(), ('Model',), 1).Model()",
    ],
)
def test_code_that_is_found_as_the_node_runs_counts(built, model):
    real = builtins.__import__
    project = built(
        "import joblib, pickle, pydoc\nfrom pathlib import Path\n"
        f"def f(kind): return str({model}.rate())"
    )
    assert builtins.__import__ is real is pickle.loads(pickle.dumps(real))
    assert reasons(project) == []
    project.edit("src/demo/plugin.py", "1", "22")
    assert reasons(project) == ["module `demo.plugin` changed"]


@pytest.mark.parametrize("found", ["['demo.plugin']", ".get('demo.' + kind)"])
def test_code_that_is_taken_from_sys_modules_counts(built, found):
    body = f"def f(kind): return str(sys.modules{found}.Model().rate())"
    project = built(f"import sys, demo.plugin\n{body}", "plugin")
    assert reasons(project) == []
    project.edit("src/demo/plugin.py", "1", "22")
    assert reasons(project) == ["class `Model` changed"]


def test_an_import_statement_counts_only_for_what_it_takes(built):
    project = built("def f(kind):\n from .plugin import Model\n return str(Model)")
    project.write("src/demo/plugin.py", PLUGIN + "def other(): pass")
    assert reasons(project) == []


@pytest.fixture
def install(monkeypatch):
    """Makes a distribution's metadata give another version, or none."""
    real = libraries._metadata

    def forget():
        for each in libraries.of_distribution, libraries.released, libraries.providers:
            each.cache_clear()

    def install(name, version):
        given = f"Version: {version}" if version else ""
        monkeypatch.setattr(
            libraries, "_metadata", lambda n: given if n == name else real(n)
        )
        forget()

    yield install
    forget()


@pytest.mark.parametrize(
    ("body", "kind", "library"),
    [
        ("import pandas; pandas.NA", "none", "numpy"),
        ("import pandas; pandas.NA", "none", "python-dateutil"),
        ("pass", "sklearn.ensemble.AdaBoostClassifier", "scikit-learn"),
        ("pass", "sklearn.ensemble.AdaBoostClassifier", "scipy"),
        ("import sklearn; sklearn.clone", "none", "scikit-learn"),
        ("import importlib; importlib.import_module(kind)", "yaml", "pyyaml"),
        ("import pydoc; pydoc.locate(kind)", "yaml", "pyyaml"),
    ],
)
def test_a_library_counts_with_what_it_requires(built, install, body, kind, library):
    project = built(f"def f(kind):\n {body}\n return ''", kind)
    assert reasons(project) == []
    install(library, "99")
    assert reasons(project) == [f"`{library}` {metadata.version(library)} → 99"]


@pytest.mark.parametrize(
    ("library", "version"),
    [("python-dateutil", None), ("pytest", "99"), ("omegaconf", "99")],
)
def test_another_systems_requirements_extras_and_kedros_do_not(
    built, install, library, version
):
    project = built("import kedro, pandas\ndef f(kind): return str((kedro, pandas))")
    install(library, version)
    assert reasons(project) == []


TIMER = """
import time
class Timer:
    def __init__(self):
        self.start = None
    def __enter__(self):
        self.start = time.time()
        return self
    def __exit__(self, *error):
        self.took = time.time() - self.start
def f(kind):
    with Timer() as timer:
        pass
    return str({})
"""


def test_a_timer_is_not_the_clock(built):
    assert reasons(built(TIMER.format("timer.took < 0"))) == []


@pytest.mark.parametrize(
    "source",
    [
        TIMER.format("timer.start"),
        TIMER.format("timer.took").replace("time.time() - self.start", "self.start"),
    ],
    ids=["outside", "inside"],
)
def test_the_time_that_a_timer_holds_is(built, source):
    assert "reads the clock" in reasons(built(source))[0]


# Like numba's, this wrapper is partly native, and keeps what it has compiled.
JIT = """
import functools, os
class Compiled(Exception):
    def __init__(self, function, fastmath):
        functools.update_wrapper(self, function)
        self.address = os.urandom(8)
    def __call__(self, x):
        return self.__wrapped__(x)
def njit(fastmath):
    return lambda function: Compiled(function, fastmath)
"""
KERNEL = """
from {} import njit
FAST = False
@njit(fastmath=FAST)
def kernel(x): return x + 1
def other(): return 3
def f(kind): return str(kernel(1))
"""


@pytest.mark.parametrize("library", ["jit", "numba"])
def test_a_compiled_function_counts_by_its_source(
    built, library, tmp_path_factory, monkeypatch
):
    folder = tmp_path_factory.mktemp("libraries")
    (folder / "jit.py").write_text(JIT)
    folders = (*libraries._library_folders(), str(folder))
    monkeypatch.setattr(libraries, "_library_folders", lambda: folders)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, "jit", raising=False)
    pytest.importorskip(library)
    project = built(KERNEL.format(library))
    project.edit(NODES, "return 3", "return 44")
    assert reasons(project) == []
    for old, new in ("x + 1", "x + 22"), ("False", "True"):
        project.edit(NODES, old, new)
        assert reasons(project)
        project.edit(NODES, new, old)
