"""A branch's copy of some files, and its way onto the trunk."""

from __future__ import annotations

from dataclasses import replace

from kedro.io.core import VersionNotFoundError, generate_timestamp

from kedro_steelcap.branches.holdings.base import NO_NODE
from kedro_steelcap.branches.overlays.files import FileOverlay
from kedro_steelcap.branches.overlays.versions import VersionedOverlay
from kedro_steelcap.branches.saving import Manner, Save
from kedro_steelcap.branches.sightings import Sighting, files_of
from kedro_steelcap.branches.slots import FileSlot
from kedro_steelcap.errors import UnfinishedError, store_errors
from kedro_steelcap.lineage.content import Files, content_of, stamp_of
from kedro_steelcap.lineage.provenance import Made
from kedro_steelcap.lineage.record import Promoted, Record, new_id
from kedro_steelcap.storage import effects
from kedro_steelcap.storage.families import Effect
from kedro_steelcap.storage.local import is_draft
from kedro_steelcap.storage.locations import Parts


def copy_of(theirs: FileOverlay, trunks: FileOverlay) -> Copy | None:
    """The same entry, in a branch's catalog and in the trunk's."""
    slot, version = theirs.slots()[0], None
    if isinstance(theirs, VersionedOverlay):
        try:
            version = theirs.version()
        except VersionNotFoundError:
            return None
        slot = theirs.slots_of(version)[0]
    if slot is None or (record := slot.read()) is None:
        return None
    return Copy(trunks, slot, record, version)


class Copy:
    def __init__(
        self, trunks: FileOverlay, slot: FileSlot, record: Record, version: str | None
    ) -> None:
        self.record = record
        self._overlay, self._slot, self._version = trunks, slot, version
        self._files = files_of(slot)

    def obstacle(self) -> str | None:
        """Why copying it would not leave what its node's save on the trunk would."""
        record, overlay = self.record, self._overlay
        if not all(r.finished for r in (record, *self._slot.relatives().values())):
            return "it is unfinished"
        if record.project != overlay.view.project:
            return f"the project {record.project} wrote it"
        if record.by_hand:
            return NO_NODE
        if record.effect is None:
            return "its record does not say whether the save appended"
        if record.effect == Effect.APPEND.value:
            return "its save appends"
        if self._merges and not overlay.merges_whole_files:
            return "its save may append or upsert" + (
                ""
                if overlay.family.confined
                else " (if not, give its class the family Files(effect=Effect.REPLACE))"
            )
        if record.leftovers:
            return "it also holds files that its last save did not write"
        arguments = overlay.trunk.recipe.arguments
        is_spark = "Spark" in str(overlay.trunk.recipe.kind.__mro__)
        if self._on_trunk() and effects.only_creates(arguments, is_spark):
            return "its entry never overwrites, and the trunk has data there"
        if self._kept() and not self._merges:
            return "the trunk has other files there, which its save might keep"
        return None

    def as_promoted(self) -> Sighting:
        """What the trunk would then find."""
        found = self._overlay.sight_at(None, self._slot, is_one_file=False)
        if found.content and (kept := self._kept()):
            layers = (
                (self._overlay.slots()[1].data, kept),
                (self._slot.data, self._files),
            )
            content = content_of(self._overlay.view.project_path, *layers)
            found = replace(found, content=content)
        return replace(found, record=self.record, version=self._version)

    def is_promoted(self, trunks: Sighting) -> bool:
        origin = trunks.record and trunks.record.promoted
        return bool(origin and origin.id == self.record.id and not trunks.altered)

    def promote(self, made: Made) -> str | None:
        """Gives the new version, if it is versioned."""
        overlay, view = self._overlay, self._overlay.view
        view.check_not_switched(overlay.name)
        overlay.check_save()
        target, version = overlay.slots()[1], None
        if isinstance(overlay, VersionedOverlay):
            version = generate_timestamp()
            target = overlay.slots_of(version)[1]
        content, kept = self.as_promoted().content, self._kept()
        doomed = [] if version else self._others(files_of(target)) - kept.keys()
        self._check_unchanged("Nothing of it was copied.")
        save = Save(target, target, self._mark(version), Manner(Effect.REPLACE, True))
        with save.writing(), store_errors(f"copy {self._slot.data} to", target.data):
            for path in doomed:
                target.data.fixed.child(*path).delete()
            if doomed:
                target.data.prune()
            for path in self._files:
                # Through a link, as a save would go.
                file = target.data.fixed.child(*self._on_trunk_as(path)).followed()
                self._slot.data.fixed.child(*path).copy_files([()], file)
            self._check_unchanged("The trunk's is unfinished until it is saved again.")
        files = files_of(target)
        size = sum(info.size for info in files.values())
        save.finish(made=made, content=content, stamp=stamp_of(files), size=size)
        overlay.release()
        return version

    @property
    def _merges(self) -> bool:
        return self.record.effect == Effect.MERGE.value

    def _on_trunk(self) -> Files:
        """A new version has nothing in its way."""
        return {} if self._version else files_of(self._overlay.slots()[1])

    def _others(self, files: Files) -> set[Parts]:
        return files.keys() - self._files.keys()

    def _kept(self) -> Files:
        """The trunk's files that the save is not known to remove."""
        if not self._merges and effects.clears(self._overlay.trunk.recipe.arguments):
            return {}
        there = self._on_trunk()
        return {path: there[path] for path in self._others(there) if not is_draft(path)}

    def _on_trunk_as(self, path: Parts) -> Parts:
        """A version's file is named after its dataset, so it has the suffix too."""
        if self._version and path[:1] == self._slot.data.parts[-2:-1]:
            return (self._overlay.location.parts[-1], *path[1:])
        return path

    def _mark(self, version: str | None) -> Record:
        record, view = self.record, self._overlay.view
        origin = Promoted(
            branch=str(self._slot.branch),
            id=record.id,
            time=record.time,
            version=self._version,
            commit=view.sign().get("commit"),
            author=view.sign().get("author"),
        )
        return replace(
            record,
            id=new_id(),
            finished=False,
            location=str(self._overlay.location.child(*filter(None, [version]))),
            version=version,
            branch=None,
            partial=False,
            inherited=False,
            overridden=view.origin.is_overridden,
            content=None,
            stamp=None,
            made=None,
            promoted=origin,
        )

    def _check_unchanged(self, outcome: str) -> None:
        if self._slot.read() != self.record or files_of(self._slot) != self._files:
            raise UnfinishedError(
                f"Branch '{self._slot.branch}' saved or cleaned '{self._overlay.name}' "
                f"during its promotion. {outcome} Promote again, or build."
            )
