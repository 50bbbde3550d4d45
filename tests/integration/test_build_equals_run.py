"""After any history, `kedro build` leaves the data that a full `kedro run` would.

The remembered answers are on, as users have them.
"""

import contextlib
import random
import shutil
import site
import sys
import time

import pandas as pd
import pytest
import yaml

from kedro_steelcap.code import libraries
from kedro_steelcap.observing import callers
from tests.support.machines import SEEDS
from tests.support.project import opened, parts, text

KINDS = ["file", "file", "versioned", "partitions", "own", "memory", "memory"]
HEADER = """
import datetime, functools, glob, importlib, io, os, pickle, pydoc, string, time, zlib
from pathlib import Path
import fake_named, fake_requiring
import pandas as pd
from kedro.pipeline import Pipeline, node
from kedro.utils import load_obj
from kedro_steelcap import per_partition
from demo import dunder, helpers, prepared, restless, shared

@functools.cache
def cached():
    return Path("files/cached").read_text()

def natively(path):
    with io.FileIO(path) as file:
        return file.read()

def late():
    from demo import imported_late
    return imported_late.TEXT

def imported():
    import fake_imported
    return fake_imported.VALUE

def tick(end):
    return str(pd.Timestamp(end))

def mix(name, *values):
    if Path(f"fail_{name}").exists():
        raise ValueError("planned failure")
    plain = [v["a"]() if isinstance(v, dict) else v for v in values]
    # Few values, so that a rerun often gives the same bytes.
    return str(zlib.crc32(repr(plain).encode()) % RESULTS)
"""
USES = {
    "file": 'Path("files/file").read_text()',
    "cached": "cached()",
    "table": 'pd.read_parquet("files/table.parquet").a.tolist()',
    "flag": 'Path("files/flag").exists()',
    "listing": 'sorted(glob.glob("listed/*"))',
    "variable": 'os.getenv("VARIABLE")',
    "plugin": 'importlib.import_module("demo.plug" + "in").VALUE',
    "text": 'len(pd.DataFrame({"a": [0, 1, 2]}).query("a > @LIMIT"))',
    "load": "0",
    "save": "0",
    "property": "shared.TEXTS.text",
    "memo": "shared.memoized()",
    "late": "late()",
    "native": 'natively("files/native")',
    "weights": 'natively(own["weights"] + "/weights")',
    "named": "fake_named.VALUE",
    "imported": "imported()",
    "required": "fake_requiring.VALUE",
    "chosen": 'load_obj(own["chosen"])',
    "unpickled": 'pickle.loads(Path("files/pickle").read_bytes()).value()',
    "located": 'pydoc.locate("demo.loc" + "ated.value")()',
    "dunder": "dunder.Rated.__rate__",
    "zone": "datetime.datetime.fromtimestamp(0).hour",
    "clock": "0",
    "jinja": "restless.render()",
    "held": "restless.held()",
    "sql": "restless.query()",
    "prepared": "string.prepared",
    "settings": "string.in_settings",
    "set_up_file": "string.set_up_file",
    "set_up_variable": "string.set_up_variable",
    "hook": "string.by_hook",
    "hook_file": "string.hook_file",
    "hook_variable": "string.hook_variable",
    "hook_config": "string.hook_config",
}
"""What a node may use by itself, by the name of the setting that changes it."""
RESTLESS = ["clock", "jinja", "held", "sql"]
"""A project with one of these is loaded each time, so only some worlds have them."""
TWICE = ["cached", "property", "memo", "late", "jinja"]
"""Two nodes use each of these, and only the first to run opens the file."""
NO_CODE = ["p0", "file", "variable", "native", "set_up_file", "hook", "hook_config"]
PARAMETERS = {"weights": "models/mine", "chosen": "fake_chosen.VALUE"}
SHARED = """
import functools
from pathlib import Path

class Texts:
    @functools.cached_property
    def text(self):
        return Path("files/property").read_text()

def memo(function):
    kept = {}
    def recall():
        if not kept:
            kept["text"] = function()
        return kept["text"]
    return recall

@memo
def memoized():
    return Path("files/memo").read_text()

TEXTS = Texts()
"""
PREPARED = """
import os, string
from pathlib import Path

SEED = {prepared}
string.prepared = SEED
string.set_up_file = Path("files/set_up_file").read_text()
string.set_up_variable = os.getenv("SET_UP_VARIABLE")
"""
RESTLESS_MODULES = {
    "restless": """
import jinja2
from demo.holder import held
from demo.querying import query

TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader("files"))

def render():
    return TEMPLATES.get_template("jinja").render()
""",
    "holder": """
import numpy as np

def add(x):
    return x + {held}

ADD = np.frompyfunc(add, 1, 1)

def held():
    return ADD(1)
""",
    "querying": """
import duckdb, pandas as pd

rates = pd.DataFrame(dict(a=[{sql}]))

def query():
    with duckdb.connect() as connection:
        return connection.sql("SELECT a FROM rates").fetchall()
""",
}
MODULES = {
    "plugin": "VALUE = {plugin}",
    "prepared": PREPARED,
    "imported_late": "import pathlib\nTEXT = pathlib.Path('files/late').read_text()",
    "pickled": "class Model:\n    def value(self):\n        return {unpickled}",
    "located": "def value():\n    return {located}",
    "dunder": "class Rated:\n    __rate__ = {dunder}",
}
SETTINGS = """
import os, string
from pathlib import Path
from kedro.framework.hooks import hook_impl
from kedro_steelcap import Steelcap

string.in_settings = {settings}

class Seeding:
    @hook_impl
    def before_pipeline_run(self, catalog):
        string.by_hook = catalog.load("params:hook")
        string.hook_file = Path("files/hook_file").read_text()
        string.hook_variable = os.getenv("HOOK_VARIABLE")

    @hook_impl
    def after_context_created(self, context):
        string.hook_config = context.config_loader["spark"]["cores"]

CONFIG_LOADER_ARGS = dict(
    base_env="base", default_run_env="local", config_patterns=dict(spark=["spark*"])
)
HOOKS = (Steelcap(), Seeding())
"""
DATASET = """
from pathlib import Path
from kedro.io import AbstractDataset
from kedro_datasets.text import TextDataset

class Extended(TextDataset):
    def load(self):
        return super().load() + Path("files/load").read_text()

class Own(AbstractDataset):
    def __init__(self, filepath):
        self._filepath = Path(filepath)

    def load(self):
        return self._filepath.read_text()

    def save(self, data):
        self._filepath.parent.mkdir(parents=True, exist_ok=True)
        self._filepath.write_text(data + "{save}")

    def _exists(self):
        return self._filepath.exists()

    def _describe(self):
        return dict(filepath=self._filepath)
"""


