"""Removing what a branch wrote, and nothing else."""

from __future__ import annotations

from dataclasses import dataclass

from kedro_steelcap.branches import suffixes
from kedro_steelcap.branches.current import Reach
from kedro_steelcap.branches.holdings.base import Kept, Plan
from kedro_steelcap.branches.holdings.inventory import BranchData, Inventory
from kedro_steelcap.branches.holdings.stale import stale_branches
from kedro_steelcap.branches.names import slug
from kedro_steelcap.branches.slots import FileSlot
from kedro_steelcap.errors import RefusedError


@dataclass
class Cleaning:
    inventory: Inventory
    name: str
    data: BranchData
    automatic: bool

    @classmethod
    def of(cls, inventory: Inventory, name: str | None, automatic: bool) -> Cleaning:
        """Of the named branch, or else the current one."""
        view = inventory.view
        if name is None and view.branch.reach is not Reach.ANYWHERE:
            raise RefusedError(
                f"The branch is unknown: {view.branch.reason}. Name one with -b."
            )
        name = view.branch.name if name is None else name.strip()
        if name == "":
            raise RefusedError("The branch's name is empty. Name one with -b.")
        if name is None or name == view.options.trunk:
            raise RefusedError(
                "The trunk's data is never cleaned. Name another branch with -b; "
                "`kedro branch list` shows them."
            )
        return cls(inventory, name, inventory.branch(slug(name)), automatic)

    @classmethod
    def of_stale(
        cls, inventory: Inventory, days: int, only: str | None
    ) -> list[Cleaning]:
        stale = stale_branches(inventory, days, only)
        return [cls(inventory, data.name, data, automatic=True) for data in stale]

    def plan(self) -> Plan:
        plans = [holding.plan(self.automatic) for holding in self.data.holdings]
        plan = Plan(
            [location for each in plans for location in each.removed],
            [kept for each in plans for kept in each.kept],
        )
        if self.inventory.view.options.layout == "suffix":
            plan.kept += self._unrecorded()
        return plan

    def carry_out(self) -> None:
        keeps = any(each.plan(self.automatic).kept for each in self.data.holdings)
        for holding in self.data.holdings:
            with self.inventory.noting_problems():
                holding.remove(self.automatic)
        if keeps or self.inventory.problems:
            return
        with self.inventory.noting_problems():
            self.inventory.view.index.forget(self.data.notes)

    def _unrecorded(self) -> list[Kept]:
        """What steel-toes may have left; by its name alone it could be anyone's."""
        view, found = self.inventory.view, set()
        for location in self.inventory.locations:
            trunk = view.slots(location)[1]
            own = FileSlot(trunk.base, trunk.path, self.name, "suffix")
            with self.inventory.noting_problems():
                if suffixes.collision(own, view.atlas) or own.record_place.exists():
                    continue
                files = own.files_outside(own.recorded_below())
                found |= {str(own.data.fixed.child(*file)) for file in files}
        return [Kept(place, "Steelcap has no record of it") for place in sorted(found)]
