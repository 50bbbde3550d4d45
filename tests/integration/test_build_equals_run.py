"""After any history, `kedro build` leaves the data that a full `kedro run` would."""

import contextlib
import random
import re
import shutil
import sys
import time

import pandas as pd
import pytest
import yaml

from tests.support.machines import SEEDS
from tests.support.project import opened, parts, text

KINDS = ["file", "file", "versioned", "partitions", "memory", "memory"]
HEADER = """
import functools, glob, importlib, os, string, time, zlib
from pathlib import Path
import pandas as pd
from kedro.pipeline import Pipeline, node
from demo import helpers, prepared

@functools.cache
def cached():
    return Path("files/cached").read_text()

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
    "clock": 'time.strftime("%z")',
    "plugin": 'importlib.import_module("demo.plug" + "in").VALUE',
    "prepared": "string.prepared",
    "settings": "string.in_settings",
    "hook": "string.by_hook",
    "text": 'len(pd.DataFrame({"a": [0, 1, 2]}).query("a > @LIMIT"))',
    "load": "0",
}
"""What a node may use by itself, by the name of the setting that changes it."""
SETTINGS = """
import string
from kedro.framework.hooks import hook_impl
from kedro_steelcap import Steelcap

string.in_settings = {settings}

class Seeding:
    @hook_impl
    def before_pipeline_run(self, catalog):
        string.by_hook = catalog.load("params:hook")

HOOKS = (Steelcap(), Seeding())
"""
DATASET = """
from pathlib import Path
from kedro_datasets.text import TextDataset

class Extended(TextDataset):
    def load(self):
        return super().load() + Path("files/load").read_text()
