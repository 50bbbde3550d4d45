"""Of a large folder, only the files that have changed are read again."""

import os

from kedro_steelcap.store import content
from kedro_steelcap.store.files.local import LocalLocation


def test_only_new_and_changed_files_are_read(tmp_path, monkeypatch):
    folder, read, real = LocalLocation.of(tmp_path / "days"), [], content.file_hash
    monkeypatch.setattr(
        content, "file_hash", lambda f, kind: read.append(f.parts[-1]) or real(f, kind)
    )

    def write(name, text):
        folder.child(name).write(text.encode())
        os.utime(str(folder.child(name)), (1000, 1000))

    def files_read():
        files = content.located(folder, folder.files())
        expected = content.file_ids(None, files)
        read.clear()
        assert content.file_ids(tmp_path, files) == expected
        return sorted(read)

    for day in range(60):
        write(str(day), "old")
    assert len(files_read()) == 60
    write("7", "new")
    write("60", "new")
    assert files_read() == ["60", "7"]
    # A file that was written just now could change again unseen.
    folder.child("61").write(b"young")
    assert files_read() == files_read() == ["61"]
    [cache] = (tmp_path / ".steelcap/hashes").iterdir()
    cache.write_bytes(cache.read_bytes()[:100])
    assert len(files_read()) == 62
