import datetime
import io
import json
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from kedro_steelcap import StepDataset, step
from kedro_steelcap.errors import SteelcapError
from tests.integration.test_diff import branch_with, counts, diff
from tests.integration.test_notebook_steps import by_hand

pytestmark = pytest.mark.slow

FORMATS = ["csv", "tsv", "xlsx", "json"]
CLEAN = "id,name,amount\n1,Ulm,1234.5\n2,Köln,-2.25\n3,Ems,7\n"
TABLE = {"id": [1, 2, 3], "name": ["Ulm", "Köln", "Ems"], "amount": [1234.5, -2.25, 7]}
ROWS = [list(TABLE), *map(list, zip(*TABLE.values(), strict=True))]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
TIMES = pd.to_datetime(["2024-02-01 10:00:01", None, "2024-12-31 00:00:00"])
KEPT = {
    "zip": ["00123", "00456", None],
    "digits": ["123", "1e5", "4.50"],
    "country": ["NA", None, "null"],
    "only": ["NA", "NA", "NA"],
    "flag text": ["True", "false", "TRUE"],
    "marks; a|b": ['a",b\n"c"', " é ", "x;y\tz"],
    "formula": ["=1+1", "#N/A", "-"],
    "comma": ["1,5", "2,25", "1,234"],
    "date": ["2024-02-01", "2024-02-02", None],
    "time text": ["2024-02-01 10:00:00"] * 3,
    "float": [1e-12, 0.1 + 0.2, 1.2345678901234567e300],
    "gap": [1.5, None, 2.0],
    "int": [1, -2, 2**53],
    "flag": [True, False, True],
    " maybe": [True, None, False],
    "when": TIMES,
    "day": TIMES.normalize(),
    "label": ["a", "b", "Total"],
}


def values(frame):
    return {
        name: [None if pd.isna(value) else value for value in column]
        for name, column in frame.items()
    }


@pytest.fixture
def file(tmp_path):
    def dataset(name, **more):
        return StepDataset(root=tmp_path, version=None, file_name=name, **more)

    return dataset


@pytest.fixture
def load(tmp_path, file):
    def load(content, **arguments):
        name = "a.csv"
        if isinstance(content, list):
            content = {"Sheet": content}
        if isinstance(content, dict):
            name, book = "a.xlsx", openpyxl.Workbook(write_only=True)
            for title, rows in content.items():
                sheet = book.create_sheet(title)
                if title in ("hidden", "veryHidden"):
                    sheet.sheet_state = title
                for row in rows:
                    sheet.append(row)
            book.save(tmp_path / name)
        else:
            data = content.encode() if isinstance(content, str) else content
            (tmp_path / name).write_bytes(data)
        return file(name, load_args=arguments).load()

    return load


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        GERMAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\r\n"),
        f"\ufeff{CLEAN},,\n,,\n",
        '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
        [*ROWS[:2], [], *ROWS[2:]],
        [[None, *row] for row in ROWS],
        [[str(cell) for cell in row] for row in ROWS],
        {"Data": ROWS, "Notes": [["Read me"]]},
        {"hidden": [["a", "b", "c", "d"], [1, 2, 3, 4]], "Data": ROWS},
        {"veryHidden": ROWS[:2], "Data": ROWS},
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_table(load, content, caplog):
    pd.testing.assert_frame_equal(load(content), pd.DataFrame(TABLE))
    assert not caplog.text


@pytest.mark.parametrize(
    ("content", "advice", "arguments"),
    [
        (f"Report\n\n{CLEAN}", "skiprows=2", {"skiprows": 2}),
        (f"Report;;\n{GERMAN}", "skiprows=1", {"skiprows": 1}),
        (f"sep=;\n{GERMAN}", "skiprows=1", {"skiprows": 1}),
        (CLEAN.replace("t\n", "t\n,,EUR\n"), r"skiprows=\[1\]", {"skiprows": [1]}),
        (f"{CLEAN}Total,,1239.25\n", "skipfooter=1", {"skipfooter": 1}),
        (
            CLEAN.replace("\n", ",\n").replace("t,", "t"),
            "index_col=False",
            {"index_col": False},
        ),
        (f"{CLEAN}4,a,b,c\n", "on_bad_lines", {"on_bad_lines": "skip"}),
        (CLEAN.encode("cp1252"), "encoding=", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "encoding=", {"encoding": "utf-16"}),
        (CLEAN.replace("1234.5", '"1,234.5"'), "thousands=", {"thousands": ","}),
        (
            GERMAN.replace("1234", "1.234"),
            "thousands=",
            {"thousands": ".", "decimal": ","},
        ),
        (GERMAN.replace(";", "\t"), "decimal=", {"decimal": ","}),
        (CLEAN.partition("\n")[2], "header=None", {"names": list(TABLE)}),
        (ROWS[1:], "header=None", {"names": list(TABLE), "header": None}),
        ([["Report"], [], *ROWS], "skiprows=2", {"skiprows": 2}),
        ([[], *ROWS], "skiprows=1", {"skiprows": 1}),
        ([*ROWS, ["Total", None, 1239.25]], "skipfooter=1", {"skipfooter": 1}),
        ([ROWS[0], [1, "Ulm", "1234,5"], *ROWS[2:]], "decimal=", {"decimal": ","}),
        ({"Notes": [["Read me"]], "Data": ROWS}, "sheet_name", {"sheet_name": "Data"}),
    ],
)
def test_a_doubt_names_the_argument_that_settles_it(load, content, advice, arguments):
    with pytest.raises(SteelcapError, match=advice):
        load(content)
    assert values(load(content, **arguments)) == TABLE


