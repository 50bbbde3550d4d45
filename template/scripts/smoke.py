"""Do a whole `kedro run` on the sample data, in a sandbox that is then removed."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import sandbox
from kedro.framework.project import pipelines


def main() -> int | str:
    """Return the run's exit code, or the reason why it was refused."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            sandbox.create(Path(folder))
        except sandbox.UnsafeCatalogError as refusal:
            return str(refusal)
        if not pipelines["__default__"].nodes:
            print("The project loads, and has no nodes to run yet.")
            return 0
        command = [sys.executable, "-m", "kedro", "run"]
        return subprocess.call(command, cwd=folder, env=os.environ | sandbox.VARIABLES)


if __name__ == "__main__":
    sys.exit(main())
