"""Nothing of ours lies among the trunk's files."""

import os
import stat

import duckdb
import pandas as pd
import pytest

from tests.support.nodes import gives
from tests.support.project import opened, parts, text, tree

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes")


def saved_on_both_sides(project):
    project.save("x", "trunk")
    project.switch("dev")
    project.save("x", "dev")


def test_the_reserved_folders_lie_at_the_top_of_the_data_root(make_project):
    project = make_project({"x": text("data/02/x.txt")})
    saved_on_both_sides(project)
    assert [
        name for name in tree(project.data, branches=True) if "index" not in name
    ] == [
        "02/x.txt",
        "_branches/dev/02/x.txt",
        "_branches/dev/_lineage/02/x.txt.json",
        "_lineage/02/x.txt.json",
    ]


@pytest.mark.parametrize(
    ("path", "copy"),
    [
        ("far/sales/x.txt", "far/_branches/dev/sales/x.txt"),
        ("far/sales/y=1/m=2/x.txt", "far/_branches/dev/sales/y=1/m=2/x.txt"),
        ("x.txt", "_branches/dev/x.txt"),
    ],
)
def test_elsewhere_they_lie_above_the_entrys_folder(make_project, path, copy):
    project = make_project({"x": text(path)})
    saved_on_both_sides(project)
    assert project.read(copy) == "dev"


@pytest.mark.parametrize("folder", ["data/sales", "far/sales"])
def test_a_plain_reader_of_the_folder_gets_only_the_trunks_rows(make_project, folder):
    entry = {
        "type": "pandas.ParquetDataset",
        "filepath": f"{folder}/year=2025/part.parquet",
    }
    project = make_project({"x": entry})
    for branch, rows in ("main", [1]), ("dev", [2, 3]):
        project.switch(branch)
        project.run(gives(pd.DataFrame({"n": rows}), "x"))
    assert list(tree(project.path / folder, branches=True)) == [
        "year=2025/part.parquet"
    ]
    with duckdb.connect() as reader:
        assert reader.sql(f"SELECT n FROM read_parquet('{folder}/**')").fetchall() == [
            (1,)
        ]


@pytest.mark.parametrize(
    "name", ["x" * 251 + ".txt", "é" * 124 + ".txt", "%" * 200, "_scratch"], ids=len
)
@pytest.mark.parametrize("versioned", [False, True])
def test_any_name_that_plain_kedro_takes(make_project, name, versioned):
    project = make_project({"x": text(f"data/{name}", versioned=versioned)})
    saved_on_both_sides(project)
    assert project.load("x") == "dev"
    assert "Removed 1 copy" in project.cli("branch", "clean")
    assert project.load("x") == "trunk"


def test_what_macos_leaves_beside_files_is_passed_over(make_project):
    project = make_project({"p": parts("data/p")})
    project.set_nodes('nodes.gives({"a": "a"}, "p")')
    for branch in ("main", "dev"):
        project.switch(branch)
        project.run_registered()
    for file in [f for f in project.data.rglob("*") if f.name != ".gitignore"]:
        file.with_name(f"._{file.name}").write_bytes(b"\0\5\26\7")

    assert opened(project.load("p")) == {"a": "a"}
    assert "Nothing to run" in project.cli("plan")
    project.switch("main")
    assert "keep" not in project.cli("branch", "clean", "-b", "dev", "--only-built")
    assert not (project.data / "_branches/dev").exists()


@posix_only
@pytest.mark.parametrize("umask", [0o022, 0o077])
def test_whoever_can_write_the_root_can_write_our_folders(make_project, umask):
    project = make_project({"x": text("data/02/x.txt"), "p": parts("data/p")})
    for folder in (project.data, project.data / "02", project.data / "p"):
        folder.mkdir()
        folder.chmod(0o775)
    before = os.umask(umask)
    try:
        saved_on_both_sides(project)
        project.save("p", {"sub/a": "a"})
    finally:
        os.umask(before)
    ours = [
        path
        for name in ("_branches", "_lineage")
        for path in (project.data / name).glob("**/")
    ]
    assert {stat.S_IMODE(path.stat().st_mode) for path in ours} == {0o775}
    assert {stat.S_IMODE(p.stat().st_mode) for p in project.data.rglob("*.json")} == {
        0o664
    }


@posix_only
def test_a_copy_is_no_easier_to_read_than_its_original(make_project):
    project = make_project({"x": text("data/secret/x.txt")})
    project.write("data/secret/x.txt", "").chmod(0o600)
    (project.data / "secret").chmod(0o750)
    saved_on_both_sides(project)
    modes = {
        "_branches/dev/secret": 0o750,
        "_branches/dev/secret/x.txt": 0o600,
        "_lineage/secret": 0o750,
    }
    assert {n: stat.S_IMODE((project.data / n).stat().st_mode) for n in modes} == modes
