"""`kedro history`, and earlier results in `kedro lineage` and `kedro branch diff`."""

import json

import pandas as pd
import pytest

from tests.integration.test_starter_shape import start  # noqa: F401
from tests.support.project import csv, parts, text, tree
from tests.support.team import choose, publish

pytestmark = pytest.mark.slow

CODE = """
import pandas as pd

def split(raw, options):
    return pd.DataFrame({"id": [1, 2], "x": [len(raw), options["test_size"]]})

def train(table, kind, pin):
    return f"{kind} {table.x[1]}"

def score(model):
    size = float(model.split()[1])
    scores = {"r2": 1 - abs(size - 0.3), "by": {"rows": 2}, "who": "Zed", "pin": 9}
    return scores, pd.DataFrame({"mae": [size], "who": ["Zed"]}), {"a": model}
"""
NODES = """
node(split, ["raw", "params:options"], "table", name="split"),
node(train, ["table", "params:kind", "params:pin"], "model", name="train"),
node(score, "model", ["metrics", "row", "pieces"], name="score"),
"""


def experimenting(make_project, root="data", more=None, **options):
    entries = {
        "raw": text(f"{root}/raw.txt"),
        "table": csv(f"{root}/table.csv"),
        "model": text(f"{root}/model.pkl", type="pickle.PickleDataset", versioned=True),
        "metrics": text(f"{root}/metrics.json", type="json.JSONDataset"),
        "row": text(f"{root}/row.pq", type="pandas.ParquetDataset", versioned=True),
        "pieces": parts(f"{root}/pieces"),
    }
    project = make_project({n: e | (more or {}) for n, e in entries.items()}, **options)
    project.write("src/demo/nodes.py", CODE)
    project.set_nodes(NODES)
    project.edit(
        "src/demo/pipeline_registry.py",
        "from tests.support import nodes",
        "from demo.nodes import *",
    )
    project.commit()
    project.save("raw", "raw")
    return project


def attempt(project, size, kind="tree", pin=4711):
    parameters = {"options": {"test_size": size, "seed": 1}, "kind": kind, "pin": pin}
    project.write("conf/base/parameters.yml", json.dumps(parameters))
    project.run_registered()


def history(project, *arguments):
    return project.cli("history", *arguments, "--json")["results"]


def lineage(project, *arguments):
    found = project.cli("lineage", *arguments, "--json")["datasets"]
    return {dataset["name"]: dataset for dataset in found}


def against(project, result, *arguments):
    report = project.cli("branch", "diff", "--against", result, *arguments, "--json")
    return {dataset["name"]: dataset for dataset in report["datasets"]}


def check_looking_back(project):
    """After 0.2 on the trunk, and 0.3 and then 0.5 on a branch."""
    rows = history(project, "metrics", "--sort", "r2")
    assert [(r["parameters"], r["branch"], r["present"]) for r in rows] == [
        ({"options.test_size": 0.3}, "dev", False),
        ({"options.test_size": 0.2}, "main", False),
        ({"options.test_size": 0.5}, "dev", True),
    ]
    assert rows[0]["metrics"] == {"r2": 1, "by.rows": 2}
    assert [row["notes"] for row in rows] == [[]] * 3
    tables = history(project, "row", "--sort", "mae", "--ascending")
    assert [row["metrics"] for row in tables] == [{"mae": n} for n in (0.2, 0.3, 0.5)]

    trail = lineage(project, rows[0]["id"])
    assert list(trail) == ["metrics", "model", "table", "raw"]
    assert trail["table"]["earlier"]
    assert trail["table"]["parameters"]["options.test_size"] == 0.3

    (value,) = against(project, rows[0]["id"])["metrics"]["document"]["values"]
    assert (value["key"], value["old"], value["new"]) == ("r2", 1, 0.8)
    table = against(project, trail["table"]["result"], "--key=id")["table"]
    assert table["tables"][0]["rows"]["changed"] == 1
    model = against(project, trail["model"]["version"], "model")["model"]
    assert model["files"] == {"added": 0, "removed": 0, "changed": 1}
    pieces = against(project, history(project, "pieces")[1]["id"])["pieces"]
    assert pieces["files"] == {"added": 0, "removed": 0, "changed": 1}


