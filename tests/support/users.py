"""Real other users, as forks of a test that runs as root."""

import os
import struct
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

TEAM, STAFF = 61000, 61001
_TAGS = {"u": (1, 2), "g": (4, 8), "m": (16,), "o": (32,)}


@dataclass(frozen=True)
class User:
    id: int
    groups: tuple[int, ...] = ()

    def tries(self, action):
        """Give what it returns as text, or else its traceback. Its umask is 022."""
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                os.setgroups(self.groups)
                os.setgid(self.id)
                os.setuid(self.id)
                os.umask(0o022)
                sys.dont_write_bytecode = True
                try:
                    answer = str(action() or "")
                except BaseException:
                    answer = traceback.format_exc()
                with open(writer, "w") as pipe:
                    pipe.write(answer)
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader) as pipe:
            answer = pipe.read()
        os.waitpid(child, 0)
        return answer

    def does(self, action):
        answer = self.tries(action)
        assert "Traceback" not in answer, answer
        return answer

    def finds(self, content, folder):
        """The files with this content that it can read, once told their names."""
        files = [
            file
            for file in Path(folder).rglob("*")
            if file.is_file() and file.read_bytes() == content.encode()
        ]
        assert files, f"No file holds {content!r}."
        return [
            file.relative_to(folder).as_posix()
            for file in sorted(files)
            if self.tries(file.read_text) == content
        ]


def set_acl(path, entries, kind="access"):
    """As `setfacl --set` would, with entries such as `u::rwx,u:7:r,g::,m::r,o::`."""
    packed = struct.pack("<I", 2)
    for entry in entries.split(","):
        tag, who, letters = entry.split(":")
        rights = sum({"r": 4, "w": 2, "x": 1}[letter] for letter in letters)
        packed += struct.pack("<HHi", _TAGS[tag][bool(who)], rights, int(who or -1))
    os.setxattr(path, f"system.posix_acl_{kind}", packed)
