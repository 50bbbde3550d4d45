"""Ways to write a node. The inputs a, b and c are 2, 3 and 5."""

# ruff: noqa: B006, E731, F403, F405
import dataclasses
import enum
import functools
import logging
import math as maths
import operator
import os.path
import re
import statistics
import xml.dom.minidom
from collections import OrderedDict as Ordered
from functools import partial
from itertools import *
from pathlib import Path

import numpy as np
import pandas as pd

from . import other, postponed
from .other import SEEN
from .other import scaled as rescaled

FACTOR = 10
LIMITS = {
    "low": 1,  # inclusive
    "high": 9,
}
COMPUTED = FACTOR / 4
GROWN = [1]
GROWN.append(2)
WEIGHTS = np.array([1.5, 2.5])
WORD = re.compile(r"[a-z]+", re.IGNORECASE)
NOTHING = object()
NOT_A_NUMBER = float("nan")
LATE = 1
x = 1000
catalog = {"price": 7}
calls = 0
logger = logging.getLogger(__name__)
REGISTER = []


def _bump(value):
    # Adds one.
    return value + 1


def add(x, y):
    """Adds."""
    return x + y


def with_helper(value):
    bumped = _bump(value)  # the helper
    return bumped * FACTOR


def defaults(x, y=FACTOR, z=7, *, w=LIMITS["high"]):
    return x, y, z, w


def stale_default(x, y=LATE):
    return x, y, LATE


LATE = 2


def sentinel(x, y=NOTHING):
    return y is NOTHING


def mutable_default(x, seen=[4]):
    return [*seen, x]


def star(first, *rest):
    return first, rest


def stars(**named):
    return named


def keyword_only(*, x, y):
    return x - y


def positional_only(x, /, y):
    return x - y


def same_object(one, two):
    return one is two


def _uses_module_x():
    return x


def shadows(x):
    return x + _uses_module_x()


def takes_catalog(catalog, context):
    return catalog * context


def uses_catalog(x):
    return catalog["price"] * x


def builtin_names(sum, id):
    return _total([sum, id])


def _total(values):
    return sum(values)


def max(x):
    return x + 50


def own_builtin(x):
    return max(x)


def constants(x):
    return (
        LIMITS["high"],
        COMPUTED,
        GROWN,
        WEIGHTS.sum() * x,
        WORD.findall("Ab 1"),
        str(NOT_A_NUMBER),
    )


def imports(x):
    text = xml.dom.minidom.parseString("<a/>").documentElement.tagName
    return (
        maths.floor(x),
        os.path.basename("a/b"),
        list(Ordered(k=x)),
        text,
        list(repeat(x, 2)),
    )


def inner_imports(x):
    import json

    from . import other as sibling
    from .other import FACTOR

    return json.dumps([x, FACTOR, sibling.scaled(x)])


def two_modules(x):
    return rescaled(x), _bump(x), FACTOR, other.scaled(x)


def shared_state(x):
    other.note(x)
    return SEEN.pop()


def module_dunders(x):
    logger.debug("called")
    return __name__, Path(__file__).name


def recursive(n):
    return 1 if n < 2 else n * recursive(n - 1)


def even(n):
    return n == 0 or _odd(n - 1)


def _odd(n):
    return n != 0 and even(n - 1)


def scopes(x):
    def inner(FACTOR):
        return [FACTOR * k for k in range(x) if (last := k) < LIMITS["high"]], last

    class Local:
        size = FACTOR

    match {"k": x}:
        case {"k": found, **rest}:
            pass
    return inner(3), Local.size, found, rest, f"{FACTOR:>{x}}{catalog['price']}"


def writes_global(x):
    global calls
    calls = x
    return _reads_global()


def _reads_global():
    return calls


def dynamic(x):
    return globals()["_bump"](x) + eval("FACTOR")


def early_return(x):
    if x > 1:
        return "big"
    return "small"


def multiline(x):
    text = """one
    two"""
    return text * x


def frame(x):
    return pd.DataFrame({"n": range(x)}).query("n < @x").to_dict()


def attributed(x):
    return x * attributed.rate


attributed.rate = 6
STEPS = {"bump": _bump, "twice": lambda v: v * 2}


def dispatches(x):
    return [step(x) for step in STEPS.values()]


if FACTOR > 5:

    def conditional(x):
        return x + 1
else:

    def conditional(x):
        return x - 1


def doubling(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs) * 2

    return wrapper


def adding(amount):
    def decorate(function):
        def wrapper(*args):
            return function(*args) + amount

        return wrapper

    return decorate


def registered(function):
    REGISTER.append(function)
    return doubling(function)


