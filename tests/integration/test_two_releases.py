"""Each of two releases reads and mends what a killed save of the other has left."""

import json
import os
import shutil

import pytest

from tests.support.dying import killed_at_each_step, needs_fork
from tests.support.nodes import gives
from tests.support.project import opened, parts, text
from tests.support.released import Released

pytestmark = [needs_fork, pytest.mark.slow]
ENTRIES = {
    "file": text("data/file.txt"),
    "version": text("data/model.txt", versioned=True),
    "folder": parts("data/folder", overwrite=True),
    "other": text("data/other.txt"),
}
CASES = [
    ("main", ["file"], ""),
    ("dev", ["file"], "keep=0"),
    ("main", ["version"], ""),
    ("dev", ["file", "folder"], ""),
]
SHARED = """
import json, shutil
from tests.support.dying import killed_at_each_step
from tests.integration.test_two_releases import makes, read, put_back
"""
READS = """
for left in sorted(pathlib.Path("../left").iterdir()):
    put_back(left, "data")
    before = read(catalog(branch), names)
    run(branch, gives("any", "other"))
    print(json.dumps([before, read(catalog(branch), names)]))
"""
DIES = """
shutil.copytree("data", "../start")
for step in killed_at_each_step(lambda: run(branch, makes("new", names)), len(names)):
    shutil.move("data", f"../left/{step}")
    shutil.copytree("../start", "data")
"""


def makes(word, names):
    values = [{"a": word, "b": word} if n == "folder" else word for n in names]
    return gives(values, names, word)


def read(catalog, names):
    """Return the words in the data, and the node that each one's record vouches for."""
    from kedro_steelcap.catalog.status import state_of

    words = set()
    for name in names:
        value, state = catalog.load(name), state_of(catalog, name)
        words.update(opened(value).values() if name == "folder" else [value])
        if state.record and not state.altered:
            words.add(state.record.node)
    return sorted(words)


def put_back(left, data):
    shutil.rmtree(data, ignore_errors=True)
    shutil.copytree(left, data)


def assert_whole(seen):
    assert {json.dumps(pair) for pair in seen} == {
        '[["old"], ["old"]]',
        '[["new"], ["new"]]',
    }


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return Released(tmp_path_factory.mktemp("released"), "0.3.0")


@pytest.fixture(params=CASES, ids=str)
def case(make_project, request):
    branch, names, hook = request.param
    project = make_project(ENTRIES, hook)
    project.switch(branch)
    project.run(makes("old", names))
    os.mkdir(project.path.parent / "left")
    return project, names, f"{SHARED}branch, names = {branch!r}, {names!r}"


def test_the_release_finds_all_old_or_all_new(case, released):
    project, names, start = case
    data, around = project.path / "data", project.path.parent
    shutil.copytree(data, around / "start")
    for step in killed_at_each_step(
        lambda: project.run(makes("new", names)), len(names)
    ):
        shutil.move(data, around / "left" / str(step))
        put_back(around / "start", data)

    lines = released.run(project, start + READS).splitlines()
    assert_whole(json.loads(line) for line in lines if line.startswith("[["))


def test_what_the_release_left_is_all_old_or_all_new(case, released):
    project, names, start = case
    released.run(project, start + DIES)

    seen = []
    for left in (project.path.parent / "left").iterdir():
        put_back(left, project.path / "data")
        before = read(project.catalog(), names)
        project.run(gives("any", "other"))
        seen.append([before, read(project.catalog(), names)])
    assert_whole(seen)
