"""After any history, `kedro build` leaves the data that a full `kedro run` would."""

import contextlib
import os
import random
import shutil

import pytest
import yaml

from tests.support.project import opened, parts, text

SEEDS = range(int(os.environ.get("BUILD_SEEDS", "4")))
KINDS = ["file", "file", "versioned", "partitions", "memory", "memory"]
HEADER = """
import zlib
from pathlib import Path
from kedro.pipeline import Pipeline, node
from demo import helpers

def mix(name, *values):
    if Path(f"fail_{name}").exists():
        raise ValueError("planned failure")
    plain = [v["a"]() if isinstance(v, dict) else v for v in values]
    # Few values, so that a rerun often gives the same bytes.
    return str(zlib.crc32(repr(plain).encode()) % 4)
"""


class World:
    """A random pipeline. Each branch has its own code, parameters and catalog."""

    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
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
        ]
        self.branch, self.settings = "main", {"main": dict.fromkeys(names, 0)}
        for name in ("raw0", "raw1"):
            project.write(f"data/{name}.txt", "0")
        self.write()

    def write(self):
        values, write = self.settings[self.branch], self.project.write
        helpers = [
            f"def h{k}():\n    return {values[f'h{k}']}, C * {k}\n" for k in range(3)
        ]
        write("src/demo/helpers.py", f"C = {values['C']}\n" + "".join(helpers))
        write(
            "conf/base/parameters.yml",
            yaml.safe_dump({f"p{k}": values[f"p{k}"] for k in range(3)}),
        )
        source, listed = HEADER, ""
        for name, inputs, outputs, k in self.nodes:
            results = [
                f'mix("{name}", "{o}", {values[name]}, helpers.h{k}(), *a)'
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
        self.project.set_catalog(
            {
                name: parts(f"data/{name}")
                if kind == "partitions"
                else text(f"data/{name}.txt", versioned=kind == "versioned")
                for name, kind in self.kinds.items()
                if kind != "memory"
            }
        )

    @property
    def stored(self):
        return [name for name, kind in self.kinds.items() if kind != "memory"]

    def edit(self):
        values = self.settings[self.branch]
        values[self.random.choice(sorted(values))] = self.random.randrange(3)
        self.write()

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

    def check(self):
        self.project.cli("build")
        built = self.contents()
        aside = shutil.copytree(self.project.data, self.project.path / "aside")
        self.project.run_registered()
        assert self.contents() == built
        shutil.rmtree(self.project.data)
        aside.rename(self.project.data)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_build_equals_run(make_project, seed):
    world = World(make_project(), seed)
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
