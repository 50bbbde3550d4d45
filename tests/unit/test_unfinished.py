import json
import os

import pytest
from kedro.io import DatasetError

from kedro_steelcap import __version__
from kedro_steelcap.errors import RecordError, StoreError, UnfinishedError
from tests.support.datasets import Interrupted
from tests.support.nodes import yields
from tests.support.project import custom, text, tree

FILE = "data/x.txt"
APPEND = {"open_args_save": {"mode": "a"}}


def test_a_failed_append_on_the_trunk_says_how_to_clear_the_mark(make_project):
    project = make_project({"x": text(FILE, fs_args=APPEND)})
    with pytest.raises(ValueError, match="midway"):
        project.run(yields(["half", ValueError("midway")], "x"))
    for branch in ("main", "dev"):
        project.switch(branch)
        with pytest.raises(UnfinishedError, match=r"delete .*_lineage/x.txt.json"):
            project.load("x")
        assert project.status() == {"x": "error"}

    project.write(FILE, "repaired")
    (project.data / "_lineage/x.txt.json").unlink()
    assert project.load("x") == "repaired"


def test_a_failed_save_that_wrote_nothing_leaves_the_trunk_readable(make_project):
    only_new = text(FILE, fs_args={"open_args_save": {"mode": "x"}})
    project = make_project({"x": text(FILE), "y": only_new})
    os.utime(project.write(FILE, "trunk"), (0, 0))
    with pytest.raises(DatasetError, match="exists"):
        project.save("y", "new")
    with pytest.raises(DatasetError, match="None"):
        project.save("x", None)
    assert tree(project.data) == {"x.txt": b"trunk"}


def test_a_failed_append_on_a_branch_changes_nothing(make_project):
    project = make_project({"x": custom("Log", filepath=FILE)})
    project.save("x", "trunk ")
    project.switch("dev")
    for value in ("one ", "two "):
        for _ in range(2):
            with pytest.raises(DatasetError, match="broke"):
                project.save("x", "half!")
        project.save("x", value)
    assert project.load("x") == "trunk one two "
    assert not list(project.data.rglob("_scratch/*/*"))


def test_the_trunk_does_not_append_to_what_a_failure_left(make_project):
    project = make_project({"x": text(FILE, fs_args=APPEND)})
    with pytest.raises(ValueError, match="midway"):
        project.run(yields(["a", ValueError("midway")], "x"))
    with pytest.raises(UnfinishedError, match="Repair"):
        project.run(yields(["a", "b"], "x"))


class TestGenerators:
    @pytest.fixture
    def project(self, make_project):
        entries = {name: text(f"data/{name}.txt", fs_args=APPEND) for name in "xy"}
        project = make_project(entries)
        project.write(FILE, "trunk ")
        project.switch("dev")
        return project

    def test_all_outputs_are_finished_when_it_is_exhausted(self, project):
        project.run(yields([("a", "1"), ("b", "2")], ["x", "y"]))
        assert (project.load("x"), project.load("y")) == ("trunk ab", "12")

    def test_none_is_when_it_fails_midway(self, project):
        with pytest.raises(ValueError, match="midway"):
            project.run(yields([("a", "1"), ValueError("midway")], ["x", "y"]))
        assert project.status() == {"x": "trunk", "y": "missing"}

        project.run(yields([("a", "1"), ("b", "2")], ["x", "y"]))
        assert (project.load("x"), project.load("y")) == ("trunk ab", "12")

    def test_none_is_when_another_outputs_save_fails(self, project):
        with pytest.raises(DatasetError, match="None"):
            project.run(yields([("a", "1"), ("b", None)], ["x", "y"]))
        assert project.status() == {"x": "trunk", "y": "missing"}


class TestOverlaps:
    @pytest.fixture
    def project(self, make_project):
        project = make_project({"x": custom("Interrupted", filepath=FILE)})
        project.save("x", "first")
        return project

    def test_a_save_that_built_on_what_another_has_replaced_fails(self, project):
        other = project.catalog()
        Interrupted.meanwhile = lambda: other.save("x", "theirs")
        with pytest.raises(UnfinishedError, match="Something else wrote"):
            project.save("x", "mine")
        assert project.load("x") == "theirs"

    def test_a_reader_notices_a_save_during_its_load(self, project):
        other = project.catalog()
        Interrupted.meanwhile = lambda: other.save("x", "second")
        assert project.load("x") == "second"


class TestBadRecords:
    RECORD = "data/_branches/dev/_lineage/x.txt.json"

    @pytest.fixture
    def project(self, make_project):
        project = make_project({"x": text(FILE)})
        project.write(FILE, "trunk")
        project.switch("dev")
        project.save("x", "dev")
        return project

    @pytest.mark.parametrize(
        "content", ["", "{", "[]", "null", '{"format": 1}', "[" * 100_000], ids=range(6)
    )
    def test_a_damaged_one_is_an_error_until_the_next_save(self, project, content):
        project.write(self.RECORD, content)
        with pytest.raises(RecordError, match="damaged"):
            project.load("x")
        project.save("x", "again")
        assert project.load("x") == "again"

    def test_an_oversized_one(self, project):
        project.write(self.RECORD, project.read(self.RECORD) + " " * 2**20)
        with pytest.raises(RecordError, match="1 MiB"):
            project.load("x")

    def test_a_newer_one_is_neither_read_nor_replaced(self, project):
        record = json.loads(project.read(self.RECORD))
        project.write(self.RECORD, json.dumps({**record, "format": 3}))
        with pytest.raises(RecordError, match=f"format 3, and Steelcap {__version__} "):
            project.load("x")
        with pytest.raises(RecordError, match="format 3"):
            project.save("x", "again")

    def test_one_that_cannot_be_read(self, project):
        (project.path / self.RECORD).unlink()
        (project.path / self.RECORD).mkdir()
        with pytest.raises(StoreError, match="Could not read"):
            project.load("x")

    def test_one_from_format_1_opens(self, project):
        record = """{"format": 1, "state": "finished", "dataset": "x", "node": "make",
        "location": "/p/data/x.txt", "project": "demo", "layout": "folder", "id": "a1",
        "time": "2026-12-31T12:00:00.000000+00:00", "branch": "dev", "version": null,
        "run_id": "2026-12-31T12.00.00.000Z", "partial": false, "by_hand": false}"""
        project.write(self.RECORD, "\ufeff" + record.replace("\n", "\r\n"))
        assert project.load("x") == "dev"