@pytest.mark.parametrize("form", ["csv", "tsv", "xlsx"])
@pytest.mark.parametrize(
    "names", [["land", 101, 205], ["land", 2022, 2024], [0, 1, 2], ["land", 0.25, 0.5]]
)
def test_names_that_are_numbers_load_back(file, form, names, caplog):
    rows = [["DE", 5, 2000], ["FR", 7, 2009]]
    file(f"a.{form}").save(pd.DataFrame(rows, columns=names))
    found = file(f"a.{form}").load()
    assert list(map(str, found)) == list(map(str, names))
    assert found.to_numpy().tolist() == rows
    assert not caplog.text


@pytest.mark.parametrize(
    "content",
    [
        "ann,30,50000\nbob,25,100\n",
        "2024-01-01,Ulm\n2024-01-02,Ems\n",
        '"1","Ulm"\n"2","Ems"\n',
        '"007",Ulm\n"008",Ems\n',
        "0.5\n0.25\n",
    ],
)
def test_a_first_row_of_data_is_not_taken_for_names(load, content):
    with pytest.raises(SteelcapError, match=r"header=None.*header=0"):
        load(content)
    assert len(load(content, header=None)) == 2
    assert len(load(content, header=0)) == 1


def test_the_record_of_a_save_tells_names_from_data(make_project):
    """With this `quoting` the names are bare, as earlier releases saved them."""
    config = {"type": "kedro_steelcap.StepDataset", "root": "data"}
    saves = {"pivot": {"quoting": 0}, "bare": {"header": False}}
    entries = {
        name: config | {"step": name, "file_name": "a.csv", "save_args": arguments}
        for name, arguments in saves.items()
    }
    project, pivot = make_project(entries), pd.DataFrame({"land": ["DE"], 2024: [5]})
    for name in entries:
        project.catalog().save(name, pivot)
    assert values(project.catalog().load("pivot")) == {"land": ["DE"], "2024": [5]}
    with pytest.raises(SteelcapError, match="header=None"):
        project.catalog().load("bare")


def test_booleans_beside_an_empty_row_of_a_workbook_stay_booleans(load):
    found = load([["a", "b"], [1, True], [], [2, False]])
    assert found.b.dtype == bool
    assert values(found) == {"a": [1, 2], "b": [True, False]}


def test_a_dtype_of_none_is_no_dtype(file):
    file("a.xlsx").save(pd.DataFrame({"a": ["007"]}))
    assert list(file("a.xlsx", load_args={"dtype": None}).load().a) == ["007"]


LONG = 2**53 + 1
RECORDS = [{"id": LONG, "text": f'a":{LONG},'}, {"id": None, "text": "007"}]
SCHEMA = [
    {"name": "id", "type": "integer", "extDtype": "Int64"},
    {"name": "text", "type": "string"},
]


@pytest.mark.parametrize(
    ("content", "arguments"),
    [
        (json.dumps(RECORDS, indent=1), {}),
        (json.dumps(RECORDS), {"dtype": {"id": "Int64"}}),
        (json.dumps([RECORDS[0], {"text": "007"}]), {}),
        ("\n".join(map(json.dumps, RECORDS)), {"lines": True}),
        (json.dumps(dict(enumerate(RECORDS))), {"orient": "index"}),
        (
            json.dumps({"schema": {"fields": SCHEMA}, "data": RECORDS}),
            {"orient": "table"},
        ),
    ],
)
def test_a_long_id_beside_a_null_in_json_is_whole(file, tmp_path, content, arguments):
    (tmp_path / "a.json").write_text(content)
    found = file("a.json", load_args=arguments).load()
    assert [int(found.id[0]), pd.isna(found.id[1])] == [LONG, True]
    assert list(found.text) == [record["text"] for record in RECORDS]


