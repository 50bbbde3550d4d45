"""The same catalog, with and without the hook."""

import logging
import subprocess
import warnings
from pathlib import Path
from typing import Any

import yaml
from kedro.config import OmegaConfigLoader
from kedro.framework.context import KedroContext
from kedro.framework.hooks import _create_hook_manager

from kedro_steelcap import Steelcap

SIDES = {"plain": "main", "trunk": "main", "branch": "dev"}


def git(folder: Path, *arguments: str) -> None:
    """Run git quietly."""
    subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)


def context_in(
    folder: Path, side: str, entries: dict[str, Any], store: str = "data"
) -> KedroContext:
    """A project on the git branch that `side` stands for."""
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    (folder / "conf/base").mkdir(parents=True)
    (folder / "conf/base/catalog.yml").write_text(yaml.safe_dump(entries), "utf-8")
    git(folder, "init", "-b", SIDES[side])
    loader = OmegaConfigLoader(str(folder / "conf"), "base", base_env="base")
    context = KedroContext(folder, loader, "base", "benchmark", _create_hook_manager())
    if side != "plain":
        Steelcap(store=store).after_context_created(context)
    return context
