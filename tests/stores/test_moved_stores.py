"""A command changes only the store that the project points at now."""

import copy
import json
import os
import shutil
import sqlite3
import tempfile
import traceback
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import pytest

from kedro_steelcap.store.files.local import LocalLocation
from tests.support.nodes import gives
from tests.support.project import Project, opened, parts, text, tree
from tests.support.released import Released

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
ROOT = "${globals:data_root}"
ENTRIES = {"x": text(f"{ROOT}/01/deep/x.txt"), "gone": text(f"{ROOT}/02/gone.txt")}
SAVES = [
    ("main", "x", "first"),
    ("main", "x", "second"),
    ("dev", "x", "early"),
    ("dev", "x", "by hand"),
    ("dev", "gone", "by hand"),
]
COMMANDS = [
    ("branch", "list"),
    ("branch", "migrate"),
    ("branch", "promote", "dev"),
    ("prune", "--keep", "0", "--all-branches"),
    ("branch", "clean", "-b", "dev"),
]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return Released(tmp_path_factory.mktemp("released"), "0.3.0")


@pytest.fixture(autouse=True)
def _on_the_trunk(monkeypatch):
    monkeypatch.setenv("STEELCAP_BRANCH", "main")


@pytest.fixture(params=["now", "0.3.0"])
def store(request):
    """Saves as this release does, or as the last one did."""

    def by_release(project, saves):
        script = f"for b, name, data in {saves!r}: catalog(b).save(name, data)"
        request.getfixturevalue("released").run(project, script)

    return save if request.param == "now" else by_release


def save(project, saves):
    for branch, name, data in saves:
        on(branch, project).save(name, data)
    on("main", project)


def on(branch, project):
    os.environ["STEELCAP_BRANCH"] = branch
    return project


def rooted(project, root):
    project.write("conf/base/globals.yml", f"data_root: {root}")
    return project


def copied(project, folder):
    shutil.copytree(project.path, folder, symlinks=True)
    other = copy.copy(project)
    other.path, other.data = folder, folder / "data"
    return other


@pytest.mark.parametrize("what", ["project", "root", "root beside a store"])
def test_commands_in_a_copy_leave_the_original(make_project, store, tmp_path, what):
    hook = f"store='{tmp_path}/store'" if "store" in what else ""
    root = "data" if what == "project" else tmp_path / "root"
    project = rooted(make_project(ENTRIES, hook), root)
    store(project, SAVES)
    before = tree(original := project.path / root, branches=True)
    scratch = copied(project, tmp_path / "scratch")
    if what != "project":
        shutil.copytree(original, root := tmp_path / "copy")
        rooted(scratch, root)
    scratch.set_catalog({})

    on("dev", scratch).cli("restore")
    for command in COMMANDS:
        on("main", scratch).cli(*command)

    assert tree(original, branches=True) == before
    left = tree(scratch.path / root, branches=True)
    assert list(left) == ["01/deep/x.txt", "_lineage/01/deep/x.txt.json"]


def test_a_copys_clean_leaves_what_the_original_wrote_elsewhere(
    make_project, store, tmp_path
):
    project = make_project({"far": text(tmp_path / "lake/crm/far.txt")})
    store(project, [("dev", "far", "by hand")])
    scratch = copied(project, tmp_path / "scratch")
    scratch.set_catalog({})
    output = scratch.cli("branch", "clean", "-b", "dev")
    assert f"keep    {tmp_path}/lake: this project does not point there" in output
    assert on("dev", project).load("far") == "by hand"


def test_a_factorys_copy_elsewhere_is_cleaned(make_project, store, tmp_path):
    project = make_project({"{name}.far": text(tmp_path / "lake/{name}/in/far.txt")})
    store(project, [("dev", "a.far", "by hand")])
    project.cli("branch", "clean", "-b", "dev")
    assert tree(tmp_path / "lake", branches=True) == {}


def test_a_copy_cleans_its_own_database(make_project, tmp_path):
    def tables(folder):
        with closing(sqlite3.connect(folder / "db.sqlite")) as connection:
            return connection.execute("SELECT name FROM sqlite_master").fetchall()

    entry = {"type": "pandas.SQLTableDataset", "table_name": "t", "credentials": "db"}
    credentials = {"db": {"con": f"sqlite:///{tmp_path}/project/db.sqlite"}}
    project = make_project({"t": entry}, credentials=credentials)
    save(project, [("dev", "t", pd.DataFrame({"a": [1]}))])
    scratch = copied(project, tmp_path / "scratch")
    scratch.set_catalog({})
    scratch.cli("branch", "clean", "-b", "dev")
    assert (len(tables(project.path)), tables(scratch.path)) == (2, [])


