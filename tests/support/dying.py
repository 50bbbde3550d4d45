"""Work that is killed at each of its steps in turn, in a forked process."""

import itertools
import os
import signal
import traceback

import pytest

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def killed_at_each_step(work, stride=1):
    """Yields after each kill, and ends once the work has got through."""
    for last in itertools.count(0, stride):
        if not is_killed(work, last):
            assert last, "it was never killed"
            return
        yield last


def is_killed(work, last):
    """At that step, unless the work ends before it."""
    if (child := os.fork()) == 0:
        _run(work, last)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return bool(status)


def _run(work, last):
    steps = itertools.count()

    def dying(call):
        def step(*arguments, **options):
            if next(steps) == last:
                os.kill(os.getpid(), signal.SIGKILL)
            return call(*arguments, **options)

        return step

    for name in ("replace", "unlink", "link"):
        setattr(os, name, dying(getattr(os, name)))
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
