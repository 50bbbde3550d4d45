"""Work that a plan spares itself changes no fingerprint."""

import ast
import linecache

import pytest
from kedro.pipeline import Node

from kedro_steelcap.code import sources
from kedro_steelcap.code.fingerprints import Fingerprinter
from kedro_steelcap.code.readings import Readings
from kedro_steelcap.planning.specs import specs_of
from tests.support.project import csv, text

MODULE = """\
import random
random.Random({seed})
def f():
    from json import dumps
    return dumps(helper(random.random())), "n < @limit"
def helper(x):
    return x + {step}
def limit():
    return {limit}
"""
FILLER = "".join(f"def g{n}(): return {n}\n" for n in range(200))


@pytest.fixture
def load(tmp_path):
    def load(seed=1, step=1, limit=1):
        file = tmp_path / "nodes.py"
        file.write_text(MODULE.format(seed=seed, step=step, limit=limit) + FILLER)
        linecache.clearcache()
        home = {"__name__": "nodes", "__file__": str(file)}
        exec(compile(file.read_text(), file, "exec"), home)
        return [home["f"], *(home[f"g{n}"] for n in range(200))]

    return load


def remembering(project, functions):
    """As a new process would, and checked against reading everything."""
    expected = list(map(Fingerprinter(project).of, functions))
    sources._parsed.cache_clear()
    readings = Readings(project)
    codes = list(map(Fingerprinter(project, readings).of, functions))
    readings.keep()
    assert codes == expected
    return codes[0]


def test_an_unchanged_file_is_not_parsed_again(tmp_path, load, monkeypatch):
    first = remembering(tmp_path, load())
    sources._parsed.cache_clear()
    monkeypatch.setattr(ast, "unparse", None)
    assert Fingerprinter(tmp_path, Readings(tmp_path)).of(load()[0]) == first
    assert not first.opaque


@pytest.mark.parametrize("edit", ["seed", "step", "limit"])
def test_an_edit_shows_and_replaces_the_files_entry(tmp_path, load, edit):
    before = remembering(tmp_path, load())
    assert remembering(tmp_path, load(**{edit: 2})) != before
    assert len(list((tmp_path / ".steelcap/sources").iterdir())) == 1


def test_code_imported_before_an_edit_is_not_taken_for_the_new_text(tmp_path, load):
    old, new = load(), load(step=2)
    assert remembering(tmp_path, new) != remembering(tmp_path, old)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-9],
        lambda content: content.replace(b"x + 1", b"x + 2"),
    ],
)
def test_a_damaged_entry_is_ignored_and_mended(tmp_path, load, damage):
    remembering(tmp_path, load())
    [entry] = (tmp_path / ".steelcap/sources").iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert entry.read_bytes() != whole
    remembering(tmp_path, load())
    assert entry.read_bytes() == whole


def test_nothing_is_kept_for_a_few_functions(tmp_path, load):
    remembering(tmp_path, load()[:5])
    assert not (tmp_path / ".steelcap").exists()


def test_entries_have_the_same_settings_together_as_alone(make_project):
    entries = {
        "a": text("data/a.txt"),
        "b": text("data/b.txt"),
        "suffix": text("data/c.md"),
        "kind": csv("data/d.txt"),
        "number": csv("data/e.txt", load_args={"header": 1}),
        "truth": csv("data/f.txt", load_args={"header": True}),
        "hooked": csv("data/g.txt"),
    }
    project = make_project(entries)

    def settings(*names):
        catalog = project.catalog()
        if "hooked" in names:
            catalog["hooked"]._load_args["sep"] = ";"
        specs = specs_of([Node(len, name, None) for name in names], catalog)
        return {name: spec.settings for name, spec in specs.datasets.items()}

    together = settings(*entries)
    assert together == {name: settings(name)[name] for name in entries}
    assert together["a"] == together["b"]
    assert len(set(together.values())) == len(entries) - 1
