"""What a report gives away, and what it says first."""

import json
import random
import string

import pandas as pd
import pytest

from tests.integration.test_diff import (
    KEYED,
    branch_with,
    diff,
    document_in,
    entry,
    invoke,
)
from tests.support.project import csv, parts, text

pytestmark = pytest.mark.slow

SHOWN = {"metadata": {"steelcap": {"show": True}}}


def planted(word, number, rng):
    """By dataset, its entry and data that holds the word or the number."""
    rows = [{"id": n, "t": f"t{n % 3}", "x": n * 7 % 31} for n in range(40)]
    rows[rng.randrange(40)] |= {"t": word, "x": number}
    table, mail = pd.DataFrame(rows), f"{word}@example.com"
    documents = {
        "token": {"r2": 0.5, "note": word, "api_key": number, "user_id": number},
        "records": {"rows": [{"ssn": number, word: 1}], "last": number},
        "list": [[number], {word: word}],
        "by_mail": {"users": {mail: {"age": number}}},
        "by_id": {f"C{number}": 1, word: number},
        "by_name": {f"Ada {word.title()}": number},
        "many": {a + b: {"v": number} for a in "abc" for b in (word, "x", "y")},
        "scalar": word,
    }
    found = {
        name: (entry(rng.choice(["json.JSON", "yaml.YAML"]), name), document)
        for name, document in documents.items()
    }
    headless = {"save_args": {"header": False}}
    return found | {
        "keyed": (
            entry("pandas.Parquet", "k", **KEYED),
            table.astype({"t": "category"}),
        ),
        "keyless": (csv("data/t.csv"), table),
        "headless": (csv("data/h.csv", **headless), pd.DataFrame([[word, "a"]] * 2)),
        "foreign": (csv("data/f.csv"), pd.DataFrame({word: ["a"], number: [1]})),
        "pivot": (entry("pandas.Parquet", "p"), pd.DataFrame({mail: [1, 2]})),
        "row": (csv("data/r.csv"), pd.DataFrame({"who": [word], "id": [number]})),
        "sheets": (
            entry("pandas.Excel", "s.xlsx", load_args={"sheet_name": None}),
            {word: table[:2]},
        ),
        "parts": (parts("data/j", dataset="json.JSONDataset"), {word: {"v": number}}),
        "tables": (parts("data/c", dataset="pandas.CSVDataset"), {word: table[:2]}),
    }


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_marker_in_the_data_is_in_no_default_report(make_project, tmp_path, seed):
    rng = random.Random(seed)
    words = ["".join(rng.choices(string.ascii_lowercase, k=9)) for _ in "ab"]
    numbers = [rng.randrange(10**6, 10**7) for _ in "ab"]
    old, new = (
        planted(*pair, random.Random(seed)) for pair in zip(words, numbers, strict=True)
    )
    project = make_project({name: config for name, (config, _) in old.items()})
    branch_with(project, *({n: d for n, (_, d) in side.items()} for side in (old, new)))
    page = tmp_path / "page.html"
    forms = [(), ("--markdown",), ("--html", str(page)), ("--json",)]
    reports = [invoke(project, *form).output for form in forms]
    datasets = document_in(reports[-1])["datasets"]
    assert {d["name"]: d["state"] for d in datasets} == dict.fromkeys(old, "changed")
    assert all("show: true" in report for report in reports[:2])
    histories = (project.cli("history", name, "--json") for name in old)
    said = "".join([*reports, page.read_text("utf-8"), *map(json.dumps, histories)])
    for marker in map(str, [*words, *numbers]):
        assert marker not in said.lower().replace(",", "")
    for dataset in diff(project, "--rows=50").values():
        assert any(str(m) in str(dataset).lower() for m in (words[1], numbers[1]))


def test_means_show_only_where_they_hide_each_row_and_each_change(make_project):
    old = pd.DataFrame({"id": range(200)}).assign(
        many=lambda t: t.id * 1.5, one=lambda t: t.id * 2.5, flag=lambda t: t.id < 50
    )
    few = old.assign(one=old.one.where(old.id != 7, 9000))
    noisy = few.assign(one=few.one * (1 + 5e-16), many=old.many + 0.25)
    new = {
        "edited": noisy.assign(flag=old.id < 90, lone=(old.id == 3) * 52000),
        "keyed": few.assign(many=old.many + 0.25),
        "shorter": old[:-1],
        "halved": old[:100],
    }
    entries = {name: entry("pandas.Parquet", name) for name in new}
    entries["keyed"] |= KEYED
    found = diff(branch_with(make_project(entries), dict.fromkeys(new, old), new))
    assert {
        name: {c["name"] for c in each["tables"][0]["columns"] if c["new"]["mean"]}
        for name, each in found.items()
    } == {
        "edited": {"many", "flag"},
        "keyed": {"many"},
        "shorter": set(),
        "halved": {"id", "many", "one", "flag"},
    }
    assert found["shorter"]["hidden"] == ["figures"]


