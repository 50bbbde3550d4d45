"""The page's files are not Python, so a packaging rule could leave them behind."""

import shutil
import sys
import sysconfig
import zipfile

import pytest

from tests.template.helpers import REPOSITORY, Engines, run, snapshot_template

ASSETS = ("kedro_steelcap/lineage/assets", "kedro_steelcap/diff/page/assets")


def assert_wheel_holds_assets(project, folder):
    build = [sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", folder]
    run(*build, cwd=project)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        for assets in ASSETS:
            for file in (REPOSITORY / "template/vendor" / assets).iterdir():
                assert archive.read(f"{assets}/{file.name}") == file.read_bytes()


def test_the_toolings_wheel_holds_the_assets(tmp_path):
    assert_wheel_holds_assets(REPOSITORY, tmp_path)


@pytest.mark.parametrize("engine", ["copier", "kedro"])
def test_a_generated_projects_wheel_holds_the_assets(tmp_path, engine):
    template = snapshot_template(tmp_path / "template")
    kedro = shutil.which("kedro", path=sysconfig.get_path("scripts"))

    _, project = getattr(Engines(tmp_path, kedro), engine)(template)

    assert_wheel_holds_assets(project, tmp_path / "dist")
