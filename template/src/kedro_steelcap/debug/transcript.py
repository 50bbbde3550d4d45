"""Source text that gives live objects again: the project's as code, others by import.

Whatever cannot be written out faithfully is taken from the live node, by a `path`: an
expression that leads to it. So the text always computes what the node computes.
"""

from __future__ import annotations

import ast
import builtins
import functools
import keyword
import math
import re
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from types import FunctionType, MethodType, ModuleType
from typing import Any

from kedro_steelcap.code import scopes
from kedro_steelcap.code.sources import Definition, definition_of, is_project_function
from kedro_steelcap.debug import copies, modules
from kedro_steelcap.debug.modules import Namespace

SESSION_NAMES = frozenset(
    {
        "catalog",
        "context",
        "session",
        "pipelines",
        "get_ipython",
        "display",
        "In",
        "Out",
        "_",
    }
)
_MAX_ITEMS = 200
_MAX_TEXT = 4000


@dataclass
class Block:
    text: str = ""
    needs: list[str] = field(default_factory=list)
    """The names that must be defined before it."""
    function: tuple[scopes.Function, Definition] | None = None
    uses: set[str] = field(default_factory=set)


class Transcript:
    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self.imports: set[str] = set()
        self.blocks: dict[str, Block] = {}
        self.notes: list[str] = []
        self.postpones_annotations = False
        self._taken: dict[str, object] = dict.fromkeys(
            (*SESSION_NAMES, *reserved, *vars(builtins)), self
        )
        self._names: dict[Hashable, str] = {}
        self._copied: dict[int, str] = {}
        self._waiting: deque[Callable[[], None]] = deque()

    def fresh(self, wanted: str, value: object = None) -> str:
        """A variable's name, as near to the wanted one as is free."""
        base = (
            re.sub(r"\W+", "_", wanted).strip("_")
            if not wanted.isidentifier()
            else wanted
        )
        if base.startswith("__") and base.endswith("__"):
            base = base.strip("_")
        base = base if base.isidentifier() else f"input_{base}".rstrip("_")
        name, number = base, 1
        while name in self._taken or keyword.iskeyword(name):
            number += 1
            name = f"{base}_{number}"
        self._taken[name] = value
        return name

    def imported(self, value: Any) -> str:
        """One of the few things that the cell itself needs."""
        return self.name_for(value, value.__name__, "")

    def name_for(
        self,
        value: Any,
        wanted: str,
        path: str,
        home: Namespace | None = None,
        key: Hashable | None = None,
    ) -> str:
        """The variable that holds a value. Uses with one `key` share the variable."""
        key = key or id(value)
        is_fixed = callable(value) or isinstance(value, ModuleType)
        if is_fixed and self._taken.get(wanted) is value:
            return wanted
        if key not in self._names:
            name = self._names[key] = self.fresh(wanted, value)
            block = self.blocks[name] = Block()
            self._waiting.append(
                lambda: self._define(block, name, value, wanted, path, home)
            )
        return self._names[key]

    def expression(self, value: Any, hint: str, path: str, needs: list[str]) -> str:
        written = self._spelt_out(value, hint, path, needs)
        if written is not None:
            return written
        is_named = callable(value) or isinstance(value, ModuleType)
        own = getattr(value, "__name__", None) if is_named else None
        wanted = own if isinstance(own, str) and own.isidentifier() else hint
        needs.append(self.name_for(value, wanted, path))
        return needs[-1]

    def finish(self) -> None:
        while self._waiting:
            self._waiting.popleft()()

    def ordered(self, last: str) -> list[str]:
        """Constants, then helpers, then `last`; but each after what it needs."""
        done: dict[str, None] = {}

        def add(name: str, within: tuple[str, ...]) -> None:
            if name in self.blocks and name not in done and name not in within:
                for needed in self.blocks[name].needs:
                    add(needed, (*within, name))
                done[name] = None

        for name in sorted(
            self.blocks, key=lambda n: (n == last, bool(self.blocks[n].function))
        ):
            add(name, ())
        return [name for name in done if self.blocks[name].text]

    def _define(
        self,
        block: Block,
        name: str,
        value: Any,
        wanted: str,
        path: str,
        home: Namespace | None,
    ) -> None:
        if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value:
            submodules = (
                modules.submodule_imports(home, name) if name == value.__name__ else []
            )
            self.imports.update(
                submodules or [_as(f"import {value.__name__}", value.__name__, name)]
            )
            return
        if id(value) in self._copied:
            block.needs.append(self._copied[id(value)])
            block.text = f"{name} = {block.needs[0]}"
            return
        if self._copy(block, name, value, path):
            return
        way = modules.import_of(value, home, wanted)
        written = None
        is_container = isinstance(value, list | dict | set)
        if not (is_container and modules.is_shared_state(home, wanted)):
            written = self._spelt_out(value, wanted, path, block.needs)
        if written is not None:
            block.text = (
                f"{name} = {modules.typed_constant(home, wanted, value) or written}"
            )
        elif way:
            self.imports.add(_as(f"from {way[0]} import {way[1]}", way[1], name))
        else:
            block.text = f"{name} = {path}"

    def _spelt_out(
        self, value: Any, hint: str, path: str, needs: list[str]
    ) -> str | None:
        """An expression that makes an equal value, where there is a short one."""
        if not _is_short(value, depth=6):
            return None

        def each(item: Any, step: str, name: str = hint) -> str:
            return self.expression(item, name, path + step, needs)

        kind = type(value)
        if kind in (list, tuple):
            items = ", ".join(each(item, f"[{n}]") for n, item in enumerate(value))
            return (
                f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
            )
        if kind is dict:
            pairs = (
                f"{key!r}: {each(item, f'[{key!r}]')}" for key, item in value.items()
            )
            return f"{{{', '.join(pairs)}}}"
        if kind is re.Pattern:
            flags = value.flags & ~re.UNICODE
            arguments = repr(value.pattern) + (f", {flags}" if flags else "")
            return f"{self.imported(re)}.compile({arguments})"
        if kind is MethodType:
            parts = [
                each(value.__func__, ".__func__"),
                each(value.__self__, ".__self__", "instance"),
            ]
            return f"{self.imported(functools.partial)}({', '.join(parts)})"
        if kind is functools.partial:
            parts = [each(value.func, ".func")]
            parts += [each(item, f".args[{n}]") for n, item in enumerate(value.args)]
            parts += [
                keyword_argument(key, each(item, f".keywords[{key!r}]", key))
                for key, item in value.keywords.items()
            ]
            return f"{self.imported(functools.partial)}({', '.join(parts)})"
        return repr(value)

    def _copy(self, block: Block, name: str, value: Any, path: str) -> bool:
        under = modules.decorated(value) if callable(value) else None
        if under is None and not is_project_function(value):
            return False
        function, definition = under[:2] if under else (value, definition_of(value))
        label = function.__code__.co_name
        if definition is None or copies.is_dynamic(definition):
            reason = "it looks names up as it runs" if definition else _NO_SOURCE
            self.notes.append(f"{label} is called as it was imported: {reason}.")
            return False
        tree = copies.standalone(definition, function, keep_decorators=bool(under))
        self._copied[id(value)] = name
        self._rebind(
            block, tree, function, definition, path + (under.path if under else "")
        )
        if isinstance(tree, ast.Lambda):
            block.text = f"{name} = {copies.text_of(tree, definition)}"
        else:
            tree.name = name
            block.text = copies.text_of(tree, definition)
        for key, item in vars(function).items():
            if key.isidentifier() and not key.startswith("__") and not under:
                written = self.expression(item, key, f"{path}.{key}", block.needs)
                block.text += f"\n{name}.{key} = {written}"
        block.function = (tree, definition)
        return True

    def _rebind(
        self,
        block: Block,
        tree: scopes.Function,
        function: FunctionType,
        definition: Definition,
        path: str,
    ) -> None:
        """Make each outer name in the syntax a variable of the cell."""
        stale = [
            default
            for default in copies.defaults(tree, function)
            if not _is_current(default[0][default[1]], default[3], function, definition)
        ]
        for place, index, *_ in stale:
            place[index] = ast.Constant(None)
        renamed = {}
        for reference in list(scopes.references(tree)):
            old = reference.node.id
            new = self._variable(old, function, path)
            if new is None and reference.in_annotation and not hasattr(builtins, old):
                self.postpones_annotations = True
            reference.node.id = renamed[old] = new or old
            block.uses.add(new or old)
            if new and not reference.in_body:
                block.needs.append(new)
        for node in ast.walk(tree):
            if isinstance(node, ast.Global):
                node.names = [renamed.get(name, name) for name in node.names]
        for place, index, name, live, step in stale:
            written = self.expression(live, f"default_{name}", path + step, block.needs)
            place[index] = ast.parse(written, mode="eval").body
        self.postpones_annotations |= "annotations" in function.__globals__ and (
            type(function.__globals__["annotations"]).__module__ == "__future__"
        )

    def _variable(self, name: str, function: FunctionType, path: str) -> str | None:
        free, home = function.__code__.co_freevars, function.__globals__
        if name in free and function.__closure__:
            place = free.index(name)
            cell = function.__closure__[place]
            value = modules.content_of(cell)
            wanted = value.__name__ if name == "__class__" else name
            step = f".__closure__[{place}].cell_contents"
            return self.name_for(value, wanted, path + step, key=id(cell))
        if name not in home:
            return None
        step = f".__globals__[{name!r}]"
        return self.name_for(home[name], name, path + step, home, key=(id(home), name))


