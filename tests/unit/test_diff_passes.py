"""The quick ways through a comparison give what the thorough ones give."""

from collections import Counter

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kedro_steelcap.diff.reading import parquet
from kedro_steelcap.diff.reading.parquet import read_parquet
from kedro_steelcap.diff.settings import Settings
from kedro_steelcap.diff.tables import joins
from kedro_steelcap.diff.tables.compare import compare_tables
from kedro_steelcap.diff.tables.table import PARTITION, Stack, Table
from kedro_steelcap.diff.tables.workspace import workspace
from kedro_steelcap.progress import Progress


@pytest.fixture(scope="module")
def space():
    with workspace(Settings(), Progress(print)) as opened:
        yield opened


def table(space, keys):
    rows = f"SELECT unnest({keys}::INTEGER[]) AS k, k * 2 AS x".replace("None", "NULL")
    return Table.of(space, f"({rows})")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([1, 1, 2], [1, 2]),
        ([1, 2], [1, 1, 2]),
        ([1, 1], [1, 1]),
        ([1, 1, 2], [1, 2, 2]),
        ([1, 3, 3], [1]),
        ([1], [1, None, None]),
        ([1, None], [1, 2]),
        ([None, 1], [None]),
    ],
)
def test_repeats_that_the_sample_misses_are_still_counted(space, monkeypatch, old, new):
    monkeypatch.setattr(joins, "seems_unique", lambda *_: True)
    before, after = Counter(old), Counter(new)
    expected = (after - before).total(), (before - after).total()
    for key in ([], ["k"]):
        rows = compare_tables(space, table(space, old), table(space, new), [key]).rows
        assert (rows.added, rows.removed) == expected
    repeated = [sum(n > 1 for n in side.values()) for side in (before, after)]
    assert [rows.old_duplicates.keys, rows.new_duplicates.keys] == repeated


def test_a_key_that_many_rows_share_is_not_joined(space):
    rows = "(SELECT if(range % 2 = 0, range, -1) AS k FROM range(300000))"
    side = Table.of(space, rows)
    found = compare_tables(space, side, side, [["k"]]).rows
    assert (found.added, found.removed, found.old_duplicates.rows) == (0, 0, 150000)


def test_partitions_read_together_are_as_if_read_one_by_one(space, tmp_path):
    frame = pd.DataFrame({"a": [1, 2, 3], "b": [0.5, None, 2.0]})
    frames = [
        *(frame, frame[:0], frame[:2] + 7),
        *(frame[["b", "a"]], frame.astype(float), frame.rename(columns=str.upper)),
        *(frame[1:], frame[2:]),
        *(frame.assign(b=pd.Categorical(list(text))) for text in ("xyx", "pqq")),
        *[frame.assign(file_index=9)] * 2,
        *[frame.set_index(name) for name in "aabb"],
    ]
    tables = [pa.Table.from_pandas(each) for each in frames]
    tables += [tables[0].replace_schema_metadata({"by": who}) for who in "xy"]
    paths = {f"it's {n}": str(tmp_path / f"[{n}].pq") for n in range(len(tables))}
    for each, path in zip(tables, paths.values(), strict=True):
        pq.write_table(each, path)

    def stacked(pieces):
        stack = Stack(space)
        for piece in pieces:
            stack.add(piece)
        whole = stack.table()
        with space.in_order():
            return whole.columns, whole.layout, space.all(f"FROM {whole.source}")

    together = list(parquet.read_alike(space, paths, as_pandas=True))
    # How many are alike depends on the version of pandas that wrote them.
    assert (len(together) <= len(paths) - 3) == parquet._TELLS_THE_FILE
    assert stacked(together) == stacked(
        read_parquet(space, path, as_pandas=True).with_text(space, PARTITION, name)
        for name, path in paths.items()
    )