def forget_libraries():
    """Forget what a process learns only once, as each real command starts anew."""
    for name in [name for name in sys.modules if name.startswith("fake_")]:
        del sys.modules[name]
    for each in (*vars(libraries).values(), *vars(callers).values()):
        if hasattr(each, "cache_clear"):
            each.cache_clear()


class World:
    """A random pipeline. Each branch has its own code, parameters and catalog."""

    def __init__(self, project, seed, monkeypatch, size):
        self.project, self.random = project, random.Random(seed)
        self.monkeypatch, self.results = monkeypatch, 4
        self.last, self.recalled, self.drawn = {}, set(), set()
        self.is_restless, self.end = seed % 2 == 1, "2020-01-01"
        self.installed = project.path.parent / "site-packages"
        self.installed.mkdir()
        monkeypatch.setattr(site, "getusersitepackages", lambda: str(self.installed))
        monkeypatch.setattr(sys, "path", [*sys.path, str(self.installed)])
        self.uses = self.random.sample(sorted(USES), len(USES))
        self.kinds, self.nodes = {"raw0": "file", "raw1": "file"}, []
        for number in range(size):
            inputs = self.random.sample(sorted(self.kinds), self.random.randint(1, 2))
            outputs = [f"d{number}_{k}" for k in range(self.random.randint(1, 2))]
            self.kinds |= {name: self.random.choice(KINDS) for name in outputs}
            self.nodes.append((f"n{number}", inputs, outputs, number % 3))
        self.kinds["d3_0"] = "own"
        # So that whatever a node does shows in the data.
        read = {name for node in self.nodes for name in node[1]}
        for name in self.kinds.keys() - read:
            self.kinds[name] = self.kinds[name].replace("memory", "file")
        names = [
            *(node[0] for node in self.nodes),
            "h0",
            "h1",
            "h2",
            "p0",
            "p1",
            "p2",
            "C",
            "logged",
            *USES,
        ]
        self.branch, self.settings = "main", {"main": dict.fromkeys(names, 0)}
        for name in ("raw0", "raw1"):
            project.write(f"data/{name}.txt", "0")
            project.write(f"data/days/{name}.txt", name)
        self.write()

    def put(self, name, content):
        """What stays the same is not touched, so that one change hides no other."""
        if (
            not (self.project.path / name).exists()
            or self.project.read(name) != content
        ):
            self.project.write(name, content)

    def is_new(self, name, value):
        is_new, self.last[name] = self.last.get(name) != value, value
        return is_new

    def write(self):
        values, write = self.settings[self.branch], self.put
        helpers = [
            f"def h{k}():\n    logging.getLogger().debug('{values['logged']}')\n"
            f"    return {values[f'h{k}']}, C * {k}\n"
            for k in range(3)
        ]
        top = f"import logging\nC = {values['C']}\n"
        write("src/demo/helpers.py", top + "".join(helpers))
        parameters = {key: values[key] for key in ("p0", "p1", "p2", "hook")}
        self.write_surroundings(values)
        source, listed = HEADER, "node(tick, 'params:end', 'ticked', name='tick'),"
        source += f"RESULTS = {self.results}\nLIMIT = {values['text']}\n"
        if self.is_restless:
            source += "def clock():\n    return time.strftime('%z')\n"
            listed += "node(clock, None, 'clocked', name='clock'),"
        uses = [use for use in self.uses if self.is_restless or use not in RESTLESS]
        size = len(self.nodes)
        for number, (name, inputs, outputs, k) in enumerate(self.nodes):
            own = [use for use in self.uses[number::size] if use in uses]
            others = self.uses[(number + 3) % size :: size]
            own += [use for use in others if use in TWICE and use in uses]
            parameters[name] = {
                u: PARAMETERS.get(u, 0) for u in own if u not in RESTLESS
            }
            used = ", ".join(USES[use] for use in own)
            results = [
                f'mix("{name}", "{o}", {values[name]}, helpers.h{k}(), {used}, *a)'
                for o in outputs
            ]
            results = [
                f'{{"a": {r}}}' if self.kinds[o] == "partitions" else r
                for r, o in zip(results, outputs, strict=True)
            ]
            source += f"def {name}(own, *a):\n    return [{', '.join(results)}]\n"
            taken = [f"params:{name}", *inputs, f"params:p{k}"]
            listed += f"node({name}, {taken}, {outputs}, name='{name}'),"
        # Each day's call uses everything, though only the first fills a cache.
        parameters["daily"], used = PARAMETERS, ", ".join(USES[use] for use in uses)
        source += f"def daily(own, day):\n    return mix('daily', day, {used})\n"
        listed += "node(per_partition(daily), ['params:daily', 'days'], 'by_day'),"
        write(
            "conf/base/parameters.yml", yaml.safe_dump(parameters | {"end": self.end})
        )
        source += "def register_pipelines():\n"
        source += f"    return dict(__default__=Pipeline([{listed}]))\n"
        write("src/demo/pipeline_registry.py", source)
        catalog = {
            name: parts(f"data/{name}")
            if kind == "partitions"
            else {"type": "demo.datasets.Own", "filepath": f"data/{name}.txt"}
            if kind == "own"
            else text(f"data/{name}.txt", versioned=kind == "versioned")
            for name, kind in self.kinds.items()
            if kind != "memory"
        } | {"raw1": text("data/raw1.txt") | {"type": "demo.datasets.Extended"}}
        catalog |= {name: text(f"data/{name}.txt") for name in ("ticked", "clocked")}
        catalog |= {name: parts(f"data/{name}") for name in ("days", "by_day")}
        write("conf/base/catalog.yml", yaml.safe_dump(catalog))

    def write_surroundings(self, values):
        write, files = self.put, self.project.path / "files"
        for name in ("file", "load", "native", "set_up_file", "hook_file", *TWICE):
            write(f"files/{name}", str(values[name]))
        write("files/pickle", "cdemo.pickled\nModel\n)R.")
        write("models/mine/weights", str(values["weights"]))
        write("conf/base/spark.yml", f"cores: {values['hook_config']}")
        if self.is_new("table", values["table"]):
            pd.DataFrame({"a": [values["table"]]}).to_parquet(files / "table.parquet")
        if values["flag"]:
            (files / "flag").unlink(missing_ok=True)
        else:
            write("files/flag", "")
        if self.is_new("listing", values["listing"]):
            shutil.rmtree(self.project.path / "listed", ignore_errors=True)
            write(f"listed/{values['listing']}", "")
        for name in ("variable", "set_up_variable", "hook_variable"):
            self.monkeypatch.setenv(name.upper(), str(values[name]))
            if not values[name]:
                self.monkeypatch.delenv(name.upper())
        self.monkeypatch.setenv("TZ", f"ZZZ{values['clock'] + values['zone']}")
        time.tzset()
        modules = MODULES | {"settings": SETTINGS, "datasets": DATASET}
        modules |= RESTLESS_MODULES if self.is_restless else {"restless": ""}
        for name, source in modules.items():
            write(f"src/demo/{name}.py", source.format(**values))
        write("src/demo/shared.py", SHARED)
        for name in ("named", "imported", "required", "chosen"):
            self.install(f"fake_{name}", values[name], f"VALUE = {values[name]}")
        source = "from fake_required import VALUE"
        self.install("fake_requiring", 0, source, "Requires-Dist: fake_required\n")

    def install(self, name, version, source, requires=""):
        if not self.is_new(name, version):
            return
        for old in self.installed.glob(f"{name}-*"):
            shutil.rmtree(old)
        (about := self.installed / f"{name}-1.{version}.dist-info").mkdir()
        (about / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.{version}\n{requires}"
        )
        (about / "RECORD").write_text(f"{name}.py,,\n")
        (about / "top_level.txt").write_text(name)
        (self.installed / f"{name}.py").write_text(source)
        forget_libraries()

    @property
    def stored(self):
        names = [name for name, kind in self.kinds.items() if kind != "memory"]
        return [*names, "by_day"] + ["clocked"] * self.is_restless

    def edit(self):
        values = self.settings[self.branch]
        values[self.random.choice(sorted(values))] = self.random.randrange(3)
        self.write()

    def change(self, *names):
        for name in names:
            self.settings[self.branch][name] += 1
        self.drawn.update(names)
        self.write()

    def accept(self, *others):
        """Accept a new log line, which must not excuse the `others` that change too."""
        self.ask("build")
        self.change("logged", *others)
        self.project.cli("accept")

    def accept_among_others(self):
        self.accept(self.random.choice(NO_CODE))

    def switch(self):
        self.branch = self.random.choice(["main", "a", "b"])
        self.settings.setdefault(self.branch, dict(self.settings["main"]))
        self.project.switch(self.branch)
        self.write()

    def change_raw(self):
        name, value = (
            self.random.choice(["raw0", "raw1"]),
            str(self.random.randrange(3)),
        )
        if self.random.random() < 0.5:
            self.project.save(name, value)
        else:
            self.project.write(f"data/{name}.txt", value)

    def put_day(self, number):
        """Correct a day, or add one."""
        self.project.write(f"data/days/raw{number % 4}.txt", str(number))

    def tamper(self):
        files = sorted(
            f
            for f in self.project.data.rglob("*.txt")
            if f.is_file() and "raw" not in f.name
        )
        if files:
            file = self.random.choice(files)
            file.unlink() if self.random.random() < 0.5 else file.write_text("9")

    def fail(self):
        self.edit()
        flag = self.project.write(f"fail_{self.random.choice(self.nodes)[0]}", "")
        with contextlib.suppress(ValueError):
            self.project.cli("build")
        flag.unlink()

    def run_some(self):
        self.project.run_registered(to_nodes=[self.random.choice(self.nodes)[0]])

    def contents(self):
        catalog = self.project.catalog()
        loaded = {name: catalog.load(name) for name in self.stored}
        return {n: opened(v) if isinstance(v, dict) else v for n, v in loaded.items()}

    def ask(self, *command):
        time.sleep(0.03)  # As long as Python takes to start.
        answer = self.project.cli(*command)
        if "demo.pipeline_registry" not in sys.modules:
            self.recalled.add(command[0])
        return answer

    def check_plan(self):
        planned = self.ask("plan", "--json")
        with self.monkeypatch.context() as variables:
            variables.setenv("STEELCAP_QUICK", "0")
            assert planned == self.project.cli("plan", "--json")

    def build_and_run(self):
        """Return what a build leaves, and what a run would. The build's data stays."""
        self.ask("build")
        built = self.contents()
        aside = shutil.copytree(self.project.data, self.project.path / "aside")
        self.project.run_registered()
        run = self.contents()
        shutil.rmtree(self.project.data)
        aside.rename(self.project.data)
        return built, run

    def leave_in_memory(self, *command):
        """Ask until the answer is remembered, for the next edit to get past."""
        self.recalled.discard(command[0])
        for _ in range(1 if self.is_restless else 3):
            answer = self.ask(*command)
            if command[0] in self.recalled:
                break
        assert self.is_restless or command[0] in self.recalled, answer
        return answer


