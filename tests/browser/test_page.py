"""The lineage page, in a real browser with no network."""

from itertools import combinations

import pytest

from .graphs import chain, dataset, fan, graph, mix
from .screen import box, facts, in_sight, names, places, selected

AWKWARD = [
    "</script><script>document.body.remove()</script>",
    "<!--<script>",
    '<img src="picture.png">',
    "'single' \"double\" \\ &amp;",
    "$script ${graph} $$",
    "__proto__",
    "נתונים بيانات \u202ereversed",
    "line\u2028break 🚀",
    "long" * 500,
]


def flights(**more):
    return graph(
        dataset("companies"),
        dataset("rates", kind="external", reads="shared"),
        dataset("table", "companies", "rates", reads="branch", columns=["price"]),
        dataset("split", "table", kind="memory", reads="memory", state="stale"),
        dataset("model", "split", "companies", state="maybe"),
        dataset("report", "table"),
        **more,
    )


def test_each_mark_is_a_word_on_its_box(show):
    cases = {
        "plain": ({}, []),
        "copy": ({"reads": "branch", "state": "stale"}, ["own", "stale"]),
        "parts": ({"reads": "both", "state": "maybe"}, ["own", "may be stale"]),
        "edited": ({"altered": True}, ["altered"]),
        "old": ({"superseded": True}, ["replaced since"]),
        "gone": ({"reads": "missing"}, ["missing"]),
        "broken": ({"reads": "error"}, ["error"]),
    }
    page = show(graph(*(dataset(name, **more) for name, (more, _) in cases.items())))

    for name, (_, words) in cases.items():
        assert box(page, name).locator(".badge").all_inner_texts() == words
    stale = page.locator("details", has_text="The next build")
    assert stale.locator(".name").all_inner_texts() == ["copy"]


def test_the_panel_says_how_a_dataset_was_made(show):
    made = dataset(
        "model",
        "table",
        branch="feature/x",
        commit="0123456789abcdef",
        dirty=True,
        author="Test",
        time="2026-06-15T12:00:00+00:00",
        rows=0,
        size=2_500_000,
        version="v1",
        location="data/model.pkl",
        columns=["price"],
        parameters={"seed": 2**63 + 1, "cap": float("inf"), "on": False, "key": None},
        state="stale",
        reasons=["helper `_parse` changed"],
        note="Saved twice.",
    )
    page = show(graph(dataset("table"), made))

    box(page, "model").click()

    shown = facts(page)
    assert "2026" in shown.pop("Time")
    assert shown == {
        "Node": "make_model",
        "Branch": "feature/x",
        "Commit": "0123456789 with uncommitted edits",
        "Author": "Test",
        "Rows": "0",
        "Size": "2.5 MB",
        "Reads": "the trunk's copy",
        "Version": "v1",
        "Location": "data/model.pkl",
    }
    assert set(page.locator("#panel").inner_text().splitlines()) >= {
        "helper _parse changed",
        "Saved twice.",
        "seed = 9223372036854775809",
        "cap = Infinity",
        "on = false",
        "key (hash only)",
        "price",
    }
    page.locator("#panel").get_by_role("button", name="table").click()
    assert selected(page) == "table"


def test_the_dataset_asked_for_is_selected_with_its_family(show):
    page = show(flights(root="split"))

    assert selected(page) == "split"
    assert names(page, ".box.faded") == ["report"]


def test_two_copies_of_one_name_stay_apart(show):
    old = dataset("raw", id="raw@1", superseded=True)
    page = show(graph(old, dataset("raw"), dataset("out", "raw@1"), root="out"))

    assert names(page) == ["raw", "raw", "out"]
    assert page.locator("#panel .link").inner_text().splitlines() == [
        "raw",
        "replaced since",
    ]


def test_search_finds_names_nodes_columns_and_marks(show):
    page = show(flights())

    for query, found in {
        "MOD": ["model"],
        "make_rep": ["report"],
        "price": ["table"],
        "stale": ["split"],
        "own tab": ["table"],
        ".*": [],
    }.items():
        page.get_by_label("Search").fill(query)
        assert names(page, "#panel") == found
        assert names(page, ".box:not(.faded)") == found


def test_depth_counts_from_the_selection_or_else_from_the_end(show):
    page = show(chain(9))
    depth = page.get_by_label("Depth")

    depth.fill("1")
    assert names(page) == ["d7", "d8"]
    box(page, "d7").click()
    assert names(page) == ["d6", "d7", "d8"]
    assert page.get_by_role("status").inner_text() == "3 of 9 datasets"
    depth.fill("0")
    assert names(page) == ["d7"]
    depth.fill("")
    assert len(names(page)) == 9


