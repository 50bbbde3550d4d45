"""The project's code that a pickle names, and so brings to whoever loads it."""

from __future__ import annotations

import os
import pickle
import pkgutil
import sys
from types import FunctionType
from typing import Any

from kedro_steelcap.code.sources import is_project_module


class _Finder(pickle.Pickler):
    def __init__(self, sink: Any) -> None:
        # Arrays are handed to the callback instead of being copied.
        super().__init__(sink, protocol=5, buffer_callback=lambda _: None)
        self.names: set[str] = set()

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type | FunctionType):
            module = sys.modules.get(value.__module__)
            if module and is_project_module(
                module.__name__, vars(module).get("__file__")
            ):
                self.names.add(f"{value.__module__}:{value.__qualname__}")
        return NotImplemented


def names_in(data: object) -> list[str]:
    with open(os.devnull, "wb") as sink:
        finder = _Finder(sink)
        finder.dump(data)
    return sorted(finder.names)


def resolve(name: str) -> object:
    """A record is shared, so a name in it may lead only to what is imported already."""
    if name.partition(":")[0] not in sys.modules:
        raise LookupError(name)
    return pkgutil.resolve_name(name)
