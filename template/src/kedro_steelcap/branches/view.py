"""What the datasets of one catalog share: the branch, the store and the run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from kedro_steelcap.branches.atlas import Atlas
from kedro_steelcap.branches.current import Reach
from kedro_steelcap.branches.git import signature
from kedro_steelcap.branches.index import Index
from kedro_steelcap.branches.origin import Origin
from kedro_steelcap.branches.slots import FileSlot
from kedro_steelcap.errors import RefusedError, SettingsError
from kedro_steelcap.lineage.provenance import Source
from kedro_steelcap.storage.addresses import locate
from kedro_steelcap.storage.locations import Location

STORE_CREDENTIALS = "steelcap_store"


class View:
    """Travels with the catalog, into workers too."""

    def __init__(self, origin: Origin, project: str, data_root: str) -> None:
        self.origin = origin
        self.options = origin.options
        self.project_path = origin.project_path
        self.branch = origin.branch
        self.label = origin.label(origin.branch)
        self.project = project
        self.data_root = data_root
        self.atlas = Atlas(self.options.families)
        self.table_entries: list[dict[str, Any]] = []
        self.running = False
        self.run_settings: dict[str, Any] = {}
        """What it takes to make this catalog again."""
        self.replaced_inputs: dict[str, set[str]] = {}
        """By node, the inputs that other hooks gave it in place of the catalog's."""
        self.unseen_inputs: dict[str, dict[str, Source]] = {}
        """The nodes that went by more than was fingerprinted, and what they loaded."""
        self.recorder: Any = None
        """The run's, which says how each output was made."""
        self._signature: dict[str, Any] | None = None
        self._store_credentials: Mapping[str, Any] | None = None

    def declare(
        self, entries: Mapping[str, Any], credentials: Mapping[str, Any]
    ) -> None:
        self._store_credentials = credentials.get(STORE_CREDENTIALS)
        for name, config in entries.items():
            if isinstance(config, Mapping):
                resolved = with_credentials(config, credentials)
                self.atlas.declare(name, resolved)
                if "table_name" in config:
                    self.table_entries.append(resolved)

    @cached_property
    def index(self) -> Index:
        path = self.options.store or self.data_root
        store = locate(
            path, {"credentials": self._store_credentials}, self.project_path
        )
        if store is None:
            raise SettingsError(
                f"{path} cannot be Steelcap's store. Give store= a folder or a bucket."
            )
        if self._store_credentials is None:
            store = self.atlas.with_credentials(store)
        return Index(store, self.project)

    def reaching(self, place: Location) -> Location:
        """With the credentials that the catalog or the store has for its bucket."""
        known = self.atlas.with_credentials(place)
        if not known.options and self.index.store.store == place.store:
            return replace(place, options=self.index.store.options)
        return known

    @property
    def branch_name(self) -> str | None:
        return self.options.trunk if self.branch.is_trunk else self.branch.name

    @property
    def overrides(self) -> list[str]:
        """The top-level keys of the runtime parameters."""
        return sorted(map(str, self.run_settings.get("runtime_params") or ()))

    def sign(self) -> dict[str, Any]:
        """The commit and author for this catalog's records; git is asked once."""
        if self._signature is None:
            self._signature = signature(self.project_path)
        return self._signature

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
        if not self.running:
            self.origin.check_not_switched(f"'{dataset}' was not saved")

    def check_code_is_the_trunks(self, writer: str) -> None:
        """For code that is read during a run: a switch may bring in a branch's."""
        if self.branch.name is None and self.origin.has_switched():
            commit = signature(self.project_path).get("commit")
            if commit != self.sign().get("commit"):
                outcome = f"'{writer}' saved nothing"
                self.origin.check_not_switched(
                    outcome, "Switch back, and run it again."
                )

    def check_reach(self, dataset: str, *places: Location | None) -> None:
        """A place of None is one that is not known to be a file."""
        branch = self.branch
        if branch.reach is Reach.NOWHERE:
            cause = f"cannot be saved, because the branch is unknown: {branch.reason}"
            raise RefusedError.about(dataset, cause, branch.advice)
        if branch.reach is Reach.PROJECT and not all(
            place and place.lies_within(self.project_path) for place in places
        ):
            cause = "cannot be saved outside the project's folder"
            raise RefusedError.about(
                dataset, f"{cause}, because {branch.reason}", branch.advice
            )

    def shorten(self, place: object) -> str:
        return str(place).removeprefix(f"{self.project_path.as_posix()}/")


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
