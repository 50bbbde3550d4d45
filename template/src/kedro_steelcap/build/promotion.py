"""Which of a branch's copies the trunk can take in place of running their nodes.

The planner decides, as if they were the trunk's already.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from kedro.io import DatasetError
from kedro.pipeline.node import Node

from kedro_steelcap.branches.catalog import BranchCatalog
from kedro_steelcap.branches.copies import Copy, copy_of
from kedro_steelcap.branches.holdings.base import NO_NODE
from kedro_steelcap.branches.overlays.files import FileOverlay
from kedro_steelcap.branches.overlays.partitions import IncrementalOverlay
from kedro_steelcap.branches.overlays.tables import TableOverlay
from kedro_steelcap.branches.sightings import Sighting
from kedro_steelcap.branches.status import sight_or_error
from kedro_steelcap.build.planner import Planner
from kedro_steelcap.build.units import Unit
from kedro_steelcap.errors import store_errors
from kedro_steelcap.lineage.provenance import Made, Source
from kedro_steelcap.lineage.record import Record
from kedro_steelcap.storage.locations import Location, meet
from kedro_steelcap.transcoding import plain

UP_TO_DATE = "the trunk's is up to date"


@dataclass(frozen=True)
class Taken:
    name: str
    location: str
    version: str | None = None


@dataclass
class Outcome:
    promoted: list[Taken] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)
    """By dataset, the reason."""
    to_build: int = 0
    """The nodes that a build may still run."""


class _Supposing(Planner):
    """Plans for the trunk as if some of the branch's copies were its own."""

    def __init__(
        self, nodes: list[Node], trunk: BranchCatalog, branch: BranchCatalog
    ) -> None:
        super().__init__(nodes, trunk)
        self._branch = branch
        self.supposed: dict[Location | None, Sighting] = {}
        """By place, as several entries may have one."""

    def place(self, name: str) -> Location | None:
        overlay = self._catalog.overlay(name)
        if isinstance(overlay, FileOverlay) and overlay.shows_all():
            return overlay.location
        return None

    def sighting(self, name: str) -> Sighting:
        if (place := self.place(name)) is None:
            return super().sighting(name)
        if place in self.supposed:
            return self.supposed[place]
        is_entangled = self._catalog.steelcap.slots(place)[1].entangled
        if is_entangled and any(meet(place, p) for p in filter(None, self.supposed)):
            return replace(sight_or_error(self._branch, name), reads="trunk")
        return super().sighting(name)


