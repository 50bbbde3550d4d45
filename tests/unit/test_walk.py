"""What the walk decides for a build, a plan that reuses, and a promotion."""

from dataclasses import dataclass, replace

import pytest

from kedro_steelcap.planning.candidates import Reuse
from kedro_steelcap.planning.groups import groups_of
from kedro_steelcap.planning.keys import made_from
from kedro_steelcap.planning.plan import plan
from kedro_steelcap.planning.promotion_policy import UP_TO_DATE, PromotionPolicy, choose
from kedro_steelcap.planning.runner import BuildPolicy
from kedro_steelcap.planning.states import State, as_source
from kedro_steelcap.planning.walk import walk
from kedro_steelcap.store.record import Record
from tests.unit.test_plan import FILE, at, changed, node, recorded, specs_with

WAITS = "`a` has to be built first"


class States(dict):
    def __call__(self, name):
        return self.get(name, State("missing"))

    def after_taking(self, reuse):
        return States(self | {n: copy.as_taken for n, copy in reuse.copies.items()})


@dataclass
class Offer:
    as_taken: State
    obstacle: str | None = None

    @property
    def record(self):
        return self.as_taken.record

    def is_in_place(self, now):
        return now.record == self.record


def line(edited="", always="", **datasets):
    """Return the pipeline raw → a → b → c, whose nodes are called A, B and C."""
    nodes = (
        node(
            name.upper(),
            given,
            name,
            code={f"function nodes.{name.upper()}": str(name in edited)},
            tags=["always"] * (name in always),
        )
        for given, name in [("raw", "a"), ("a", "b"), ("b", "c")]
    )
    return specs_with(*nodes, **datasets)


def ran(specs, other_bytes=""):
    """Return the states after a run, in which some datasets got other bytes."""
    states = {
        name: State("trunk", name, content=f"{name} {name in other_bytes}")
        for name in specs.datasets
    }

    def source_of(name):
        return as_source(specs.datasets[name], states[name])

    for maker in specs.nodes:
        made = made_from(specs, maker, source_of, {})
        for name in specs.stored_outputs(maker):
            own = replace(made, observed={}, settings=specs.datasets[name].settings)
            record = Record(name, name, "p", node=maker, made=own, overrides=[])
            record = replace(record, id=name, time="", content=states[name].content)
            states[name] = replace(states[name], record=record)
    return states


def waves(specs, states, cautious=False, reusable=""):
    """Return the nodes that run or are left in each wave, if no run changes a byte."""
    policy = BuildPolicy(States(states), cautious, lambda g: g.nodes[0] in reusable)
    return [
        "".join(n for d in wave.values() for n in [*d.run, *map(str.lower, d.left)])
        for wave in walk(specs, groups_of(specs), policy)
    ]


@pytest.mark.parametrize(
    ("edited", "reusable", "expected"),
    [
        ("", "", [""]),
        ("c", "", ["C"]),
        ("a", "", ["A", ""]),
        ("abc", "", ["ABC"]),
        ("ac", "", ["A", "C"]),
        ("abc", "B", ["A", "BC"]),
        ("abc", "ABC", ["A", "B", "C"]),
    ],
)
def test_a_build_waits_only_where_that_may_spare_a_run(edited, reusable, expected):
    assert waves(line(edited), ran(line()), reusable=reusable) == expected


def test_a_build_does_not_leave_it_to_kedro_to_order_two_names_of_one_file():
    nodes = node("R", "all", "sum"), node("W", "", "one")
    specs = specs_with(*nodes, all=at("in/*.csv"), one=at("in/a.csv"))
    states = changed(changed(ran(specs), "one", reads="missing"), "sum", record=None)
    assert waves(specs, states) == ["W", "R"]


@pytest.mark.parametrize(
    ("edited", "expected"), [("a", ["A", ""]), ("ab", ["A", "bc"])]
)
def test_a_cautious_build_leaves_an_append_only_once_it_is_stale(edited, expected):
    appends = replace(FILE, effect="append")
    assert waves(line(edited, b=appends), ran(line(b=appends)), True) == expected


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ("", ["stale", "maybe", "maybe"]),
        ("A", ["reuse", "stale", "maybe"]),
        ("ABC", ["reuse", "reuse", "reuse"]),
        ("BC", ["stale", "maybe", "maybe"]),
    ],
)
def test_a_plan_goes_on_from_what_it_would_reuse(found, expected):
    earlier = ran(line("a"), other_bytes="abc")

    def find(group, states):
        name = group.nodes[0].lower()
        if group.nodes[0] in found:
            return "dev", States(states | {name: earlier[name]})
        return None

    verdicts = plan(line("a"), States(ran(line())), find=find).values()
    assert ["reuse" if v.reuse else v.state for v in verdicts] == expected


def promoted(specs, trunk, branch, history=None, obstacles=None, **options):
    """Return what is promoted, why the rest is left, and how many nodes remain."""

    def offered(states, obstacles):
        def of(group, _):
            names = filter(states.get, specs.stored_outputs(*group.nodes))
            return Reuse({n: Offer(states[n], obstacles.get(n)) for n in names})

        return of

    offers = offered(branch, obstacles or {}), offered(history or {}, {})
    done = choose(specs, PromotionPolicy(States(trunk), *offers, **options))
    names = [name for reuse in done.chosen.values() for name in reuse.copies]
    return " ".join(names), done.left, done.to_build


