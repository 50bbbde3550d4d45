"""Spark's folders, with no Spark session."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from kedro_steelcap.diff.reading.folders import File, read_folder, scan
from kedro_steelcap.diff.tables.table import Table
from kedro_steelcap.diff.tables.workspace import Workspace
from kedro_steelcap.storage.databases import literal
from kedro_steelcap.storage.locations import Parts
from kedro_steelcap.storage.recipes import Recipe

Options = Mapping[str, str]
# With any other option, only Spark knows what a load gives.
_UNDERSTOOD = {
    "parquet": {"mergeschema"},
    "json": set(),
    "csv": {"header", "sep", "delimiter", "quote", "escape", "nullvalue"}
    | {"inferschema", "multiline"},
}


def is_readable(recipe: Recipe) -> bool:
    understood = _UNDERSTOOD.get(_format(recipe))
    return understood is not None and _options(recipe).keys() <= understood


def read_spark(space: Workspace, recipe: Recipe, files: Mapping[Parts, File]) -> Table:
    readers: dict[str, Callable[[str], Table]] = {
        "parquet": partial(_parquet, space),
        "json": partial(_json, space),
        "csv": partial(_csv, space, _options(recipe)),
    }
    filled = {path: file for path, file in files.items() if file[0].size(file[1])}
    return read_folder(space, filled, readers[_format(recipe)])


def _format(recipe: Recipe) -> str:
    return str(recipe.get("file_format") or "parquet").lower()


def _options(recipe: Recipe) -> Options:
    given = recipe.get("load_args") or {}
    return {name.lower(): str(value) for name, value in given.items()}


def _parquet(space: Workspace, path: str) -> Table:
    return Table.of(space, scan("parquet", path))


def _json(space: Workspace, path: str) -> Table:
    options = ("format = 'newline_delimited'", "sample_size = -1", "records = true")
    return Table.of(space, scan("json", path, *options))


def _csv(space: Workspace, options: Options, path: str) -> Table:
    infers = options.get("inferschema", "").lower() == "true"
    texts = {
        "delim": options.get("sep") or options.get("delimiter", ","),
        "quote": options.get("quote", '"'),
        "escape": options.get("escape", "\\"),
        "nullstr": options.get("nullvalue", ""),
        "comment": "",
    }
    source = scan(
        "csv",
        path,
        *(f"{name} = {literal(text)}" for name, text in texts.items()),
        f"header = {options.get('header', '').lower() == 'true'}",
        "skip = 0",
        "auto_type_candidates = ['BIGINT', 'DOUBLE'], sample_size = -1"
        if infers
        else "all_varchar = true",
    )
    return Table.of(space, source)
