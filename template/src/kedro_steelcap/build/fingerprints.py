"""The fingerprints of a node's parameters and of a dataset's settings and content."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

from kedro.io import CachedDataset, DatasetError

from kedro_steelcap import kedro_private
from kedro_steelcap.branches.adopt import is_in_memory
from kedro_steelcap.branches.catalog import BranchCatalog
from kedro_steelcap.code import libraries
from kedro_steelcap.code.fingerprints import Fingerprinter
from kedro_steelcap.lineage.provenance import Parameter, digest
from kedro_steelcap.storage.places import split_wildcard
from kedro_steelcap.storage.recipes import PATH_KEYS
from kedro_steelcap.storage.verdicts import verdict_name

ORDER = "/order"
"""Ends the key under which the order of a mapping's keys is kept."""
UNKNOWN = "?"
# Where the data lies and who may read it have no bearing on what it is.
_NO_BEARING = frozenset({"credentials", "metadata", "version"})


def is_stored(catalog: BranchCatalog, name: str) -> bool:
    dataset = catalog.get(name)
    return dataset is not None and not is_in_memory(dataset)


def hash_of(value: object, fingerprinter: Fingerprinter) -> str | None:
    code = fingerprinter.of(value)
    return None if code.opaque else digest(code.parts)


def parameters_of(
    catalog: BranchCatalog, name: str, fingerprinter: Fingerprinter
) -> Iterator[tuple[str, Parameter]]:
    """By dotted key."""

    def leaves(key: str, value: Any) -> Iterator[tuple[str, Parameter]]:
        if type(value) is dict and value:
            yield key + ORDER, (digest(list(map(repr, value))), None)
            for inner, item in value.items():
                step = (
                    inner
                    if isinstance(inner, str) and "." not in inner
                    else repr(inner)
                )
                yield from leaves(f"{key}.{step}" if key else step, item)
        else:
            is_number = type(value) in (bool, int) or (
                type(value) is float and math.isfinite(value)
            )
            yield (
                key,
                (
                    hash_of(value, fingerprinter) or UNKNOWN,
                    value if is_number else None,
                ),
            )

    key = "" if name == "parameters" else name.removeprefix("params:")
    try:
        yield from leaves(key, catalog[name].load())
    except DatasetError:
        yield key, (UNKNOWN, None)


def settings_of(
    catalog: BranchCatalog, name: str, fingerprinter: Fingerprinter
) -> str | None:
    overlay = catalog.overlay(name)
    recipe = overlay.trunk.recipe if overlay else catalog.recipe(name)
    dataset = overlay.trunk.dataset if overlay else catalog[name]
    if isinstance(dataset, CachedDataset):
        return None
    # `pandas.CSVDataset` is as much pandas as it is kedro-datasets.
    library = (verdict_name(recipe.kind) or "").rpartition(":")[2].partition(".")[0]
    try:
        validator = kedro_private.validator_of(catalog, name)
    except (ImportError, AttributeError, ValueError):
        return None
    return hash_of(
        [
            recipe.kind,
            _without_places(recipe.arguments, recipe.kind),
            kedro_private.load_and_save_arguments(dataset),
            library and libraries.version_of(library),
            validator,
        ],
        fingerprinter,
    )


def _without_places(arguments: Mapping[str, Any], kind: type) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for key, value in sorted(arguments.items()):
        if key in PATH_KEYS and isinstance(value, str | os.PathLike):
            path = os.fspath(value)
            kept[key] = split_wildcard(path, kind)[1] or os.path.splitext(path)[1]
        elif key not in _NO_BEARING and value is not None:
            is_nested = key == "dataset" and isinstance(value, Mapping)
            kept[key] = _without_places(value, kind) if is_nested else value
    return kept
