"""A process may be killed at any step of a save."""

import pytest

from kedro_steelcap.catalog.status import state_of
from tests.support.dying import killed_at_each_step, needs_fork
from tests.support.nodes import gives
from tests.support.project import opened, parts, text, tree

pytestmark = [needs_fork, pytest.mark.slow]
STEP = {
    "type": "kedro_steelcap.StepDataset",
    "root": "data",
    "step": "s",
    "file_name": "s.txt",
}
ENTRIES = {
    "file": text("data/01/file.txt"),
    "version": text("data/02/model.txt", versioned=True),
    "anew": parts("data/03/anew", overwrite=True),
    "added": parts("far/away/added"),
    "step": STEP,
}


def values(word, names):
    return [
        dict.fromkeys("ab", word) if "path" in ENTRIES[name] else word for name in names
    ]


def loaded(project, names):
    catalog = project.catalog()
    return [
        opened(catalog.load(n)) if "path" in ENTRIES[n] else catalog.load(n)
        for n in names
    ]


@pytest.mark.parametrize("branch", ["main", "dev"])
@pytest.mark.parametrize("names", [["file"], ["anew"], list(ENTRIES)], ids=len)
def test_readers_get_all_that_is_old_or_all_that_is_new(make_project, branch, names):
    project = make_project(
        ENTRIES | {"other": text("data/other.txt"), "far": text("far/away/x/y.txt")}
    )
    project.run(gives(values("old", names), names))
    project.switch(branch)
    old, new, seen = values("old", names), values("new", names), []

    # Five outputs repeat each kind of step five times.
    stride = 3 if len(names) > 1 else 1
    for _ in killed_at_each_step(lambda: project.run(gives(new, names)), stride):
        found = loaded(project, names)
        assert found in (old, new)
        seen.append(found == new)
        assert (
            project.read("data/01/file.txt") in ("old", "new")
            if "file" in names
            else True
        )
        if len(seen) % 2:
            project.run(gives(("any", "any"), ["other", "far"]))
            assert loaded(project, names) == found
            left = [name for name in tree(project.path, True) if "_scratch" in name]
            assert [name for name in left if not name.endswith(("-gate", ".tmp"))] == []
        project.run(gives(old, names))

    assert set(seen) == {False, True}
    assert loaded(project, names) == new


@pytest.mark.parametrize(
    ("branch", "name", "hook"),
    [("main", "file", ""), ("dev", "file", "keep=0"), ("main", "version", "")],
)
def test_a_file_and_its_record_count_together(make_project, branch, name, hook):
    project = make_project(ENTRIES, hook)
    project.switch(branch)
    seen = set()

    project.run(gives("old", name, "old"))
    for _ in killed_at_each_step(lambda: project.run(gives("new", name, "new"))):
        for _ in "as it was left", "once another run has cleared up":
            state = state_of(project.catalog(), name)
            assert not state.altered
            assert state.record.node == project.load(name)
            seen.add(state.record.node)
            project.run(gives("any", "step"))
        project.run(gives("old", name, "old"))

    assert seen == {"old", "new"}
