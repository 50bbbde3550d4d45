"""Gives each git branch of a Kedro project its own copy-on-write view of the data."""

from kedro_steelcap.errors import SteelcapError
from kedro_steelcap.hook import Steelcap
from kedro_steelcap.storage.families import Effect, Files, ReadOnly, Refused


def load_ipython_extension(ipython: object) -> None:
    """`%load_ext kedro_steelcap`, which loads Kedro's extension too."""
    from kedro_steelcap.debug import magic

    magic.load(ipython)


__all__ = ["Effect", "Files", "ReadOnly", "Refused", "Steelcap", "SteelcapError"]
