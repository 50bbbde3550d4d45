"""A second module, with names that the first uses for other things."""

import functools

FACTOR = 100
COUNT = 0
OFFSET = 0
COLUMNS = [
    "price",  # in dollars
]
SEEN = []


def scaled(x):
    return _bump(x) * FACTOR


def _bump(x):
    return x + 1000


def note(x):
    SEEN.append(x)


def bumped(value):
    return value + 1


@functools.cache
def remembered(x):
    return bumped(x)


def count(x):
    global COUNT
    COUNT = x


def offset():
    return OFFSET


def total(values):
    return sum(values)
