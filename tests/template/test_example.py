"""The example's data, and its result on Kedro's tutorial data."""

import json
import shutil
import sys

import pandas as pd
import pytest

from .helpers import REPOSITORY, edit, run

RAW_FILES = ["companies.csv", "reviews.csv", "shuttles.xlsx"]
TUTORIAL_DATA = REPOSITORY.parent / "shared" / "spaceflights"


def test_the_samples_are_what_the_generator_writes(tmp_path):
    run(sys.executable, "tools/sample_data.py", tmp_path, cwd=REPOSITORY)

    for name in RAW_FILES:
        # A workbook holds the time it was saved, so its cells are compared.
        read = pd.read_excel if name.endswith(".xlsx") else pd.read_csv
        shipped = read(REPOSITORY / "template/data/01_raw" / name)
        pd.testing.assert_frame_equal(shipped, read(tmp_path / name))


@pytest.mark.skipif(not TUTORIAL_DATA.is_dir(), reason="needs ../shared/spaceflights")
def test_the_tutorial_data_gives_the_reference_result(project):
    data = project.path / "data"
    for name in RAW_FILES:
        shutil.copyfile(TUTORIAL_DATA / name, data / "01_raw" / name)

    project.run("kedro", "run")

    assert len(pd.read_parquet(data / "03_primary/model_input_table.parquet")) == 6027
    metrics = json.loads((data / "08_reporting/metrics.json").read_bytes())
    assert round(metrics["r2"], 3) == 0.387


def test_a_value_that_cannot_be_read_stops_the_run(project):
    edit(project.path / "data/01_raw/companies.csv", "\n2,60%,", "\n2,0.6,")

    done = project.run("kedro", "run", check=False)

    assert done.returncode == 1
    assert "Cannot read '0.6' in column company_rating, row 3" in done.stdout
