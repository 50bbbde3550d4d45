"""Node functions, importable by worker processes."""

from functools import partial

from kedro.pipeline import node


def same(value):
    return value


def shout(value):
    return value.upper()


def join(*values):
    return "+".join(values)


def chunks(values):
    for value in values:
        if isinstance(value, Exception):
            raise value
        yield value


def _bound(function, value):
    bound = partial(function, value)
    bound.__name__ = function.__name__
    return bound


def gives(value, output, name="make"):
    return node(_bound(same, value), None, output, name=name)


def yields(values, outputs, name="stream"):
    return node(_bound(chunks, values), None, outputs, name=name)
