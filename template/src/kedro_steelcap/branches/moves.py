"""Copies left behind when a catalog gains or loses a folder entry around them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from kedro_steelcap.branches.index import Entry
from kedro_steelcap.branches.overlays.base import Overlay
from kedro_steelcap.branches.overlays.files import FileOverlay
from kedro_steelcap.branches.slots import FileSlot
from kedro_steelcap.errors import RefusedError


def check_not_moved(inputs: Iterable[Overlay], written: Iterable[Entry]) -> None:
    """Refuse a run that would miss such a copy and read older data."""
    depths = defaultdict(set)
    for entry in written:
        depths[f"{entry.within.rstrip('/')}/{entry.name}"].add(
            entry.name.count("/") + 1
        )
    for overlay in inputs:
        if not isinstance(overlay, FileOverlay) or not (own := overlay.slots()[0]):
            continue
        location = overlay.location
        for depth in depths[str(location)] - {len(own.path)}:
            old = replace(own, base=location.cut(-depth), path=location.parts[-depth:])
            if _last_saved(old) > _last_saved(own):
                raise RefusedError(
                    f"No node ran. The branch's copy of '{overlay.name}' is at "
                    f"{old.data}, and since a folder entry around it was added or "
                    f"removed, it belongs at {own.data}. Rerun the node that makes it."
                )


def _last_saved(slot: FileSlot) -> str:
    records = (slot.at(path).read() for path in (slot.path, *slot.recorded_below()))
    return max((record.time for record in records if record), default="")
