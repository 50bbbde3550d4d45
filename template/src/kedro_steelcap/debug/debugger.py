"""Stopping where a node fails."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


def post_mortem(call: Callable[[], Result]) -> Result:
    """Make the call. If it raises, open the debugger there, and then raise too."""
    try:
        return call()
    except Exception as error:
        debugger = _debugger()
        debugger.reset()
        debugger.interaction(None, error.__traceback__)
        raise


def _debugger() -> Any:
    ipython = sys.modules.get("IPython")
    if shell := ipython and ipython.get_ipython():
        return shell.InteractiveTB.debugger_cls()
    import pdb

    return pdb.Pdb()
