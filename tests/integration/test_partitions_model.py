"""After any history of daily data, a build is right, and makes no needless call."""

import random
from fnmatch import fnmatchcase

import pytest

from tests.support import days
from tests.support.machines import SEEDS


class Week:
    """The model knows, for each side, the calls whose results that side has had."""

    def __init__(self, make_project, seed):
        self.random, self.calls = random.Random(seed), days.Calls()
        self.project = make_project(days.catalog(overwrite=seed % 4 > 1), "keep=99")
        self.branch, self.code = "main", {"main": {"clean": 0, "score": 0, "factor": 1}}
        self.raw, self.known = {"main": {}}, {"main": set()}
        self.finished = set()
        """A build that failed has just finished these calls."""
        self.last_day = 0
        days.set_code(self.project)
        for _ in range(3):
            self.arrive()

    def put(self, name, value):
        self.raw["main"][name] = value
        self.project.write(f"data/raw/{name}.txt", value)

    def arrive(self):
        self.last_day += 1
        self.put(f"d{self.last_day:02}", str(self.random.randint(1, 9)))

    def some_day(self):
        # The first stays, as Kedro cannot load a dataset of no partitions.
        return self.random.choice(sorted(self.raw["main"])[1:])

    def correct(self):
        """Some corrections clean to the same bytes, and "0" leaves the day out."""
        self.put(self.some_day(), self.random.choice("002345"))

    def correct_on_the_branch(self):
        name, value = self.some_day(), self.random.choice("02468")
        self.raw[self.branch][name] = value
        self.project.save("raw", {name: value})

    def withdraw(self):
        if len(self.raw["main"]) > 2:
            del self.raw["main"][name := self.some_day()]
            (self.project.data / f"raw/{name}.txt").unlink()

    def edit(self):
        """Each setting has two values, so many edits go back."""
        code = self.code[self.branch]
        code[self.random.choice(sorted(code))] ^= 2
        days.set_code(self.project, **code)

    def switch(self, branch=None):
        self.branch = branch or self.random.choice(["main", "a", "b"])
        self.code.setdefault(self.branch, dict(self.code["main"]))
        self.raw.setdefault(self.branch, {})
        self.known.setdefault(self.branch, set())
        self.project.switch(self.branch)
        days.set_code(self.project, **self.code[self.branch])

    def wanted(self, sample="*"):
        """Return the right data, and all that each call towards it depends on."""
        raw, code = self.raw["main"] | self.raw[self.branch], self.code[self.branch]
        data = days.expected(raw, **code, sample=sample)
        needs = {
            f"clean {name}": (name, day, code["clean"], code["factor"])
            for name, day in raw.items()
            if fnmatchcase(name, sample)
        }
        needs |= {
            f"score {name}": (name, day, code["score"])
            for name, day in data["cleaned"].items()
        }
        return data, needs

    def build(self, *options, sample="*"):
        data, needs = self.wanted(sample)
        known = self.known["main"] | self.known[self.branch] | self.finished
        made = self.calls.during(self.project.cli, "build", *options)
        assert days.contents(self.project) == data
        assert len(set(made)) == len(made)
        assert [call for call in made if call not in needs] == []
        assert [call for call in made if needs[call] in known] == []
        self.known[self.branch] |= set(needs.values())
        self.finished = set()

    def fail(self):
        self.edit()
        self.arrive()
        needs = self.wanted()[1]
        self.calls.failing = (
            f"{self.random.choice(['clean', 'score'])} d{self.last_day:02}"
        )
        with pytest.raises(ValueError, match="planned failure"):
            self.calls.during(self.project.cli, "build")
        self.calls.failing = None
        self.finished = {needs[call] for call in self.calls.heard}

    def sample(self):
        if self.branch == "main":
            self.switch("a")
        self.arrive()
        self.edit()
        # A result that is fresh for the whole would stay whole.
        self.build("--partitions", "d?[13579]", sample="d?[13579]")

    def merge(self):
        """Review a branch, let the raw data move on, and do as the trunk's job does."""
        self.switch(name := self.random.choice("ab"))
        self.edit()
        self.build()
        reviewed = set(self.wanted()[1].values())
        self.code["main"] = self.code.pop(name)
        self.switch("main")
        changes = [self.arrive, self.correct, self.withdraw]
        for change in self.random.sample(changes, self.random.randrange(3)):
            change()
        self.project.cli("branch", "promote", "--cautious", name)
        self.project.cli("branch", "clean", "--yes", "--branch", name)
        del self.raw[name], self.known[name]
        self.finished = reviewed
        self.build("--cautious")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_a_build_equals_a_run_and_makes_no_needless_call(make_project, seed):
    week = Week(make_project, seed)
    small = [week.arrive, week.correct, week.withdraw, week.edit, week.switch]
    small += [week.correct_on_the_branch]
    large = [week.fail, week.sample, week.merge, week.merge, None, None]
    week.build()
    for last in week.random.sample(large, len(large)):
        for action in [*week.random.sample(small, 2), *filter(None, [last])]:
            print(week.branch, action.__name__)
            action()
        week.build()
    built = days.contents(week.project)
    week.project.run_registered()
    assert days.contents(week.project) == built
