"""Why a model is stale and what made it, where the split stays in memory."""

from tests.integration import test_starter_shape as starter

from .screen import box, names, selected

start = starter.start
NODES = (
    starter.PIPELINE
    + starter.step("predict", '["regressor", "X_test"]', "a")
    + starter.step("report", '"a"', "b")
    + starter.step("publish", '"b"', "c")
    + starter.step("apart", '"table"', "d")
)


def lineage(project):
    found = project.cli("lineage", "--json")["datasets"]
    return {each["name"]: each for each in found}


def under(page, heading):
    return page.locator(f"h3:has-text('{heading}') + ul").inner_text().splitlines()


def test_a_stale_model_leads_to_the_real_cause(start, open_file):
    project = start(NODES)
    assert not any(each["causes"] for each in lineage(project).values())

    starter.edit_evaluation(project)
    found = lineage(project)
    assert found["regressor"]["state"] == "maybe"
    assert found["regressor"]["causes"] == {"evaluate": ["function `evaluate` changed"]}

    project.edit(starter.CODE, ".abs().max()", ".abs().mean()")
    project.edit(starter.PARAMETERS, "10", "12")
    # With a node of its own that changed too, neither cause hides the other.
    project.edit(starter.CODE, "y_train.sum()", "y_train.max()")
    found = lineage(project)
    split = {"split": ["`options.rows` 10 → 12"]}
    assert found["regressor"]["reasons"] == ["function `train` changed"]
    assert found["regressor"]["causes"] == split
    assert found["c"]["causes"] == split | {"train": ["function `train` changed"]}
    assert found["d"]["causes"] == {}
    assert found["regressor"]["step_parameters"] == {
        "split": {"options.rows": 10, "options.seed": 3}
    }
    tree = project.cli("lineage", "regressor")
    assert "│ because of `split`: `options.rows` 10 → 12\n├─ X_train" in tree

    project.cli("lineage", "--html", "page.html")
    page = open_file(project.path / "page.html")
    box(page, "c").click()
    assert under(page, "Because of split") == ["options.rows 10 → 12"]
    ancestors = "h3:has-text('Stale ancestors') + ul"
    linked = set(names(page, f"{ancestors} button"))
    assert linked == {"regressor", "X_train", "y_train", "X_test"}
    page.locator(ancestors).get_by_role("button", name="regressor").click()
    assert selected(page) == "regressor"
    assert under(page, "Parameters of split") == [
        "options.rows = 10",
        "options.seed = 3",
    ]


def test_a_node_that_runs_along_names_what_changed(start, open_file):
    project = start(NODES, X_train={"type": "MemoryDataset", "copy_mode": "assign"})
    starter.edit_evaluation(project)

    project.cli("lineage", "regressor", "--html", "page.html")

    page = open_file(project.path / "page.html")
    assert "it runs together with split" in page.locator("#panel").inner_text()
    assert under(page, "Because of evaluate") == ["function evaluate changed"]
