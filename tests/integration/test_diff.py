"""`kedro branch diff` on real projects."""

import json

import pandas as pd
import pytest
from click.testing import CliRunner

from kedro_steelcap.cli import commands
from kedro_steelcap.diff.reading.arrow import BATCH_ROWS
from tests.support.project import csv, custom, parts, text, tree

pytestmark = pytest.mark.slow

OLD = pd.DataFrame({"id": [1, 2, 3], "city": ["Łódź", "Oslo", "Bern"]})
NEW = pd.DataFrame({"id": [4, 2, 1], "city": ["Rome", "Graz", "Łódź"]})
KEYED = {"metadata": {"steelcap": {"key": "id"}}}


def entry(kind, path, **more):
    return {"type": f"{kind}Dataset", "filepath": f"data/{path}", **more}


def save_all(project, data):
    catalog = project.catalog()
    for name, value in data.items():
        catalog.save(name, value)


def branch_with(project, old, new):
    save_all(project, old)
    project.switch("dev")
    save_all(project, new)
    return project


def document_in(output):
    """The test runner of older click mixes standard error in."""
    decoder = json.JSONDecoder(parse_constant=pytest.fail)
    return decoder.raw_decode(output, output.index("{\n"))[0]


def diff(project, *options, fails=False):
    result = invoke(project, "--json", *options)
    assert result.exit_code == int(fails), result.output
    found = document_in(result.stdout)
    return {dataset["name"]: dataset for dataset in found["datasets"]}


def states(found):
    return {name: dataset["state"] for name, dataset in found.items()}


def counts(dataset, table=0):
    rows = dataset["tables"][table]["rows"]
    return rows["added"], rows["removed"], rows["changed"]


def invoke(project, *options):
    project.activate()
    return CliRunner().invoke(commands, ["branch", "diff", *options])


def diff_of_bytes(make_project, config, old, new, *options, fails=False):
    """For files that the entry's own class would not write."""
    raw = text(config["filepath"], fs_args={"open_args_save": {"mode": "wb"}})
    project = branch_with(make_project({"t": raw}), {"t": old}, {"t": new})
    project.set_catalog({"t": config})
    return diff(project, *options, fails=fails)["t"]


def test_each_kind_of_table_is_read_as_its_entry_reads_it(make_project):
    dialect = {"sep": ";", "encoding": "utf-16"}
    lines = {"orient": "records", "lines": True}
    sheet = {"sheet_name": "Second"}
    entries = {
        "parquet": entry("pandas.Parquet", "k=v/it's [1].parquet"),
        "versioned": entry("pandas.Parquet", "v.parquet", versioned=True),
        "csv": csv(
            "data/t.csv",
            load_args=dialect,
            save_args=dialect,
            fs_args={"open_args_save": {"mode": "wb"}},
        ),
        "excel": entry("pandas.Excel", "t.xlsx", load_args=sheet, save_args=sheet),
        "json": entry("pandas.JSON", "t.json"),
        "lines": entry("pandas.JSON", "t.jsonl", load_args=lines, save_args=lines),
        "feather": entry("pandas.Feather", "t.feather"),
        "generic": entry(
            "pandas.Generic", "g.csv", file_format="csv", save_args={"index": False}
        ),
        "cached": {"type": "CachedDataset", "dataset": csv("data/c.csv")},
        "x@pandas": entry("pandas.Parquet", "x.parquet"),
    }
    others = {"x@bytes": text("data/x.parquet"), "raw": csv("data/raw.csv")}
    factory = {"{name}_made": csv("data/{name}.csv")}
    project = make_project(
        {n: e | KEYED for n, e in (entries | factory).items()} | others
    )
    project.set_nodes("node(nodes.same, 'raw', 'f_made')")
    names = [*entries, "f_made"]
    branch_with(project, dict.fromkeys([*names, "raw"], OLD), dict.fromkeys(names, NEW))
    before = tree(project.data, branches=True)
    found = diff(project)
    assert {name: counts(dataset) for name, dataset in found.items()} == {
        name.partition("@")[0]: (1, 1, 1) for name in names
    }
    columns = found["parquet"]["tables"][0]["columns"]
    assert [column["name"] for column in columns] == ["city", "id"]
    assert tree(project.data, branches=True) == before