def test_metrics_lead_a_list_is_one_line_and_show_opens_one_entry(make_project):
    def data(word, value):
        return {
            "curve": {"points": [value] * 300},
            "open": {"model": word},
            "shut": {"model": word * 2, "test": {"recall@10": value}},
            "row": pd.DataFrame({"model": ["m"], "Mean Error": [value]}),
        }

    entries = {name: entry("json.JSON", name) for name in ("curve", "open", "shut")}
    entries["open"] |= SHOWN
    project = make_project(entries | {"row": csv("data/row.csv")})
    branch_with(project, data("ridge", 0.5), data("forest", 0.75))
    lines = [" ".join(line.split()) for line in invoke(project).stdout.splitlines()]
    start = lines.index("Dataset Metric Old New Difference")
    assert start < lines.index("Dataset Result What differs")
    assert set(lines[start + 1 : start + 3]) == {
        "shut test.recall@10 0.5 0.75 +0.25",
        "row Mean Error 0.5 0.75 +0.25",
    }
    assert "row" not in lines
    assert "points changed: a list of 300, in which 300 values differ" in lines
    assert {'model "ridge" "forest"', "model changed: hidden"} <= set(lines)
    above, folded = invoke(project, "--markdown").stdout.split("<details>")
    assert "recall@10" in above
    assert "points" in folded


def test_a_report_names_what_is_unbuilt_then_the_parameters(make_project):
    def parameters(rate, word):
        given = {"fit": {"rate": rate, "kind": word, "password": rate * 4321}}
        project.write("conf/base/parameters.yml", json.dumps(given))

    def report():
        result = invoke(project, "--json", "--exit-code")
        return result.exit_code, document_in(result.stdout)

    project = make_project({"out": text("data/out.txt")})
    project.set_nodes(
        "node(nodes.same, 'params:fit', 'kept'), node(lambda x: str(x), 'kept', 'out')"
    )
    parameters(1, "ridge")
    project.commit()
    project.run_registered()
    project.switch("dev")
    assert report()[0] == 0
    parameters(2, "forest")
    code, found = report()
    assert (code, found["differs"], found["to_build"]) == (1, True, ["out"])
    assert "nothing differs" not in invoke(project).stdout
    project.run_registered()
    project.commit()
    _, found = report()
    assert (found["to_build"], found["behind"]) == ([], 0)
    assert [(p["key"], p["old"], p["new"]) for p in found["parameters"]] == [
        ("fit.kind", None, None),
        ("fit.password", None, None),
        ("fit.rate", 1, 2),
    ]
    project.git("checkout", "main")
    project.git("commit", "--allow-empty", "-m", "A colleague's change")
    project.git("checkout", "dev")
    assert "1 commit behind 'main'" in invoke(project).stdout


def test_the_lineage_page_hides_the_column_names_that_a_diff_does(
    make_project, tmp_path
):
    tables = {
        "headless": (csv("data/h.csv", save_args={"header": False}), ["Lovelace"]),
        "foreign": (csv("data/f.csv"), ["Hopper", "078-05-1120"]),
        "pivot": (entry("pandas.Parquet", "p"), ["region", "ada@example.com"]),
        "open": (entry("pandas.Parquet", "o", **SHOWN), ["2024-05-06"]),
    }
    project = make_project({name: config for name, (config, _) in tables.items()})
    frames = {n: pd.DataFrame(1, [0], names) for n, (_, names) in tables.items()}
    branch_with(project, {}, frames)
    project.cli("lineage", "--html", str(tmp_path / "page.html"))
    page = (tmp_path / "page.html").read_text("utf-8")
    assert [n for n in ("Lovelace", "Hopper", "078-05", "ada@") if n in page] == []
    assert '["region", "(column 2)"]' in page
    assert '["2024-05-06"]' in page
