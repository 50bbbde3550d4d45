"""What each node of one run or plan is made from.

It is drawn up before any node runs, and travels to workers with the catalog.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from kedro.io import DatasetError
from kedro.io.core import is_parameter
from kedro.pipeline.node import Node

from kedro_steelcap import kedro_private
from kedro_steelcap.branches.catalog import BranchCatalog
from kedro_steelcap.branches.sightings import Sighting
from kedro_steelcap.branches.status import sight
from kedro_steelcap.build import fingerprints
from kedro_steelcap.code import pickles
from kedro_steelcap.code.fingerprints import Code, Fingerprinter
from kedro_steelcap.lineage.provenance import Made, Parameter, Source, Step, digest

_STEPS_A_RECORD = 50


def plain(name: str) -> str:
    """Without its transcoding."""
    return name.partition("@")[0]


@dataclass(frozen=True)
class Account:
    """What is known of a node before any data is looked at."""

    name: str
    inputs: list[str]
    outputs: list[str]
    wiring: str
    code: Code
    parameters: dict[str, Parameter]

    @property
    def has_unknown_parameter(self) -> bool:
        return any(
            found == fingerprints.UNKNOWN for found, _ in self.parameters.values()
        )


class Ledger:
    def __init__(self, nodes: Iterable[Node], catalog: BranchCatalog) -> None:
        fingerprinter = Fingerprinter(catalog.steelcap.project_path)
        self.accounts: dict[str, Account] = {}
        self.producers: dict[str, str] = {}
        self.settings: dict[str, str | None] = {}
        """Of each stored dataset."""
        parameters: dict[str, dict[str, Parameter]] = {}
        for node in nodes:
            for name in (*node.inputs, *node.outputs):
                if is_parameter(name) and name not in parameters:
                    parameters[name] = dict(
                        fingerprints.parameters_of(catalog, name, fingerprinter)
                    )
                elif name not in self.settings and fingerprints.is_stored(
                    catalog, name
                ):
                    self.settings[name] = fingerprints.settings_of(
                        catalog, name, fingerprinter
                    )
            self.accounts[node.name] = Account(
                node.name,
                [name for name in dict.fromkeys(node.inputs) if not is_parameter(name)],
                node.outputs,
                digest(
                    kedro_private.declared_inputs(node),
                    kedro_private.declared_outputs(node),
                ),
                fingerprinter.of(node.func),
                {
                    k: v
                    for name in node.inputs
                    for k, v in parameters.get(name, {}).items()
                },
            )
            self.producers.update({plain(name): node.name for name in node.outputs})

    def is_stored(self, name: str) -> bool:
        return name in self.settings

    def memory_parents(self, node: str) -> dict[str, str | None]:
        """Each in-memory input, and the node that makes it."""
        inputs = self.accounts[node].inputs
        return {
            n: self.producers.get(plain(n)) for n in inputs if not self.is_stored(n)
        }

    def source(self, name: str, found: Sighting, catalog: BranchCatalog) -> Source:
        carried = None
        if (made := found.record and found.record.made) and made.carries:
            try:
                named = list(map(pickles.resolve, made.carries))
            except (LookupError, AttributeError, ValueError):
                return Source()
            carried = fingerprints.hash_of(
                named, Fingerprinter(catalog.steelcap.project_path)
            )
            if carried is None:
                return Source()
        return Source(
            False,
            found.content,
            self.settings[name],
            carried,
            found.is_own,
            found.version,
        )

    def look_at(self, name: str, catalog: BranchCatalog) -> Source:
        try:
            return self.source(name, sight(catalog, name), catalog)
        except DatasetError:
            return Source()

    def made(
        self, node: str, source_of: Callable[[str], Source], keys: dict[str, str | None]
    ) -> Made:
        """With no settings yet. `keys` spares working out an ancestor's key again."""
        waiting = [node]
        while waiting:
            parents = filter(None, self.memory_parents(waiting[-1]).values())
            if unknown := [parent for parent in parents if parent not in keys]:
                waiting += unknown
            else:
                name = waiting.pop()
                keys[name] = (
                    keys[name] if name in keys else self._key(name, source_of, keys)
                )
        nearest = [node]
        for name in nearest:
            parents = filter(None, self.memory_parents(name).values())
            nearest += [
                parent for parent in dict.fromkeys(parents) if parent not in nearest
            ]
            del nearest[_STEPS_A_RECORD:]
        return Made(keys[node], None, [self._step(name, source_of) for name in nearest])

    def _key(
        self, node: str, source_of: Callable[[str], Source], keys: dict[str, str | None]
    ) -> str | None:
        account, parents = self.accounts[node], self.memory_parents(node)
        inputs: list[object] = []
        for name in account.inputs:
            if name in parents:
                inputs.append(keys.get(parents[name] or ""))
            else:
                source = source_of(name)
                is_known = source.content and source.settings
                inputs.append(
                    (source.content, source.settings, source.carried)
                    if is_known
                    else None
                )
        if None in inputs or account.code.opaque or account.has_unknown_parameter:
            return None
        return digest(account.wiring, account.code.parts, account.parameters, inputs)

    def _step(self, node: str, source_of: Callable[[str], Source]) -> Step:
        account = self.accounts[node]
        inputs = {
            name: source_of(name) if self.is_stored(name) else Source(in_memory=True)
            for name in account.inputs
        }
        return Step(
            node,
            account.outputs,
            account.wiring,
            account.code.parts,
            account.parameters,
            inputs,
        )
