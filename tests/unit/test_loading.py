"""Which source makes the loading of a project unsteady."""

import pytest

from kedro_steelcap.quick.evidence import Evidence
from kedro_steelcap.quick.loading import LoadingCheck


def loading(folder, settings, helpers=""):
    files = {"demo.settings": folder / "settings.py", "shared": folder / "shared.py"}
    for file, source in zip(files.values(), (settings, helpers), strict=True):
        file.write_text(source)
    named = {name: str(file) for name, file in files.items()}
    return LoadingCheck(named, ["demo.settings"])


@pytest.mark.parametrize(
    ("source", "helpers"),
    [
        ("from time import time as t\nX = t()", ""),
        ("import time as t\nR = {'day': lambda: t.strftime('%d')}", ""),
        ("from datetime import datetime as dt\nR = {'day': dt.now}", ""),
        ("import dateparser\nX = dateparser.parse('3 days ago')", ""),
        ("import faker\nmake = faker.Faker\nX = make()", ""),
        ("from shared import day\nR = [day]", "import lib\ndef day(): lib.day()"),
        ("from shared import *\nX = day()", "from lib import day"),
        ("import shared\nX = shared.day()", "from lib import day"),
        ("import lib\nclass H:\n def on_it(self): lib.f()\nHOOKS = [H()]", ""),
        ("import lib\nclass Named:\n def __init__(self): lib.f()", ""),
        ("import lib\ndef create_pipeline(): node(partial(f, x=lib.f()))", ""),
        ("import random\n@register\ndef f(): return random.random()", ""),
        ("import numpy as np\nX = np.random.default_rng().normal()", ""),
        ("import sqlite3\nX = sqlite3.connect('a.db').execute('SELECT 1')", ""),
        ("try:\n from lib import f\nexcept ImportError:\n from os import f\nf()", ""),
        ("import sys\nX = '--env' in sys.argv", ""),
        ("import os\nX = max(e.stat().st_mtime for e in os.scandir())", ""),
    ],
)
def test_what_may_vary(tmp_path, source, helpers):
    assert loading(tmp_path, source, helpers).may_vary("type: demo.settings.Named")


def test_a_module_whose_source_cannot_be_read_may_vary(tmp_path):
    files = {"demo.settings": str(tmp_path / "demo.zip/settings.py")}
    assert LoadingCheck(files, files).may_vary("")


def test_what_only_nodes_do_is_steady(tmp_path):
    source = """
import logging, random, time, torch, numpy as np
log = logging.getLogger(__name__)
random.seed(1)
RNG = np.random.default_rng(1)
class Net(torch.nn.Module):
    def forward(self, x): return torch.relu(x)
class Timer:
    @hook_impl
    def after_node_run(self): log.info(time.time())
HOOKS = [Timer()]
@torch.no_grad()
def score(net: Net): return torch.ones(1)
def draw(): return random.random()
def create_pipeline():
    return [node(func=score), node(partial(draw, x=1)), node(lambda: torch.rand(1))]
"""
    assert not loading(tmp_path, source).may_vary("")


@pytest.mark.parametrize(
    ("source", "helpers"),
    [
        ("from shared import X", "X = open('x').read()"),
        ("X = Path('x').is_dir()", ""),
        ("try:\n import extra\nexcept ImportError:\n pass", ""),
        ("class H:\n def __init__(self): open('x')\nHOOKS = [H()]", ""),
    ],
)
def test_what_settings_do_unwatched(tmp_path, source, helpers):
    found = loading(tmp_path, source, helpers)
    assert found.may_look_around(found.files)


@pytest.mark.parametrize(
    "words", ["init", "config --file=made a.b c", "log --output=x"]
)
def test_no_stored_question_has_git_write(tmp_path, words):
    assert not Evidence({}, {(str(tmp_path), *words.split()): None}).holds(tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("order", [1, -1])
def test_each_class_of_a_name_counts(tmp_path, order):
    bodies = ["pass", "def __init__(self): open('x')"][::order]
    one, other = (f"class H:\n {body}\n" for body in bodies)
    found = loading(tmp_path, f"import shared\n{one}HOOKS = [H(), shared.H()]", other)
    assert found.may_look_around(found.files)