def test_text_among_long_ids_in_json_stays_text(file, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"id": [LONG, None, "007"]}))
    assert values(file("a.json").load()) == {"id": [LONG, None, "007"]}


def test_json_saves_a_long_id_beside_a_gap(file):
    ids = pd.Series([LONG, None], dtype="Int64")
    file("a.json").save(ids.to_frame("id"))
    assert values(file("a.json").load()) == {"id": [LONG, None]}
    file("a.json").save(ids)
    pd.testing.assert_series_equal(
        file("a.json", load_args={"typ": "series"}).load(), ids
    )


def test_what_can_be_read_in_two_ways_is_not_guessed(load):
    for content in ("a;b\nx;12.000\n", "a;b\nx;1,234\n", [["a", "b"], ["x", "12.000"]]):
        with pytest.raises(SteelcapError, match="decimal="):
            load(content)
    found = load("a;b\n01.02.2024;12.000\n", decimal=",", thousands=".")
    assert values(found) == {"a": ["01.02.2024"], "b": [12000]}
    with pytest.raises(SteelcapError, match="sep=',' or sep=';'"):
        load("a;b, net\nx;1,5\n")
    with pytest.raises(SteelcapError, match="index_col=0"):
        load("a\nx,1\n")


@pytest.mark.parametrize(
    ("cells", "advice"),
    [
        (["01/02/2024", "03/04/2024"], "parse_dates"),
        (["$5", "$6.5"], "converters"),
        (["1", "2", "#DIV/0!"], "na_values"),
        (["DE", "NA"], "keep_default_na"),
    ],
)
def test_text_that_may_mean_more_is_kept_with_a_warning(load, cells, advice, caplog):
    content = "\n".join(["a", *cells])
    assert list(load(content, dtype={"a": str}, keep_default_na=False).a) == cells
    assert not caplog.text
    assert list(load(content).a) == cells
    assert advice in caplog.text


@pytest.mark.parametrize("above", [1, 1500])
def test_codes_and_long_numbers_are_whole_however_far_down(load, above):
    rows = "1,DE,1,1\n" * above + "00123,NA,9007199254740993,NA\n2,,,2\n"
    assert values(load(f"zip,land,id,n\n{rows}")[-2:]) == {
        "zip": ["00123", "2"],
        "land": ["NA", None],
        "id": [9007199254740993, None],
        "n": [None, 2],
    }


def test_a_fault_far_down_is_named_or_settled(load):
    rows = "a,b\n" + "007,x\n" * 20_000
    with pytest.raises(SteelcapError, match="encoding="):
        load(f"{rows}1,é\n".encode("cp1252"))
    found = load(f"{rows}1,é\n".encode("cp1252"), encoding_errors="replace")
    assert values(found[-2:]) == {"a": ["007", "1"], "b": ["x", "\ufffd"]}
    assert list(load(f"{rows}1,y,more\n", usecols=["a"]).a[-2:]) == ["007", "1"]


def test_arguments_win(load, file, tmp_path):
    content = 'a,b,c\n007,NA,"1"\n008,x,"2"\n'
    found = load(content, dtype={"a": int, "c": int}, keep_default_na=True)
    assert values(found) == {"a": [7, 8], "b": [None, "x"], "c": [1, 2]}
    assert list(load(content, index_col=0, usecols=["a", "b"]).index) == ["007", "008"]
    for more in ({"dtype": str}, {"na_values": ["x"]}, {"na_values": {"b": ["x"]}}):
        assert load(f"{content}9,y,3", **more).b[0] == "NA"
    assert load(content, na_values="NA").b.isna()[0]
    assert list(load("a;b\n1;2\n", sep=",")) == ["a;b"]
    assert [len(chunk) for chunk in load(content, chunksize=1)] == [1, 1]
    rounding = {"float_format": "%.1f", "encoding": "cp1252"}
    file("b.csv", save_args=rounding).save(pd.DataFrame({"é": [0.26]}))
    assert (tmp_path / "b.csv").read_bytes() == b"\xe9\n0.3\n"
    appending = {"open_args_save": {"mode": "a"}}
    more = file("b.csv", save_args={"header": False}, fs_args=appending)
    more.save(pd.DataFrame({"é": [1]}))
    assert (tmp_path / "b.csv").read_bytes() == b"\xe9\n0.3\n1\n"


