"""What other users of a shared disk can really read and write."""

import multiprocessing
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from kedro.pipeline import node

from tests.stores.conftest import require
from tests.support.nodes import gives
from tests.support.project import Project, opened, parts, text, tree
from tests.support.users import STAFF, TEAM, User, set_acl

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's users and ACLs"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]
ANN, BOB = User(61011, (TEAM,)), User(61012, (TEAM,))
EVE = User(61013, (STAFF,))


def own(path, mode, user=ANN, group=TEAM):
    os.chown(path, user.id, group)
    path.chmod(mode)
    return path


def folder(path, mode=0o2775, **owners):
    path.mkdir(exist_ok=True)
    return own(path, mode, **owners)


def file(path, content, mode=0o664, **owners):
    path.write_text(content)
    return own(path, mode, **owners)


class Disk:
    """A data root that the team may write, a public folder, and a project each."""

    def __init__(self, top, monkeypatch):
        self.top, self._monkeypatch = top, monkeypatch
        self.root, self.www = folder(top / "root"), folder(top / "www")
        self.hr, self.p = folder(self.root / "hr"), folder(self.root / "p")
        catalog = {
            "a": text(self.root / "a.txt"),
            "x": text(self.hr / "x.txt"),
            "p": parts(self.p),
            "whole": parts(self.root / "whole", overwrite=True),
            "page": text(folder(self.www / "site") / "page.txt"),
            "pages": parts(self.www / "site/pages"),
        }
        self.projects = {}
        for user in ANN, BOB, EVE:
            home = top / str(user.id)
            project = Project(home, monkeypatch, catalog, "", git=False)
            self.projects[user] = project
            self.set_hook(user, "")
            for path in home, *home.rglob("*"):
                os.chown(path, user.id, user.id)

    def set_hook(self, user, more):
        self.projects[user].set_hook(f"store={str(self.root)!r}, {more}")

    def tries(self, user, action, branch="main"):
        self._monkeypatch.setenv("STEELCAP_BRANCH", branch)
        return user.tries(lambda: action(self.projects[user]))

    def does(self, user, action, branch="main"):
        answer = self.tries(user, action, branch)
        assert "Traceback" not in answer, answer
        return answer

    def save(self, user, name, data, branch="main"):
        self.does(user, lambda project: project.run(gives(data, name)), branch)

    def load(self, user, name, branch="main"):
        def load(project):
            data = project.load(name)
            return opened(data) if isinstance(data, dict) else data

        return self.does(user, load, branch)

    def cli(self, user, *arguments, branch="main"):
        return self.does(user, lambda project: project.cli(*arguments), branch)


