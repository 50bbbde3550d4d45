"""A function's own code as text that ignores comments, docstrings and layout."""

from __future__ import annotations

import ast
import dis
import linecache
import warnings
from collections import defaultdict
from types import CodeType

from kedro_steelcap.code.scopes import Function
from kedro_steelcap.code.sources import behaviour, codes_in

_LOADS_GLOBAL = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"})
_LOADS_ATTRIBUTE = frozenset({"LOAD_ATTR", "LOAD_METHOD"})
Place = tuple[str, int]


class Syntax:
    """Reads each file once, so it is for one moment of one process."""

    def __init__(self) -> None:
        self._files: dict[str, dict[Place, tuple[CodeType, Function]]] = {}

    def text_of(self, code: CodeType) -> str:
        """From the file if that is what was imported, and else from the bytecode."""
        if code.co_filename not in self._files:
            self._files[code.co_filename] = _functions_in(code.co_filename)
        found = self._files[code.co_filename].get((code.co_name, code.co_firstlineno))
        return (
            ast.unparse(found[1])
            if found and found[0] == code
            else repr(behaviour(code))
        )


def names_used(
    code: CodeType,
) -> tuple[set[tuple[str, ...]], set[tuple[str, int, tuple[str, ...]]]]:
    """Its globals, each with the attributes taken of it; and its own imports."""
    chains, imports = set(), set()
    for part in codes_in(code):
        steps = [s for s in dis.get_instructions(part) if s.opname != "EXTENDED_ARG"]
        for place, step in enumerate(steps):
            if step.opname in _LOADS_GLOBAL:
                end = place + 1
                while steps[end].opname in _LOADS_ATTRIBUTE:
                    end += 1
                chains.add(tuple(each.argval for each in steps[place:end]))
            elif step.opname == "IMPORT_NAME":
                level, names = steps[place - 2].argval, steps[place - 1].argval
                imports.add((step.argval, level, names or ()))
    return chains, imports


def _functions_in(filename: str) -> dict[Place, tuple[CodeType, Function]]:
    linecache.checkcache(filename)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse("".join(linecache.getlines(filename)))
            module = compile(tree, filename, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return {}
    nodes = defaultdict(list)
    for node in ast.walk(tree):
        if isinstance(node, Function):
            line = min(
                part.lineno for part in (node, *getattr(node, "decorator_list", ()))
            )
            nodes[getattr(node, "name", "<lambda>"), line].append(node)
        is_documented = isinstance(
            node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
        )
        if is_documented and ast.get_docstring(node, clean=False) is not None:  # type: ignore[arg-type]
            node.body = node.body[1:] or [ast.Pass()]  # type: ignore[attr-defined]
    return {
        place: (code, nodes[place][0])
        for code in codes_in(module)
        if len(nodes[place := (code.co_name, code.co_firstlineno)]) == 1
    }
