import ast
from importlib.util import find_spec
from pathlib import Path

import pytest
from kedro.pipeline import node

from kedro_steelcap.adapters.known import FAMILIES
from kedro_steelcap.errors import RefusedError
from tests.support.nodes import same
from tests.support.project import custom, text
from tools import dataset_table

PACKAGES = {"kedro_datasets": "", "kedro_datasets_experimental": "experimental:"}


def installed_classes(package):
    """From the source, as most of them need a library that is not installed."""
    root = Path(find_spec(package).origin).parent
    classes = {
        (file.relative_to(root).parts[0], found.name): ast.unparse(
            ast.Tuple(found.bases)
        )
        for file in root.glob("[!_]*/**/*.py")
        if "tests" not in file.relative_to(root).parts
        for found in ast.parse(file.read_bytes()).body
        if isinstance(found, ast.ClassDef)
    }
    return {
        f"{PACKAGES[package]}{group}.{name}"
        for (group, name), bases in classes.items()
        if "Dataset" in bases
        and not name.startswith(("_", "Abstract", "Base", "Filesystem"))
    }


@pytest.mark.parametrize("package", PACKAGES)
def test_every_installed_class_has_a_verdict(package):
    installed = installed_classes(package)
    assert len(installed) > 10
    assert installed - set(FAMILIES) == set()


def test_the_manual_shows_the_same_verdicts():
    assert dataset_table.PAGE.read_text(encoding="utf-8") == dataset_table.page()


def test_a_handle_that_can_write_is_not_loaded_on_a_branch(make_project):
    project = make_project(
        {"x": custom("Service", address="x.txt"), "y": text("data/y.txt")},
        hook='families={datasets.Service: Refused("it is live", loads=False)}',
    )
    project.write("x.txt", "trunk")
    assert project.load("x") == "trunk"
    project.switch("dev")
    with pytest.raises(RefusedError, match=r"(?s)No node ran.*loaded.*it is live"):
        project.run(node(same, "x", "y"))