"""


class World:
    """A random pipeline. Each branch has its own code, parameters and catalog."""

    def __init__(self, project, seed, monkeypatch):
        self.project, self.random = project, random.Random(seed)
        self.monkeypatch, self.results = monkeypatch, 4
        self.last, self.recalled = {}, 0
        self.uses = self.random.sample(sorted(USES), len(USES))
        self.kinds, self.nodes = {"raw0": "file", "raw1": "file"}, []
        for number in range(8):
            inputs = self.random.sample(sorted(self.kinds), self.random.randint(1, 2))
            outputs = [f"d{number}_{k}" for k in range(self.random.randint(1, 2))]
            self.kinds |= {name: self.random.choice(KINDS) for name in outputs}
            self.nodes.append((f"n{number}", inputs, outputs, number % 3))
        names = [
            *(node[0] for node in self.nodes),
            "h0",
            "h1",
            "h2",
            "p0",
            "p1",
            "p2",
            "C",
            *USES,
        ]
        self.branch, self.settings = "main", {"main": dict.fromkeys(names, 0)}
        for name in ("raw0", "raw1"):
            project.write(f"data/{name}.txt", "0")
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
            f"def h{k}():\n    return {values[f'h{k}']}, C * {k}\n" for k in range(3)
        ]
        write("src/demo/helpers.py", f"C = {values['C']}\n" + "".join(helpers))
        write(
            "conf/base/parameters.yml",
            yaml.safe_dump({key: values[key] for key in ("p0", "p1", "p2", "hook")}),
        )
        self.write_surroundings(values)
        source, listed = HEADER, ""
        source += f"RESULTS = {self.results}\nLIMIT = {values['text']}\n"
        for number, (name, inputs, outputs, k) in enumerate(self.nodes):
            used = [USES[use] for use in self.uses[number::8]]
            used = ", ".join(used + ["cached()"] * (number == 7))
            results = [
                f'mix("{name}", "{o}", {values[name]}, helpers.h{k}(), {used}, *a)'
                for o in outputs
            ]
            results = [
                f'{{"a": {r}}}' if self.kinds[o] == "partitions" else r
                for r, o in zip(results, outputs, strict=True)
            ]
            source += f"def {name}(*a):\n    return [{', '.join(results)}]\n"
            listed += (
                f"node({name}, {[*inputs, f'params:p{k}']}, {outputs}, name='{name}'),"
            )
        source += "def register_pipelines():\n"
        source += f"    return dict(__default__=Pipeline([{listed}]))\n"
        write("src/demo/pipeline_registry.py", source)
        catalog = {
            name: parts(f"data/{name}")
            if kind == "partitions"
            else text(f"data/{name}.txt", versioned=kind == "versioned")
            for name, kind in self.kinds.items()
            if kind != "memory"
        } | {"raw1": text("data/raw1.txt") | {"type": "demo.datasets.Extended"}}
        write("conf/base/catalog.yml", yaml.safe_dump(catalog))

    def write_surroundings(self, values):
        write, files = self.put, self.project.path / "files"
        for name in ("file", "cached", "load"):
            write(f"files/{name}", str(values[name]))
        if self.is_new("table", values["table"]):
            pd.DataFrame({"a": [values["table"]]}).to_parquet(files / "table.parquet")
        if values["flag"]:
            (files / "flag").unlink(missing_ok=True)
        else:
            write("files/flag", "")
        if self.is_new("listing", values["listing"]):
            shutil.rmtree(self.project.path / "listed", ignore_errors=True)
            write(f"listed/{values['listing']}", "")
        self.monkeypatch.setenv("VARIABLE", str(values["variable"]))
        if not values["variable"]:
            self.monkeypatch.delenv("VARIABLE")
        self.monkeypatch.setenv("TZ", f"ZZZ{values['clock']}")
        time.tzset()
        write("src/demo/plugin.py", f"VALUE = {values['plugin']}")
        write(
            "src/demo/prepared.py",
            f"import string\nSEED = {values['prepared']}\nstring.prepared = SEED",
        )
        write("src/demo/settings.py", SETTINGS.format(**values))
        write("src/demo/datasets.py", DATASET)

    @property
    def stored(self):
        return [name for name, kind in self.kinds.items() if kind != "memory"]

    def edit(self):
        values = self.settings[self.branch]
        values[self.random.choice(sorted(values))] = self.random.randrange(3)
        self.write()

    def edit_each_use(self):
        """A build after each, so that no other edit hides a miss."""
        for use in self.uses:
            self.settings[self.branch][use] += 1
            self.write()
            self.check()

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

    def quick_plan(self):
        time.sleep(0.03)
        with self.monkeypatch.context() as variables:
            variables.setenv("STEELCAP_QUICK", "1")
            planned = self.project.cli("plan", "--json")
        self.recalled += "demo.pipeline_registry" not in sys.modules
        return planned

    def check(self):
        # The last check has left its plan in memory.
        assert self.quick_plan() == self.project.cli("plan", "--json")
        self.project.cli("build")
        built = self.contents()
        aside = shutil.copytree(self.project.data, self.project.path / "aside")
        self.project.run_registered()
        assert self.contents() == built
        shutil.rmtree(self.project.data)
        aside.rename(self.project.data)
        self.quick_plan()


@pytest.fixture
def new_world(make_project):
    if not hasattr(time, "tzset"):
        pytest.skip("this system cannot change its time zone")
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield lambda seed: World(make_project(), seed, monkeypatch)
    time.tzset()


@pytest.mark.slow
def test_build_equals_run_after_each_kind_of_edit(new_world):
    world = new_world(0)
    world.results = 1 << 32
    world.write()
    world.check()
    world.edit_each_use()
    recalled = world.recalled
    world.quick_plan()
    assert world.recalled == recalled + 1
    # Or else a build that runs everything would pass.
    planned = world.project.cli("plan", "--json")["nodes"]
    reasons = [why for n in planned if n["state"] == "stale" for why in n["reasons"]]
    assert [why for why in reasons if not re.search("clock|together", why)] == []
    assert "fresh" in {node["state"] for node in planned}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_build_equals_run(new_world, seed):
    world = new_world(seed)
    actions = [
        world.edit,
        world.edit,
        world.switch,
        world.change_raw,
        world.tamper,
        world.fail,
        world.run_some,
    ]
    for _ in range(6):
        for action in world.random.choices(actions, k=3):
            action()
        world.check()
