"""What a save replaces is kept, once and within limits."""

import multiprocessing
import os
import re

import pytest
from kedro.io import DatasetError

from kedro_steelcap.errors import SettingsError
from kedro_steelcap.results.lookup import results_of
from tests.support.dying import needs_fork
from tests.support.nodes import gives
from tests.support.project import custom, opened, parts, text, tree

ENTRIES = {"a": text("data/01/a.txt"), "p": parts("data/p")}


def kept(project, name, branch=None):
    """Each earlier result's text by file, the newest first; None if it has no data."""
    entry = project.catalog().overlay(name).entry
    return [
        result.files
        and {
            "/".join(p): f.read(1 << 20).decode() for p, (f, _) in result.files.items()
        }
        for result in results_of(entry, branch)
        if result.label
    ]


def texts(project, name="a", branch=None):
    return [each and each[""] for each in kept(project, name, branch)]


def stored(project):
    """The data files in every history."""
    files = tree(project.data, branches=True).items()
    return sorted(text.decode() for name, text in files if "-f-" in name)


@pytest.mark.parametrize("branch", [None, "dev"])
def test_the_last_results_are_kept(make_project, branch):
    project = make_project(ENTRIES, "keep=3")
    project.switch(branch or "main")
    for value in "12345":
        project.run(gives(value, "a"))
    assert texts(project, branch=branch) == ["4", "3", "2"]
    assert stored(project) == ["2", "3", "4"]


def test_keeping_a_local_file_copies_nothing_and_leaves_no_link(make_project):
    project = make_project(ENTRIES)
    project.run(gives("old", "a"))
    inode = os.stat(project.data / "01/a.txt").st_ino
    project.run(gives("new", "a"))
    [file] = project.data.rglob("*-f-*")
    assert (file.stat().st_ino, file.stat().st_nlink) == (inode, 1)


def test_the_same_bytes_are_stored_once_and_push_nothing_out(make_project):
    project = make_project(ENTRIES, "keep=3")
    for value in "1212222":
        project.run(gives(value, "a"))
    assert stored(project) == ["1"]
    assert "1" in texts(project)


def test_only_the_partitions_that_a_save_replaces_are_stored(make_project):
    project = make_project(ENTRIES)
    for value in {"a": "1", "x/b": "2"}, {"a": "3", "c": "4"}, {"x/b": "5"}:
        project.run(gives(value, "p"))
    assert kept(project, "p") == [
        {"a.txt": "3", "x/b.txt": "2", "c.txt": "4"},
        {"a.txt": "1", "x/b.txt": "2"},
    ]
    assert stored(project) == ["1", "2"]


@pytest.mark.parametrize("recorded", [False, True])
def test_the_last_data_that_no_node_made_outlasts_the_limits(make_project, recorded):
    project = make_project(ENTRIES, "keep=1, keep_mb=0")
    if recorded:
        project.run(gives("built", "a"))
    project.write("data/01/a.txt", "typed")
    for value in "123":
        project.run(gives(value, "a"))
    assert stored(project) == ["typed"]
    assert texts(project) == [None, "typed"]


def test_an_entry_may_keep_nothing(make_project):
    nothing = {"metadata": {"steelcap": {"keep": 0}}}
    cached = {"type": "CachedDataset", "dataset": text("data/c.txt"), **nothing}
    project = make_project({"a": text("data/a.txt", **nothing), "c": cached})
    for value in "12":
        project.run(gives((value, value), ["a", "c"]))
    assert not (project.data / "_lineage/_history").exists()


def test_a_save_in_place_keeps_a_copy(make_project):
    project = make_project({"a": custom("Plain", filepath="data/a.txt")})
    project.write("data/a.txt.notes", "which its class may use")
    for value in "12":
        project.save("a", value)
    assert texts(project) == ["1"]


