"""Random histories, checked against dictionaries."""

import shutil

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from kedro.io import DatasetError

from kedro_steelcap.errors import UnfinishedError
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
# A failed save of one of these leaves the others unreadable too.
TOGETHER = {"parts": {"parts", "inner"}, "inner": {"parts", "inner"}}
names = st.sampled_from(sorted(ENTRIES))


class Store(RuleBasedStateMachine):
    def __init__(self, project, monkeypatch):
        super().__init__()
        shutil.rmtree(project.data, ignore_errors=True)
        self.project, self.monkeypatch = project, monkeypatch
        self.values = {branch: {} for branch in BRANCHES}
        self.broken = {branch: set() for branch in BRANCHES}
        self.counter = 0
        self.switch("main")
        for name in ENTRIES:
            self.save(name, "b")

    @rule(branch=st.sampled_from(BRANCHES))
    def switch(self, branch):
        self.branch = branch
        self.monkeypatch.setenv("STEELCAP_BRANCH", branch)
        self.catalog = self.project.catalog()

    @rule(name=names, key=st.sampled_from("abc"))
    def save(self, name, key):
        self.counter += 1
        value = f"<{self.counter}>"
        self.renew(name)
        self.catalog.save(name, {key: value} if name == "parts" else value)
        own = self.values[self.branch]
        if name == "log":
            own["log"] = self.seen("log", "") + value
        else:
            own[{"parts": key, "inner": "a"}.get(name, name)] = value
        self.broken[self.branch].discard(name)
        if name == "inner":
            self.broken[self.branch].discard("parts")
        if self.branch == "main":
            self.trunk = tree(self.project.data)

    @precondition(lambda self: self.branch != "main")
    @rule(name=names, key=st.sampled_from("abc"))
    def fail(self, name, key):
        self.renew(name)
        with pytest.raises(DatasetError, match="broke"):
            self.catalog.save(name, {key: "half!"} if name == "parts" else "half!")
        if name == "inner":
            self.broken[self.branch].discard("parts")
        if name != "model":
            self.broken[self.branch].add(name)

    @rule(branch=st.sampled_from(BRANCHES[1:]))
    def clean(self, branch):
        self.project.cli("branch", "clean", "-b", branch)
        self.values[branch], self.broken[branch] = {}, set()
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
            if self.broken[self.branch] & TOGETHER.get(name, {name}):
                with pytest.raises(UnfinishedError):
                    catalog.load(name)
            elif name == "parts":
                expected = {key: self.seen(key) for key in "abc" if self.seen(key)}
                assert opened(catalog.load(name)) == expected
            else:
                assert catalog.load(name) == self.seen("a" if name == "inner" else name)

    @invariant()
    def only_the_trunk_changes_the_trunk(self):
        assert tree(self.project.data) == self.trunk


@pytest.mark.slow
def test_the_promises_hold(make_project, monkeypatch):
    project = make_project(ENTRIES)
    seeded = settings(
        derandomize=True,
        max_examples=20,
        stateful_step_count=25,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Store(project, monkeypatch), settings=seeded)
