"""Reopening a node in a notebook. Generated cells import these two names."""

from kedro_steelcap.debug.debugger import post_mortem
from kedro_steelcap.debug.inputs import reopen

# So that generated cells import them from here.
post_mortem.__module__ = reopen.__module__ = __name__

__all__ = ["post_mortem", "reopen"]
