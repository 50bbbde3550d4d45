"""The project's folder for what belongs to this user on this machine."""

from pathlib import Path

PRIVATE = ".steelcap"


def private_folder(project: Path, *names: str) -> Path:
    """Only its owner may open it, and it keeps itself out of git."""
    root = project / PRIVATE
    root.mkdir(mode=0o700, exist_ok=True)
    if not (ignore := root / ".gitignore").exists():
        ignore.write_bytes(b"*\n")
    folder = root.joinpath(*names)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