_NO_SOURCE = "its source is missing, or has changed since (then run %reload_kedro)"


def keyword_argument(name: str, value: str) -> str:
    if name.isidentifier() and not keyword.iskeyword(name):
        return f"{name}={value}"
    return f"**{{{name!r}: {value}}}"


def _as(statement: str, own: str, name: str) -> str:
    return statement if own == name else f"{statement} as {name}"


def _is_current(
    typed: ast.expr, live: Any, function: FunctionType, definition: Definition
) -> bool:
    """Whether a default, as typed, would give its live value in the cell."""
    if typed is None or modules.is_literal(typed, live):
        return typed is not None
    parts = [typed]
    while isinstance(parts[0], ast.Attribute):
        parts.insert(0, parts[0].value)
    is_nested = any(not isinstance(p, ast.ClassDef) for p in definition.parents)
    if is_nested or not isinstance(parts[0], ast.Name):
        return False
    value = function.__globals__.get(parts[0].id, vars(builtins).get(parts[0].id))
    for part in parts[1:]:
        value = getattr(value, part.attr, None)  # type: ignore[attr-defined]
    return value is live


def _is_plain(value: Any) -> bool:
    if type(value) is float:
        return math.isfinite(value)
    if type(value) in (tuple, set, frozenset):
        return len(value) <= _MAX_ITEMS and all(map(_is_plain, value))
    if type(value) in (str, bytes):
        return len(value) <= _MAX_TEXT
    return (
        value is None
        or type(value) is bool
        or (type(value) is int and value.bit_length() < 512)
    )


def _is_short(value: Any, depth: int) -> bool:
    kind = type(value)
    if kind in (list, tuple, dict):
        items = value.values() if kind is dict else value
        return (
            depth > 0
            and len(value) <= _MAX_ITEMS
            and (kind is not dict or all(map(_is_plain, value)))
            and all(callable(item) or _is_short(item, depth - 1) for item in items)
        )
    if kind is MethodType:
        return is_project_function(value.__func__)
    return kind in (re.Pattern, functools.partial) or _is_plain(value)
