"""Which copy of each dataset a branch reads."""

from __future__ import annotations

from collections.abc import Iterable

from kedro.io import DatasetError

from kedro_steelcap.branches.adopt import find_overlay, is_in_memory
from kedro_steelcap.branches.catalog import BranchCatalog
from kedro_steelcap.branches.overlays.base import Reading


def readings(catalog: BranchCatalog, used: Iterable[str]) -> dict[str, Reading]:
    """For the catalog's entries, and the used names that a factory gives a dataset."""
    names = {*catalog.keys(), *(name for name in used if name in catalog)}
    return {
        name: _reading(catalog, name)
        for name in sorted(names)
        if name != "parameters" and not name.startswith("params:")
    }


def _reading(catalog: BranchCatalog, name: str) -> Reading:
    try:
        dataset = catalog[name]
        if overlay := find_overlay(dataset):
            return overlay.reading()
    except DatasetError as error:
        return Reading("error", note=" ".join(str(error).split()))
    return Reading("memory" if is_in_memory(dataset) else "shared")
