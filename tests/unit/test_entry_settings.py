"""An entry's fingerprint follows what bears on its data, and no other entry."""

from kedro.pipeline import Node

from kedro_steelcap.planning.specs import specs_of
from tests.support.project import csv, text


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
