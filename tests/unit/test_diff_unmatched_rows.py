"""Setting equal rows aside changes nothing in a report."""

from dataclasses import asdict

import pytest

from kedro_steelcap.diff.reading import text_columns
from kedro_steelcap.diff.settings import Settings
from kedro_steelcap.diff.tables import compare, distinct, unmatched_rows
from kedro_steelcap.diff.tables.table import Sheet
from kedro_steelcap.diff.tables.workspace import workspace
from kedro_steelcap.progress import Progress

OLD = """SELECT range AS k, if(k = 150, 1e15, k / 7) AS x, k % 3 = 0 AS flag,
    nullif('t' || k % 9, 't0') AS text, 0.1::DOUBLE AS fixed FROM range(200)"""
EDITED = "SELECT * REPLACE (if(k % 20 = 1, x + 9, x) AS x) FROM old"
# The new side, and whether rows are set aside with the key and with none.
CASES = {
    "edited": (EDITED, True, True),
    "shuffled": (f"{EDITED} ORDER BY k // 10, hash(k)", True, True),
    "shifted": (f"{EDITED} WHERE k % 30 != 2", True, True),
    "outlier gone": ("FROM old WHERE k != 150", True, True),
    "noise": ("SELECT * REPLACE (if(k = 8, x + 2e-16, x) AS x) FROM old", True, True),
    "one cell": ("SELECT * REPLACE (if(k = 8, 5, x) AS x) FROM old", True, True),
    "null row": ("FROM old UNION ALL BY NAME SELECT NULL::BIGINT AS k", True, True),
    "new column": (f"SELECT *, k * 2 AS y FROM ({EDITED})", True, True),
    "key taken": ("SELECT * REPLACE (if(k = 190, 3, k) AS k) FROM old", False, True),
    "row repeated": ("FROM old UNION ALL FROM old WHERE k = 190", False, False),
    "added twice": (
        "FROM old UNION ALL BY NAME FROM (VALUES (-1), (-1)) t(k)",
        True,
        True,
    ),
    "late edits": ("SELECT * REPLACE (x + (k > 99)::INT AS x) FROM old", False, False),
    "half, with noise": (
        """SELECT * REPLACE (if(k % 2 = 0, x + 9, x * (1 + 2e-16)) AS x,
        if(k = 7, -1, k) AS k) FROM old WHERE k % 30 != 2""",
        False,
        False,
    ),
    "half, a key twice": (
        "SELECT * REPLACE (x + k % 2 AS x, if(k > 197, 3, k) AS k) FROM old",
        False,
        False,
    ),
    "new texts": (
        "SELECT * REPLACE (if(text = 't4', 'u' || k % 4, text) AS text) FROM old",
        True,
        True,
    ),
    "names swapped": (
        "SELECT k, x AS fixed, flag, text, fixed AS x FROM old",
        False,
        False,
    ),
}


@pytest.fixture(scope="module")
def space():
    with workspace(Settings(), Progress(print)) as opened:
        opened.all(f"CREATE TABLE old AS {OLD}")
        yield opened


def rounded(value):
    if isinstance(value, dict):
        return {name: rounded(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(rounded, value))
    return pytest.approx(value, rel=1e-11) if isinstance(value, float) else value


@pytest.mark.parametrize("key", [["k"], []])
@pytest.mark.parametrize("case", CASES)
def test_the_report_is_that_of_the_whole_tables(space, monkeypatch, case, key):
    query, *is_set_aside = CASES[case]
    shows_rows = case in ("shifted", "half, with noise")
    monkeypatch.setattr(space, "settings", Settings(rows=3 * shows_rows))
    with space.in_order():
        sides = [Sheet.of(space, name) for name in ("old", space.keep(query))]
    whole = compare.compare_tables(space, *sides, [key])
    monkeypatch.setattr(unmatched_rows, "_FEWEST_ROWS", 0)
    monkeypatch.setattr(unmatched_rows, "_FIRST_CELLS", 400)
    found = unmatched_rows.unmatched_rows(space, *sides, key)
    assert bool(found) == is_set_aside[not key]
    quick = compare.compare_tables(space, *sides, [key])
    assert asdict(quick) == rounded(asdict(whole))


@pytest.mark.parametrize("has_numpy", [True, False])
def test_distinct_values_are_counted_a_share_at_a_time(space, monkeypatch, has_numpy):
    monkeypatch.setattr(distinct, "find_spec", lambda _: has_numpy)
    monkeypatch.setattr(distinct, "_HASHES_A_MB", 0.05)
    query = "(SELECT nullif(k % 70, 3)::VARCHAR AS t FROM range({}, {}) AS r(k))"
    for old, new, gone, come, expected in (
        ((0, 200), (150, 210), (0, 150), (200, 210), [69, 60]),
        ((0, 40), (5, 72), (0, 5), (40, 72), [39, 67]),
        ((0, 0), (0, 9), (0, 0), (0, 9), [0, 8]),
    ):
        tables = [Sheet.of(space, query.format(*r)) for r in (old, new, gone, come)]
        for known in (None, tables[2:]):
            assert distinct.count_distinct(space, tables[:2], known, "t") == expected


def test_the_quick_tests_of_a_text_agree_with_the_full_ones(space):
    cells = ["7", "-0", "007", "+1", "1" * 16, "1.5", "01.5", "1.", "-0.0", "1e5", ""]
    cells += [f"{start}{'3' * n}" for start in ("0.", "0.00", "12.") for n in (17, 18)]
    named = {cell: f"'{cell}'" for cell in cells}
    full = text_columns._kinds(space, "range(1)", named, {})
    assert (
        text_columns._kinds(space, "range(1)", named, dict.fromkeys(cells, ~0)) == full
    )