def test_the_keyboard_is_enough(show):
    page = show(flights())

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return selected(page)

    assert press(*["Tab"] * 6, "Enter") == "companies"
    assert press("ArrowRight") == "table"
    assert press("/", *"model", "Enter") == "model"
    assert press("ArrowRight") == "model"
    assert press("ArrowLeft") == "split"
    assert {press("ArrowUp"), press("ArrowDown")} == {"split", "report"}
    assert press("Tab", "Tab", "Enter") == "table"
    assert press("/", *"make_", "ArrowDown", "ArrowDown", "Enter") == "split"
    assert press("/", "x", "Escape") == "split"
    assert press("Escape") == "6 datasets"


def test_any_name_is_shown_as_text(show):
    text = AWKWARD[0]
    fields = dict.fromkeys(["author", "location", "note", "node", "time"], text)
    lists = {
        "columns": AWKWARD,
        "reasons": AWKWARD,
        "observed": AWKWARD,
        "parameters": {text: 1},
        "step_parameters": {text: {text: 1}},
        "causes": {text: AWKWARD},
        "stale_ancestors": [*AWKWARD, f"absent {text}"],
    }
    last = dataset("last", *AWKWARD, **fields, **lists)
    page = show(graph(*map(dataset, AWKWARD), last, project=text, branch=text))

    assert names(page) == [*AWKWARD, "last"]
    assert page.locator("h1").text_content() == f"{text} on {text}"
    for number, name in enumerate(AWKWARD):
        page.locator(".box").nth(number).click()
        assert selected(page) == name
    box(page, "last").click()
    assert page.locator(".column").all_text_contents() == AWKWARD
    assert facts(page)["Author"] == text
    assert page.locator("img").count() == 0
    assert max(place["width"] for place in places(page).values()) < 300
    for part in ("html", "#panel"):
        assert page.locator(part).evaluate("e => e.scrollWidth <= e.clientWidth")


def test_cycles_and_unknown_inputs_are_drawn(show):
    ring = [dataset("a", "c", "unknown"), dataset("b", "a"), dataset("c", "b")]
    page = show(graph(*ring, dataset("log", "log", "log")))

    assert len(names(page)) == 4
    assert page.locator("#edges path").count() == 4
    page.get_by_label("Depth").fill("0")
    assert len(names(page)) == 2
    page.get_by_label("Depth").fill("99")
    box(page, "a").click()
    assert names(page) == ["a", "b", "c"]


def test_an_empty_project_has_a_page(show):
    page = show(graph(branch=None))

    page.get_by_label("Depth").fill("1")
    page.get_by_role("button", name="Fit").click()

    assert selected(page) == "0 datasets"
    assert page.locator("h1").inner_text().strip() == "Flights"


def test_the_view_can_be_dragged_and_zoomed(show):
    page = show(chain(30))
    start = places(page)["d0"]

    page.mouse.move(600, 100)
    page.mouse.down()
    page.mouse.move(400, 100)
    page.mouse.up()
    page.mouse.move(100, 100)
    assert places(page)["d0"]["x"] == start["x"] - 200
    page.get_by_label("Zoom in").click()
    assert places(page)["d0"]["width"] > start["width"]
    assert not in_sight(page, "d29")
    page.get_by_role("button", name="Fit").click()
    assert in_sight(page, "d0")
    assert in_sight(page, "d29")


@pytest.mark.parametrize("shape", [chain, fan, mix])
def test_a_thousand_datasets_stay_usable(show, shape):
    large = shape(1000)
    page = show(large)
    edges = {(i, each["id"]) for each in large["datasets"] for i in each["inputs"]}

    at = places(page)
    assert len(at) == 1000
    assert page.locator("#edges path").count() == len(edges)
    assert all(at[start]["right"] < at[end]["left"] for start, end in edges)
    assert not any(overlap(*pair) for pair in combinations(at.values(), 2))
    assert in_sight(page, "d0")

    page.get_by_label("Search").fill("d87")
    page.keyboard.press("Enter")
    assert selected(page) == "d87"
    assert in_sight(page, "d87")
    assert box(page, "d87").bounding_box()["height"] >= 35

    page.get_by_label("Depth").fill("1")
    assert set(names(page)) == {n for edge in edges if "d87" in edge for n in edge}


def overlap(a, b):
    across = a["left"] < b["right"] and b["left"] < a["right"]
    return across and a["top"] < b["bottom"] and b["top"] < a["bottom"]