def only(states, names):
    return {name: states[name] for name in names}


OLD, NEW = ran(line()), ran(line("b"), other_bytes="bc")


@pytest.mark.parametrize(
    ("specs", "trunk", "branch", "expected"),
    [
        (line("b"), OLD, only(NEW, "bc"), ("b c", {}, 0)),
        (line("b"), OLD, only(NEW, "b"), ("b", {}, 1)),
        (line("b"), OLD, {}, ("", {}, 2)),
        (line("b"), NEW, only(NEW, "bc"), ("", dict.fromkeys("bc", UP_TO_DATE), 0)),
        (
            line(),
            OLD,
            only(NEW, "b"),
            ("", {"b": "`B` would be stale on the trunk: function `B` changed"}, 0),
        ),
        (line("ab"), OLD, only(NEW, "b"), ("", {"b": WAITS}, 3)),
        (line("b", always="a"), OLD, only(NEW, "bc"), ("b c", {}, 1)),
        (
            line("b"),
            OLD,
            only(changed(NEW, "b", altered=True), "b"),
            (
                "",
                {
                    "b": "`B` would be stale on the trunk: "
                    "`b` was altered after it was saved"
                },
                2,
            ),
        ),
    ],
    ids=[
        "merged",
        "half built",
        "no data",
        "promoted before",
        "not merged",
        "an input is out of date",
        "after a node that always runs",
        "altered",
    ],
)
def test_a_copy_is_promoted_if_the_trunk_would_make_it(specs, trunk, branch, expected):
    assert promoted(specs, trunk, branch) == expected


def test_the_branchs_history_is_asked_if_its_present_copy_does_not_fit():
    later = only(ran(line("ab"), other_bytes="abc"), "bc")
    assert promoted(line("b"), OLD, later, history=NEW) == ("b c", {}, 0)


@pytest.mark.parametrize(
    ("trunk", "branch", "options", "reason"),
    [
        (OLD, NEW, {"obstacles": {"b": "it appends"}}, "it appends"),
        (
            recorded(OLD, "b", by_hand=True),
            NEW,
            {"cautious": True},
            "--cautious keeps the trunk's data, as `b` was saved by hand",
        ),
        (OLD, recorded(NEW, "b", dirty=True), {"has_edits": True}, "uncommitted edits"),
    ],
)
def test_what_is_left_holds_back_what_follows(trunk, branch, options, reason):
    names, left, _ = promoted(line("b"), trunk, only(branch, "bc"), **options)
    assert (names, left["c"]) == ("", "`b` has to be built first")
    assert reason in left["b"]
    assert promoted(line("b"), trunk, only(branch, "bc"))[0] == "b c"


@pytest.mark.parametrize(("edited", "expected"), [("", ""), ("c", "a b c")])
def test_other_bytes_of_the_same_code_come_only_if_that_saves_work(edited, expected):
    specs = specs_with(*line(edited).nodes.values(), node("D", "raw", "d"))
    trunk = ran(specs_with(*line().nodes.values(), node("D", "raw", "d")))
    names, left, to_build = promoted(specs, trunk, ran(specs, other_bytes="abcd"))
    assert (names, left["d"], to_build) == (expected, UP_TO_DATE, 0)


def joined(code="1", **fields):
    return specs_with(
        node("split", "raw", "_x _y", code={"function nodes.split": code}),
        node("train", "_x", "model"),
        node("score", "model _y", "score", **fields),
    )


def test_nodes_that_run_together_are_left_together():
    branch, obstacles = ran(joined("2")), {"score": "it appends"}
    assert promoted(joined("2"), ran(joined()), branch, obstacles=obstacles)[1] == {
        "model": "it is made together with `score`, which cannot be promoted",
        "score": "it appends",
    }


def test_a_result_held_back_by_a_neighbour_names_it_and_the_way_out():
    specs = joined("2", tags=["always"])
    assert promoted(specs, ran(joined()), ran(specs))[1]["model"] == (
        "`train` runs together with `score`. "
        "`score` would be stale on the trunk: it is tagged `always`. "
        "Add `_y` to the catalog to separate them."
    )


@pytest.mark.parametrize(
    ("trunk", "reason"),
    [
        (recorded(OLD, "a", by_hand=True, made=None), "`a` was saved by hand"),
        (changed(OLD, "a", altered=True), "`a` was altered after it was saved"),
        (changed(OLD, "a", record=None), "`a` has no record of how it was made"),
    ],
)
def test_a_cautious_plan_keeps_a_result_that_no_run_gives_back(trunk, reason):
    verdicts = plan(line(), States(trunk), cautious=True)
    assert (verdicts["A"].state, verdicts["A"].reasons[0]) == ("left", reason)
    assert (verdicts["B"].state, verdicts["B"].reasons) == ("left", [WAITS])


def test_a_node_with_no_output_holds_those_that_share_its_memory():
    nodes = node("A", "raw", "_x"), node("B", "_x", "b"), node("mail", "_x", "")
    verdicts = plan(specs_with(*nodes), States(ran(specs_with(*nodes))), cautious=True)
    reason = "`mail` saves no output, so it may have side effects"
    assert [(v.state, v.reasons) for v in verdicts.values()] == [("left", [reason])] * 3
