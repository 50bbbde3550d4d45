"""What a killed writer leaves in the temporary folder."""

import tempfile
import time

from kedro_steelcap.store.files import locks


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