@pytest.fixture(scope="module")
def _imported(tmp_path_factory):
    """Python itself may lie where only root can read, so root imports all first."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to act as other users: run this file with sudo")
    with pytest.MonkeyPatch.context() as patch:
        catalog = {"x": text("data/x.txt"), "p": parts("data/p")}
        project = Project(tmp_path_factory.mktemp("warm"), patch, catalog, "")
        for value in "01":
            project.set_nodes(f'nodes.gives("{value}", "x")')
            project.cli("build")
            project.run(gives({"a": value}, "p"))
        project.cli("restore", "x", "--yes")
        project.cli("branch", "doctor")
        project.cli("branch", "migrate")
        project.switch("dev")
        project.cli("build")
        project.cli("branch", "list")
        project.switch("main")
        project.cli("branch", "promote", "dev")
        project.switch("dev")
        project.cli("branch", "clean", "--yes")


@pytest.fixture
def disk(_imported, monkeypatch):
    # Only root may enter pytest's own folders.
    top = Path(tempfile.mkdtemp()).resolve()
    top.chmod(0o755)
    try:
        try:
            set_acl(top, "u::rwx,g::rx,o::rx")
        except OSError:
            require(False, "a temporary folder with POSIX ACLs")
        monkeypatch.setattr(tempfile, "tempdir", str(folder(top / "tmp", 0o1777)))
        # multiprocessing would remember a folder in there for later tests.
        process = multiprocessing.current_process()
        monkeypatch.setattr(process, "_config", dict(process._config))
        monkeypatch.setenv("HOME", str(top / "tmp"))
        yield Disk(top, monkeypatch)
    finally:
        shutil.rmtree(top)


def both(value, second):
    data = (value, value if second == "x" else {"a": value, "sub/b": value})
    return lambda project: project.run(node(lambda: data, None, ["a", second]))


CLOSED = {
    "a read-only file": ("x", "hr/x.txt", 0o644),
    "a read-only folder": ("x", "hr", 0o2755),
    "a sticky folder": ("x", "hr", 0o3775),
    "a read-only partition": ("p", "p/sub/b.txt", 0o644),
    "a read-only folder of partitions": ("p", "p/sub", 0o2755),
    "a sticky folder of partitions": ("p", "p", 0o3775),
    "a folder that is replaced whole": ("whole", "whole", 0o2755),
    "a folder inside that": ("whole", "whole/sub", 0o2755),
}


def open_to_the_team(disk):
    for path in disk.root.rglob("*"):
        if "_lineage" not in path.parts:
            path.chmod(0o2775 if path.is_dir() else 0o664)


@pytest.mark.parametrize(("second", "path", "mode"), CLOSED.values(), ids=CLOSED)
def test_nothing_counts_if_one_output_may_not_be_written(disk, second, path, mode):
    disk.does(ANN, both("ann", second))
    open_to_the_team(disk)
    (disk.root / path).chmod(mode)
    before = tree(disk.root)

    answer = disk.tries(BOB, both("bob", second))
    assert tree(disk.root) == before
    assert f"'{second}' was not saved, as you may not" in answer
    assert str(disk.root / path) in answer

    disk.does(ANN, both("again", second))
    disk.save(BOB, "a", "bob")
    assert disk.load(ANN, "a") == "bob"


def test_nothing_counts_if_a_partition_that_stays_may_not_be_read(disk):
    file(disk.p / "private.txt", "ann", 0o600)
    disk.set_hook(BOB, "keep=0")
    before = tree(disk.root)
    assert "'p' was not saved, as you may not" in disk.tries(BOB, both("bob", "p"))
    assert tree(disk.root) == before


@pytest.mark.parametrize("mode", [0o2755, 0o3775])
def test_nothing_counts_if_the_record_may_not_be_written(disk, mode):
    disk.save(ANN, "x", "ann")
    open_to_the_team(disk)
    (disk.root / "_lineage/hr").chmod(mode)
    disk.set_hook(BOB, "keep=0")
    answer = disk.tries(BOB, lambda project: project.save("x", "bob"))
    assert disk.load(BOB, "x") == "ann"
    assert "'x' was not saved, as you may not" in answer


def test_a_team_works_together_with_the_usual_umask(disk):
    file(disk.hr / "x.txt", "first", 0o660)
    for user, other in (ANN, BOB), (BOB, ANN):
        disk.save(user, "x", f"trunk {user.id}")
        disk.save(user, "x", f"dev {user.id}", "dev")
        disk.save(user, "p", {f"sub/{user.id}": "dev"}, "dev")
        disk.save(user, "page", f"dev {user.id}", "dev")
        assert disk.load(other, "x") == f"trunk {user.id}"
        assert disk.load(other, "x", "dev") == f"dev {user.id}"
        assert disk.load(other, "page", "dev") == f"dev {user.id}"
    disk.cli(ANN, "restore", "x", "--yes")
    assert disk.load(BOB, "x") == f"trunk {ANN.id}"
    disk.cli(ANN, "branch", "clean", "--yes", branch="dev")
    assert not (disk.root / "_branches/dev").exists()
    assert not (disk.www / "_branches/dev").exists()


@pytest.mark.parametrize(
    ("entries", "reader"),
    [
        (f"u::rwx,u:{BOB.id}:rwx,g::,m::rwx,o::", BOB),
        (f"u::rwx,u:{EVE.id}:,g::rx,m::rx,o::rx", BOB),
    ],
    ids=["the mask is not the group's", "all but one"],
)
def test_copies_follow_a_folders_acl(disk, entries, reader):
    set_acl(own(disk.hr, 0o700, group=STAFF), entries)
    os.chown(disk.root, ANN.id, STAFF)
    disk.projects[ann := User(ANN.id, (TEAM, STAFF))] = disk.projects[ANN]
    for branch, value in ("main", "secret"), ("dev", "secret"), ("main", "later"):
        disk.save(ann, "x", value, branch)
    assert EVE.finds("secret", disk.root) == []
    assert len(reader.finds("secret", disk.root)) == 2


def test_a_copy_does_not_take_the_acl_that_its_folder_hands_down(disk):
    file(disk.hr / "x.txt", "secret", 0o640)
    for path in disk.root, disk.hr:
        set_acl(path, f"u::rwx,u:{EVE.id}:rx,g::rwx,m::rwx,o::rx", "default")
    for branch, value in ("dev", "secret"), ("main", "secret"), ("main", "later"):
        disk.save(ANN, "x", value, branch)
    assert EVE.finds("secret", disk.root) == EVE.finds("later", disk.root) == []
    assert len(BOB.finds("secret", disk.root)) == 2


@pytest.mark.parametrize("branch", ["main", "dev"])
def test_a_new_partition_takes_the_acl_that_its_own_folder_hands_down(disk, branch):
    set_acl(folder(disk.p / "sub"), "u::rwx,g::rwx,o::", "default")
    disk.save(ANN, "p", {"a": "open", "sub/b": "secret"}, branch)
    assert EVE.finds("secret", disk.root) == []
    assert EVE.finds("open", disk.root)


def test_a_team_that_an_acl_names_works_together(disk):
    entries = f"u::rwx,u:{EVE.id}:rwx,g::,m::rwx,o::"
    for path in disk.root, disk.hr:
        set_acl(own(path, 0o700, group=ANN.id), entries)
        set_acl(path, entries, "default")
    for user, other in (ANN, EVE), (EVE, ANN), (ANN, EVE):
        for branch in "main", "dev":
            disk.save(user, "x", f"{branch} {user.id}", branch)
            assert disk.load(other, "x", branch) == f"{branch} {user.id}"


@pytest.mark.parametrize("branch", ["main", "dev"])
def test_a_folder_that_is_restricted_later_takes_its_copies_along(disk, branch):
    for value in "early", "secret":
        disk.save(ANN, "x", value, branch)
    disk.hr.chmod(0o2770)
    disk.save(ANN, "x", "later", branch)
    assert EVE.finds("secret", disk.root) == EVE.finds("early", disk.root) == []
    assert EVE.finds("later", disk.root) == []
    assert BOB.finds("secret", disk.root)


@pytest.mark.parametrize("how", ["save", "migrate"])
def test_a_file_that_is_restricted_later_takes_its_history_along(disk, how):
    for value in "early", "secret", "present":
        disk.save(ANN, "a", value)
    assert EVE.finds("early", disk.root)
    (disk.root / "a.txt").chmod(0o660)
    if how == "save":
        disk.save(ANN, "a", "later")
    else:
        disk.cli(ANN, "branch", "migrate")
    assert EVE.finds("secret", disk.root) == EVE.finds("early", disk.root) == []
    assert BOB.finds("secret", disk.root)
    disk.save(BOB, "a", "a colleague's")


def test_migrate_makes_them_follow_at_once(disk):
    for branch, value in ("dev", "secret"), ("main", "secret"), ("main", "later"):
        disk.save(ANN, "x", value, branch)
    disk.hr.chmod(0o2770)
    disk.cli(ANN, "branch", "migrate")
    assert EVE.finds("secret", disk.root) == []


@pytest.mark.parametrize("branch", ["main", "dev"])
def test_in_a_folder_that_only_another_can_close_a_copy_is_its_owners(disk, branch):
    file(disk.hr / "x.txt", "first")
    for value in "early", "early again":
        disk.save(ANN, "x", value, branch)
    disk.hr.chmod(0o2770)
    for value in "secret", "later":
        disk.save(BOB, "x", value, branch)
    assert EVE.finds("secret", disk.root) == EVE.finds("later", disk.root) == []
    assert BOB.finds("secret", disk.root)


@pytest.mark.parametrize(
    ("name", "branch"), [("p", "dev"), ("whole", "dev"), ("whole", "main")]
)
def test_a_private_partition_stays_private(disk, name, branch):
    disk.save(ANN, name, {"a": "first", "b": "first"})
    (disk.root / name / "a.txt").chmod(0o600)
    disk.save(ANN, name, {"a": "secret", "b": "open"}, branch)
    assert BOB.finds("secret", disk.root) == []
    assert BOB.finds("open", disk.root)


@pytest.mark.parametrize(("name", "reader"), [("x", BOB), ("p", BOB), ("page", EVE)])
def test_a_draft_is_closed_while_it_is_written(disk, name, reader, monkeypatch):
    file(disk.hr / "x.txt", "first", 0o600)
    disk.p.chmod(0o700)
    seen = []

    def chunks():
        yield {"a": "secret"} if name == "p" else "secret"
        seen.append(reader.finds("secret", disk.top))

    monkeypatch.setenv("STEELCAP_BRANCH", "main")
    disk.projects[ANN].run(node(chunks, None, name))
    assert seen == [[]]


def test_a_restored_file_is_no_easier_to_read_than_it_was(disk):
    file(disk.hr / "x.txt", "secret", 0o600)
    disk.save(ANN, "x", "open")
    (disk.hr / "x.txt").chmod(0o644)
    disk.cli(ANN, "restore", "x", "--yes")
    assert disk.load(ANN, "x") == "secret"
    assert BOB.finds("secret", disk.root) == []


def test_nor_is_one_whose_private_folder_has_gone(disk):
    disk.save(ANN, "whole", {"private/a": "secret"})
    (disk.root / "whole/private").chmod(0o700)
    disk.save(ANN, "whole", {"b": "open"})
    disk.cli(ANN, "branch", "migrate")
    disk.cli(ANN, "restore", "whole", "--yes")
    assert disk.load(ANN, "whole") == str({"private/a": "secret"})
    assert BOB.finds("secret", disk.root) == []


def test_outside_the_root_the_world_reads_only_what_the_trunk_has_now(disk):
    disk.save(ANN, "page", "old")
    disk.save(ANN, "page", "new")
    disk.save(ANN, "page", "draft", "dev")
    assert EVE.finds("old", disk.www) == EVE.finds("draft", disk.www) == []
    assert disk.load(EVE, "page") == disk.load(EVE, "page", "other") == "new"

    disk.cli(ANN, "restore", "page", "--yes")
    assert EVE.finds("old", disk.www) == ["site/page.txt"]


def test_what_a_cleaning_sets_aside_there_stays_closed(disk):
    disk.does(ANN, lambda project: project.save("page", "by hand"), "dev")
    disk.cli(ANN, "branch", "clean", "-b", "dev", "--only-built")
    assert not (disk.www / "_branches/dev").exists()
    assert EVE.finds("by hand", disk.www) == []


def test_what_is_promoted_there_is_as_public_as_a_save(disk):
    disk.projects[ANN].set_nodes('nodes.gives({"sub/a": "new"}, "pages")')
    disk.cli(ANN, "build", branch="dev")
    disk.cli(ANN, "branch", "promote", "dev")
    assert EVE.finds("new", disk.www) == ["site/pages/sub/a.txt"]


def test_the_doctor_names_the_places_outside_the_root(disk):
    disk.projects[ANN].set_nodes('nodes.gives("", "page"), nodes.gives("", "x", "b")')
    report = " ".join(disk.cli(ANN, "branch", "doctor").split())
    assert f"old results lie in {disk.www}, outside the data root" in report
    assert "For: page " in report