def test_the_last_release_follows_no_new_note_out_of_a_copy(
    make_project, released, tmp_path
):
    project = rooted(make_project(ENTRIES), "data")
    save(project, SAVES)
    before = tree(project.data, branches=True)
    scratch = copied(project, tmp_path / "scratch")
    script = """
assert catalog("dev").load("x") == "by hand"
run("dev", gives("built", "x"))
cli("prune", "--keep", "0", "--all-branches", "--any-author")
cli("branch", "clean", "-b", "dev")
"""
    released.run(scratch, script)
    assert tree(project.data, branches=True) == before
    assert not (scratch.data / "_branches").exists()


def linked_clones(project, folder):
    (folder / "disk").mkdir()
    rooted(project, "data").data.symlink_to(folder / "disk")
    return project, copied(project, folder / "bob")


def test_clones_may_link_to_one_disk(make_project, store, tmp_path):
    ann, bob = linked_clones(make_project(ENTRIES), tmp_path)
    store(ann, SAVES)
    on("dev", bob).run(gives("built", "gone"))
    assert bob.cli("branch", "migrate", "--json")["moves"] == []
    assert ann.load("x") == bob.load("x") == "by hand"
    assert bob.cli("branch", "clean", "--json")["branches"][0]["kept"] == []


@pytest.mark.skipif(os.name == "nt" or os.geteuid(), reason="acts as another user")
def test_a_colleagues_home_need_not_be_readable(store, monkeypatch):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ann, bob = linked_clones(
            Project(folder / "ann", monkeypatch, ENTRIES, ""), folder
        )
        store(ann, SAVES)
        ann.path.chmod(0o750)
        # The other user may not be able to import anything.
        for command in COMMANDS:
            bob.cli(*command, *["--dryrun"] * ("list" not in command))
        for path in (folder, *folder.glob("[bd]*"), *folder.glob("[bd]*/**/*")):
            os.chown(path, 54321, 54321)
        if (child := os.fork()) == 0:
            try:
                os.setgroups([])
                os.setgid(54321)
                os.setuid(54321)
                for command in COMMANDS:
                    bob.cli(*command)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        assert not (folder / "disk/_branches").exists()


@pytest.fixture
def upload(s3_server, bucket):
    def upload(project):
        for name, content in tree(project.data, branches=True).items():
            s3_server.put(f"{bucket}/{name}", content)
        shutil.rmtree(project.data)
        rooted(project, bucket)

    return upload


@pytest.fixture
def uploadable(make_project, s3_server, monkeypatch):
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    entries = {
        "x": text(f"{ROOT}/x.txt", credentials="s3"),
        "p": parts(f"{ROOT}/p", credentials="s3"),
    }
    project = make_project(entries, "keep=2", credentials={"s3": {}})
    project.write("data/x.txt", "before Steelcap")
    project.write("data/p/a.txt", "old a")
    project.write("data/p/b.txt", "old b")
    return rooted(project, "data")


def uploaded(project, upload, s3_server):
    upload(project)
    project.write(
        "conf/local/credentials.yml", json.dumps({"s3": s3_server.credentials})
    )
    return project


def test_history_is_restored_after_an_upload(uploadable, store, upload, s3_server):
    store(uploadable, [("main", "x", "new"), ("main", "p", {"a": "new a"})])
    first = uploadable.cli("history", "p", "--json")["results"][-1]
    project = uploaded(uploadable, upload, s3_server)
    project.cli("restore", "x")
    project.cli("restore", "p", "--to", first["id"])
    assert project.load("x") == "before Steelcap"
    assert opened(project.load("p")) == {"a": "old a", "b": "old b"}


def test_uploaded_history_outlasts_later_saves(uploadable, upload, s3_server):
    save(uploadable, [("main", "x", "new")])
    first = uploadable.cli("history", "x", "--json")["results"][-1]["id"]
    project = uploaded(uploadable, upload, s3_server)
    for number in "123":
        project.run(gives(number, "x"))
    project.cli("prune")
    project.cli("restore", "x", "--to", first)
    assert project.load("x") == "before Steelcap"


def test_damaged_history_is_not_restored_after_an_upload(
    uploadable, upload, s3_server, bucket
):
    save(uploadable, [("main", "x", "new")])
    next(uploadable.data.glob("_lineage/_history/x.txt/*-f-*")).write_text("damaged")
    project = uploaded(uploadable, upload, s3_server)
    assert "not as its record says" in project.cli("restore", "x", fails=True)
    assert project.load("x") == "new"
    project.cli("prune", "--keep", "0")
    assert b"damaged" not in s3_server.objects(bucket).values()


def test_a_moved_store_sets_aside_what_was_saved_by_hand(
    uploadable, upload, s3_server, bucket
):
    save(uploadable, [("dev", "x", "only copy"), ("dev", "x", "later")])
    project = uploaded(uploadable, upload, s3_server)
    project.cli("branch", "clean", "-b", "dev", "--only-built")
    assert b"only copy" in s3_server.objects(bucket, branches=True).values()


