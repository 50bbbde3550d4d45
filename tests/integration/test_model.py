"""Random histories, checked against dictionaries."""

import shutil

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    rule,
)
from kedro.io import DatasetError
from kedro.pipeline import node

from kedro_steelcap.errors import UnfinishedError
from tests.support.machines import SEEDS, run_seeded
from tests.support.nodes import gives
from tests.support.project import custom, opened, parts, tree

PLAIN = "tests.support.datasets.Plain"
ENTRIES = {
    "file": custom("Plain", filepath="data/file.txt"),
    "log": custom("Log", filepath="data/log.txt"),
    "model": custom("Fragile", filepath="data/model.txt", versioned=True),
    "parts": parts("data/p", dataset=PLAIN),
    "inner": custom("Plain", filepath="data/p/a.txt"),
}
BRANCHES = ["main", "feature/x", "feature-x", "Feature-X"]
names = st.sampled_from(sorted(ENTRIES))
keys = st.sampled_from("abc")


class Store(RuleBasedStateMachine):
    def __init__(self, project, monkeypatch):
        super().__init__()
        shutil.rmtree(project.data, ignore_errors=True)
        self.project, self.monkeypatch = project, monkeypatch
        self.values = {branch: {} for branch in BRANCHES}
        self.counter = 0
        self.switch("main")
        for name in ENTRIES:
            self.save(name, "b")

    @rule(branch=st.sampled_from(BRANCHES))
    def switch(self, branch):
        self.branch = branch
        self.monkeypatch.setenv("STEELCAP_BRANCH", branch)
        self.catalog = self.project.catalog()

    @rule(name=names, key=keys)
    def save(self, name, key):
        self.counter += 1
        value = f"<{self.counter}>"
        self.renew(name)
        self.catalog.save(name, {key: value} if name == "parts" else value)
        self.expect(name, key, value)

    def expect(self, name, key, value):
        own = self.values[self.branch]
        if name == "log":
            own["log"] = self.seen("log", "") + value
        else:
            own[{"parts": key, "inner": "a"}.get(name, name)] = value
        if self.branch == "main":
            self.trunk = tree(self.project.data)

    @rule(name=names, key=keys)
    def fail(self, name, key):
        self.renew(name)
        with pytest.raises(DatasetError, match="broke"):
            self.catalog.save(name, {key: "half!"} if name == "parts" else "half!")
        if (
            name == "model" and self.branch == "main"
        ):  # which leaves a version unfinished
            self.trunk = tree(self.project.data)

    @rule(pair=st.permutations(["file", "log", "inner"]))
    def fail_at_a_second_output(self, pair):
        with pytest.raises(DatasetError, match="broke"):
            self.project.run(gives(("whole", "half!"), pair[:2]))

    @rule(
        name=st.sampled_from(["file", "parts", "inner"]),
        key=keys,
        other=keys,
        cleans=st.booleans(),
    )
    def overlap(self, name, key, other, cleans):
        """Something else comes between a run's save and its load."""
        cleans = cleans and self.branch != "main"
        self.counter += 1
        value = f"<{self.counter}>"

        def between(_):
            self.expect(name, key, value)
            self.clean(self.branch) if cleans else self.save(name, other)
            return "done"

        def read(data, _):
            return data[key]() if name == "parts" else data

        steps = (
            gives(({key: value} if name == "parts" else value, "go"), [name, "go"]),
            node(between, "go", "then"),
            node(read, [name, "then"], "seen"),
        )
        if name == "parts" and key != other and not cleans:
            assert self.project.run(*steps)["seen"].load() == value
        else:
            with pytest.raises(UnfinishedError, match="Something else has saved"):
                self.project.run(*steps)
        if self.branch == "main":  # The last node has a record of its own.
            self.trunk = tree(self.project.data)

    @rule(branch=st.sampled_from(BRANCHES[1:]))
    def clean(self, branch):
        self.project.cli("branch", "clean", "-b", branch)
        self.values[branch] = {}
        self.catalog.release("model")

    def renew(self, name):
        """A catalog saves only one version."""
        if name == "model":
            self.switch(self.branch)

    def seen(self, key, default=None):
        return (self.values["main"] | self.values[self.branch]).get(key, default)

    @invariant()
    def each_load_gives_the_branchs_or_else_the_trunks(self):
        catalog = self.catalog
        for name in ENTRIES:
            if name == "parts":
                expected = {key: self.seen(key) for key in "abc" if self.seen(key)}
                assert opened(catalog.load(name)) == expected
            else:
                assert catalog.load(name) == self.seen("a" if name == "inner" else name)

    @invariant()
    def only_the_trunk_changes_the_trunk(self):
        assert tree(self.project.data) == self.trunk


@pytest.mark.slow
@pytest.mark.parametrize("start", SEEDS)
def test_the_promises_hold(make_project, monkeypatch, start):
    project = make_project(ENTRIES)
    run_seeded(lambda: Store(project, monkeypatch), start, examples=6)