def test_what_the_entry_leaves_out_counts_too(make_project):
    arguments = {
        "columns": {"columns": ["id"]},
        "filters": {"filters": [["id", "<", 2]]},
    }
    entries = {
        name: entry("pandas.Parquet", f"{name}.parquet", load_args=given)
        for name, given in arguments.items()
    }
    entries["csv"] = csv("data/t.csv", load_args={"na_values": ["Oslo", "Graz"]})
    new = dict.fromkeys(entries, OLD.replace("Oslo", "Graz"))
    project = branch_with(make_project(entries), dict.fromkeys(entries, OLD), new)
    assert states(diff(project)) == dict.fromkeys(entries, "changed")


def test_a_csv_column_has_one_type_in_all_its_chunks(make_project):
    rest = b"1,1\n" * BATCH_ROWS + b"x,\n"
    old, new = b"a,b\n007,1\n" + rest, b"a,b\n7,1\n" + rest
    found = diff_of_bytes(make_project, csv("data/t.csv"), old, new)
    assert counts(found) == (1, 1, None)


def test_a_csv_files_index_column_counts(make_project):
    config = csv("data/t.csv", load_args={"index_col": 0})
    found = diff_of_bytes(make_project, config, b",a\n0,x\n1,y\n", b",a\n0,x\n5,y\n")
    assert counts(found) == (1, 1, None)


def test_the_keys_of_json_read_by_index_count(make_project):
    config = entry("pandas.JSON", "t.json", load_args={"orient": "index"})
    old, new = (b'{"%d": {"a": 1}, "%d": {"a": 2}}' % ids for ids in ((7, 9), (9, 7)))
    assert counts(diff_of_bytes(make_project, config, old, new)) == (2, 2, None)


def test_no_warning_quotes_a_skipped_line(make_project, recwarn):
    config = csv("data/t.csv", load_args={"engine": "pyarrow", "on_bad_lines": "warn"})
    diff_of_bytes(make_project, config, b"a\n1\n", b"a\n2\nOslo,2\n")
    assert not any("Oslo" in str(warning.message) for warning in recwarn)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (csv("data/t.csv", load_args={"compression": "gzip"}), "BadGzipFile"),
        (entry("yaml.YAML", "t.yml"), "not valid YAML"),
    ],
)
def test_a_malformed_file_is_explained_and_not_quoted(make_project, config, cause):
    error = diff_of_bytes(make_project, config, b"QQ: [", b"QQ: [1", fails=True)[
        "error"
    ]
    assert cause in error
    assert "QQ" not in error


def test_the_folders_of_a_table_are_columns_that_keep_their_spelling(make_project):
    save = {"partition_cols": ["year", "zip"]}
    project = make_project({"t": entry("pandas.Parquet", "t", **KEYED)})
    project.switch("dev")
    project.save("t", OLD)
    OLD.assign(year=2024, zip="007").to_parquet(project.data / "t", **save)
    columns = diff(project)["t"]["tables"][0]["columns"]
    types = {column["name"]: column["old_type"] for column in columns}
    assert types == {"year": "int64", "zip": "text"}


def test_nested_and_mixed_json_values(make_project):
    config = entry("pandas.JSON", "t.json")
    rows = '[{"a": {}, "b": {"x": 1, "X": %d}, "c": [1, "a"]}, {"c": 1}]'
    found = diff_of_bytes(make_project, config, *((rows % n).encode() for n in (1, 2)))
    assert counts(found) == (1, 1, None)


def test_one_stray_value_in_a_column_changes_only_its_row(make_project):
    pairs = {
        "text": (["1 Main St", "007", "'a\n"], ["1 Main St", "007", 3]),
        "numbers": ([1.0, 2.5, 3.0], [1, 2.5, "x"]),
        "flags": ([True, False, True], [True, False, "x"]),
        "quoted": ([1, "a"], ["1", "a"]),
    }
    config = {"load_args": {"dtype": False}}
    project = make_project({n: entry("pandas.JSON", n, **config) for n in pairs})
    old, new = (
        {n: pd.DataFrame({"x": p[i]}) for n, p in pairs.items()} for i in (0, 1)
    )
    found = diff(branch_with(project, old, new))
    assert {n: counts(found[n]) for n in pairs} == dict.fromkeys(pairs, (1, 1, None))


def test_a_factorys_dataset_that_was_saved_by_hand_is_compared(make_project):
    project = make_project({"{name}_made": csv("data/{name}.csv")})
    branch_with(project, {"a_made": OLD}, {"a_made": NEW})
    assert states(diff(project)) == {"a_made": "changed"}
    project.switch("main")
    assert states(diff(project, "--against", "dev")) == {"a_made": "changed"}


