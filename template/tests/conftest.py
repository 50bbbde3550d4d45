"""Every test runs in a sandbox, with a temporary data root of its own."""

import os

import pytest
import sandbox

# Set on import, so that shared fixtures and module-level code get them too.
os.environ.update(sandbox.VARIABLES)


@pytest.fixture(autouse=True)
def project_path(tmp_path_factory, monkeypatch):
    """The sandbox's folder. It is current, so `KedroSession.create()` opens it."""
    folder = tmp_path_factory.mktemp("project")
    try:
        sandbox.create(folder)
    except sandbox.UnsafeCatalogError as refusal:
        pytest.exit(str(refusal), returncode=1)
    monkeypatch.chdir(folder)
    return folder
