import json
import os
import shutil
import time
from datetime import datetime, timedelta, timezone

import pytest

from tests.support.nodes import gives
from tests.support.project import text, tree


def age(store, days):
    then = datetime.now(timezone.utc) - timedelta(days=days)
    for file in (f for f in store.rglob("*") if f.is_file()):
        if "_lineage" in file.parts and file.suffix == ".json":
            record = json.loads(file.read_bytes())
            file.write_text(json.dumps({**record, "time": then.isoformat()}))
        os.utime(file, (time.time(), then.timestamp()))


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def clone(make_project, tmp_path, store, monkeypatch):
    """A shallow clone; "gone" is the one branch with data that git has no more."""
    entries = {name: text(store / f"{name}.txt") for name in ("x", "notes")}
    origin = make_project(entries, hook=f"store={store.as_posix()!r}", folder="origin")
    origin.git("branch", "team/a")
    origin.git("clone", "--depth=1", origin.path.as_uri(), str(tmp_path / "clone"))
    clone = make_project(
        entries, hook=f"store={store.as_posix()!r}", folder="clone", git=False
    )
    clone.git("branch", "local")
    for branch in ("main", "team/a", "local", "gone"):
        monkeypatch.setenv("STEELCAP_BRANCH", branch)
        clone.run(gives(branch, "x"))
    monkeypatch.delenv("STEELCAP_BRANCH")
    return clone


def cleaned(project, *options):
    report = project.cli("branch", "clean", "--stale", "--json", *options)
    return [branch["name"] for branch in report["branches"]]


def test_only_old_branches_that_git_has_lost_are_cleaned(clone, store):
    age(store, 13)
    assert cleaned(clone) == []
    assert cleaned(clone, "--days", "12", "--dryrun") == ["gone"]
    age(store, 15)
    before = tree(store, branches=True)
    assert cleaned(clone) == ["gone"]
    others = {path: data for path, data in before.items() if "/gone/" not in f"{path}/"}
    assert tree(store, branches=True) == others


def test_a_named_branch_is_cleaned_only_if_it_is_gone(clone):
    assert cleaned(clone, "--days", "0", "-b", "team/a") == []
    assert cleaned(clone, "--days", "0", "-b", "main") == []
    assert cleaned(clone, "--days", "0", "-b", "gone") == ["gone"]


def test_copies_that_no_node_produced_are_kept_and_listed(clone, store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("STEELCAP_BRANCH", "gone")
        clone.save("notes", "by hand")
    (store / "_branches/gone/dropped.txt").write_text("by hand too")

    output = clone.cli("branch", "clean", "--stale", "--days", "0")

    assert output.count("no node produced it") == 2
    assert not (store / "_branches/gone").exists()
    [aside] = store.glob("_branches/gone-*")
    assert list(tree(aside, branches=True)) == [
        "_lineage/notes.txt.json",
        "dropped.txt",
        "notes.txt",
    ]


@pytest.mark.parametrize("trouble", ["unreachable", "removed"])
def test_nothing_goes_when_no_remote_can_be_asked(clone, store, tmp_path, trouble):
    if trouble == "unreachable":
        shutil.move(tmp_path / "origin", tmp_path / "moved")
    else:
        clone.git("remote", "remove", "origin")
    before = tree(store, branches=True)
    output = clone.cli("branch", "clean", "--stale", "--days", "0", fails=True)
    assert "Nothing was removed" in output
    assert tree(store, branches=True) == before


def test_a_project_on_its_own_needs_no_remote(make_project):
    project = make_project({"x": text("data/x.txt")})
    project.switch("dev")
    project.run(gives("dev", "x"))
    project.switch("main")
    project.git("branch", "-D", "dev")
    assert cleaned(project, "--days", "0") == ["dev"]
