"""Values in memory that differ in any way have different fingerprints."""

import pickle

import numpy as np
import pandas as pd
import pytest

from kedro_steelcap.planning.memory_values import fingerprint, weight


def frame(**attrs):
    made = pd.DataFrame({"a": [1, 2], "b": ["x", None]})
    made.attrs = attrs
    return made


def plain():
    square, days = np.arange(4).reshape(2, 2), pd.date_range("2020", periods=2)
    kinds = ("int32", "Int64", "float64", "object", "category", "string[python]")
    return [
        *(1, 1.0, True, "1", b"1", None, 0.0, -0.0, [1], (1,), {1}, [[1], 2], [1, [2]]),
        *({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": square}, np.int64(1)),
        *(square, square.T, square.ravel(), square.view("float64"), square[:0]),
        *(frame(), frame(unit="m"), frame()[["b", "a"]], frame().set_axis([1, 2])),
        *(frame().rename_axis("row"), frame().fillna("None"), frame()["a"]),
        *(frame().set_index(["a", "b"]), frame().set_index(days)),
        *(pd.Series([1, 2], dtype=kind) for kind in kinds),
        *(pd.Series([each, 1], dtype="Int64") for each in (0, None)),
        *(pd.Series(pd.Categorical([1, 2], order)) for order in ([2, 1], [1, 2, 3])),
        *(pd.Series(days.tz_localize(zone)) for zone in (None, "UTC", "Europe/London")),
        *(pd.Series(days.to_period()), pd.cut(pd.Series([1, 2]), 2)),
    ]


def of_polars():
    pl = pytest.importorskip("polars")
    table = pl.DataFrame({"a": [1, 2], "b": ["x", None]})
    return [table, table[1:], table["a"], table.cast({"a": pl.Int8}), table["b", "a"]]


def of_arrow():
    pa = pytest.importorskip("pyarrow")
    table = pa.table({"a": [1, 2]})
    noted = table.replace_schema_metadata({"unit": "m"})
    return [table, table[1:], noted, table["a"], pa.array([1, None]), pa.array([1, 0])]


def of_scipy():
    sparse = pytest.importorskip("scipy.sparse")
    kinds = (sparse.csr_matrix, sparse.csr_array, sparse.csc_array, sparse.coo_array)
    return [kind(np.eye(2, k=k)) for kind in kinds for k in (0, 1)]


@pytest.mark.parametrize("values", [plain, of_polars, of_arrow, of_scipy])
def test_only_equal_values_have_one_fingerprint(values):
    found = list(map(fingerprint, values()))
    assert None not in found
    assert len(set(found)) == len(found)
    assert [fingerprint(pickle.loads(pickle.dumps(v))) for v in values()] == found
    assert all(weight(value, 1e6) < 1e6 for value in values())


def test_what_is_not_plain_data_has_none():
    shared = [1]
    values = [object(), [print], pd.Series([[1]]), np.ma.array([1]), [shared, shared]]
    assert list(map(fingerprint, values)) == [None] * len(values)


def test_weighing_stops_at_the_limit():
    endless = []
    endless.append(endless)
    assert weight(endless, 1000) > 1000
    assert weight(pd.Series(["x" * 10_000], dtype=object), 1e6) > 10_000
