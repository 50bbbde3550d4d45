"""What the real 0.2.0 stored opens whole, and 0.2.0 misreads nothing newer."""

import shutil

import pytest

from kedro_steelcap.errors import RefusedError, SteelcapError
from tests.support.dying import killed_at_each_step, needs_fork
from tests.support.nodes import gives
from tests.support.project import opened, parts, text, tree
from tests.support.released import Released

APPEND = {"open_args_save": {"mode": "a"}}
NODES = """
    node(nodes.shout, "raw", "clean", name="clean"),
    node(nodes.same, "clean", "model", name="train"),
    node(lambda model: {model: model}, "model", "p", name="split"),
    node(nodes.same, "model", "far", name="export"),
"""
STORE = """
catalog("main").save("raw", "trunk")
catalog("main").save("log", "trunk ")
catalog("main").save("step", "trunk")
run("main")
for branch in ("dev", "feature/x"):
    catalog(branch).save("raw", "early")
    run(branch)
    catalog(branch).save("raw", branch)
    run(branch)
catalog("dev").save("step", "dev")
catalog("dev").save("gone", "dev")
catalog("dev").save("log", "one ")
with contextlib.suppress(ValueError):
    run("dev", yields(["half", ValueError()], "log"))
run("dev", node(same, "new", "seen", confirms="new"))
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return Released(tmp_path_factory.mktemp("released"), "0.2.0")


def entries_in(root, far, **keys):
    step = {
        "type": "kedro_steelcap.StepDataset",
        "root": root,
        "step": "s",
        "file_name": "s.txt",
    }
    return {
        "raw": text(f"{root}/01/raw.txt", **keys),
        "clean": text(f"{root}/clean.txt", **keys),
        "model": text(f"{root}/02/deep/model.txt", versioned=True, **keys),
        "p": parts(f"{root}/03/p", **keys),
        "new": parts(f"{root}/03/p", "Incremental", **keys),
        "log": text(f"{root}/03/log.txt", fs_args=APPEND, **keys),
        "gone": text(f"{root}/04/gone.txt", **keys),
        "far": text(f"{far}/sales/y=1/far.txt", **keys),
        "step": step | keys,
    }


class Store:
    def __init__(
        self, make_project, released, monkeypatch, root, far, credentials=None
    ):
        self.entries = entries_in(
            root, far, **({"credentials": "s3"} if credentials else {})
        )
        self.project = make_project(self.entries, credentials={"s3": credentials})
        self.project.write("conf/base/globals.yml", f"data_root: {root}")
        self.project.set_nodes(NODES)
        self.project.commit()
        self._monkeypatch = monkeypatch
        released.run(self.project, STORE)

    def on(self, branch):
        self._monkeypatch.setenv("STEELCAP_BRANCH", branch)
        return self.project

    def migrate(self):
        return self.on("main").cli("branch", "migrate", "--json")["moves"]

    def check(self, catalog_of, refusing=()):
        """With `refusing`, a load may be refused, but never give anything else."""
        for branch, expected in EXPECTED.items():
            catalog = catalog_of(branch)
            for name, value in expected.items():
                try:
                    data = catalog.load(name)
                except refusing:
                    continue
                assert (sorted(opened(data)) if name == "p" else data) == value, (
                    branch,
                    name,
                )


EXPECTED = {
    "main": {
        "model": "TRUNK",
        "far": "TRUNK",
        "p": ["TRUNK"],
        "log": "trunk ",
        "step": "trunk",
    },
    "dev": {
        "raw": "dev",
        "clean": "DEV",
        "model": "DEV",
        "far": "DEV",
        "p": ["DEV", "EARLY", "TRUNK"],
        "new": {},
        "log": "trunk one ",
        "step": "dev",
        "gone": "dev",
    },
    "feature/x": {"model": "FEATURE/X", "step": "trunk"},
}


@pytest.mark.parametrize("where", ["local", "s3"])
def test_a_store_of_the_last_release(
    make_project, released, monkeypatch, request, where
):
    if where == "s3":
        server = request.getfixturevalue("s3_server")
        bucket = server.new_bucket()
        store = Store(
            make_project,
            released,
            monkeypatch,
            f"{bucket}/data",
            f"{bucket}/far",
            server.credentials,
        )
        files = lambda: server.objects(bucket, branches=True)  # noqa: E731
    else:
        store = Store(make_project, released, monkeypatch, "data", "far")
        files = lambda: {  # noqa: E731
            name: content
            for name, content in tree(store.project.path, branches=True).items()
            if name.startswith(("data/", "far/"))
        }
    before = files()
    for branch in ("main", "dev"):
        with pytest.raises(
            RefusedError, match=r"(?s)No node ran.*kedro branch migrate"
        ):
            store.on(branch).run_registered()
    for name in EXPECTED["dev"].keys() - {"clean"}:
        with pytest.raises(RefusedError, match="kedro branch migrate"):
            store.on("dev").load(name)
    assert "Would move" in store.on("main").cli("branch", "migrate", "--dryrun")
    assert files() == before

    store.project.set_catalog(
        {n: entry for n, entry in store.entries.items() if n != "gone"}
    )
    assert store.migrate()
    store.project.set_catalog(store.entries)

    assert store.migrate() == []
    store.check(lambda branch: store.on(branch).catalog())
    for branch in ("main", "feature/x"):
        nodes = store.on(branch).cli("plan", "--json")["nodes"]
        reasons = {why.rpartition("` ")[2] for n in nodes for why in n["reasons"]}
        assert reasons == {
            "does not say which files and environment variables the node read"
        }
    ours = [
        name.split("/") for name in files() if "_lineage" in name or "_branches" in name
    ]
    assert {parts[1] for parts in ours} == {"_lineage", "_branches"}

    # The last release refuses a branch whose copies it would miss, and reads the trunk.
    store.on("later").run(gives("later", "raw"))
    before = files()
    output = released.run(
        store.project,
        """