def test_that_copy_stays_if_another_output_cannot_be_published(make_project):
    plain = custom("Plain", filepath="data/a.txt")
    project = make_project({"a": plain, "z": text("data/z/z.txt")})
    project.write("data/a.txt.notes", "which its class may use")
    project.run(gives(("old a", "old z"), ["a", "z"]))
    project.write("data/_lineage/_history/z", "a file in the way")
    with pytest.raises(DatasetError, match="could not be kept"):
        project.run(gives(("new a", "new z"), ["a", "z"]))
    assert (project.read("data/a.txt"), stored(project)) == ("new a", ["old a"])


def test_a_failed_save_keeps_nothing(make_project):
    project = make_project({"a": custom("Plain", filepath="data/a.txt")})
    project.save("a", "1")
    with pytest.raises(DatasetError, match="broke"):
        project.save("a", "half!")
    assert kept(project, "a") == []


def test_what_cannot_be_kept_is_not_replaced(make_project):
    project = make_project(ENTRIES)
    project.save("a", "old")
    project.write("data/_lineage/_history", "a file in the way")
    with pytest.raises(DatasetError, match=r"could not be kept.*keep: 0"):
        project.save("a", "new")
    assert project.load("a") == "old"


@pytest.mark.skipif(os.name == "nt", reason="needs Unix modes")
def test_what_is_kept_is_no_easier_to_read(make_project):
    project = make_project(ENTRIES)
    project.save("a", "old")
    project.save("p", {"x/b": "old"})
    for folder in "01", "p/x":
        (project.data / folder).chmod(0o700)
    project.save("a", "new")
    project.save("p", {"x/b": "new"})
    for folder in "01", "p/x":
        assert (project.data / "_lineage/_history" / folder).stat().st_mode & 0o77 == 0


@pytest.mark.parametrize("hook", ["keep=-1", "keep=True", "keep='3'", "keep_mb=None"])
def test_a_limit_that_is_no_number_is_refused(make_project, hook):
    with pytest.raises(SettingsError, match="each 0 or more"):
        make_project(ENTRIES, hook).catalog()


def test_deleted_data_does_not_displace_the_last_that_no_node_made(make_project):
    project = make_project(ENTRIES, "keep=1, keep_mb=0")
    project.save("a", "typed")
    project.save("a", "oops")
    (project.data / "01/a.txt").unlink()
    project.save("a", "oops")
    assert stored(project) == ["typed"]


def test_a_kept_partition_outlives_the_others_and_can_be_put_back(make_project):
    project = make_project(ENTRIES)
    for name in "ab":
        project.write(f"data/p/{name}.txt", name)
    project.save("p", {"a": "oops"})
    project.write("data/p/b.txt", "edited")
    command = re.search(
        "`kedro (restore p --to .*?)`", project.cli("restore", fails=True)
    )
    project.save("p", {"c": "c"})
    project.cli("prune")
    assert "the 1 file left" in project.cli(*command[1].split())
    assert opened(project.load("p")) == {"a": "a", "b": "edited", "c": "c"}


def test_keep_0_holds_whichever_entry_saves_the_file(make_project):
    secret = text("data/p/a.txt", metadata={"steelcap": {"keep": 0}})
    project = make_project(ENTRIES | {"secret": secret, "twin": text("data/p/a.txt")})
    for name, value in ("twin", "1"), ("twin", "2"), ("p", {"a": "3"}):
        project.save(name, value)
    assert stored(project) == []


@needs_fork
@pytest.mark.parametrize("name", ["a", "p"])
def test_saves_that_overlap_lose_nothing(make_project, name):
    project = make_project(ENTRIES, "keep=100")
    words = [word * 300_000 for word in "012345"]
    values = [{"x": word} if name == "p" else word for word in words]
    project.save(name, values[0])
    catalog, context = project.catalog(), multiprocessing.get_context("fork")
    savers = [context.Process(target=catalog.save, args=(name, v)) for v in values[1:]]
    for saver in savers:
        saver.start()
    for saver in savers:
        saver.join()
    now = project.load(name) if name == "a" else project.load(name)["x"]()
    assert sorted([*stored(project), now]) == words
