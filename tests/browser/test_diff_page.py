"""`kedro branch diff --html`, on a real project and in a browser."""

import json
import random
import re

import pandas as pd

from kedro_steelcap.diff.settings import Settings
from kedro_steelcap.diff.tables.compare import compare_tables
from kedro_steelcap.diff.tables.table import Sheet
from kedro_steelcap.diff.tables.workspace import workspace
from kedro_steelcap.progress import Progress
from tests.integration.test_diff import branch_with, diff, entry, invoke
from tests.support.project import text

MARKUP = "</script><img src=x onerror=console.log(1)>"
SHOWN = {"metadata": {"steelcap": {"show": True}}}
SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="9">'
    '<script>console.log("ran")</script><image href="beside.png"/></svg>'
)


def drawn(old, new, rows=0, for_page=True):
    """The distributions of a column, given as SQL of the row's number `i`."""
    settings = Settings(rows=rows, for_page=for_page)
    with Progress(print) as progress, workspace(settings, progress) as space:
        sides = [
            Sheet.of(space, f"(SELECT i, {value} AS v FROM range({size}) t(i))")
            for value, size in (old, new)
        ]
        found = compare_tables(space, *sides, [["i"]]).distributions
    return next((each for each in found if each.column == "v"), None)


def test_exact_counts_lie_between_round_edges():
    found = drawn(("i % 4", 100), ("i % 2", 100), rows=1)
    assert found.labels == ["≤0", "1", "2", "≥3"]
    assert (found.old, found.new) == ([25, 25, 25, 25], [50, 50, 0, 0])

    found = drawn(("2020 + i % 3", 300), ("2020 + i % 2", 300))
    assert found.labels == ["≤2020", "2021", "≥2022"]

    day = "DATE '2020-01-01' + (i + {})::INT"
    found = drawn((day.format(0), 400), (day.format(99), 400), rows=1)
    assert all(re.fullmatch(r"202[01]-\d\d-\d\d", label) for label in found.labels)
    assert sum(found.old) == sum(found.new) == 400


def test_dates_are_drawn_as_times_even_if_they_are_text():
    day = "DATE '2020-01-01' + (i % {})::INT"
    found = drawn((day.format(3), 300), (day.format(2), 300))
    assert found.labels == ["≤2020-01-01", "2020-01-02", "≥2020-01-03"]

    for days in (3, 400):
        sides = [(day.format(days), 900), (day.format(days - 1), 900)]
        assert drawn(*((f"({v})::VARCHAR", n) for v, n in sides)) == drawn(*sides)

    codes = drawn(("'10-11-1' || i % 3", 300), ("'10-11-1' || i % 2", 300))
    assert not codes.is_ranged


def test_the_categories_that_changed_most_come_first():
    common = "'common ' || i % 12"
    old, new = (f"if(i < 30, '{rare}', {common})" for rare in ("gone", "come"))
    found = drawn((old, 1230), (new, 1230), rows=1)
    assert (found.labels[:2], found.labels[-1]) == (["come", "gone"], "(others)")
    assert sum(found.old) == sum(found.new) == 1230

    found = drawn((old, 1230), (new, 1230))
    assert (found.old[:3], found.new[:3]) == ([0, 30, 100], [30, 0, 100])


def test_no_chart_is_drawn_if_rounding_hides_much_of_it():
    assert drawn(("'a' || i % 4", 76), ("'a' || (i + 1) % 4", 76)) is None
    for size in range(20, 260, 17):
        if found := drawn(("sqrt(i)", size), ("sqrt(i) + 2", size)):
            assert min(sum(found.old), sum(found.new)) >= size * 0.75
        assert found or size < 100


def test_nothing_is_counted_unless_the_page_is_asked_for():
    assert drawn(("i", 100), ("-i", 100), for_page=False) is None


def test_a_few_changed_rows_move_no_bar_and_no_edge_is_an_extreme():
    chance = random.Random(0)
    for _ in range(8):
        size, far = chance.randrange(100, 900), chance.choice([-1e9, 50, 1e9])
        new = f"CASE WHEN i < {chance.randrange(1, 10)} THEN {far} ELSE i END"
        found = drawn(("i::DOUBLE", size), (new, size))
        assert found.old == found.new
        assert all(amount % 10 == 0 for amount in found.old)
        edges = [float(label.replace(",", "")) for label in found.labels]
        assert 0 < min(edges) <= max(edges) < size - 1

    # One row takes a category from ten rows to nine.
    found = drawn(("i < 10", 100), ("i < 9", 100))
    assert found.old == found.new == [90, 10]


def test_columns_that_a_chart_would_give_away_get_none():
    assert drawn(("i", 15), ("-i", 15)) is None
    assert drawn(("51000", 100), ("62000", 100)) is None
    assert drawn(("'a' || i", 100), ("'b' || i", 100)) is None


