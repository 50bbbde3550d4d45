"""The quick ways through a comparison give what the thorough ones give."""

import threading
import time
from collections import Counter

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from kedro_datasets.pandas import CSVDataset

from kedro_steelcap.diff.reading import csv_files, parquet
from kedro_steelcap.diff.reading.parquet import read_parquet
from kedro_steelcap.diff.settings import Settings
from kedro_steelcap.diff.tables.compare import compare_tables
from kedro_steelcap.diff.tables.table import PARTITION, Sheet, Stack
from kedro_steelcap.diff.tables.workspace import workspace
from kedro_steelcap.progress import Progress


@pytest.fixture(scope="module")
def space():
    with workspace(Settings(), Progress(print)) as opened:
        yield opened


def table(space, keys):
    rows = f"SELECT unnest({keys}::INTEGER[]) AS k, k * 2 AS x".replace("None", "NULL")
    return Sheet.of(space, f"({rows})")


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
def test_repeated_keys_are_counted_on_either_side(space, old, new):
    before, after = Counter(old), Counter(new)
    expected = (after - before).total(), (before - after).total()
    for key in ([], ["k"]):
        rows = compare_tables(space, table(space, old), table(space, new), [key]).rows
        assert (rows.added, rows.removed) == expected
    repeated = [sum(n > 1 for n in side.values()) for side in (before, after)]
    assert [rows.old_duplicates.keys, rows.new_duplicates.keys] == repeated


def test_a_key_that_many_rows_share_is_not_joined(space):
    rows = "(SELECT if(range % 2 = 0, range, -1) AS k FROM range(300000))"
    side = Sheet.of(space, rows)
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


def csv_datasets(folder, *texts):
    for number, text in enumerate(texts):
        (folder / f"{number}.csv").write_text(text)
        yield CSVDataset(filepath=str(folder / f"{number}.csv"))


def test_two_csv_files_are_parsed_at_once(space, tmp_path, monkeypatch):
    meeting, blocks = threading.Barrier(2, timeout=10), csv_files._Blocks

    def once_both_have_begun(file):
        meeting.wait()
        return blocks(file)

    monkeypatch.setattr(csv_files, "_Blocks", once_both_have_begun)
    datasets = list(csv_datasets(tmp_path, "a\n1\n", "a\n2\n"))
    tables = csv_files.scan_csvs(space, datasets)
    assert [space.all(f"FROM {each.source}") for each in tables] == [[("1",)], [("2",)]]


def test_an_interruption_stops_the_other_csv_file(space, tmp_path, monkeypatch):
    has_begun, deadline = threading.Event(), time.monotonic() + 20

    class Endless(csv_files._Blocks):
        def __init__(self, file):
            if file.read() == b"interrupted\n":
                has_begun.wait(10)
                raise KeyboardInterrupt

        def read(self, size):
            has_begun.set()
            time.sleep(0.01)
            return b"1\n" if time.monotonic() < deadline else b""

    monkeypatch.setattr(csv_files, "_Blocks", Endless)
    datasets = list(csv_datasets(tmp_path, "interrupted\n", "a\n"))
    with pytest.raises(KeyboardInterrupt):
        csv_files.scan_csvs(space, datasets)
    assert time.monotonic() < deadline


@pytest.mark.parametrize("is_wanted", [True, False])
def test_a_query_beside_other_work_gives_the_threads_back(space, is_wanted):
    threads = "SELECT current_setting('threads')"
    before = space.one(threads)
    kept = space.keep_beside("FROM range(3)", lambda: is_wanted)
    assert (kept and space.count(kept)) == (3 if is_wanted else None)
    assert space.one(threads) == before
