"""The tooling's structure: what may import what, and one class to a name."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

import pytest

import kedro_steelcap

ROOT = Path(kedro_steelcap.__file__).parent
CORE = {
    "adapters",
    "catalog",
    "code",
    "git",
    "observing",
    "planning",
    "quick",
    "results",
    "store",
}
FEATURES = {
    "ci",
    "cli",
    "debug",
    "diff",
    "doctor",
    "history",
    "lineage",
    "steps",
}


@pytest.fixture(scope="module")
def trees():
    return {
        file.relative_to(ROOT).with_suffix("").parts: ast.parse(file.read_bytes())
        for file in ROOT.rglob("*.py")
    }


@pytest.fixture(scope="module")
def imports(trees):
    """By package, with the imports inside functions."""
    found = {}
    for (package, *_), tree in trees.items():
        for node in ast.walk(tree):
            for alias in (
                node.names if isinstance(node, ast.Import | ast.ImportFrom) else ()
            ):
                name = f"{getattr(node, 'module', '')}.{alias.name}".strip(".")
                top, _, rest = name.partition(".")
                if top == "kedro_steelcap":
                    found.setdefault(package, set()).add(rest.partition(".")[0])
    return {package: used - {package} for package, used in found.items()}


def test_the_core_imports_no_feature(imports):
    assert {(p, used) for p in CORE for used in imports[p] & FEATURES} == set()


def test_each_part_of_the_core_imports_only_those_below_it(imports):
    order = [
        "store",
        "git",
        "observing",
        "quick",
        "adapters",
        "catalog",
        "results",
        "planning",
        "compat",
    ]
    upward = {
        (package, used)
        for number, package in enumerate(order)
        for used in imports[package] & set(order[number:])
    }
    assert upward == set()


def test_the_features_form_no_circle_and_none_imports_the_commands(imports):
    graphlib.TopologicalSorter({p: imports[p] & FEATURES for p in FEATURES}).prepare()
    assert [package for package, used in imports.items() if "cli" in used] == [
        "__main__"
    ]


def test_no_modules_import_each_other_in_a_circle(trees):
    """Imports inside functions and for type checking count too."""
    modules = {
        ".".join(("kedro_steelcap", *parts)).removesuffix(".__init__"): tree
        for parts, tree in trees.items()
    }
    needs = {name: set() for name in modules}
    for name, tree in modules.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                needs[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                inner = (f"{node.module}.{alias.name}" for alias in node.names)
                needs[name] |= {n if n in modules else node.module for n in inner}
    assert "kedro_steelcap.hook" in needs["kedro_steelcap"]
    graphlib.TopologicalSorter(needs).prepare()


def test_a_name_means_one_class(trees):
    names = Counter(
        node.name
        for tree in trees.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, times in names.items() if times > 1] == []
