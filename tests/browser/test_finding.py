"""Finding a dataset on the page, and the way back from it."""

import pytest
from playwright.sync_api import expect

from .graphs import chain, dataset, graph
from .screen import box, in_sight, names, places, selected

PHONE = {
    "viewport": {"width": 375, "height": 667},
    "has_touch": True,
    "is_mobile": True,
}


def test_a_mouse_gets_back_to_the_overview(show):
    page = show(chain(3))

    box(page, "d1").click()
    page.get_by_role("button", name="Overview").click()
    assert selected(page) == "3 datasets"

    box(page, "d1").click()
    page.mouse.move(600, 100)
    page.mouse.down()
    page.mouse.move(500, 100)
    page.mouse.up()
    assert selected(page) == "d1"
    page.mouse.click(600, 100)
    assert selected(page) == "3 datasets"


def test_the_address_holds_the_selection_and_the_depth(show):
    odd = "a&b=c #ü+%"
    page = show(graph(*chain(4)["datasets"], dataset(odd, "d3"), root="d0"))
    title, file = page.locator("#panel h2"), page.url

    box(page, odd).click()
    page.get_by_label("Depth").fill("1")
    page.reload()
    assert (selected(page), names(page)) == (odd, ["d3", odd])
    page.go_back()
    expect(page.get_by_label("Depth")).to_have_value("")
    page.go_back()
    expect(title).to_have_text("d0")
    page.go_forward()
    expect(title).to_have_text(odd)

    page.get_by_role("button", name="Overview").click()
    page.reload()
    assert selected(page) == "5 datasets"
    page.goto(f"{file}#dataset=d2&depth=0")
    expect(page).to_have_title("d2: lineage")
    assert names(page) == ["d2"]
    page.goto(f"{file}#dataset=gone&depth=x")
    expect(page.locator("#panel")).to_contain_text("no dataset “gone”")
    assert len(names(page)) == 5


def test_search_says_what_matched_and_knows_the_manuals_marks(show):
    marked = {
        "stale": {"state": "stale"},
        "may be stale": {"state": "maybe"},
        "promoted": {"promoted": True},
        **{how: {"reused": how} for how in ("reused", "restored", "copied")},
        "altered": {"altered": True},
        "as it was read": {"id": "other"},
        "earlier result": {"earlier": True},
        "replaced since": {"superseded": True},
    }
    model = dataset(
        "model",
        "d0",
        columns=["price"],
        parameters={"alpha": 1},
        step_parameters={"split": {"test_size": 0.2}},
    )
    others = (dataset(f"d{n}", **more) for n, more in enumerate(marked.values()))
    page = show(graph(model, *others))

    for query, expected in {
        **{mark: (f"d{n}", f"mark: {mark}") for n, mark in enumerate(marked)},
        "data not kept": ("d8", "mark: data not kept"),
        "May be st": ("d1", "mark: may be stale"),
        "d1 may be stale": ("d1", "name", "mark: may be stale"),
        "make_ pri": ("model", "node: make_model", "column: price"),
        "alpha": ("model", "parameter: alpha = 1"),
        "test_size=0.2": ("model", "parameter: test_size = 0.2"),
    }.items():
        page.get_by_label("Search").fill(query)
        shown = page.locator("#panel :is(.name, .match)").all_text_contents()
        assert tuple(shown) == expected


def test_a_match_and_a_zoomed_selection_stay_in_sight(show):
    page = show(chain(40))

    page.get_by_label("Search").fill("d3")
    page.get_by_label("Search").fill("d30")
    assert in_sight(page, "d30")
    page.keyboard.press("Enter")
    box(page, "d32").click()
    for button in ["Zoom in"] * 4 + ["Fit"] + ["Zoom in"] * 7 + ["Zoom out"]:
        page.get_by_role("button", name=button).dispatch_event("click")
        assert in_sight(page, "d32")

    page.get_by_label("Depth").fill("1")
    page.get_by_label("Search").fill("d5")
    assert in_sight(page, "d5")
    page.keyboard.press("Escape")
    assert set(places(page)) == {"d31", "d32", "d33"}


@pytest.mark.parametrize("screen", [PHONE])
def test_a_phone_gives_the_panel_room_and_a_finger_the_way_back(show):
    page = show(chain(9))

    box(page, "d1").tap()

    assert page.locator("#panel").bounding_box()["height"] > 667 * 0.55
    assert in_sight(page, "d1")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.get_by_role("button", name="Overview").tap()
    assert selected(page) == "9 datasets"
    box(page, "d1").tap()
    page.locator("main").tap(position={"x": 100, "y": 4})
    assert selected(page) == "9 datasets"