class Promotion:
    def __init__(
        self, nodes: list[Node], trunk: BranchCatalog, branch: BranchCatalog
    ) -> None:
        self._trunk, self._branch = trunk, branch
        self._planner = _Supposing(nodes, trunk, branch)
        self._copies: dict[str, Copy] = {}
        self._unreadable: dict[str, str] = {}
        for node in nodes:
            for name in self._planner.stored_outputs(node.name):
                self._find_copy(name)

    def carry_out(self, dryrun: bool, records: Iterable[Record]) -> Outcome:
        """`records` are all the branch's, so that none goes unmentioned."""
        # Where a node gives other bytes each time, the branch's later results follow
        # only from its own, so it can pay to replace data that is up to date.
        sparing, eager = self._walk(eager=False), self._walk(eager=True)
        is_eager = eager.to_build < sparing.to_build
        if dryrun:
            outcome = eager if is_eager else sparing
        else:
            outcome = self._walk(is_eager, for_real=True)
        known = {taken.name for taken in outcome.promoted} | outcome.left.keys()
        for record in records:
            if record.dataset not in known:
                outcome.left[record.dataset] = self._why_no_candidate(record)
        return outcome

    def _find_copy(self, name: str) -> None:
        theirs, trunks = self._branch.overlay(name), self._trunk.overlay(name)
        if isinstance(theirs, FileOverlay) and isinstance(trunks, FileOverlay):
            try:
                with store_errors("look at", f"'{name}'"):
                    if copy := copy_of(theirs, trunks):
                        self._copies[name] = copy
            except DatasetError as error:
                self._unreadable[name] = " ".join(str(error).split())

    def _walk(self, eager: bool, for_real: bool = False) -> Outcome:
        planner, outcome = self._planner, Outcome(left=dict(self._unreadable))
        planner.supposed = {}
        if for_real:
            planner.look_again()
        unsettled: set[Unit] = set()
        for unit in planner.units:
            outputs = (n for node in unit.nodes for n in planner.stored_outputs(node))
            copies = {n: self._copies[n] for n in outputs if n in self._copies}
            pending = [name for name, units in unit.after.items() if units & unsettled]
            is_fresh = not (pending or planner.reasons(unit, ()))
            if is_fresh and not (eager and self._differ(copies)):
                left = dict.fromkeys(copies, UP_TO_DATE)
            else:
                left = self._objections(unit, copies, pending)
            if copies and not left:
                outcome.promoted += self._take(copies, for_real)
            elif is_fresh:
                outcome.left |= dict.fromkeys(left, UP_TO_DATE)
            else:
                outcome.left |= left
                outcome.to_build += len(unit.nodes)
                # What runs in every build would otherwise hold back all that follows.
                if pending or not planner.is_only_in_doubt(unit):
                    unsettled.add(unit)
        return outcome

    def _differ(self, copies: dict[str, Copy]) -> bool:
        return any(
            not copy.obstacle()
            and copy.as_promoted().content != self._planner.sighting(name).content
            for name, copy in copies.items()
        )

    def _objections(
        self, unit: Unit, copies: dict[str, Copy], pending: list[str]
    ) -> dict[str, str]:
        """By dataset. Nodes that run together are promoted together."""
        planner = self._planner
        own = {n: reason for n, copy in copies.items() if (reason := copy.obstacle())}
        if own:
            shared = f"it is made together with `{next(iter(own))}`"
        elif any(planner.nodes[node].confirms for node in unit.nodes):
            shared = "its node moves a checkpoint"
        else:
            before = planner.supposed
            planner.supposed = before | self._as_promoted(copies)
            reasons = planner.reasons(unit, pending) if copies else {}
            planner.supposed = before
            shared = "; ".join(
                dict.fromkeys(reason for each in reasons.values() for reason in each)
                or [f"`{name}` has to be built first" for name in pending]
            )
        return {name: own.get(name, shared) for name in copies} if shared else {}

    def _as_promoted(self, copies: dict[str, Copy]) -> dict[Location | None, Sighting]:
        place = self._planner.place
        return {place(name): copy.as_promoted() for name, copy in copies.items()}

    def _take(self, copies: dict[str, Copy], for_real: bool) -> list[Taken]:
        planner, taken = self._planner, []
        for name, copy in copies.items():
            version = None
            if copy.is_promoted(planner.sighting(name)):
                version = planner.sighting(name).version
            elif for_real:
                version = copy.promote(self._made_on_trunk(copy.record))
                planner.look_again()
            place = self._trunk.steelcap.shorten(planner.place(name))
            taken.append(Taken(name, place, version))
        if not for_real:
            planner.supposed |= self._as_promoted(copies)
        return taken

    def _made_on_trunk(self, record: Record) -> Made:
        """Its inputs are the trunk's by now, with the same content."""

        def moved(name: str, source: Source) -> Source:
            if source.in_memory:
                return source
            version = self._planner.sighting(name).version
            return replace(source, own=False, version=version)

        assert record.made
        steps = [
            replace(step, inputs={n: moved(n, s) for n, s in step.inputs.items()})
            for step in record.made.steps
        ]
        return replace(record.made, steps=steps)

    def _why_no_candidate(self, record: Record) -> str:
        name = record.dataset
        if record.by_hand:
            return NO_NODE
        if name not in self._trunk:
            return "the trunk's catalog has no such entry"
        if not self._planner.ledger.is_stored(name):
            return "no node of this pipeline makes it"
        overlay = self._trunk.overlay(name)
        if isinstance(overlay, IncrementalOverlay):
            return "it is a checkpoint"
        if isinstance(overlay, TableOverlay):
            return "a table cannot be fingerprinted"
        if plain(name) not in self._planner.ledger.producers:
            return "no node of this pipeline makes it"
        return "the trunk's catalog keeps it elsewhere"
