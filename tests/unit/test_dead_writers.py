"""When a writer counts as dead, and what it leaves in the temporary folder."""

import tempfile
import time

import pytest
from kedro.pipeline import node

from kedro_steelcap.store.copies import Copy
from kedro_steelcap.store.files import locks
from tests.support.project import parts, text


def test_a_dead_writer_is_looked_at_once_and_known_for_two_days(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    dead, living, now = locks.Writer(stages=True), locks.Writer(True), time.time()
    dead.close(left_debris=True)
    monkeypatch.setattr(time, "time", lambda: now + 60)
    locks.clear_dead_writers()
    assert (locks.is_alive(dead.id), locks.is_alive(living.id)) == (False, True)
    living.close()

    with monkeypatch.context() as patch:
        patch.delattr(locks, "lock")
        locks.clear_dead_writers()

    monkeypatch.setattr(time, "time", lambda: now + 2 * 24 * 3600 + 60)
    locks.clear_dead_writers()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("stages", [True, False])
def test_a_writer_about_to_take_its_lock_is_left_alone(tmp_path, monkeypatch, stages):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    lock, now, others_tries = locks.lock, time.time(), []

    def lock_after_another_run_began(file, wait):
        with monkeypatch.context() as other:
            other.setattr(time, "time", lambda: now + 60)
            other.setattr(locks, "lock", lambda *a, **k: not others_tries.append(a))
            locks.clear_dead_writers()
        return lock(file, wait)

    with monkeypatch.context() as patch:
        patch.setattr(locks, "lock", lock_after_another_run_began)
        writer = locks.Writer(stages)

    assert others_tries == []
    assert locks.is_alive(writer.id)
    writer.close(left_debris=True)
    locks.clear_dead_writers()
    assert locks.is_alive(writer.id) is (False if stages else None)


def test_a_small_outputs_mark_lasts_while_a_large_one_moves(make_project, monkeypatch):
    project = make_project({"p": parts("data/p"), "x": text("data/x.txt")})
    marks, swap = [], Copy.swap

    def noting(copy, old, new):
        marks.extend([new.pending.until] if new.pending else [])
        return swap(copy, old, new)

    monkeypatch.setattr(Copy, "swap", noting)
    many = dict.fromkeys(map(str, range(50)), "text")
    project.run(node(lambda: (many, "text"), None, ["p", "x"], name="both"))
    assert len(marks) == 2
    assert max(marks) - min(marks) < 50