def test_odd_columns_do_not_fail_the_comparison():
    odd = ["NULL", "'nan'::DOUBLE", "[i]", "i * 1e300", "i * 1e-320", "i % 2 = 0"]
    odd += ["9e18::BIGINT + i", "'infinity'::DATE", "'x'::BLOB", "to_days(i::INT)"]
    for value in odd:
        for rows in (0, 1):
            found = drawn((value, 0 if rows else 50), (value, 70), rows)
            assert found is None or 0 < sum(found.new) <= 70


def test_the_page_shows_what_it_may_and_data_stays_text(make_project, open_file):
    project = make_project(
        {
            "people": entry("pandas.Parquet", "people.parquet"),
            "metrics": entry("json.JSON", "metrics.json"),
            "plot": text("data/plot.svg", **SHOWN),
            "private_plot": text("data/private.svg"),
            "web_plot": text("data/plot.html", **SHOWN),
            "untouched": text("data/untouched.txt"),
        }
    )
    project.set_nodes(
        'node(repr, "untouched", "passing"), node(repr, "passing", "plot")'
    )
    old, new = (
        {
            "people": pd.DataFrame({MARKUP: ["SECRET"] * n + [MARKUP] * (100 - n)}),
            "metrics": {"r2": n / 100},
            "plot": SVG.format(n),
            "private_plot": SVG.format(n + 1),
            "web_plot": f"<script>console.log({n})</script>",
        }
        for n in (25, 62)
    )
    project.write("names.py", f'NAMES = "r2", """{MARKUP}"""')
    project.commit()
    branch_with(project, old | {"untouched": "x"}, new)
    file = project.path / "out/diff.html"

    result = invoke(project, "--markdown", "--html", str(file))

    assert result.exit_code == 0, result.output
    assert "## Data of" in result.stdout
    assert "SECRET" not in file.read_text("utf-8")
    page = open_file(file)
    assert page.locator("h2").first.inner_text() == "Metrics"
    assert "0.25\t0.62" in page.locator("table").first.inner_text()
    widths = "images => images.map(image => image.naturalWidth)"
    assert page.locator("img").evaluate_all(widths) == [25, 62]
    assert page.locator(".chart code").inner_text() == MARKUP
    assert page.locator(".chart title").all_text_contents() == [
        *("#1, old: about 70", "#1, new: about 40"),
        *("#2, old: about 20", "#2, new: about 50"),
    ]
    assert set(page.locator(".box.changed .name").all_text_contents()) == set(new)
    assert (page.locator(".box").count(), page.locator(".edge").count()) == (6, 1)
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    assert invoke(project, "--rows", "1", "--html", str(file)).exit_code == 0
    page = open_file(file)
    assert page.locator("img").evaluate_all(widths) == [25, 62, 26, 63]
    assert f"{MARKUP}, new: 38" in page.locator(".chart title").all_text_contents()
    assert "base64" not in json.dumps(diff(project, "--rows", "1"))


def test_the_graph_leads_to_numbers_and_pictures_and_labels_can_be_read(
    make_project, open_file
):
    project = make_project(
        {
            "ships": entry("pandas.CSV", "ships.csv") | SHOWN,
            "metrics": entry("json.JSON", "metrics.json") | SHOWN,
            "scores": entry("json.JSON", "scores.json") | SHOWN,
            "plot": text("data/plot.svg", **SHOWN),
            "model": text("data/model.txt"),
        }
    )
    kinds = [f"Type of shuttle, mark {n}" for n in range(8)]
    days = [f"2024-03-{day:02}" for day in range(1, 29)]
    old, new = (
        {
            "ships": pd.DataFrame(
                {"kind": kinds[:n] * (56 // n), "day": days[-n:] * (56 // n)}
            ),
            "metrics": {"r2": n / 100},
            "scores": {"mae": n * 11},
            "plot": SVG.format(n),
            "model": "x" * n,
        }
        for n in (8, 7)
    )
    branch_with(project, old, new)
    file = project.path / "diff.html"
    assert invoke(project, "--html", str(file)).exit_code == 0
    page = open_file(file)

    def follow(name):
        page.locator("a.box", has_text=name).click()
        return page.locator(":target")

    assert "0.08\t0.07" in follow("metrics").inner_text()
    assert "88\t77" in follow("scores").inner_text()
    assert follow("plot").locator("img").count() == 2
    assert "Rows: 56" in follow("ships").inner_text()
    assert "8 bytes → 7 bytes" in follow("model").inner_text()
    assert "not compared" not in page.locator("#flow").text_content()
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    difference = page.locator(".lead td").last.bounding_box()
    assert difference["x"] + difference["width"] <= 360
    assert sorted(page.locator(".category").all_inner_texts()) == kinds
    assert page.locator(".tick").first.text_content().lstrip("≤").startswith("2024-03-")

    assert invoke(project, "metrics", "--html", str(file)).exit_code == 0
    left = open_file(file).locator(".box", has_text="not compared").locator(".name")
    assert set(left.all_text_contents()) == set(new) - {"metrics"}