class Counting:
    def __init__(self, function):
        functools.update_wrapper(self, function)

    def __call__(self, x):
        return self.__wrapped__(x) + 100


@doubling
def decorated(x):
    return _bump(x)


@adding(FACTOR)
@doubling
def stacked(x):
    return _bump(x)


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _cached(x):
    return _bump(x)


def cached(x):
    return _cached(x)


@registered
def in_register(x):
    return _bump(x) + len(REGISTER)


@Counting
def class_decorated(x):
    return _bump(x)


def rebound(x):
    return _bump(x)


rebound = doubling(rebound)


@functools.singledispatch
def generic(x):
    return "anything"


@generic.register
def _(x: int):
    return "a number"


def multiplier(factor, extra=WEIGHTS):
    def multiply(x, offset=factor):
        text = """a
        b"""
        return _bump(x) * factor + offset + extra.sum() + len(text)

    return multiply


def counter():
    count = 0

    def step(x):
        nonlocal count
        count = x
        return count + 1

    return step


class Colour(enum.Enum):
    RED = 2


@dataclasses.dataclass
class Point:
    x: int


class Base:
    def apply(self, x):
        return x + 1


class Scaler(Base):
    rate = 4

    def __init__(self, factor):
        self.__factor = factor

    def apply(self, x):
        return super().apply(x) * self.__factor + _bump(0)

    def __call__(self, x):
        return _bump(x) * self.__factor

    @classmethod
    def of_class(cls, x):
        return cls.rate * _bump(x)

    @staticmethod
    def static(x):
        return _bump(x)


def classes(x):
    return Colour(x), Point(x)


def stream(x):
    for number in range(x):
        yield _bump(number)


def no_input():
    return FACTOR


namespace = {}
exec("def made(x): return x * 11", namespace)
named_lambda = lambda x: _bump(x) * 3
one_line = (lambda x: x + 1, lambda x: x - 1)
in_loop = [lambda x, n=n: x * n for n in (7, 8)]
ONE = "a"

# Each name's callable and inputs.
SHAPES = {
    "plain": (add, ["a", "b"]),
    "by_keyword": (keyword_only, {"y": "a", "x": "b"}),
    "skipped_default": (defaults, {"x": "a", "z": "b"}),
    "star": (star, ["a", "b", "c"]),
    "stars": (stars, {"p": "a", "not a name": "b", "class": "c"}),
    "positional_only": (positional_only, ["a", "b"]),
    "repeats": (same_object, ["params:list", "params:list"]),
    "odd_names": (
        star,
        ["params:deep.key", "space.dotted", "t@json", "parameters", "2 b"],
    ),
    "shadows_catalog": (takes_catalog, ["a", "b"]),
    "builtin_names": (builtin_names, ["a", "b"]),
    "no_input": (no_input, None),
    "partial": (partial(defaults, 1, w=WEIGHTS.tolist()), {"z": "a"}),
    "partial_override": (partial(keyword_only, x=1, y=2), {"y": "c"}),
    "partial_of_objects": (partial(star, Point(1), WORD), ONE),
    "partial_of_library": (partial(operator.sub, 10), ONE),
    "partial_of_method": (partial(Scaler(3).apply), ONE),
    "lambda": (lambda v: _bump(v) + FACTOR, ONE),
    "first_lambda": (one_line[0], ONE),
    "second_lambda": (one_line[1], ONE),
    "lambda_in_loop": (in_loop[0], ONE),
    "closure": (multiplier(3), ONE),
    "nonlocal": (counter(), ONE),
    "wrapped_twice": (doubling(doubling(with_helper)), ONE),
    "library_wrapper": (doubling(functools.lru_cache(with_helper)), ONE),
    "method": (Scaler(3).apply, ONE),
    "callable_object": (Scaler(3), ONE),
    "class_method": (Scaler.of_class, ONE),
    "static_method": (Scaler.static, ONE),
    "a_class": (Point, ONE),
    "library": (statistics.mean, "params:list"),
    "builtin": (operator.add, ["a", "b"]),
    "len": (len, "params:list"),
    "library_method": ("-{}-".join, "params:words"),
    "no_source": (namespace["made"], ONE),
    "hinted": (postponed.hinted, ONE),
}
SHAPES |= {
    name: (globals()[name], ONE)
    for name in """with_helper stale_default sentinel mutable_default shadows
    uses_catalog
    own_builtin constants imports inner_imports two_modules shared_state module_dunders
    recursive even scopes writes_global dynamic early_return multiline frame attributed
    dispatches conditional decorated stacked cached in_register class_decorated rebound
    generic classes stream named_lambda""".split()  # noqa: SIM905
}