for branch in ("dev", "later"):
    try:
        run(branch)
    except Exception as error:
        print(type(error).__name__)
print(catalog("other").load("model"))
""",
    )
    assert output.split()[-3:] == ["NewerFormatError", "NewerFormatError", "TRUNK"]
    assert files() == before


@needs_fork
def test_a_migration_can_be_killed_at_any_step(
    make_project, released, monkeypatch, tmp_path
):
    store = Store(make_project, released, monkeypatch, "data", "far")
    project = store.on("main")
    for name in ("data", "far"):
        shutil.copytree(project.path / name, tmp_path / "old" / name)

    for step in killed_at_each_step(store.migrate, stride=7):
        store.check(lambda branch: store.on(branch).catalog(), refusing=SteelcapError)
        store.migrate()
        store.check(lambda branch: store.on(branch).catalog())
        assert not list(project.data.glob("0*/**/_*")), step
        for name in ("data", "far"):
            shutil.rmtree(project.path / name)
            shutil.copytree(tmp_path / "old" / name, project.path / name)


def test_what_the_last_release_saves_afterwards_is_moved_too(
    make_project, released, monkeypatch
):
    project = make_project({"x": text("data/01/x.txt")})
    monkeypatch.setenv("STEELCAP_BRANCH", "dev")
    project.save("x", "new")
    released.run(project, 'catalog("dev").save("x", "old release, but later")')
    with pytest.raises(RefusedError, match="migrate"):
        project.run(gives("any", "x"))

    project.cli("branch", "migrate")

    assert project.load("x") == "old release, but later"
    aside = project.cli("branch", "list", "--json")["branches"][1]["name"]
    monkeypatch.setenv("STEELCAP_BRANCH", aside)
    assert project.load("x") == "new"


def test_copies_with_suffixes_stay_where_they_are(make_project, released):
    project = make_project(
        {"x": text("data/01/x.txt"), "p": parts("data/01/p")}, 'layout="suffix"'
    )
    released.run(project, 'run("dev", gives(("dev", {"a": "a"}), ["x", "p"]))')
    project.cli("branch", "migrate")
    project.switch("dev")
    assert (project.load("x"), opened(project.load("p"))) == ("dev", {"a": "a"})
    assert "Removed 2" in project.cli("branch", "clean")
    assert tree(project.data, branches=True) == {}
