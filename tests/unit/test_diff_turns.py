"""Two readers share a workspace."""

import threading
import time

import pytest

from kedro_steelcap.diff.tables.turns import Turns


def test_they_overlap_only_while_they_stand_aside():
    turns, meeting, inside = Turns(), threading.Barrier(2, timeout=10), []

    def read():
        with turns.aside():
            meeting.wait()
        inside.append(1)
        time.sleep(0.02)
        return len(inside), inside.pop()

    assert turns.both(read, read) == ((1, 1), (1, 1))


def test_an_interruption_stops_the_other_reader():
    turns, has_begun = Turns(), threading.Event()

    def interrupted():
        with turns.aside():
            has_begun.wait(10)
        raise KeyboardInterrupt

    def endless():
        with turns.aside():
            has_begun.set()
            while time.monotonic() < deadline:
                turns.check()

    deadline = time.monotonic() + 20
    with pytest.raises(KeyboardInterrupt):
        turns.both(interrupted, endless)
    assert time.monotonic() < deadline
