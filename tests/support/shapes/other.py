"""A second module, with names that the first uses for other things."""

FACTOR = 100
SEEN = []


def scaled(x):
    return _bump(x) * FACTOR


def _bump(x):
    return x + 1000


def note(x):
    SEEN.append(x)