def test_an_empty_partition_counts_and_one_that_is_a_list_is_private(make_project):
    entries = {
        "csv": parts("data/c", dataset="pandas.CSVDataset"),
        "json": parts("data/j", dataset="json.JSONDataset"),
    }
    old = {"csv": {"a": OLD}, "json": {"a": [{"name": "Ada"}]}}
    new = {"csv": {"b": OLD[:0]}, "json": {"a": [{"name": "Bob"}]}}
    found = diff(branch_with(make_project(entries), old, new))
    assert states(found) == dict.fromkeys(entries, "changed")
    assert "Bob" not in repr(found)


def test_a_workbook_is_compared_sheet_by_sheet(make_project):
    config = entry("pandas.Excel", "t.xlsx", load_args={"sheet_name": None})
    mixed = [pd.DataFrame({2020: [1, "a", value]}) for value in (2, "2")]
    old = {"same": OLD, "mixed": mixed[0], "gone": OLD}
    project = branch_with(
        make_project({"t": config}), {"t": old}, {"t": {"same": OLD, "mixed": mixed[1]}}
    )
    found = diff(project, "--rows=1")["t"]
    assert {
        t["sheet"]: counts(found, n)[:2] for n, t in enumerate(found["tables"])
    } == {
        "same": (0, 0),
        "mixed": (1, 1),
        "gone": (0, 3),
    }


def test_the_branchs_partitions_lie_over_the_trunks(make_project):
    entries = {
        "csv": parts("data/c", dataset="pandas.CSVDataset"),
        "parquet": parts("data/p", dataset="pandas.ParquetDataset"),
        "incremental": parts("data/i", "Incremental", dataset="pandas.CSVDataset"),
    }
    others = {
        "json": parts("data/j", dataset="json.JSONDataset"),
        "txt": parts("data/t"),
    }
    old = {name: {"a": OLD, "b": OLD} for name in entries}
    new = {name: {"b": NEW, "c": OLD} for name in entries}
    old |= {name: {"a": "1", "b": "2"} for name in others}
    new |= {name: {"b": "3", "c": "4"} for name in others}
    found = diff(branch_with(make_project(entries | others), old, new), "--key", "id")
    assert [counts(found[name]) for name in entries] == [(4, 1, 1)] * 3
    values = found["json"]["document"]["values"]
    assert [(v["key"], v["change"], v["summary"]) for v in values] == [
        ("b", "changed", "hidden"),
        ("c", "added", "hidden"),
    ]
    assert found["txt"]["files"] == {"added": 1, "removed": 0, "changed": 1}


def test_a_steps_last_versions_are_compared(make_project):
    step = {"type": "kedro_steelcap.StepDataset", "root": "data", **KEYED}
    files = {"csv": "t.csv", "pickle": "t.pkl", "new": "t.parquet"}
    project = make_project(
        {name: step | {"step": name, "file_name": file} for name, file in files.items()}
    )
    old = {"csv": OLD, "pickle": OLD}
    found = diff(branch_with(project, old, dict.fromkeys(files, NEW)))
    assert states(found) == {"csv": "changed", "pickle": "changed", "new": "added"}
    assert (counts(found["csv"]), found["pickle"]["tables"]) == ((1, 1, 1), [])


class Announces:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_pickles_and_users_classes_are_never_loaded(make_project, tmp_path):
    entries = {
        "pickle": entry("pickle.Pickle", "a.pkl", versioned=True),
        "parts": parts("data/p", dataset="pickle.PickleDataset"),
        "generic": entry(
            "pandas.Generic",
            "g.pkl",
            file_format="pickle",
            fs_args={"open_args_save": {"mode": "wb"}},
        ),
        "own": custom("Plain", filepath="data/own.txt"),
    }

    def data(name):
        value = Announces(str(tmp_path / f"opened-{name}"))
        frame = pd.DataFrame({"a": [value]})
        return {"pickle": value, "parts": {"a": value}, "generic": frame, "own": name}

    found = diff(branch_with(make_project(entries), data("a"), data("bb")))
    assert states(found) == dict.fromkeys(entries, "changed")
    assert found["pickle"]["new"]["bytes"] == found["pickle"]["old"]["bytes"] + 1
    assert not list(tmp_path.glob("opened-*"))


MERGES = "a0: &a0 {k: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}, *a{n}]}}\n" for n in range(40)
)


