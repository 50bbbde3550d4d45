"""A function's syntax, changed as little as it must be to stand alone in a cell."""

from __future__ import annotations

import ast
import copy
import textwrap
from collections.abc import Iterator
from importlib.util import resolve_name
from types import FunctionType
from typing import Any

from kedro_steelcap.code import scopes
from kedro_steelcap.code.sources import Definition, first_line

# These reach the module's names in ways that its syntax does not show.
_DYNAMIC = frozenset({"globals", "eval", "exec"})


def is_dynamic(definition: Definition) -> bool:
    return any(r.node.id in _DYNAMIC for r in scopes.references(definition.node))


def standalone(
    definition: Definition, function: FunctionType, keep_decorators: bool
) -> scopes.Function:
    tree = copy.deepcopy(definition.node)
    if not (keep_decorators or isinstance(tree, ast.Lambda)):
        tree.decorator_list = []
    classes = [p for p in definition.parents if isinstance(p, ast.ClassDef)]
    if classes:
        _take_out_of_class(tree, classes[-1].name)
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            relative = "." * node.level + (node.module or "")
            node.module = resolve_name(relative, function.__globals__["__package__"])
            node.level = 0
    _Nonlocals(set(function.__code__.co_freevars)).generic_visit(tree)
    return tree


def defaults(
    tree: scopes.Function, function: FunctionType
) -> Iterator[tuple[list[Any], int, str, Any, str]]:
    """Each default's list and place in the syntax, its name, live value and path."""
    given, live = tree.args, function.__defaults__ or ()
    positional = [*given.posonlyargs, *given.args]
    if len(live) != len(given.defaults):
        given.defaults = [ast.Name("_") for _ in live]
    for place, value in enumerate(live):
        name = positional[place - len(live)].arg
        yield given.defaults, place, name, value, f".__defaults__[{place}]"
    keywords = function.__kwdefaults__ or {}
    for place, name in enumerate(parameter.arg for parameter in given.kwonlyargs):
        if name in keywords:
            yield (
                given.kw_defaults,
                place,
                name,
                keywords[name],
                f".__kwdefaults__[{name!r}]",
            )


def text_of(tree: scopes.Function, definition: Definition) -> str:
    """As it was typed, comments and all, unless that would mean something else."""
    original, text = definition.node, definition.source.text
    if isinstance(original, ast.Lambda):
        typed = ast.get_source_segment(text, original) or ""
        typed = f"({typed})" if "\n" in typed else typed
        return as_typed(typed, [ast.Expr(tree)])  # type: ignore[arg-type]
    start = (
        first_line(original) if getattr(tree, "decorator_list", 0) else original.lineno
    )
    return as_typed(lines_of(text, start, original.end_lineno), [tree])  # type: ignore[list-item]


def lines_of(text: str, first: int, last: int | None) -> str:
    return textwrap.dedent("\n".join(text.split("\n")[first - 1 : last]))


def as_typed(typed: str, statements: list[ast.stmt]) -> str:
    try:
        if list(map(ast.dump, ast.parse(typed).body)) == list(
            map(ast.dump, statements)
        ):
            return typed
    except SyntaxError:
        pass
    return ast.unparse(ast.fix_missing_locations(ast.Module(statements, [])))


def _take_out_of_class(tree: scopes.Function, class_name: str) -> None:
    def mangled(name: str) -> str:
        is_private = name.startswith("__") and not name.endswith("__")
        return f"_{class_name.lstrip('_')}{name}" if is_private else name

    own = scopes.parameters(tree)[:1]
    for node in scopes.same_scope(scopes.body_of(tree)):
        is_super = isinstance(node, ast.Call) and ast.unparse(node) == "super()"
        if is_super and own and isinstance(node, ast.Call):
            node.args = [
                ast.Name(name, ast.Load()) for name in ("__class__", own[0].arg)
            ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            node.attr = mangled(node.attr)


class _Nonlocals(ast.NodeTransformer):
    """A closure's variables become the cell's."""

    def __init__(self, free: set[str]) -> None:
        self._free = free

    def visit_Nonlocal(self, node: ast.Nonlocal) -> list[ast.stmt]:
        outer = [name for name in node.names if name in self._free]
        inner = [name for name in node.names if name not in self._free]
        statements: list[ast.stmt] = [ast.Global(outer)] if outer else []
        return [*statements, ast.Nonlocal(inner)] if inner else statements
