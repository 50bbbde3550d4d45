"""What a notebook's code cells are and import, from their text alone."""

from __future__ import annotations

import ast
import importlib.util
from collections.abc import Iterator

from kedro_steelcap.code.notebooks import Notebook, as_python, code_cells
from kedro_steelcap.code.syntax import drop_prose
from kedro_steelcap.code.unimported import Reach
from kedro_steelcap.code.values import OpaqueError

_HARMLESS_MAGICS = frozenset(
    """autoreload config env html javascript latex load_ext markdown matplotlib
    precision pwd reload_ext who whos xmode""".split()  # noqa: SIM905
)
_MAGICS_AROUND_CODE = frozenset({"capture", "prun", "time", "timeit"})
_OPEN_A_CATALOG = ("kedro.framework.session", "kedro.ipython", "kedro_steelcap.debug")


class Cells:
    def __init__(self, notebook: Notebook) -> None:
        cells = code_cells(notebook.document())
        trees = [ast.parse(as_python(cell.source)) for cell in cells]
        for tree in trees:
            drop_prose(tree)
        texts = (
            ast.unparse(statement) + "?" * ("raises-exception" in cell.tags)
            for cell, tree in zip(cells, trees, strict=True)
            for statement in tree.body
            if not isinstance(statement, ast.Pass)
        )
        self.text = "\n".join(texts)
        self._nodes = [node for tree in trees for node in _walk(tree)]
        if any(map(self._goes_by_keywords, self._nodes)):
            raise OpaqueError("it loads or saves data that is not in the catalog")

    def follow_imports(self, reach: Reach) -> None:
        # With `getattr` among its words, a module that it imports counts as a whole.
        words = {"getattr", *(getattr(node, "attr", "") for node in self._nodes)} - {""}
        for module, names in self._imports():
            if any(f"{module}.{name}".startswith(_OPEN_A_CATALOG) for name in names):
                raise OpaqueError("it opens a catalog of its own")
            reach.imported(module, list(filter(None, names)), words)
        for module in reach.libraries:
            # It may add to `sys.path`, and find code there that is not seen here.
            if importlib.util.find_spec(top := module.partition(".")[0]) is None:
                raise OpaqueError(f"it imports `{top}`, which is not on the path")

    def _imports(self) -> Iterator[tuple[str, list[str]]]:
        for node in self._nodes:
            if isinstance(node, ast.Import):
                yield from ((alias.name, [""]) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module:
                yield node.module, [alias.name for alias in node.names]

    def _goes_by_keywords(self, node: ast.AST) -> bool:
        """A `step.load` or `step.save` that names no dataset."""
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
            return False
        needed = {"load": 1, "save": 2}.get(node.func.attr, 0)
        if len(node.args) >= needed or "name" in (word.arg for word in node.keywords):
            return False
        owner = ast.unparse(node.func.value).rpartition(".")[2]
        return owner == "step" or any(
            isinstance(each, ast.alias) and (each.name, each.asname) == ("step", owner)
            for each in self._nodes
        )


def _walk(tree: ast.AST) -> Iterator[ast.AST]:
    """Into the code that a magic is given, too."""
    for node in ast.walk(tree):
        yield node
        match node:
            case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), how), given):
                texts = [str(getattr(each, "value", "")) for each in given]
                yield from _in_magic(how, texts)


def _in_magic(how: str, texts: list[str]) -> Iterator[ast.AST]:
    if how in ("system", "getoutput"):
        raise OpaqueError("it runs a shell command")
    if how not in ("run_line_magic", "run_cell_magic"):
        return
    name, code = texts[0], texts[-1]
    if name in _MAGICS_AROUND_CODE:
        yield from _walk(ast.parse(as_python(code)))
    elif name not in _HARMLESS_MAGICS or (name.endswith("_ext") and "kedro" in code):
        raise OpaqueError(f"what its `%{name}` does cannot be seen")
