"""The fingerprint of a callable, and of all of the project's that it reaches.

It is worked out from live objects, so it is of the code that runs. Each named function,
class, constant and library is a part with a hash of its own, to say what changed.
"""

from __future__ import annotations

import enum
import functools
import hashlib
import importlib.util
import inspect
import logging
import re
import sys
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from kedro_steelcap.code import libraries
from kedro_steelcap.code.sources import is_project_function, is_project_module
from kedro_steelcap.code.syntax import Syntax, names_used

CALL = "call"
"""The part for how the node holds its function: a lambda, a closure, a partial."""
_PLAIN = (type(None), bool, int, float, complex, type(...), type(NotImplemented), range)
_NO_BEARING = (
    logging.Logger,
    logging.LoggerAdapter,
    weakref.WeakKeyDictionary,
    weakref.WeakSet,
)
_LOOKS_UP_NAMES = frozenset({"globals", "eval", "exec"})
_CLASS_DATA = frozenset({"__annotations__", "__pydantic_fields__", "__slots__"})
_MAX_VALUES = 1_000_000


class OpaqueError(Exception):
    """A value shows nothing by which a change in it could be told."""


@dataclass(frozen=True)
class Code:
    parts: dict[str, str]
    opaque: str | None = None
    """The part that could not be fingerprinted, if any."""


@dataclass
class _Part:
    label: str
    hash: str | None = None
    uses: dict[object, _Part] = field(default_factory=dict)
    subject: object = None
    """Held, so that its id is not given to another."""


