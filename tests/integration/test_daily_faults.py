"""Old partitions are never called fresh, and single ones are put and compared."""

import pytest

from kedro_steelcap.diff.reading import sheets
from tests.support.project import opened, parts, text

pytestmark = pytest.mark.slow

NODES = """
def read(days):
    return days

def clean(days):
    return {name: day + " v1" for name, day in days.items()}

def names(days):
    return "-".join(days)

def join(days):
    return "".join(days.values())
"""
DIRECT = 'node(clean, "inbox", "clean", name="clean", confirms="inbox")'
THROUGH_MEMORY = (
    'node(read, "inbox", "days", name="read", confirms="inbox"), '
    'node(clean, "days", "clean", name="clean")'
)


@pytest.fixture
def start(make_project):
    def start(nodes=DIRECT, **entries):
        inbox = parts("data/inbox", "Incremental")
        project = make_project({"inbox": inbox, "clean": parts("data/clean")} | entries)
        project.write("src/demo/nodes.py", NODES)
        project.set_nodes(nodes)
        registry = "src/demo/pipeline_registry.py"
        project.edit(registry, "tests.support import nodes", "demo.nodes import *")
        project.commit()
        for day in "12":
            project.write(f"data/inbox/{day}.txt", day)
            project.cli("build")
        return project

    return start


def reasons(project):
    nodes = project.cli("plan", "--json")["nodes"]
    return "; ".join(why for node in nodes for why in node["reasons"])


def cleaned(project):
    return opened(project.load("clean"))


@pytest.mark.parametrize("nodes", [DIRECT, THROUGH_MEMORY], ids=["direct", "memory"])
@pytest.mark.parametrize("on_branch", [False, True])
def test_an_edit_outdates_old_partitions_until_they_are_reread(start, nodes, on_branch):
    project = start(nodes)
    assert reasons(project) == ""
    if on_branch:
        project.switch("dev")
    project.edit("src/demo/nodes.py", "v1", "v2")

    project.cli("build")
    assert "`inbox` (1, 2), which `kedro build --reread=inbox`" in reasons(project)
    project.run_registered()
    project.write("data/inbox/3.txt", "3")
    project.cli("build")
    assert "`inbox` (1, 2)" in reasons(project)
    assert cleaned(project) == {"1": "1 v1", "2": "2 v1", "3": "3 v2"}
    assert "stale" in project.cli("branch", "status")
    if on_branch:
        assert project.cli("branch", "diff", "--json")["to_build"] == ["clean"]

    project.cli("build", "--reread=inbox")
    assert cleaned(project) == {"1": "1 v2", "2": "2 v2", "3": "3 v2"}
    assert reasons(project) == ""
    trunks = (project.data / "clean/1.txt").read_text()
    assert trunks == ("1 v1" if on_branch else "1 v2")


def test_a_corrected_and_a_late_file_are_named(start):
    project = start()
    project.write("data/inbox/1.txt", "one")
    project.write("data/inbox/0.txt", "late")
    project.write("data/inbox/3.txt", "3")
    project.cli("build")
    assert "`inbox` (0, 1)" in reasons(project)

    project.switch("dev")
    assert project.cli("branch", "diff", "--json")["differs"]
    project.cli("build", "--reread=inbox", "--runner=ParallelRunner")
    assert cleaned(project)["1"] == "one v1"
    assert reasons(project) == ""

    project.git("switch", "main")
    assert "up to date" not in project.cli("branch", "promote", "dev")
    assert "`inbox` (0, 1)" in reasons(project)


def test_what_follows_old_partitions_is_not_fresh_but_still_runs(start):
    project = start(DIRECT + ', node(names, "clean", "all")', all=text("data/all.txt"))
    project.edit("src/demo/nodes.py", "v1", "v2")
    project.edit("src/demo/nodes.py", '"-".join', '"+".join')

    project.cli("build")
    assert project.load("all") == "1+2"
    assert {n["state"] for n in project.cli("plan", "--json")["nodes"]} == {"left"}
    assert "`clean` is out of date" in reasons(project)

    project.cli("build", "--reread=inbox")
    assert reasons(project) == ""


HOOK = """
import pathlib, random
from kedro.framework.hooks import hook_impl
class Seeding:
    @hook_impl
    def before_node_run(self):
        random.seed(pathlib.Path("se" + "ed.txt".lower()).read_text())
HOOKS = (*HOOKS, Seeding())
"""


def test_what_a_hook_reads_outdates_old_partitions(start):
    project = start()
    project.write("seed.txt", "1")
    project.write("src/demo/settings.py", project.read("src/demo/settings.py") + HOOK)
    project.cli("build", "--reread=inbox")
    assert reasons(project) == ""

    project.write("seed.txt", "2")
    project.write("data/inbox/3.txt", "3")
    project.cli("build")
    assert "`inbox` (1, 2)" in reasons(project)


def test_an_accepted_edit_outdates_nothing(start):
    project = start()
    project.edit("src/demo/nodes.py", "name: day + ", "name: str(day) + ")
    project.cli("accept", "clean", "--yes")
    project.write("data/inbox/3.txt", "3")
    project.cli("build")
    assert reasons(project) == ""


def test_rereading_never_appends_twice(start):
    log = text("data/log.txt", fs_args={"open_args_save": {"mode": "a"}})
    project = start('node(join, "inbox", "log", confirms="inbox")', log=log)

    assert "stored twice" in project.cli("build", "--reread=inbox", fails=True)
    assert "is no Incremental" in project.cli("build", "--reread=log", fails=True)
    assert project.load("log") == "12"


def test_the_doctor_foretells_what_the_daily_job_leaves(start):
    said = " ".join(start().cli("branch", "doctor").split())
    assert "leaves it, and warns: `clean` confirms a dataset" in said
    assert "a save may add to `clean`" not in said


