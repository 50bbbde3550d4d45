"""Where a catalog's entries lie in relation to each other, from config alone."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from kedro_steelcap.storage.addresses import locate
from kedro_steelcap.storage.locations import Location, Parts, folded, overlaps
from kedro_steelcap.storage.recipes import paths_in

_PLACEHOLDER = re.compile(r"\{.*?\}")


class Atlas:
    def __init__(self) -> None:
        self._entries: dict[Parts, Location] = {}
        self._folders: set[Parts] = set()
        """Every folder above an entry."""
        self._templates: list[Location] = []
        """The paths of factory patterns, with `*` for each placeholder."""

    def declare(self, name: str, config: Mapping[str, Any]) -> None:
        paths = list(paths_in(config))
        if paths and str(config.get("type")).endswith("IncrementalDataset"):
            paths.append(f"{paths[0].rstrip('/')}/CHECKPOINT")
        for path in paths:
            if (location := locate(path, config)) is None:
                continue
            if "{" in name and "{" in path:
                self._templates += map(_as_template, {location, location.fixed})
            else:
                self.add(location)

    def add(self, location: Location) -> None:
        # A wildcard reads its whole folder, so nothing may be added in there.
        for place in {location, location.fixed}:
            key = _key(place)
            self._entries.setdefault(key, place)
            self._folders.update(key[:length] for length in range(1, len(key)))

    def entries(self) -> list[Location]:
        return list(self._entries.values())

    def base_depth(self, location: Location) -> int:
        """How much of the path lies above the outermost entry that holds it."""
        key = _key(location)
        for length in range(2, len(key)):
            if key[:length] in self._entries or any(
                len(template) == length for template in self._templates_over(key)
            ):
                return length - 2
        return len(key) - 2

    def has_inside(self, location: Location) -> bool:
        key = _key(location)
        return key in self._folders or any(
            len(template) > len(key) for template in self._templates_over(key)
        )

    def has_at(self, location: Location) -> bool:
        return _key(location) in self._entries

    def has_at_or_inside(self, location: Location) -> bool:
        return self.has_at(location) or _key(location) in self._folders

    def has_others_in(self, location: Location) -> bool:
        """Whether the location's folder or wildcard takes in another entry."""
        key = _key(location)
        keys = (*self._entries, *map(_key, self._templates))
        return any(
            other != key and len(other) >= len(key) and overlaps(other, key)
            for other in keys
        )

    def with_credentials(self, location: Location) -> Location:
        """Reach a place as the catalog reaches the nearest one in the same store."""
        known = [
            entry
            for entry in (*self._entries.values(), *self._templates)
            if entry.store == location.store and entry.options
        ]
        if not known:
            return location
        nearest = max(known, key=lambda entry: _shared_depth(entry, location))
        return replace(location, options=nearest.options)

    def _templates_over(self, key: Parts) -> Iterator[Parts]:
        keys = map(_key, self._templates)
        return (template for template in keys if overlaps(template, key))


def _key(location: Location) -> Parts:
    return (location.store, *folded(location.parts))


def _as_template(location: Location) -> Location:
    parts = tuple(_PLACEHOLDER.sub("*", part) for part in location.parts)
    return replace(location, root=_PLACEHOLDER.sub("*", location.root), parts=parts)


def _shared_depth(one: Location, other: Location) -> int:
    same = [a == b for a, b in zip(one.parts, other.parts, strict=False)]
    return [*same, False].index(False)