@pytest.fixture
def new_world(make_project):
    if not hasattr(time, "tzset"):
        pytest.skip("this system cannot change its time zone")
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield lambda seed, size=8: World(make_project(), seed, monkeypatch, size)
    time.tzset()
    forget_libraries()


@pytest.mark.parametrize("seed", [0, 1], ids=["remembered", "restless"])
@pytest.mark.slow
def test_build_equals_run_after_each_kind_of_edit(new_world, seed):
    """A build follows each edit, so that no other edit hides a miss."""
    world = new_world(seed)
    world.results = 1 << 32
    world.write()
    before, missed = world.build_and_run()[1], []
    for use in [use for use in USES if (use in RESTLESS) == world.is_restless]:
        # Or else a build that runs everything would pass.
        assert f"Built {int(world.is_restless)} of" in world.leave_in_memory("build"), (
            use
        )
        world.change(use)
        built, run = world.build_and_run()
        assert run != before, f"`{use}` has no effect"
        if built != run:
            missed.append(use)
            world.project.run_registered()
        before = run
    assert not missed, ", ".join(missed)


@pytest.mark.slow
def test_build_equals_run_after_an_accepted_edit_and_with_today(new_world):
    world = new_world(0, size=4)
    world.results = 1 << 32
    world.accept()
    assert "Built 0 of" in world.leave_in_memory("build")
    for others in (["p0", "file"], ["set_up_file"]):
        world.accept(*others)
        built, run = world.build_and_run()
        assert built == run
    world.accept()
    world.change("h0")
    built, run = world.build_and_run()
    assert built == run

    world.end = "today"
    world.write()
    times = set()
    for _ in range(3):
        world.ask("build")
        times.add(world.project.read("data/ticked.txt"))
    assert len(times) == 3


def hand_of(seed):
    """Return the kinds that a seed is sure to draw. Two in a row draw them all."""
    calm = [use for use in USES if use not in RESTLESS]
    return RESTLESS * (seed % 2) + calm[seed % 2 :: 2]


def test_the_fixed_seeds_draw_every_kind():
    assert {*hand_of(0), *hand_of(1)} == set(USES)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_build_equals_run(new_world, seed):
    world, hand = new_world(seed), hand_of(seed)
    actions = [
        world.edit,
        world.edit,
        world.switch,
        world.change_raw,
        world.tamper,
        world.fail,
        world.run_some,
    ]
    for turn in range(6):
        if turn == 2:
            world.accept_among_others()
        for action in world.random.choices(actions, k=3):
            action()
        # Those that make every node stale come last, and so hide few others.
        world.change(*hand[len(hand) * turn // 6 : len(hand) * (turn + 1) // 6])
        world.put_day(turn)
        world.check_plan()
        built, run = world.build_and_run()
        assert built == run
        world.leave_in_memory("plan", "--json")
    assert world.drawn >= {*hand, "logged"}
