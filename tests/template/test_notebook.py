"""The example notebook, in a real kernel."""

import re
import sys

import nbformat

from .helpers import commit, contents, git, own_code, run

NOTEBOOK = "notebooks/fix_a_failure.ipynb"


def test_it_finds_and_fixes_a_failure_and_writes_nothing(template, engines, tmp_path):
    store = tmp_path / "store"
    _, path = engines.copier(template, {"data_root": store.as_posix()})
    shipped = nbformat.read(path / NOTEBOOK, as_version=4)
    nbformat.validate(shipped)
    assert not any(cell.get("outputs") for cell in shipped.cells)
    run(sys.executable, "-m", "ruff", "check", "--no-cache", NOTEBOOK, cwd=path)
    commit(path)
    before = contents(path)

    execute = [sys.executable, "-m", "jupyter", "execute", NOTEBOOK]
    variables = {
        **own_code(path),
        "IPYTHONDIR": str(tmp_path / "ipython"),
    }
    run(*execute, f"--output={tmp_path / 'done'}", cwd=path, env=variables)

    done = nbformat.read(tmp_path / "done.ipynb", as_version=4)
    _, failed, reopened, _, fixed = (c.outputs for c in done.cells if "outputs" in c)
    assert "The run failed: could not convert string to float" in str(failed)
    assert "def train_model(" in str(reopened)
    assert re.search(r"0\.\d{3}", fixed[-1].data["text/plain"])
    assert not store.exists()
    assert {n: c for n, c in contents(path).items() if "__pycache__" not in n} == before

    (path / "notebooks/debug_a_node.ipynb").touch()
    assert git(path, "status", "--short") == ""
