import json

import pandas as pd
import pytest
from kedro.io import DataCatalog, DatasetError
from kedro.pipeline import node

from kedro_steelcap import StepDataset, step
from kedro_steelcap.errors import SteelcapError
from tests.integration.test_build import plan
from tests.integration.test_notebook_steps import by_hand
from tests.integration.test_promote import gives, merged, promote
from tests.support.nodes import yields
from tests.support.notebooks import OPENING, notebook, set_steps
from tests.support.project import opened, parts, text, tree

pytestmark = pytest.mark.slow

FRAME = pd.DataFrame({"name": ["é", "b"], "n": [1, 2]})
RAW = "data/fr/step_raw"


def entry(name="raw", **more):
    place = {"root": "data", "attrs": ["fr"], "step": name, "file_name": "x.txt"}
    return {"type": "kedro_steelcap.StepDataset", **place, **more}


@pytest.fixture
def project(make_project):
    project = make_project({"x": entry()})
    (project.path / "notebooks").mkdir()
    for version in ("2", "9", "10"):
        project.write(f"{RAW}/v_{version}/x.txt", version)
    yield project
    step.reopen(None)


@pytest.fixture(params=["trunk", "branch", "no hook"])
def anywhere(project, request):
    if request.param == "branch":
        project.switch("dev")
    if request.param == "no hook":
        project.write("src/demo/settings.py", "")
    return project


def test_versions_order_naturally_and_each_save_makes_a_new_one(anywhere):
    assert anywhere.load("x") == "10"
    assert anywhere.load("x", version="9") == "9"
    catalog = anywhere.catalog()
    for value in "abc":
        catalog.save("x", value)
        assert catalog.load("x") == value
    assert len(list(anywhere.data.rglob("x.txt"))) == 6


@pytest.mark.parametrize(
    ("version", "expected"), [(9, "9"), ("v_9", "9"), (":first", "2")]
)
def test_an_entry_can_name_its_version(project, version, expected):
    project.set_catalog({"x": entry(version=version)})
    assert project.load("x") == expected
    plain = DataCatalog.from_config({"x": entry(step_version=version)})
    assert plain.load("x") == expected


def test_load_versions_reaches_it(anywhere):
    made = anywhere.run(node(lambda x: x, "x", "y"), load_versions={"x": "2"})
    assert made["y"].load() == "2"


def test_a_new_version_is_the_last_whatever_clock_stamped_the_others(anywhere):
    anywhere.write(f"{RAW}/v_299901010000/x.txt", "from the future")
    for value in "ab":
        anywhere.save("x", value)
        assert anywhere.load("x") == value
    anywhere.write(f"{RAW}/v_final/x.txt", "final")
    with pytest.raises(DatasetError, match="'final' sorts after"):
        anywhere.save("x", "c")


def test_a_branch_adds_nothing_to_the_trunks_versions_and_is_cleaned(project):
    project.set_catalog({"x": entry(), "nine": entry(version=9)})
    trunk = tree(project.data, branches=True)
    project.switch("dev")
    project.save("nine", "mine")
    assert project.load("x") == "10"
    project.save("x", "new")
    assert (project.load("x"), project.load("nine")) == ("new", "mine")
    assert len(list(project.path.glob(f"{RAW}/v_*"))) == 3
    project.git("switch", "main")
    assert (project.load("x"), project.load("nine")) == ("10", "9")
    project.cli("branch", "clean", "-b", "dev")
    assert tree(project.data, branches=True) == trunk


@pytest.mark.parametrize("branch", ["main", "dev"])
def test_a_half_written_version_is_never_read(project, branch):
    project.set_catalog({"x": entry(), "nine": entry(version=9)})
    project.switch(branch)
    for name in ("x", "nine"):
        with pytest.raises(RuntimeError):
            project.run(yields(["half", RuntimeError()], name))
    assert project.load("x") == "10"
    assert project.load("nine") == "9"