@pytest.mark.parametrize("form", FORMATS)
def test_what_was_saved_loads_back(file, form):
    dataset, frame = file(f"a.{form}"), pd.DataFrame(KEPT)
    for part in (
        frame,
        frame[["gap"]],
        frame[["country"]],
        frame[["label"]],
        frame[:0],
    ):
        dataset.save(part)
        assert values(dataset.load()) == values(part)


@pytest.mark.parametrize("form", ["csv", "tsv"])
def test_csv_keeps_empty_text_empty_rows_and_late_values(file, form):
    frame = pd.DataFrame(
        {
            "text": [None] * 1500 + ["", "1", None],
            "id": pd.array([None] * 1500 + [2**60 + 1, 1, None], "Int64"),
            "small": np.array([np.nan] * 1500 + [0.5, 1, 2], "float32"),
        }
    )
    for part in (frame, frame.assign(n=1)):
        file(f"a.{form}").save(part)
        assert values(file(f"a.{form}").load()) == values(part)


def test_the_files_are_ordinary(file, tmp_path):
    frame = pd.DataFrame({"zip": ["00123"], "name": ["=Ulm"], "n": [1e-12]})
    for form in FORMATS:
        file(f"a.{form}").save(frame)
    assert len(list(tmp_path.iterdir())) == len(FORMATS)
    assert (tmp_path / "a.csv").read_bytes() == b'zip,name,n\n"00123",=Ulm,1e-12\n'
    assert json.loads((tmp_path / "a.json").read_bytes())["n"] == {"0": 1e-12}
    book = openpyxl.load_workbook(
        io.BytesIO((tmp_path / "a.xlsx").read_bytes()), data_only=True
    )
    assert list(book.active.values)[1] == ("00123", "=Ulm", 1e-12)


def test_times_that_pandas_saved_as_json_numbers_still_load(file, tmp_path):
    (tmp_path / "a.json").write_text('{"date": {"0": 1706745600000}}')
    assert list(file("a.json").load().date) == [datetime.datetime(2024, 2, 1)]


@pytest.mark.parametrize(
    ("form", "column"),
    [
        ("csv", [[1], [2]]),
        ("csv", [1, "a"]),
        ("csv", [Decimal("0.1")]),
        ("tsv", pd.to_timedelta(["1h"])),
        ("xlsx", [2**60 + 1]),
        ("xlsx", ["", "a"]),
        ("xlsx", ["a\x01"]),
        ("xlsx", TIMES.tz_localize("UTC")),
        ("json", [float("inf")]),
        ("json", TIMES.tz_localize("Europe/Paris")),
    ],
)
def test_a_value_that_the_format_would_change_is_refused(file, tmp_path, form, column):
    with pytest.raises(SteelcapError, match=r"\.parquet or \.pkl"):
        file(f"a.{form}").save(pd.DataFrame({"a": column}))
    assert not list(tmp_path.iterdir())


def test_a_refused_save_leaves_the_earlier_one_readable(make_project):
    project = make_project({})
    (project.path / "notebooks").mkdir()
    project.switch("dev")
    by_hand(project)
    place = {"step": "out", "version": 1, "file_name": "a.csv"}
    try:
        step.save(pd.DataFrame({"a": ["007"]}), **place)
        with pytest.raises(SteelcapError, match=r"row 1 of 'a', \[1\] would load as"):
            step.save(pd.DataFrame({"a": [[1]]}), **place)
        assert list(step.load(**place).a) == ["007"]
    finally:
        step.reopen(None)


def test_a_diff_sees_the_values_that_a_load_gives(make_project):
    entry = {"type": "kedro_steelcap.StepDataset", "root": "data"}
    project = make_project(
        {form: entry | {"step": form, "file_name": f"a.{form}"} for form in FORMATS}
    )
    old, new = (
        dict.fromkeys(FORMATS, pd.DataFrame({"id": [1, 2], "zip": [code, "5"]}))
        for code in ("007", "07")
    )
    found = diff(branch_with(project, old, new), "--key", "id")
    assert [counts(found[form]) for form in FORMATS] == [(0, 0, 1)] * len(FORMATS)


def test_a_warning_stays_out_of_a_diffs_json(make_project):
    entry = {"type": "kedro_steelcap.StepDataset", "root": "data", "file_name": "a.csv"}
    project = make_project({"a": entry})
    project.write("data/v_1/a.csv", "id,price\n1,$2\n")
    project.switch("dev")
    project.save("a", pd.DataFrame({"id": [1], "price": ["$3"]}))
    assert counts(diff(project, "--key", "id")["a"]) == (0, 0, 1)