def test_a_save_that_never_counted_is_taken_back_after_a_move(
    make_project, tmp_path, monkeypatch
):
    project = make_project({"x": text("data/x.txt"), "y": text("far/in/y.txt")})
    project.run(gives(("old", "old"), ["x", "y"]))
    moved = []

    def copy_first(gate, delete=LocalLocation.delete_file):
        if gate.url.endswith("-gate"):
            moved.append(copied(project, tmp_path / "moved"))
        delete(gate)

    with monkeypatch.context() as patch:
        patch.setattr(LocalLocation, "delete_file", copy_first)
        project.run(gives(("new", "new"), ["x", "y"]))
    for record in moved[0].path.glob("*/_lineage/**/?.txt.json"):
        fields = json.loads(record.read_text())
        fields["pending"]["until"] = 0
        record.write_text(json.dumps(fields))
    assert (moved[0].load("x"), moved[0].load("y")) == ("old", "old")


def plant(project, path, **fields):
    """Write a record of the branch `2024` that anyone who can push could write."""
    model = json.loads(project.read("data/_branches/2024/_lineage/x.txt.json"))
    record = model | {"content": None} | fields
    project.write(f"data/_branches/2024/_lineage/{path}.json", json.dumps(record))


@pytest.fixture(params=["folder", "suffix"])
def shared(make_project, request):
    entries = {"x": text("data/x.txt"), "raw": parts("data/raw")}
    project = make_project(entries, f"layout='{request.param}'")
    save(project, [("main", "x", "first"), ("main", "x", "second")])
    project.write("data/raw/sales_2024.txt", "raw")
    project.write("data/loose_2024.txt", "raw")
    on("2024", project).run(gives("built", "x"))
    return on("main", project)


def trunk_of(project):
    return {k: v for k, v in tree(project.data).items() if k != "x_2024.txt"}


DEAD = {
    "stage": f"{'0' * 16}-0",
    "writer": "0" * 16,
    **dict.fromkeys(("files", "until"), 0),
    **dict.fromkeys(("whole", "beside"), False),
    **dict.fromkeys(("gate", "previous")),
}


@pytest.mark.parametrize("path", ["raw/sales.txt", "loose.txt", "raw/.."])
def test_a_record_cannot_point_clean_at_the_trunks_files(shared, path):
    before = trunk_of(shared)
    below = int(".." in path)
    (shared.data / "raw_2024").mkdir()
    plant(shared, path, layout="suffix", below=below, overridden=False)
    shared.cli("branch", "clean", "--stale", "--days", "0", "--any-author")
    assert trunk_of(shared) == before


@pytest.mark.parametrize("how", ["drops", "beside", "migrate"])
def test_nor_can_it_point_a_recovery_at_them(shared, how):
    before = trunk_of(shared)
    stage = f"data/_branches/2024/_lineage/_scratch/{DEAD['stage']}"
    os.utime(shared.write(f"{stage}/raw/sales_2024.txt", "planted"), (0, 0))
    if how == "migrate":
        undo = {"backed_up": False, "previous": None}
        plant(shared, "raw/sales.txt", layout="suffix", below=0, format=1, undo=undo)
        shared.cli("branch", "migrate")
    else:
        path = "raw/sales.txt" if how == "drops" else "x.txt"
        pending = DEAD | {how: True}
        plant(shared, path, layout="suffix", pending=pending, state="unfinished")
        with suppress(AssertionError):  # It may be refused.
            on("2024", shared).cli("restore")
    assert trunk_of(shared) == before


@pytest.mark.parametrize(
    ("link", "target"),
    [("_lineage/_scratch", "raw"), ("_lineage/_history", "_lineage/_history")],
)
def test_a_link_in_a_branchs_folder_is_not_followed(shared, link, target):
    before, place = trunk_of(shared), shared.data / "_branches/2024" / link
    shutil.rmtree(place, ignore_errors=True)
    place.symlink_to(shared.data / target)
    shared.cli("prune", "--keep", "0", "-b", "2024", fails=True)
    assert "a link leads there" in shared.cli("branch", "clean", "-b", "2024")
    assert trunk_of(shared) == before


def test_a_records_id_is_no_path(make_project):
    project = make_project({"x": text("data/x.txt")})
    project.write("data/raw.txt", "raw")
    save(project, [("2024", "x", "planted")])
    plant(project, "x.txt", content="/../../../../../../raw")
    on("2024", project).run(gives("built", "x"))
    assert project.read("data/raw.txt") == "raw"


def test_a_note_cannot_point_prune_at_another_store(make_project, tmp_path):
    other = rooted(make_project(ENTRIES, folder="other"), "data")
    save(other, SAVES)
    before = tree(other.data, branches=True)
    project = rooted(make_project(ENTRIES), "data")
    entries = [
        ["files", str(other.data), "x"],
        ["files@store", "../../other/data", "x"],
    ]
    note = {"format": 2, "project": "demo", "branch": "dev", "entries": entries}
    project.write("data/_branches/index.d/dev/a.json", json.dumps(note))
    for command in COMMANDS[3:]:
        project.cli(*command)
    assert tree(other.data, branches=True) == before
