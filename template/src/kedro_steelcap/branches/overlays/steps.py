"""Data in stdflow's layout: each file of each version is overlaid as any file is.

Copies and records lie beside the `v_` folders, so the trunk gains no version.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kedro.io import DatasetError

from kedro_steelcap.branches.index import Entry
from kedro_steelcap.branches.layers import survey
from kedro_steelcap.branches.overlays.base import Overlay, Writer
from kedro_steelcap.branches.overlays.files import FileOverlay
from kedro_steelcap.branches.sightings import Sighting
from kedro_steelcap.branches.slots import FileSlot
from kedro_steelcap.branches.view import View
from kedro_steelcap.errors import RefusedError, SettingsError, UnfinishedError
from kedro_steelcap.kedro_private import Dataset
from kedro_steelcap.storage import step_layout as layout
from kedro_steelcap.storage.classify import classify
from kedro_steelcap.storage.families import Files
from kedro_steelcap.storage.locations import Location
from kedro_steelcap.storage.step_dataset import NoStepDataError, StepDataset
from kedro_steelcap.storage.step_layout import AUTO, FIRST, LAST
from kedro_steelcap.storage.twins import Twin

Slots = tuple[FileSlot | None, FileSlot]


def slots_of(view: View, file: Location) -> Slots:
    """Of a file that may lie in a version's folder."""
    if not file.parts[-2:][0].startswith(layout.VERSION):
        return view.slots(file)
    own, trunk = view.slots(file.cut(-1))
    path = (*trunk.path, file.parts[-1])
    trunk = replace(trunk, path=path, entangled=len(path) > 2)
    return own and replace(trunk, branch=own.branch), trunk