@pytest.mark.parametrize("overwrite", [False, True])
def test_one_partition_is_put_and_only_it_is_compared(
    make_project, monkeypatch, overwrite
):
    entry = parts("data/days", dataset="pandas.CSVDataset", overwrite=overwrite)
    project = make_project({"days": entry | {"filename_suffix": ".csv"}})
    for day in "1234":
        project.write(f"data/days/{day}.csv", f"a\n{day}\n")
    project.commit()
    project.switch("dev")
    file = project.write("fix.csv", "a\n9\n")
    read, loads = sheets._read, []
    monkeypatch.setattr(sheets, "_read", lambda *a: loads.append(a) or read(*a))

    project.cli("branch", "put", "days", str(file), "--partition=2")
    project.write("fix.csv", "a\n3\n")
    project.cli("branch", "put", "days", str(file), "--partition=3")

    days = project.load("days")
    assert [load().a[0] for load in days.values()] == [1, 9, 3, 4]
    assert len(list(project.data.glob("_branches/dev/days/*.csv"))) == 2
    assert (project.data / "days/2.csv").read_text() == "a\n2\n"
    [found] = project.cli("branch", "diff", "--json")["datasets"]
    assert (found["state"], len(loads)) == ("changed", 2)
    assert "3 partitions" in found["notes"][0]
    for name in ("../x", "", "_branches/x"):
        put = ("branch", "put", "days", str(file), f"--partition={name}")
        assert "partition" in project.cli(*put, fails=True)


PICKLE = {"type": "pickle.PickleDataset"}
BATCHES = {n: PICKLE | {"filepath": f"data/{n}.pkl"} for n in ("days", "batch")}
TWO_BATCHES = (
    'node(read, "inbox", "days", confirms="inbox"), '
    'node(clean, "days", "batch"), node(read, "batch", "clean")'
)


@pytest.mark.parametrize("nodes", [THROUGH_MEMORY, TWO_BATCHES], ids=["one", "two"])
def test_an_edit_behind_a_stored_batch_outdates_old_partitions(start, nodes):
    project = start(nodes, **BATCHES)
    assert reasons(project) == ""
    project.edit("src/demo/nodes.py", "v1", "v2")

    project.cli("build")
    assert "held earlier, which `kedro build --reread=inbox`" in reasons(project)
    assert "Built 0 of" in project.cli("build")
    project.write("data/inbox/3.txt", "3")
    project.cli("build")
    assert cleaned(project) == {"1": "1 v1", "2": "2 v2", "3": "3 v2"}
    assert "out of date for partitions that" in reasons(project)

    project.cli("build", "--reread=inbox")
    assert cleaned(project) == {"1": "1 v2", "2": "2 v2", "3": "3 v2"}
    assert reasons(project) == ""


def test_a_batch_that_a_node_missed_is_out_of_date(start):
    project = start(THROUGH_MEMORY, **BATCHES)
    for day in "34":
        project.write(f"data/inbox/{day}.txt", day)
        project.cli("build", "--nodes=read")
    project.cli("build", "--nodes=clean")
    assert "out of date for partitions that `days` held" in reasons(project)


def test_an_output_that_each_batch_replaces_is_fresh_after_an_edit(start):
    project = start(THROUGH_MEMORY, **BATCHES, clean=BATCHES["batch"])
    project.edit("src/demo/nodes.py", "v1", "v2")
    project.cli("build")
    assert (project.load("clean"), reasons(project)) == ({"2": "2 v2"}, "")


BESIDE = """
from kedro_steelcap import per_partition

@per_partition
def beside(shop, days):
    return shop + "".join(days.values()) + " v1"
"""


@pytest.mark.parametrize("change", ["code", "partition", "sample"])
def test_an_inbox_beside_a_partitioned_input_is_never_wrongly_fresh(start, change):
    project = start('node(read, "inbox", "days")', shops=parts("data/shops"))
    project.write("src/demo/nodes.py", NODES + BESIDE)
    wiring = 'beside, ["shops", "inbox"], "clean", confirms="inbox"'
    project.edit("src/demo/pipeline_registry.py", 'read, "inbox", "days"', wiring)
    shops = {"a": "a", "b": "b"}
    for name, shop in shops.items():
        project.write(f"data/shops/{name}.txt", shop)
    project.commit()
    project.cli("build")
    assert reasons(project) == ""

    if change == "code":
        project.edit("src/demo/nodes.py", "shop + ", "shop.upper() + ")
        shops = {"a": "A", "b": "B"}
    elif change == "partition":
        project.write("data/shops/b.txt", "c")
        shops["b"] = "c"
    project.write("data/inbox/3.txt", "3")
    if change == "sample":
        project.switch("dev")
        project.cli("build", "--partitions=a")
    project.cli("build")
    assert "--reread=inbox" in reasons(project)

    project.cli("build", "--reread=inbox")
    assert cleaned(project) == {name: f"{shop}123 v1" for name, shop in shops.items()}
    assert reasons(project) == ""


def test_a_reread_batch_that_a_node_missed_is_out_of_date(start):
    project = start(TWO_BATCHES, **BATCHES)
    project.edit("src/demo/nodes.py", "v1", "v2")
    project.cli("build", "--reread=inbox", "--to-outputs=batch")
    project.write("data/inbox/3.txt", "3")
    project.cli("build")
    assert cleaned(project)["1"] == "1 v1"
    assert "partitions that `batch` held earlier" in reasons(project)

    project.cli("build", "--reread=inbox")
    assert (cleaned(project)["1"], reasons(project)) == ("1 v2", "")
    project.write("data/inbox/4.txt", "4")
    project.cli("build")
    assert reasons(project) == ""
