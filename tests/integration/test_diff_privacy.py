"""What a report gives away, and what it says first."""

import json
import random
import re
import string
import traceback

import pandas as pd
import pytest
from kedro_datasets.pandas import CSVDataset

from kedro_steelcap.compat.stdflow.table_files.dataset import TableFile
from kedro_steelcap.errors import SettingsError
from kedro_steelcap.public import repository_names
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
        "token": {"r2": 0.5, "note": word, "api_key": number},
        "records": {"rows": [{"ssn": number, word: 1}]},
        "list": [[number], {word: word}],
        "by_mail": {"users": {mail: {"age": number}}},
        "by_id": {f"C{number}": 1, word: number},
        "by_name": {f"Ada {word.title()}": number},
        "many": {a + b: {"v": number} for a in "abc" for b in (word, "x", "y")},
        "scalar": word,
        "number": number,
        "by_login": {"pay": {word: number, "r2": len(word) / number}},
        "by_accent": {f"Zoë{word}": number, word.upper(): number, f"张{word}": number},
        "by_number": {number: 1},
        "one_record": [{"pay": number}],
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
        "dummies": (entry("pandas.Parquet", "d"), pd.get_dummies(table, columns=["t"])),
        "row": (csv("data/r.csv"), pd.DataFrame({"who": [word], "pay": [number]})),
        "sheets": (
            entry("pandas.Excel", "s.xlsx", load_args={"sheet_name": None}),
            {word: table[:2]},
        ),
        "parts": (parts("data/j", dataset="json.JSONDataset"), {word: {"v": number}}),
        "tables": (parts("data/c", dataset="pandas.CSVDataset"), {word: table[:2]}),
    }


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_marker_in_the_data_is_in_no_published_report(
    make_project, tmp_path, monkeypatch, seed
):
    rng = random.Random(seed)
    words = ["".join(rng.choices(string.ascii_lowercase, k=9)) for _ in "ab"]
    numbers = [rng.randrange(10**6, 10**7) for _ in "ab"]
    old, new = (
        planted(*pair, random.Random(seed)) for pair in zip(words, numbers, strict=True)
    )
    project = make_project({name: config for name, (config, _) in old.items()})
    project.write(
        "names.py", 'NAMES = "pay who id t x v r2 note api_key age users rows ssn"'
    )
    project.commit()
    branch_with(project, *({n: d for n, (_, d) in side.items()} for side in (old, new)))
    pages = tmp_path / "diff.html", tmp_path / "lineage.html"
    assert f"t_{words[1]}" in invoke(project, "--html", str(pages[0])).output
    project.cli("lineage", "--html", str(pages[1]))
    reports = [invoke(project, "--markdown").output]
    monkeypatch.setenv("CI", "true")
    reports += [invoke(project).output, invoke(project, "--json").output]
    datasets = document_in(reports[-1])["datasets"]
    assert {d["name"]: d["state"] for d in datasets} == dict.fromkeys(old, "changed")
    assert all("show: true" in report and "pay.r2" in report for report in reports[:2])
    others = [project.cli("history", name, "--json") for name in old]
    others.append(project.cli("lineage", "--json"))
    assert "pay.r2" in json.dumps(others)
    written = (page.read_text("utf-8") for page in pages)
    said = "".join([*reports, *written, *map(json.dumps, others)])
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
    project.write("names.py", "NAMES = 'points', 'test', 'recall@10'")
    project.commit()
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
        ("fit.kind", "ridge", "forest"),
        ("fit.password", None, None),
        ("fit.rate", 1, 2),
    ]
    project.git("checkout", "main")
    project.git("commit", "--allow-empty", "-m", "A colleague's change")
    project.git("checkout", "dev")
    assert "1 commit behind `main`" in invoke(project).stdout


@pytest.mark.parametrize("hook", ["", "show=True"])
def test_columns_are_named_if_tracked_or_shown(make_project, tmp_path, hook):
    entries = {"shut": csv("data/s.csv"), "open": csv("data/o.csv", **SHOWN)}
    project = make_project(entries, hook)
    project.write("columns.py", "KEPT = ['region']")
    project.commit()
    names = {"shut": ["region", "Hopper"], "open": ["Lovelace"]}
    branch_with(project, {}, {n: pd.DataFrame(1, [0], c) for n, c in names.items()})
    project.cli("lineage", "--html", str(tmp_path / "page.html"))
    page = (tmp_path / "page.html").read_text("utf-8")
    for said in page, invoke(project, "--markdown").output:
        assert "region" in said
        assert "Lovelace" in said
        assert ("Hopper" in said, "(column 2)" in said) == (bool(hook), not hook)


