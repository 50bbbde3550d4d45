"""A report blames each difference on its real cause."""

import json

import pytest

from tests.integration.test_diff import branch_with, entry, invoke
from tests.support.project import parts, text

pytestmark = pytest.mark.slow

CODE = "src/demo/nodes.py"
NODES = """
def clean(raw, rate): return f"{raw} {rate}"
def split(cleaned): return cleaned.upper()
def fit(part): return part + " fitted"
def score(part, model): return {"score": len(part + model)}
"""
REGISTRY = """
from kedro.pipeline import Pipeline, node
from demo.nodes import *
def register_pipelines():
    return dict(__default__=Pipeline([
        node(clean, ["raw", "params:rate"], "cleaned", name="clean", tags=[]),
        node(split, "cleaned", "part"),
        node(fit, "part", "model"),
        node(score, ["part", "model"], "metrics"),
    ]))
"""


@pytest.fixture
def start(make_project):
    def start(tags=(), before=None, **entries):
        catalog = {n: text(f"data/{n}.txt") for n in ("raw", "cleaned", "model")}
        catalog["metrics"] = entry("json.JSON", "metrics.json")
        project = make_project(catalog | entries)
        project.write(CODE, NODES)
        registry = REGISTRY.replace("tags=[]", f"tags={list(tags)}")
        project.write("src/demo/pipeline_registry.py", registry)
        project.write("conf/base/parameters.yml", "rate: 1")
        for name, content in (before or {"raw.txt": "a"}).items():
            project.write(f"data/{name}", content)
        project.commit()
        project.cli("build")
        return project

    return start


def report(project, *options):
    return project.cli("branch", "diff", "--json", *options)


def causes(project):
    return {each["name"]: each["cause"] for each in report(project)["datasets"]}


def test_new_raw_data_is_said_first_and_told_from_the_edits(start, tmp_path):
    project = start()
    project.write("data/raw.txt", "more")
    project.switch("dev")
    project.write("README.md", "Words")
    project.cli("build")

    page = tmp_path / "page.html"
    said = invoke(project, "--html", str(page)).stdout, invoke(project, "--markdown")
    for form in said[0], said[1].stdout, page.read_text("utf-8"):
        assert form.index("is out of date") < form.index("3 changed")
        assert "new data" in form
        assert "edits and" not in form
    assert "<code>raw</code> changed on main" in form
    assert report(project)["outdated"] == ["`raw` changed on main"]
    assert set(causes(project).values()) == {"new data"}

    project.edit(CODE, "len(", "2 * len(")
    project.cli("build")
    both = "edits and new data"
    assert causes(project) == {
        "cleaned": "new data",
        "model": "new data",
        "metrics": both,
    }
    assert both in invoke(project).stdout

    project.git("stash")
    project.git("checkout", "main")
    project.cli("build")
    project.git("checkout", "dev")
    project.git("stash", "pop")
    assert report(project)["outdated"] == []
    assert "out of date" not in invoke(project).stdout


def test_the_branchs_own_input_is_an_edit(start):
    project = start()
    project.switch("dev")
    project.save("raw", "mine")
    project.cli("build")
    assert report(project)["outdated"] == []
    project.write("data/raw.txt", "more")
    assert causes(project)["metrics"] == "edits and new data"


@pytest.mark.parametrize("change", ["sample", "entry", "the trunk's sample"])
def test_an_input_that_the_branch_changed_in_git_is_no_new_data(start, change):
    project = start()
    project.git("add", "--force", "data/raw.txt")
    project.commit()
    project.switch("main" if "trunk" in change else "dev")
    project.write("data/other.txt" if change == "entry" else "data/raw.txt", "more")
    if change == "entry":
        project.edit("conf/base/catalog.yml", "raw.txt", "other.txt")
    project.commit()
    project.switch("dev")
    project.cli("build")
    assert set(causes(project).values()) == {"new data" if "trunk" in change else None}


def test_new_partitions_outdate_the_trunk(start):
    project = start(before={"in/1.txt": "a"}, raw=parts("data/in", "Incremental"))
    project.write("data/in/2.txt", "b")
    project.switch("dev")
    assert "`raw`" in report(project)["outdated"][0]
    assert "cleaned" in report(project)["to_build"]


def test_the_edit_that_is_not_built_is_named(start):
    project = start()
    project.switch("dev")
    project.edit(CODE, "fitted", "trained")
    project.cli("build")
    project.edit(CODE, "len(", "2 * len(")
    found = report(project)
    assert "part" not in found["to_build"]
    assert found["to_build_reasons"] == ["function `score` changed"]
    for form in invoke(project).stdout, invoke(project, "--markdown").stdout:
        assert "function `score` changed" in form.split("Not built")[1].split("\n")[0]
        assert "in memory" not in form
        assert form.count("`score` changed") == 1


def test_a_node_that_always_runs_is_built_until_it_is_edited(start):
    project = start(tags=["always"])
    project.switch("dev")
    project.cli("build")
    assert "Not built yet" not in invoke(project).stdout
    assert invoke(project, "--exit-code").exit_code == 0
    project.edit(CODE, "{raw} ", "{raw}, ")
    assert report(project)["to_build"] == ["cleaned", "model", "metrics"]


def test_rebuilds_with_the_same_bytes_add_no_parameter(start):
    project = start(["always"], before={"raw.txt": "a", "cleaned.txt": "a 1"})
    for _ in range(3):
        project.cli("build")
    project.switch("dev")
    project.edit(CODE, "len(", "2 * len(")
    project.cli("build")
    assert report(project)["parameters"] == []


def test_a_parameter_that_the_trunk_changed_to_no_effect_is_not_the_branchs(start):
    project = start()
    project.edit(CODE, "{rate}", "{min(rate, 1)}")
    project.write("conf/base/parameters.yml", "rate: 2")
    project.cli("build")
    project.switch("dev")
    project.edit(CODE, "len(", "2 * len(")
    project.cli("build")
    assert report(project)["parameters"] == []


def test_every_metric_is_listed(make_project):
    old = {f"class_{n}": 0.1 for n in range(12)} | {"accuracy": 0.7}
    new = dict.fromkeys(old, 0.2) | {"accuracy": 0.5}
    project = make_project({"scores": entry("json.JSON", "scores.json")})
    project.write("README.md", json.dumps(old))
    project.commit()
    branch_with(project, {"scores": old}, {"scores": new})
    for form in (), ("--markdown",):
        lead = invoke(project, *form).stdout.split("What differs")[0]
        assert all(name in lead for name in old)
