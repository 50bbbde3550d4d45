"""Random builds, restores, copies and prunings, some killed, against dictionaries.

No two runs give the same result, so each result names the one run that made it.
"""

import shutil
from collections import defaultdict

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
)

from tests.integration.test_build import plan
from tests.support.dying import is_killed, needs_fork
from tests.support.machines import SEEDS, run_seeded
from tests.support.project import opened, parts, text, tree
from tests.support.team import choose

ENTRIES = {"model": text("data/model.txt"), "parts": parts("data/p", overwrite=True)}
CODE = """
import uuid

def train(word):
    result = word + uuid.uuid4().hex
    with open("../made.log", "a") as log:
        log.write(result + " ")
    return result, {"same": "same", word: result}
"""
TRUNK, BRANCHES = "main", ["one", "two"]
words, branches = st.sampled_from("ab"), st.sampled_from(BRANCHES)
steps = st.integers(0, 25)


class Team(RuleBasedStateMachine):
    def __init__(self, project, monkeypatch):
        super().__init__()
        shutil.rmtree(project.data, ignore_errors=True)
        self.project, self.monkeypatch = project, monkeypatch
        self.log = project.write("../made.log", "")
        self.own, self.before = {}, {}
        """By side: its result, and the one before its last change."""
        self.has = defaultdict(dict)
        """By side, the results that it holds or keeps, in order."""
        self.switch(TRUNK)
        self.run("a")

    @rule(side=st.sampled_from([TRUNK, *BRANCHES]))
    def switch(self, side):
        self.side = side
        self.monkeypatch.setenv("STEELCAP_BRANCH", side)

    @rule(word=words)
    def run(self, word):
        choose(self.project, word)
        self.project.run_registered()
        self.changed_to(self.made[-1])

    @rule(word=words)
    def build(self, word):
        choose(self.project, word)
        made, shown = self.made, self.shown
        sides = [TRUNK] if self.side == TRUNK else list(self.has)
        known = {each for side in sides for each in self.has[side] if each[0] == word}
        self.project.cli("build")
        now = self.loaded()
        assert (now[0], plan(self.project)) == (word, {})
        assert self.made == (made if known else [*made, now])
        assert now == shown if shown[0] == word else now in (known or {now})
        if now != shown:
            is_the_trunks = self.side != TRUNK and self.own[TRUNK][0] == word
            assert now == self.own[TRUNK] or not is_the_trunks
            self.changed_to(None if is_the_trunks else now)

    @precondition(lambda self: self.side in self.before)
    @rule()
    def restore(self):
        self.project.cli("restore")
        self.changed_to(self.before[self.side])

    @precondition(lambda self: self.side != TRUNK)
    @rule(source=branches)
    def copy(self, source):
        if source != self.side and (result := self.own.get(source)):
            self.project.cli("branch", "copy", source)
            self.changed_to(result)

    @precondition(lambda self: self.side == TRUNK)
    @rule(source=branches, word=words)
    def promote(self, source, word):
        choose(self.project, word)
        self.project.cli("branch", "promote", source)
        theirs = {each for each in self.has[source] if each[0] == word}
        if theirs and self.shown[0] != word:
            now = self.loaded()
            assert now in theirs
            self.changed_to(now)

    @rule(branch=branches)
    def clean(self, branch):
        self.project.cli("branch", "clean", "-b", branch)
        for known in self.own, self.before, self.has:
            known.pop(branch, None)

    @rule()
    def erase(self):
        self.project.cli("prune", "--keep", "0")
        self.before.pop(self.side, None)
        self.has[self.side] = dict.fromkeys(filter(None, [self.own.get(self.side)]))
        self.note_trunk()
        home = "" if self.side == TRUNK else f"_branches/{self.side}"
        stored = b"".join(tree(self.project.data / home / "_lineage").values())
        assert not any(each.encode() in stored for each in self.made)

    @rule(
        word=words, step=steps, command=st.sampled_from(["build", "restore", "prune"])
    )
    def kill(self, word, step, command):
        """Old or new, and never a mix. What is kept of it afterwards is whole."""
        choose(self.project, word)
        if command == "restore" and self.side not in self.before:
            return
        old, options = self.shown, ("--keep", "1") * (command == "prune")
        is_killed(lambda: self.project.cli(command, *options), step)
        now = self.loaded()
        if command == "restore":
            assert now in (old, self.before[self.side] or self.own[TRUNK])
        else:
            assert now == old or (command == "build" and now[0] == word)
        self.project.cli("build")
        assert self.loaded()[0] == word
        self.run(word)
        self.erase()

    @property
    def made(self):
        return self.log.read_text().split()

    @property
    def shown(self):
        return self.own.get(self.side) or self.own[TRUNK]

    def loaded(self):
        catalog = self.project.catalog()
        result = catalog.load("model")
        assert opened(catalog.load("parts")) == {"same": "same", result[0]: result}
        return result

    def changed_to(self, result):
        if self.side != TRUNK or TRUNK in self.own:
            self.before[self.side] = self.own.get(self.side)
        self.own[self.side] = result
        self.has[self.side] |= {result: None} if result else {}
        self.note_trunk()

    def note_trunk(self):
        if self.side == TRUNK:
            self.trunk = tree(self.project.data)

    @invariant()
    def a_load_gives_one_runs_results(self):
        assert self.loaded() == self.shown

    @invariant()
    def only_the_trunk_changes_the_trunk(self):
        assert tree(self.project.data) == self.trunk


@needs_fork
@pytest.mark.slow
@pytest.mark.parametrize("start", SEEDS)
def test_nothing_is_made_twice_or_lost(make_project, monkeypatch, start):
    project = make_project(ENTRIES, "keep=100")
    project.write("src/demo/nodes.py", CODE)
    project.set_nodes('node(train, "params:word", ["model", "parts"], name="train")')
    project.edit(
        "src/demo/pipeline_registry.py",
        "from tests.support import nodes",
        "from demo.nodes import train",
    )
    # Of the parameters, so that a promotion finds no uncommitted edit.
    project.write(".gitignore", "data\n__pycache__\nparameters.yml\n")
    project.git("rm", "--cached", "conf/base/parameters.yml")
    project.commit()
    # A promotion refuses a name that is known to neither git nor the store.
    for name in BRANCHES:
        project.git("branch", name)
    run_seeded(lambda: Team(project, monkeypatch), start, examples=3)