class Fingerprinter:
    def __init__(self, project: Path) -> None:
        self._project = sorted({str(project), project.as_posix()})
        self._syntax = Syntax()
        self._parts: dict[object, _Part] = {}
        self._waiting: deque[tuple[_Part, Callable[[], object]]] = deque()
        self._current = _Part(CALL)
        self._within: list[int] = []
        self._budget = 0

    def of(self, value: object) -> Code:
        root = _Part(CALL)
        self._waiting.append((root, lambda: self._describe(value)))
        while self._waiting:
            self._current, describe = self._waiting.popleft()
            self._within, self._budget = [], _MAX_VALUES
            try:
                text = repr(describe()).encode(errors="backslashreplace")
            except Exception:
                continue
            self._current.hash = hashlib.sha256(text).hexdigest()[:16]
        reached, seen = [root], {id(root)}
        for part in reached:
            new = [used for used in part.uses.values() if id(used) not in seen]
            seen.update(map(id, new))
            reached += new
        hashes: dict[str, set[str]] = {}
        for part in reached:
            hashes.setdefault(part.label, set()).add(part.hash or "")
        opaque = next((part.label for part in reached if part.hash is None), None)
        return Code(
            {label: "+".join(sorted(hashes[label])) for label in sorted(hashes)}, opaque
        )

    def _part(
        self, key: object, label: str, subject: object, describe: Callable[[], object]
    ) -> str:
        if key not in self._parts:
            self._parts[key] = _Part(label, subject=subject)
            self._waiting.append((self._parts[key], describe))
        self._current.uses[key] = self._parts[key]
        return label

    def _library(self, module: object) -> None:
        if isinstance(module, str) and (version := libraries.version_of(module)):
            label = f"library {module.partition('.')[0]}"
            self._current.uses[label] = self._parts.setdefault(
                label, _Part(label, version)
            )

    def _describe(self, value: Any) -> object:
        kind = type(value)
        self._budget -= 1
        if self._budget < 0:
            raise OpaqueError
        if kind in _PLAIN:
            return repr(value)
        if kind is str or isinstance(value, PurePath):
            text = value if kind is str else value.as_posix()
            for folder in self._project:
                text = text.replace(folder, "<project>")
            return kind is str, text
        if kind in (bytes, bytearray):
            return hashlib.sha256(value).digest()
        if id(value) in self._within:
            return "again", self._within.index(id(value))
        self._within.append(id(value))
        try:
            return self._compound(value)
        finally:
            self._within.pop()

    def _compound(self, value: Any) -> object:
        kind, describe = type(value), self._describe
        if kind in (list, tuple):
            return kind.__name__, list(map(describe, value))
        if kind in (set, frozenset):
            return kind.__name__, sorted(repr(describe(item)) for item in value)
        if kind in (dict, MappingProxyType):
            return [
                (describe(key), describe(item)) for key, item in list(value.items())
            ]
        if value.__class__ is not kind:
            # A proxy, as wrapt's decorators make, passes for the function inside it.
            held = (value.__wrapped__, getattr(value, "_self_wrapper", None))
            return describe(kind), describe(held)
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, MethodType):
            return describe(value.__func__), describe(value.__self__)
        if isinstance(value, staticmethod | classmethod):
            return kind.__name__, describe(value.__func__)
        if isinstance(value, property):
            return describe((value.fget, value.fset, value.fdel))
        if isinstance(value, functools.cached_property):
            return describe(value.func)
        if isinstance(value, enum.Enum):
            return describe(kind), value.name, describe(value.value)
        if isinstance(value, re.Pattern):
            return value.pattern, value.flags
        if isinstance(value, _NO_BEARING) or kind.__module__ == "_thread":
            return kind.__name__
        return self._instance(value)

    def _instance(self, value: Any) -> object:
        """By what a pickle of it would hold."""
        attributes = getattr(value, "__dict__", {})
        if "__wrapped__" in attributes:
            own = {
                k: v
                for k, v in attributes.items()
                if k == "__wrapped__" or k[:2] != "__"
            }
            return self._describe(type(value)), [
                (k, self._leniently(v)) for k, v in own.items()
            ]
        if isinstance(value, functools.partial):
            return self._describe((value.func, value.args, value.keywords))
        if type(value).__name__ == "ufunc":
            self._library(type(value).__module__)
            return value.__name__
        reduced = value.__reduce_ex__(4)
        self._library(getattr(value, "__module__", None))
        if isinstance(reduced, str):
            return reduced
        items = [None if stream is None else list(stream) for stream in reduced[3:5]]
        return self._describe([*reduced[:3], *items])

    def _leniently(self, value: object) -> object:
        """For a library's own workings, which its version stands for."""
        try:
            return self._describe(value)
        except Exception:
            return type(value).__name__

    def _module(self, module: ModuleType) -> object:
        name = module.__name__
        if not _is_projects(module):
            self._library(name)
            return name
        return self._part(
            id(module), f"module {name}", module, lambda: self._everything(vars(module))
        )

    def _everything(self, home: dict[str, Any]) -> object:
        package = f"{home.get('__name__')}."
        return [
            self._global(home, (name,))
            for name, value in sorted(home.items())
            # A package gains its submodules as they are imported, in any order.
            if name[:2] != "__"
            and not (
                isinstance(value, ModuleType) and value.__name__.startswith(package)
            )
        ]

    def _class(self, kind: type) -> object:
        name = f"{kind.__module__}.{kind.__qualname__}"
        if not _is_projects(sys.modules.get(kind.__module__)):
            self._library(kind.__module__)
            return name

        def describe() -> object:
            members = []
            for key, member in sorted(vars(kind).items()):
                is_special = key.startswith(("__", "_abc_")) and not inspect.isroutine(
                    member
                )
                if key in _CLASS_DATA or (
                    key.startswith("_") and key.endswith("_") and not is_special
                ):
                    members.append((key, self._leniently(member)))
                elif not is_special and not inspect.ismemberdescriptor(member):
                    members.append((key, self._describe(member)))
            return self._describe(kind.__bases__), members

        return self._part(id(kind), f"class {name}", kind, describe)

    def _function(self, function: FunctionType) -> object:
        home, name = function.__globals__, function.__code__.co_name
        label = f"{home.get('__name__')}.{name}"
        if not is_project_function(function):
            self._library(home.get("__name__"))
            if home.get(name) is function:
                return label
            # A decorator's wrapper, which may hold functions of the project's.
            held = [*_cells(function), *vars(function).values()]
            return label, list(map(self._leniently, held))
        is_top_level = function.__qualname__ == name != "<lambda>"
        if is_top_level and not function.__closure__:
            return self._part(
                id(function),
                f"function {label}",
                function,
                lambda: self._body(function),
            )
        return self._body(function)

    def _body(self, function: FunctionType) -> object:
        home = function.__globals__
        chains, imports = names_used(function.__code__)
        for hint in _hints(function):
            # A method called on an argument belongs to a library that only this names.
            self._library(
                getattr(hint, "__module__", None)
                if not isinstance(hint, ModuleType)
                else hint.__name__
            )
        is_dynamic = any(c[0] in _LOOKS_UP_NAMES and c[0] not in home for c in chains)
        return (
            self._syntax.text_of(function.__code__),
            self._describe(
                [function.__defaults__, function.__kwdefaults__, _cells(function)]
            ),
            self._describe(vars(function)),
            sorted(
                {
                    repr(self._global(home, chain))
                    for chain in chains
                    if chain[0] in home
                }
            ),
            [self._imported(home, *each) for each in sorted(imports)],
            self._everything(home) if is_dynamic else None,
        )

    def _global(self, home: dict[str, Any], chain: tuple[str, ...]) -> object:
        name, value = chain[0], home[chain[0]]
        if _is_projects(value) and len(chain) > 1 and chain[1] in vars(value):
            return name, self._global(vars(value), chain[1:])
        if isinstance(value, ModuleType | type | FunctionType):
            return name, self._describe(value)
        label = f"constant {home.get('__name__')}.{name}"
        return self._part((id(home), name), label, home, lambda: self._describe(value))

    def _imported(
        self, home: dict[str, Any], name: str, level: int, names: tuple[str, ...]
    ) -> object:
        name = importlib.util.resolve_name("." * level + name, home.get("__package__"))
        spec = importlib.util.find_spec(name.partition(".")[0])
        if spec is None or not is_project_module(
            name, spec.origin if spec.has_location else None
        ):
            self._library(name)
            return name
        # As the function itself will, which also brings in the submodules it names.
        __import__(name, fromlist=names)
        module = sys.modules[name]
        return [self._global(vars(module), (each,)) for each in names] or self._module(
            module
        )


def _is_projects(module: object) -> bool:
    return isinstance(module, ModuleType) and is_project_module(
        module.__name__, vars(module).get("__file__")
    )


def _cells(function: FunctionType) -> list[object]:
    contents = []
    for cell in function.__closure__ or ():
        try:
            contents.append(cell.cell_contents)
        except ValueError:  # a variable that was never given a value
            contents.append(None)
    return contents


def _hints(function: FunctionType) -> list[object]:
    """What its annotations name, whether they are objects or still text."""
    try:
        hints = list(function.__annotations__.values())
    except NameError:
        return []
    words = (
        w for hint in hints if isinstance(hint, str) for w in re.findall(r"\w+", hint)
    )
    named = [*hints, *(function.__globals__.get(word) for word in words)]
    return [
        hint
        for hint in named
        if isinstance(hint, type | ModuleType)
        and not _is_projects(
            hint if isinstance(hint, ModuleType) else sys.modules.get(hint.__module__)
        )
    ]
