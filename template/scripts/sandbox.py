"""A throwaway copy of the project, so that tests never touch the team's data.

It has conf/base, conf/test and the samples in data/01_raw. It never reads conf/local.
"""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from kedro.framework.project import settings
from kedro.framework.startup import bootstrap_project

PROJECT = Path(__file__).resolve().parents[1]

# Only a sandbox has this environment, so a session opened on the real project fails.
ENV = "sandbox"
# A fixed branch makes runs alike on any checkout, a detached HEAD or a pull request.
VARIABLES = {"KEDRO_ENV": ENV, "STEELCAP_BRANCH": "test-sandbox"}


class UnsafeCatalogError(Exception):
    """The catalog has a dataset that may lie outside the sandbox."""


def create(folder: Path) -> None:
    """Make a sandbox in an empty folder. Use it there, with VARIABLES set."""
    bootstrap_project(PROJECT)
    (folder / "src").mkdir()  # Kedro expects it; the code is the installed project's
    shutil.copy(PROJECT / "pyproject.toml", folder)
    shutil.copytree(PROJECT / "conf/base", folder / "conf/base")
    shutil.copytree(PROJECT / "conf/test", folder / "conf" / ENV)
    shutil.copytree(
        PROJECT / "data/01_raw",
        folder / "data/01_raw",
        ignore=shutil.ignore_patterns("_branches", "_lineage"),
    )
    _set_data_root(folder / "conf" / ENV / "globals.yml", folder / "data")
    _check_catalog(folder.resolve())


def _set_data_root(globals_file: Path, data_root: Path) -> None:
    globals_file.touch()
    values = yaml.safe_load(globals_file.read_bytes()) or {}
    values["data_root"] = data_root.as_posix()
    globals_file.write_text(yaml.safe_dump(values), encoding="utf-8")


def _check_catalog(folder: Path) -> None:
    config = settings.CONFIG_LOADER_CLASS(
        conf_source=str(folder / "conf"), env=ENV, **settings.CONFIG_LOADER_ARGS
    )
    unsafe = [
        name for name, entry in config["catalog"].items() if not _is_safe(entry, folder)
    ]
    if unsafe:
        raise UnsafeCatalogError(
            f"Refusing to run: {', '.join(unsafe)} could reach real data. Start the "
            "path with ${globals:data_root} and give no credentials, or put a stand-in "
            "of the same name in conf/test/catalog.yml."
        )


def _is_safe(entry: dict[str, Any], folder: Path) -> bool:
    """Accept only memory, and files whose every setting stays inside `folder`."""
    values = list(_settings(entry))
    keys = {key for key, _ in values}
    in_memory = any(
        key in ("type", "dataset") and text.endswith("MemoryDataset")
        for key, text in values
    )
    return (
        (in_memory or bool(keys & {"filepath", "path", "root"}))
        and not keys & {"credentials", "connection", "con"}
        and not any(_leads_outside(text, folder) for _, text in values)
    )


def _settings(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each key of an entry, at any depth, with its text if it has any."""
    yield key, value if isinstance(value, str) else ""
    if isinstance(value, dict):
        for name, inner in value.items():
            if name != "metadata":
                yield from _settings(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _settings(inner, key)


def _leads_outside(text: str, folder: Path) -> bool:
    if len(text) < 2:  # a separator such as "/", not a path
        return False
    # A URL, a home folder or another system's path would pass for a relative one.
    if not Path(text).is_absolute() and re.search(r":[/\\]|^~|^\\\\", text):
        return True
    return not (folder / text).resolve().is_relative_to(folder)
