"""Opening the project that a command is about."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kedro.framework.project import pipelines, settings
from kedro.framework.session import KedroSession
from kedro.framework.startup import bootstrap_project
from kedro.utils import is_kedro_project

from kedro_steelcap import kedro_private
from kedro_steelcap.branches.catalog import BranchCatalog, require_isolated
from kedro_steelcap.branches.holdings.inventory import Inventory
from kedro_steelcap.errors import SettingsError


@dataclass(frozen=True)
class Project:
    catalog: BranchCatalog
    used: set[str]
    """The names in its pipelines, some of which only a factory knows."""
    credentials: dict[str, Any]

    def inventory(self) -> Inventory:
        return Inventory(self.catalog, self.used, self.credentials)


@contextmanager
def opened(env: str | None, directory: Path | None = None) -> Iterator[Project]:
    """While it is open, whatever Kedro or the project prints goes to standard error."""
    if directory is not None and not is_kedro_project(directory):
        raise SettingsError(f"{directory} is not the folder of a Kedro project.")
    with redirect_stdout(sys.stderr):
        if directory is not None:
            bootstrap_project(directory)
        session_class: Any = getattr(settings, "SESSION_CLASS", KedroSession)
        with session_class.create(project_path=directory, env=env) as session:
            context = session.load_context()
            catalog = require_isolated(context.catalog)
            used = {name for each in pipelines.values() for name in each.datasets()}
            yield Project(catalog, used, kedro_private.credentials(context))
