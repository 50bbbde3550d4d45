"""The catalog, the parameters and the pipelines fit together."""

from pathlib import Path

from kedro.framework.project import pipelines
from kedro.framework.session import KedroSession


def test_the_data_root_is_temporary(project_path):
    with KedroSession.create() as session:
        data_root = session.load_context().config_loader["globals"]["data_root"]

    assert Path(data_root) == project_path / "data"


def test_the_catalog_has_every_input_of_the_pipeline():
    with KedroSession.create() as session:
        catalog = session.load_context().catalog

    inputs = pipelines["__default__"].inputs()
    assert [name for name in inputs if catalog.get(name) is None] == []