def three_attempts(project):
    attempt(project, 0.2)
    project.switch("dev")
    attempt(project, 0.3)
    attempt(project, 0.5)


def test_earlier_results_are_listed_traced_and_compared_with_no_write(make_project):
    project = experimenting(make_project)
    three_attempts(project)
    before = tree(project.data, branches=True)
    check_looking_back(project)
    assert tree(project.data, branches=True) == before

    lines = project.cli("history", "metrics").splitlines()
    assert lines[0].split()[-3:] == ["options.test_size", "r2", "by.rows"]
    assert lines[1].startswith("* ")
    assert lines[1].split()[-3:] == ["0.5", "0.8", "2"]
    overview = project.cli("history", "--json")["datasets"]
    assert {each["name"]: each["results"] for each in overview} == {
        "raw": 1
    } | dict.fromkeys(("metrics", "model", "pieces", "row", "table"), 3)
    assert "metrics  3" in project.cli("history")

    project.git("switch", "main")
    assert len(history(project, "metrics")) == 1
    theirs = history(project, "metrics", "--all-branches")
    assert [row["held_by"] for row in theirs] == [["dev"], ["dev"], ["main"]]
    assert against(project, theirs[1]["id"])["metrics"]["state"] == "changed"
    assert against(project, theirs[2]["id"])["metrics"]["state"] == "same"
    assert lineage(project, theirs[1]["id"])["table"]["branch"] == "dev"


def test_secrets_are_told_apart_and_never_shown(make_project, monkeypatch):
    project = experimenting(make_project)
    attempt(project, 0.2)
    attempt(project, 0.2, kind="forest", pin=4712)
    for name in ("load", "loads"):
        monkeypatch.setattr(f"pickle.{name}", pytest.fail)
    assert [row["parameters"] for row in history(project, "model")] == [
        {"kind": "forest", "pin": "#2"},
        {"kind": "tree", "pin": "#1"},
    ]
    project.save("row", pd.DataFrame({"mae": [1, 2]}))
    project.write("data/metrics.json", "{Zed")
    assert history(project, "row")[0]["metrics"] == {}
    assert history(project, "metrics")[0]["notes"] == ["not readable (JSONDecodeError)"]
    shown = "".join(project.cli("history", n) for n in ("model", "metrics", "row"))
    assert not any(word in shown for word in ("Zed", "4712"))


def test_what_is_not_kept_is_marked_and_never_guessed(make_project):
    project = experimenting(make_project, hook="keep=1, keep_mb=0")
    for size in (0.2, 0.3, 0.4):
        attempt(project, size)
    now, gone, first = history(project, "metrics")
    assert (now["kept"], gone["kept"], first["kept"]) == (True, False, False)
    assert (gone["metrics"]["r2"], first["metrics"]["r2"]) == (1, 0.9)
    assert "data not kept" in project.cli("lineage", gone["id"])
    refusal = project.cli("branch", "diff", "--against", gone["id"], fails=True)
    assert "Only the record of the result" in refusal
    models = history(project, "model")
    assert [row["parameters"]["options.test_size"] for row in models] == [0.4, 0.3, "?"]
    assert lineage(project, "model", models[2]["version"])["table"]["superseded"]


