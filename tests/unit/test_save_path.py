"""A newcomer can follow a save through few files."""

import sys
from pathlib import Path

import pytest

import kedro_steelcap
from tests.support.project import text

ROOT = Path(kedro_steelcap.__file__).parent


@pytest.mark.parametrize("branch", ["main", "dev"])
def test_a_save_passes_through_at_most_25_files(make_project, branch):
    project = make_project({"a": text("data/01/a.txt")})
    project.switch(branch)
    project.save("a", "zero")
    catalog, called = project.catalog(), set()
    # A catalog's first save also builds the dataset and asks git.
    catalog.save("a", "one")

    def note(frame, event, _):
        if event == "call":
            called.add(frame.f_code.co_filename)

    sys.setprofile(note)
    try:
        catalog.save("a", "two")
    finally:
        sys.setprofile(None)

    ours = sorted(file for file in map(Path, called) if file.is_relative_to(ROOT))
    assert ROOT / "store/commit.py" in ours
    assert len(ours) <= 25, [file.relative_to(ROOT).as_posix() for file in ours]
