"""The private folder through which a node and its kernel pass values."""

from __future__ import annotations

import hashlib
import os
import pickle
import uuid
from pathlib import Path
from typing import Any, Literal

VARIABLE = "STEELCAP_STEP"
"""Names the folder, in a node's kernel."""
Shelf = Literal["node", "inputs", "outputs", "variables", "read", "sources"]


class Exchange:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)

    def put(self, shelf: Shelf, name: str, value: Any) -> None:
        # It also carries lambdas, and classes that the notebook defines.
        import cloudpickle

        draft = self.folder / uuid.uuid4().hex
        try:
            with draft.open("wb") as file:
                pickle.dump(name, file)
                cloudpickle.dump(value, file)
        except Exception as error:
            from kedro_steelcap.errors import NodeError, one_line

            raise NodeError(
                f"'{name}' cannot pass between a node and its notebook, which has a "
                f"process of its own, because it does not pickle ({one_line(error)})."
            ) from error
        draft.replace(self._file(shelf, name))

    def get(self, shelf: Shelf, name: str) -> Any:
        with self._file(shelf, name).open("rb") as file:
            pickle.load(file)
            return pickle.load(file)

    def has(self, shelf: Shelf, name: str) -> bool:
        return self._file(shelf, name).exists()

    def names(self, shelf: Shelf) -> list[str]:
        found = []
        for path in self.folder.glob(f"{shelf}-*"):
            with path.open("rb") as file:
                found.append(pickle.load(file))
        return sorted(found)

    def _file(self, shelf: Shelf, name: str) -> Path:
        digest = hashlib.sha256(repr(name).encode()).hexdigest()[:24]
        return self.folder / f"{shelf}-{digest}"
