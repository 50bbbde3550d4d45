"""Every test runs in a sandbox, with a temporary data root of its own."""

import pytest
import sandbox


@pytest.fixture(autouse=True, scope="session")
def sandbox_variables():
    """Set the variables for the whole session, so that shared fixtures get them too."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in sandbox.VARIABLES.items():
            patch.setenv(name, value)
        yield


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