def test_it_opens_what_stdflow_wrote(anywhere):
    folder = "data/a/b/step_s/v_202310101716"
    anywhere.write(f"{folder}/Sales.CSV", FRAME.to_csv())
    for other in ("metadata.json", "metadata_viz/index.html", ".DS_Store", "~$a.xlsx"):
        anywhere.write(f"{folder}/{other}", "{}")
    by_hand(anywhere)
    place = {"root": "../data", "attrs": "a/b/", "step": "s"}
    assert step.load(**place, index_col=0).equals(FRAME)
    anywhere.write(f"{folder}/more.parquet", "")
    with pytest.raises(SteelcapError, match=r"Sales\.CSV, more\.parquet\. Give one"):
        step.load(**place)


@pytest.mark.parametrize(
    "name", ["a.csv", "a.TSV", "a.Xlsx", "a.parquet", "a.json", "a.pkl"]
)
def test_a_round_trip_gains_no_column(project, name):
    by_hand(project)
    step.save(FRAME[FRAME.n > 0], step="out", file_name=name)
    assert step.load(step="out").equals(FRAME)


def test_an_index_of_labels_is_not_lost(project):
    by_hand(project)
    for drop in (True, False):
        step.save(FRAME.set_index("name", drop=drop), step="out", file_name="a.csv")
        assert step.load(step="out").equals(FRAME)


def test_a_last_version_that_is_a_folder_is_not_passed_over(project):
    FRAME.to_parquet(project.write(f"{RAW}/v_11/a.parquet/0.parquet", ""))
    by_hand(project)
    assert step.load(attrs="fr", step="raw").equals(FRAME)


def test_a_version_by_a_pattern_must_be_the_last(anywhere):
    anywhere.set_catalog({"x": entry(), "dated": entry(step_version="%Y-%m")})
    anywhere.save("dated", "dated")
    assert anywhere.load("dated") == "dated"
    anywhere.save("x", "stamped")
    with pytest.raises(DatasetError, match="would miss it"):
        anywhere.save("dated", "again")


def test_it_can_be_cached(anywhere):
    anywhere.set_catalog({"x": {"type": "CachedDataset", "dataset": entry()}})
    anywhere.run(node(lambda: "new", None, "x"))
    assert anywhere.load("x") == "new"


def test_a_folders_entry_sees_the_branchs_new_version(project):
    project.set_catalog({"x": entry(), "all": parts(RAW)})
    project.switch("dev")
    project.save("x", "mine")
    assert "mine" in opened(project.load("all")).values()


def test_a_method_is_a_name_a_type_or_a_function(anywhere):
    by_hand(anywhere)
    step.set_defaults(root="data", step="out", file_name="a.dat")
    step.save(FRAME, method=pd.DataFrame.to_csv, sep=";", index=False)
    assert step.load(method="csv", sep=";").equals(FRAME)
    assert step.load(method=pd.read_csv, sep=";").equals(FRAME)
    step.save({"a": 1}, method="json.JSONDataset")
    assert step.load(method="yaml") == {"a": 1}
    with pytest.raises(SteelcapError, match="does not tell its format"):
        step.load()


def test_defaults_are_set_once_and_the_inputs_name_is_reused(project):
    by_hand(project)
    step.attrs_in, step.attrs_out = "fr", ["es", 2024]
    step.step_in, step.step_out = "raw", "clean"
    step.save(step.load() + "!")
    step.save("bare", version=None)
    step.save("dated", version="y%Y", step="dated")
    assert sorted(tree(project.data / "es/2024").values())[0] == b"10!"
    assert project.read("data/es/2024/step_clean/x.txt") == "bare"
    assert list(project.data.glob("es/2024/step_dated/v_y2???/x.txt"))
    with pytest.raises(AttributeError):
        step.stepin = "typo"


def test_files_saved_together_share_a_version(project):
    by_hand(project)
    for name in ("a.txt", "b.txt", "a.txt"):
        step.save(name, step="out", file_name=name)
    versions = sorted(project.data.glob("step_out/v_*"))
    assert [sorted(tree(each)) for each in versions] == [["a.txt", "b.txt"], ["a.txt"]]
    assert step.load(step="out", file_name="b.txt") == "b.txt"


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"attrs": "../up"}, "one plain name"),
        ({"file_name": "../a.txt"}, "one plain name"),
        ({"version": "1/../../2"}, "one plain name"),
        ({"attrs": "_branches"}, "one plain name"),
        ({"attrs": [False]}, "in quotes"),
        ({"version": 1.10}, "in quotes"),
        ({"version": ":first"}, "other than :first"),
        ({"file_name": ":auto"}, "loaded no file"),
        ({"file_name": "a.csv"}, "this is a str"),
        ({"method": "cvs"}, "method is 'cvs'"),
        ({"export_viz_tool": True}, "Leave out"),
    ],
)
def test_a_save_that_cannot_be_right_is_refused(project, keywords, expected):
    before = tree(project.path)
    by_hand(project)
    with pytest.raises(SteelcapError, match=expected):
        step.save("x", **{"step": "out", "file_name": "a.txt", **keywords})
    assert tree(project.path).keys() == before.keys()


