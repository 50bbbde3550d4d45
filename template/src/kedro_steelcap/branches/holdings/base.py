"""One branch's data in one place."""

from __future__ import annotations

import abc
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from kedro_steelcap.lineage.record import Record

NO_NODE = "no node produced it"


@dataclass(frozen=True)
class Kept:
    location: str
    reason: str


@dataclass
class Plan:
    removed: list[str] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)


class Holding(abc.ABC):
    """An `automatic` cleaning spares whatever a run could not make again."""

    project: str

    @property
    @abc.abstractmethod
    def records(self) -> list[Record]:
        """This project's."""

    @property
    @abc.abstractmethod
    def size(self) -> int: ...

    @property
    @abc.abstractmethod
    def is_empty(self) -> bool: ...

    @property
    def last_write(self) -> datetime | None:
        times = (datetime.fromisoformat(record.time) for record in self.records)
        return max(times, default=None)

    @abc.abstractmethod
    def lies_within(self, folder: Path) -> bool: ...

    @abc.abstractmethod
    def plan(self, automatic: bool) -> Plan: ...

    @abc.abstractmethod
    def remove(self, automatic: bool) -> None:
        """Carry out the plan."""

    def reason_to_keep(self, record: Record | None, automatic: bool) -> str | None:
        if record and record.project != self.project:
            return f"the project {record.project} wrote it"
        if automatic and (record is None or record.by_hand):
            return NO_NODE
        return None