def test_a_wrong_or_ambiguous_name_is_an_error(make_project):
    project = experimenting(make_project)
    attempt(project, 0.2)
    version, own = (history(project, "model")[0][key] for key in ("version", "id"))
    for arguments, message in {
        ("history", "metric"): "Did you mean metrics",
        ("history", "params:kind"): "has no history",
        ("history", "metrics", "--sort=r3"): "Choose from: r2, by.rows",
        ("history", "--sort=r2"): "DATASET --sort",
        ("lineage", "0123abcd"): "no result's id",
        ("lineage", version): "Several datasets have the version",
        ("lineage", "table", own): "'table' has no result",
        ("branch", "diff", "--against=0123abcd"): "no result has that id",
        ("branch", "diff", "table", "--against", own): "no result of 'table'",
    }.items():
        assert message in project.cli(*arguments, fails=True), arguments
    assert lineage(project, "model", version)["model"]["result"] == own
    for name in ("metrics.json", "table.csv"):
        file = project.data / f"_lineage/{name}.json"
        record = json.loads(file.read_text())
        file.write_text(json.dumps(record | {"id": f"abcd{record['id'][4:]}"}))
    assert "fits several results" in project.cli("lineage", "abcd", fails=True)


def test_a_result_is_shown_once_under_whoever_first_made_it(make_team):
    team = make_team()
    ann, bob = team.ann, team.join("Bob")
    ann.run_registered()
    bob.switch("idea")
    publish(bob, "two")
    bob.run_registered()
    first = history(bob, "model")[0]

    choose(ann, "two")
    ann.switch("mine")
    ann.cli("branch", "copy", "idea", "model")

    new, old = history(ann, "model", "--all-branches")
    assert (new["author"], new["branch"], new["time"]) == ("Bob", "idea", first["time"])
    assert (new["present"], new["held_by"]) == (True, ["mine", "idea"])
    assert old["author"] == "Ann"
    model = lineage(ann, first["id"])["model"]
    assert (model["reused"], model["author"]) == ("copied", "Bob")
    assert model["commit"] == bob.git("rev-parse", "HEAD")
    assert "[branch, copied" in ann.cli("lineage", "model")


def test_parameters_are_followed_through_memory(start):  # noqa: F811
    project = start()
    project.cli("build", "--params", "options.rows=12")
    assert [row["parameters"] for row in history(project, "regressor")] == [
        {"options.rows": 12},
        {"options.rows": 10},
    ]
    assert "in memory" in project.cli("history", "X_train", fails=True)


def test_a_steps_versions_are_results(make_project):
    entry = {"root": "data", "step": "a", "file_name": "scores.csv"}
    project = make_project({"scores": {"type": "kedro_steelcap.StepDataset", **entry}})
    for score in (1, 2):
        project.save("scores", pd.DataFrame({"score": [score]}))
    new, old = history(project, "scores")
    assert (new["present"], old["metrics"]) == (True, {"score": 1})
    assert against(project, old["version"])["scores"]["state"] == "changed"
    assert lineage(project, old["version"])["scores"]["result"] == old["id"]


def test_a_branchs_earlier_partitions_lie_over_the_trunks(make_project):
    project = make_project({"days": parts("data/days")})
    project.save("days", {"mon": "1", "tue": "1"})
    project.switch("dev")
    for value in "23":
        project.save("days", {"tue": value})
    found = against(project, history(project, "days")[1]["id"])["days"]
    assert found["files"] == {"added": 0, "removed": 0, "changed": 1}
    assert "only the files that its branch wrote" in found["notes"][0]


def test_going_back_and_promoting_add_no_row(make_project):
    project = experimenting(make_project)
    three_attempts(project)
    first = history(project, "metrics")[1]
    project.edit("conf/base/parameters.yml", "0.5", "0.3")
    project.commit()
    project.cli("build")
    project.git("switch", "main")
    project.git("merge", "dev")
    project.cli("branch", "promote", "dev")
    for name in ("metrics", "row"):
        rows = history(project, name, "--all-branches")
        assert [row["parameters"]["options.test_size"] for row in rows] == [
            0.5,
            0.3,
            0.2,
        ]
        assert [row["present"] for row in rows] == [False, True, False]
    now = lineage(project, "metrics")["metrics"]
    assert (now["branch"], now["time"]) == ("dev", first["time"])