def test_an_entry_of_another_type_in_a_version_is_not_gone_round(project):
    project.set_catalog({"ten": text(f"{RAW}/v_10/x.txt")})
    project.switch("dev")
    project.save("ten", "mine")
    by_hand(project)
    assert step.load(attrs="fr", step="raw") == "mine"


def test_the_suffix_layout_has_no_place_for_a_copy(project):
    project.set_hook('layout="suffix"')
    project.switch("dev")
    assert project.load("x") == "10"
    with pytest.raises(SteelcapError, match="would pass for a version"):
        project.save("x", "mine")


def test_a_kernel_keeps_its_runs_branch_and_its_saves_are_recorded(project):
    project.set_catalog({"done": text("data/done.txt")})
    project.write("src/demo/io.py", f"{OPENING}\nload, save = step.load, step.save")
    code = (
        'import subprocess; subprocess.check_call(["git", "switch", "main"])\n'
        'save(load(attrs="fr", step="raw") + "!", attrs="fr", step="clean")\n'
        'save("yes", "done")'
    )
    project.write("notebooks/a.ipynb", notebook("from demo.io import *", code))
    set_steps(project, 'notebook_node("notebooks/a.ipynb", None, "done", name="a")')
    project.commit()
    trunk = tree(project.data)
    project.switch("dev")

    project.run_registered()

    assert tree(project.data) == trunk
    project.git("switch", "dev")
    found = {d["name"]: d for d in project.cli("lineage", "--json")["datasets"]}
    [clean] = (d for name, d in found.items() if "step_clean" in name)
    assert (clean["node"], clean["branch"]) == ("a", "dev")
    assert clean["inputs"] == found["done"]["inputs"] == [f"{RAW}/v_10/x.txt"]
    assert project.read(clean["location"]) == "10!"
    assert plan(project).keys() == {"a"}


def test_the_lineage_follows_a_chain_of_notebooks_that_were_run_by_hand(project):
    project.set_catalog({})
    for before, after in (("raw", "clean"), ("clean", "final")):
        by_hand(project)
        step.save(step.load(attrs="fr", step=before), attrs="fr", step=after)
    names = [line for line in project.cli("lineage").splitlines() if "[trunk]" in line]
    assert [name.split("/")[2] for name in names] == [
        "step_final",
        "step_clean",
        "step_raw",
    ]


def test_it_is_built_compared_and_promoted_like_any_file(make_project):
    entries = {"x": entry(), "last": entry(file_name=":auto"), "y": entry("out")}
    reader = ', node(nodes.shout, "last", "y")'
    project = merged(make_project, entries, gives("a") + reader, gives("b") + reader)
    assert project.load("y") == "A"
    assert promote(project, "--dryrun") == promote(project) == ({"x", "y"}, {})
    project.cli("branch", "clean", "-b", "dev")
    assert (project.load("y"), plan(project)) == ("B", {})
    [_, record] = sorted(project.data.glob("_lineage/fr/step_out/v_*/x.txt.json"))
    assert json.loads(record.read_bytes())["promoted"]["branch"] == "dev"


def test_one_made_in_code_needs_no_project(tmp_path):
    dataset = StepDataset(root=tmp_path, step=1, file_name="a.csv")
    assert not dataset.exists()
    dataset.save(FRAME)
    assert dataset.load().equals(FRAME)


def test_the_files_of_one_node_share_a_version(make_project):
    project = make_project({name: entry(file_name=f"{name}.txt") for name in "ab"})
    project.set_nodes(gives(("a", "b"), ["a", "b"]))
    project.run_registered()
    [version] = project.data.glob("fr/step_raw/v_*")
    assert tree(version) == {"a.txt": b"a", "b.txt": b"b"}