def test_only_whole_names_that_the_team_wrote_count(make_project, tmp_path):
    cell = {"cell_type": "code", "source": ["df.margin"], "outputs": ["'printed'"]}
    files = {
        "a.py": 'def f():\n    """By grant."""\n    Annual, n = 52000, "7" # @will',
        "b.py": "x = ['张三丰', 'Jose\u0301', 'Mean Error']  # Shown: `recall`",
        "conf/base/more.yml": "key: [Order Id, shop]",
        "notes.md": "Ask hope about `f1-score`.",
        "n.ipynb": json.dumps({"cells": [cell]}),
        "sample.csv": "Unit Price,qty\nada,1\n",
        "data/pay.yml": "grace: 1",
        "vendor/tool.py": "vendored = 1",
        "conda-lock.yml": "locked: 1",
        ".github/owners.yml": "owner: alan",
    }
    project = make_project()
    for name, content in files.items():
        project.write(name, content)
    project.git("add", "--force", *files)
    project.write("untracked.py", "loose = 1")
    names = repository_names(project.path)
    assert names >= {
        "Annual",
        "7",
        "张三丰",
        "Mean Error",
        "recall",
        "Order Id",
        "shop",
    }
    assert names >= {"f1-score", "margin", "Unit Price", "qty"}
    others = "Ann annual n 52000 will grant 张三 Jose hope printed ada grace vendored"
    assert names.isdisjoint([*others.split(), "locked", "alan", "loose"])
    assert repository_names(tmp_path) == set()


def test_ci_prints_no_cell_of_a_refused_file(make_project, monkeypatch, caplog):
    project = make_project()
    project.activate()
    path = project.path / "pay.csv"
    dataset = TableFile(CSVDataset, filepath=str(path))

    def said():
        caplog.clear()
        path.write_text("lovelace,b\nNA,1\nx,2\n")
        dataset.load()
        path.write_text('lovelace,b\n"52,731",1\n7,2\n')
        unsaved = pd.DataFrame({"lovelace": [{"hopper"}]})
        texts = [caplog.text]
        for action in dataset.load, lambda: dataset.save(unsaved):
            with pytest.raises(SettingsError) as caught:
                action()
            texts.append("".join(traceback.format_exception(caught.value)))
        return texts

    assert all("lovelace" in each for each in said())
    monkeypatch.setenv("CI", "true")
    note, load, save = said()
    assert not re.search("lovelace|hopper|52,731", note + load + save)
    assert "keep_default_na" in note
    assert "thousands" in load


def test_ci_names_no_partition(make_project, monkeypatch):
    project = make_project({"raw": parts("data/raw"), "out": parts("data/out")})
    project.set_nodes(
        "node(__import__('kedro_steelcap').per_partition(nodes.same), 'raw', 'out')"
    )
    project.save("raw", {"hopper": "1"})
    project.commit()
    project.cli("build")
    project.save("raw", {"lovelace": "2"})

    def plans():
        return [str(project.cli("plan", *form)) for form in ((), ("--json",))]

    assert all("lovelace" in plan for plan in plans())
    monkeypatch.setenv("CI", "true")
    assert not any("lovelace" in plan for plan in plans())


def test_a_verdict_names_no_private_column(make_project):
    old, new = (pd.DataFrame({"zqada": [n] * 2, "zqbob": 1}) for n in ("1.1", "1.10"))
    project = branch_with(
        make_project({"t": csv("data/t.csv")}), {"t": old}, {"t": new}
    )
    assert "of 'zqada' are written" in invoke(project).stdout
    published = invoke(project, "--markdown").stdout
    assert "of a column are written" in published
    assert "zq" not in published


def test_a_refused_step_file_is_quoted_only_with_rows(make_project):
    step = {"type": "kedro_steelcap.StepDataset", "root": "data", "file_name": "s.csv"}
    old, new = ({"t": pd.DataFrame({"lovelace": [n]})} for n in (1, 2))
    project = branch_with(make_project({"t": step}), old, new)
    [file] = (project.data / "_branches").rglob("s.csv")
    file.write_text('lovelace,b\n"52,731",1\n7,2\n')
    said = invoke(project).stdout
    assert "thousands" in said
    assert "lovelace" not in said
    assert "52,731" not in said + project.cli("history", "t")
    assert "lovelace" in invoke(project, "--rows=1").stdout