@pytest.mark.parametrize(
    "document",
    [MERGES, "&a [*a]", "[" * 5000, "a: !!python/name:os.getcwd", "a: 1\n" * 200_000],
    ids=["merges", "endless", "deep", "object", "long"],
)
def test_yaml_beyond_the_limits_is_compared_as_bytes(make_project, document):
    config = entry("yaml.YAML", "t.yml")
    found = diff_of_bytes(make_project, config, b"a: 1", document.encode())
    assert (found["state"], found["document"]) == ("changed", None)
    assert "byte for byte" in found["notes"][0]


def test_an_error_quotes_no_cell_unless_rows_are_asked_for(make_project):
    config = entry("yaml.YAML", "t.yml")
    project = branch_with(
        make_project({"t": text(config["filepath"])}), {"t": "a: 1"}, {"t": "a: *Lodz"}
    )
    project.set_catalog({"t": config})
    assert "Lodz" not in project.cli("branch", "diff", fails=True)
    assert "Lodz" in project.cli("branch", "diff", "--rows=1", fails=True)


@pytest.fixture
def project(make_project):
    entries = {name: csv(f"data/{name}.csv") for name in ("a", "b", "c", "d")}
    entries["metrics"] = entry("json.JSON", "metrics.json")
    old = {"a": OLD, "b": OLD, "c": OLD, "metrics": {"r2": 0.5, "mae": 1}}
    new = {"a": NEW, "b": OLD, "d": NEW}
    new["metrics"] = {"r2": 0.75, "mae": float("nan")}
    return branch_with(make_project(entries), old, new)


def test_cells_show_in_each_format_only_with_rows(project):
    project.write("README.md", "The score is `r2`.")
    project.commit()
    for form in ((), ("--markdown",), ("--json",)):
        hidden, shown = (invoke(project, *form, f"--rows={n}").stdout for n in (0, 3))
        assert "Graz" in shown
        assert not any(city in hidden for city in ("Graz", "Bern", "Oslo", "Rome"))
        assert "0.25" in hidden
    assert document_in(hidden)["against"] == "main"


def test_only_copies_are_listed_unless_datasets_are_named(project):
    expected = {"a": "changed", "b": "same", "d": "added", "metrics": "changed"}
    assert states(diff(project)) == expected
    assert states(diff(project, "c", "a")) == {"c": "same", "a": "changed"}
    assert "'metrics'?" in project.cli("branch", "diff", "metric", fails=True)


def test_against_another_branch(project):
    project.switch("other")
    save_all(project, {"a": NEW, "c": NEW})
    assert states(diff(project, "--against", "dev")) == {
        "a": "same",
        "b": "same",
        "c": "changed",
        "d": "removed",
        "metrics": "changed",
    }
    project.git("branch", "-D", "dev")
    assert states(diff(project, "--against", "dev", "a")) == {"a": "same"}
    assert "no branch 'dve'" in invoke(project, "--against", "dve").output
    project.switch("main")
    assert "This is the trunk" in project.cli("branch", "diff", fails=True)
    assert states(diff(project, "--against", "other", "c")) == {"c": "changed"}


def test_the_exit_code_tells_differences_from_errors(project):
    def code(*options):
        return invoke(project, *options).exit_code

    assert [code("a"), code("a", "--exit-code"), code("b", "--exit-code")] == [0, 1, 0]
    assert [code("nothing"), code("nothing", "--exit-code")] == [1, 2]
    (project.data / "_branches/dev/b.csv").unlink()
    assert code("--exit-code") == 2


def test_an_unfinished_copy_is_an_error_for_that_dataset_alone(project):
    project.edit("data/_branches/dev/_lineage/a.csv.json", '"finished"', '"unfinished"')
    found = diff(project, fails=True)
    assert "half-written" in found["a"]["error"]
    assert (found["a"]["tables"], found["d"]["state"]) == ([], "added")


def test_a_stale_copy_is_marked(make_project):
    project = make_project({"raw": text("data/raw.txt"), "out": text("data/out.txt")})
    project.set_nodes("node(nodes.shout, 'raw', 'out')")
    branch_with(project, {"raw": "a", "out": "old"}, {})
    project.run_registered()
    assert diff(project)["out"]["freshness"] == "fresh"
    project.save("raw", "b")
    assert "changed, stale" in project.cli("branch", "diff", "out")


@pytest.mark.parametrize("settings", [{"key": []}, {"key": {"a": 1}}, {"keys": "id"}])
def test_a_wrong_key_in_the_metadata_is_refused(make_project, settings):
    project = make_project({"t": csv("data/t.csv", metadata={"steelcap": settings})})
    project.switch("dev")
    assert "a column or a list of columns" in diff(project, fails=True)["t"]["error"]