class StepOverlay(Overlay):
    def __init__(self, name: str, view: View, trunk: Twin) -> None:
        super().__init__(name, view, trunk)
        self.folder = self._dataset.folder(view.project_path)
        self._is_named = bool(name)
        """If not, each of its files goes by its path."""
        self.name = name or view.shorten(self.folder)
        file_name = "*" if self._dataset.file_name == AUTO else self._dataset.file_name
        version = self._dataset.step_version
        self.location = self._file(
            "*" if version == FIRST or layout.is_moving(version) else version, file_name
        )
        """Stands for every file that it may mean."""
        self._open: FileOverlay | None = None
        """A generator's file, between its chunks."""
        if view.options.layout == "suffix":
            self.refusal = "in the suffix layout, its copy would pass for a version"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_open": None}

    @property
    def _dataset(self) -> StepDataset:
        assert isinstance(self.trunk.dataset, StepDataset)
        return self.trunk.dataset

    def slots(self) -> Slots:
        """Of its file in any version."""
        version = self._dataset.step_version and "*"
        return slots_of(self.view, self._file(version, self.location.parts[-1]))

    def shows_all(self) -> bool:
        return True

    def written_places(self) -> list[Location | None]:
        return [self.folder]

    def check_save(self) -> None:
        super().check_save()
        self._dataset.check_save()
        own, trunk = self.slots()
        around = trunk.base.parts != self.folder.parts and trunk.base.child(
            trunk.path[0]
        )
        if own and around:
            reason = f"the entry for the folder {around} would not see its copies"
            raise self.refuse("saved", reason)

    def to_load(self, on_trunk: bool = False) -> tuple[str | None, FileOverlay]:
        version, file = self.find(on_trunk)
        return version, self._overlay_at(file)

    def find(self, on_trunk: bool = False) -> tuple[str | None, Location]:
        """The version that a load gives, and its file."""
        version, name = self._dataset.find(
            self.folder,
            self._versions(on_trunk),
            lambda version: self._files_in(version, on_trunk),
        )
        return version, self._file(version, name)

    def to_save(self, data: Any, run_id: str | None) -> tuple[str | None, FileOverlay]:
        self.check_save()
        version = self._dataset.step_version
        if version and layout.is_moving(version):
            version = self._next_version(version, run_id)
        self._check_no_other_entry(version)
        file = self._file(version, self._dataset.file_name)
        return version, self._overlay_at(file, data)

    def reader(self) -> Dataset:
        return self.to_load()[1].reader()

    def sight(self, on_trunk: bool = False) -> Sighting:
        try:
            version, file = self.to_load(on_trunk)
        except NoStepDataError:
            return Sighting("missing", str(self.folder))
        return replace(file.sight(on_trunk), version=version, note=self.note)

    def version(self) -> str | None:
        return self.to_load()[0]

    def stamp(self) -> str | None:
        return self.to_load()[1].stamp()

    def load(self) -> Any:
        return self.to_load()[1].load()

    def exists(self) -> bool:
        try:
            return self.to_load()[1].exists()
        except NoStepDataError:
            return False

    def save(self, data: Any) -> None:
        if data is None:
            raise DatasetError("Saving 'None' to a 'Dataset' is not allowed")
        file, self._open = self._open, None
        if file is None:
            writer, self.writer = self.writer, None
            file = self.to_save(data, writer.run_id if writer else None)[1]
            file.expect(writer)
        file.save(data)
        self._open = file if file.writer else None

    def expect(self, writer: Writer | None) -> None:
        self.writer, self._open = writer, None

    def finish_chunks(self) -> None:
        file = self._open
        self.expect(None)
        if file:
            file.finish_chunks()

    def note_outside_catalog(self) -> None:
        """So that `kedro lineage` finds data which no entry names."""
        view = self.view
        if view.branch.name or view.branch.is_trunk or self._store_is_the_projects():
            versions = layout.version_folder(self._dataset.step_version and "*")
            path = "/".join((*versions, self._dataset.file_name))
            side = view.branch.name or view.options.trunk or ""
            view.index.add(side, [Entry("step", str(self.folder), path)])

    def _store_is_the_projects(self) -> bool:
        return self.view.index.store.lies_within(self.view.project_path)

    def _file(self, version: str | None, name: str) -> Location:
        return self.folder.child(*layout.version_folder(version), name)

    def _overlay_at(self, file: Location, data: Any = None) -> FileOverlay:
        recipe = self._dataset.recipe_at(file, data)
        family, doubt = classify(recipe, self.view.options.families)
        if not isinstance(family, Files):
            raise SettingsError(
                f"{file} has a method that is not a dataset type with a filepath."
            )
        name = self.name if self._is_named else self.view.shorten(file)
        slots = slots_of(self.view, file)
        return FileOverlay(name, self.view, Twin(recipe), family, file, doubt, slots)

    def _versions_on(self, slot: FileSlot | None) -> list[str]:
        if slot is None or slot.counts_by_presence:
            return []
        return layout.versions_among(slot.data.cut(-2).folders())

    def _versions(self, on_trunk: bool) -> Iterator[str | None]:
        """A version that the branch added is the last, whatever the trunk adds."""
        wanted = self._dataset.version_to_load
        if wanted not in (LAST, FIRST):
            yield wanted
            return
        own, trunk = slots_of(self.view, self._file("*", "*"))
        mine = [] if on_trunk else self._versions_on(own)
        theirs = self._versions_on(trunk)
        if wanted == FIRST:
            yield from sorted({*mine, *theirs}, key=layout.natural)
            return
        if mine and mine[-1] not in theirs:
            yield from filter(self._has_own, reversed(mine))
        yield from sorted({*mine, *theirs}, key=layout.natural, reverse=True)

    def _has_own(self, version: str) -> bool:
        own = slots_of(self.view, self._file(version, "*"))[0]
        return bool(own and self._sound(self._names_on(own), version, own_only=True))

    def _files_in(self, version: str | None, on_trunk: bool) -> set[str]:
        self._check_no_other_entry(version)
        own, trunk = slots_of(self.view, self._file(version, "*"))
        names = self._names_on(trunk)
        if own and not on_trunk:
            names |= {n for n in self._names_on(own) if self._is_recorded(version, n)}
        if self._dataset.version_to_load not in (LAST, FIRST):
            return names
        # A version is passed over until all that the name can mean in it is whole.
        return names if self._sound(names, version, on_trunk=on_trunk) else set()

    def _names_on(self, slot: FileSlot) -> set[str]:
        files = slot.data.cut(-1).names_below()
        return layout.candidates(files, self._dataset.file_name)

    def _is_recorded(self, version: str | None, name: str) -> bool:
        own = slots_of(self.view, self._file(version, name))[0]
        return bool(own and (own.read() or own.relatives()))

    def _sound(
        self,
        names: set[str],
        version: str | None,
        own_only: bool = False,
        on_trunk: bool = False,
    ) -> bool:
        try:
            slots = (slots_of(self.view, self._file(version, name)) for name in names)
            layers = [survey(None if on_trunk else own, trunk) for own, trunk in slots]
        except UnfinishedError:
            return False
        return any(each.own or not own_only for each in layers)

    def _next_version(self, wanted: str, run_id: str | None) -> str:
        """The files that one run saves to a step share a version, as in stdflow."""
        own, trunk = slots_of(self.view, self._file("*", "*"))
        existing = self._versions_on(own or trunk)
        if wanted == LAST and run_id and existing and layout.is_stamp(existing[-1]):
            file = self._file(existing[-1], self._dataset.file_name)
            slot = slots_of(self.view, file)[own is None]
            assert slot
            paths = slot.at(slot.path[:-1]).recorded_below()
            records = filter(None, (slot.at(path).read() for path in paths))
            is_free = slot.path not in paths and not slot.data.exists()
            if is_free and {record.run_id for record in records} == {run_id}:
                return existing[-1]
        # Not one of the trunk's either, whose other files would show through.
        taken = existing + self._versions_on(own and trunk)
        return layout.new_version(self.name, wanted, taken)

    def _check_no_other_entry(self, version: str | None) -> None:
        """Its copies would lie elsewhere, and each entry would miss the other's."""
        file = self._file(version, self.location.parts[-1])
        base = slots_of(self.view, file)[1].base
        for entry in self.view.atlas.entries_meeting(file):
            if not entry.is_pattern and self.view.slots(entry)[1].base != base:
                raise RefusedError(
                    f"The catalog has an entry of another type at {entry}. Use that "
                    "entry's name, or make it a kedro_steelcap.StepDataset."
                )
