"""What the datasets of one catalog share: the branch, the store and the run."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from kedro_steelcap.branches.atlas import Atlas
from kedro_steelcap.branches.ci import inspect_build
from kedro_steelcap.branches.current import Branch, Reach, decide, override
from kedro_steelcap.branches.git import Checkout, inspect_checkout
from kedro_steelcap.branches.index import Index
from kedro_steelcap.branches.slots import FileSlot
from kedro_steelcap.errors import RefusedError, SettingsError
from kedro_steelcap.options import Options
from kedro_steelcap.storage.addresses import locate
from kedro_steelcap.storage.locations import Location

STORE_CREDENTIALS = "steelcap_store"


class View:
    """Travels with the catalog, into workers too."""

    def __init__(
        self, options: Options, project_path: Path, project: str, store: str
    ) -> None:
        self.options = options
        self.project_path = project_path
        self.project = project
        self.atlas = Atlas()
        self.running = False
        self._store_path = store
        self._store_credentials: Mapping[str, Any] | None = None
        self._checkout: Checkout | None = None
        self.branch = self._detect()

    def declare(
        self, entries: Mapping[str, Any], credentials: Mapping[str, Any]
    ) -> None:
        self._store_credentials = credentials.get(STORE_CREDENTIALS)
        for name, config in entries.items():
            if isinstance(config, Mapping):
                self.atlas.declare(name, with_credentials(config, credentials))

    @cached_property
    def index(self) -> Index:
        path = self._store_path
        store = locate(path if "://" in path else str(self.project_path / path))
        if store is None:
            raise SettingsError(
                f"{path} cannot be Steelcap's store. Give store= a folder or a bucket."
            )
        if self._store_credentials is None:
            return Index(self.atlas.with_credentials(store), self.project)
        given = locate(store.url, {"credentials": self._store_credentials})
        return Index(given or store, self.project)

    def slots(self, location: Location) -> tuple[FileSlot | None, FileSlot]:
        """The branch's slot, if this is a branch, and the trunk's."""
        depth = self.atlas.base_depth(location)
        path = location.parts[depth:]
        trunk = FileSlot(
            location.cut(depth),
            path,
            layout=self.options.layout,
            entangled=len(path) > 1 or self.atlas.has_inside(location),
        )
        name = self.branch.name
        return (None if name is None else replace(trunk, branch=name)), trunk

    def check_not_switched(self, dataset: str) -> None:
        if self.running or (now := self._detect()) == self.branch:
            return
        raise RefusedError(
            f"'{dataset}' was not saved: this catalog was made on "
            f"{self.label(self.branch)}, and the project is now on {self.label(now)}. "
            "Reload the catalog (%reload_kedro in a notebook)."
        )

    def check_reach(self, dataset: str, *places: Location | None) -> None:
        """A place of None is one that is not known to be a file."""
        branch = self.branch
        if branch.reach is Reach.NOWHERE:
            raise RefusedError(
                f"'{dataset}' cannot be saved, because the branch is unknown: "
                f"{branch.reason}. {branch.advice}"
            )
        if branch.reach is Reach.PROJECT and not all(
            place and place.lies_within(self.project_path) for place in places
        ):
            raise RefusedError(
                f"'{dataset}' cannot be saved outside the project's folder, because "
                f"{branch.reason}. {branch.advice}"
            )

    def label(self, branch: Branch) -> str:
        if branch.name is not None:
            return f"branch '{branch.name}'"
        if branch.is_trunk:
            return (
                f"the trunk '{self.options.trunk}'"
                if self.options.trunk
                else "the trunk"
            )
        return "no branch"

    def shorten(self, place: object) -> str:
        return str(place).removeprefix(f"{self.project_path.as_posix()}/")

    def _detect(self) -> Branch:
        if override(self.options, os.environ):
            self._checkout = None
        elif not (self._checkout and self._checkout.is_unchanged()):
            self._checkout = inspect_checkout(self.project_path, self.options.trunk)
        checkout = self._checkout or Checkout()
        return decide(self.options, os.environ, checkout, inspect_build(os.environ))


def with_credentials(
    config: Mapping[str, Any], credentials: Mapping[str, Any]
) -> dict[str, Any]:
    """An entry with the names of its credentials looked up."""
    resolved = dict(config)
    if isinstance(name := config.get("credentials"), str):
        resolved["credentials"] = credentials.get(name)
    if isinstance(nested := config.get("dataset"), Mapping):
        resolved["dataset"] = with_credentials(nested, credentials)
    return resolved
