"""Running a notebook's cells with this interpreter, in a kernel of its own."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import click
import nbformat
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError


class _ThisPython(KernelSpecManager):
    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        launcher = [sys.executable, "-m", "ipykernel_launcher"]
        return KernelSpec(
            argv=[*launcher, "-f", "{connection_file}"], language="python"
        )


class Kernel:
    def __init__(self, document: dict[str, Any], private: Path) -> None:
        self.executed = nbformat.v4.to_notebook_json(document)  # type: ignore[no-untyped-call]
        """With the outputs of the cells that have run, and no others."""
        for cell in self.executed.cells:
            if cell.cell_type == "code":
                cell.update(outputs=[], execution_count=None)
        self.cell = 0
        """The number of the last one that began."""
        self._manager = AsyncKernelManager(
            kernel_spec_manager=_ThisPython(),
            connection_file=str(private / "kernel.json"),
        )
        # So that kernels do not race for a port. A socket's path must be short.
        if os.name != "nt" and len(os.fsencode(private)) < 90:
            self._manager.transport, self._manager.ip = "ipc", str(private / "k")

    def run(self, folder: Path, env: dict[str, str], opening: str) -> str | None:
        """Gives a failure's error and traceback. `opening` is code to run first."""

        def begin(cell_index: int, **_: Any) -> None:
            self.cell = cell_index + 1

        options = ["--HistoryManager.enabled=False"]
        if opening:
            options.append(f"--IPKernelApp.code_to_run={opening}")
        client = NotebookClient(
            self.executed,
            km=self._manager,
            on_cell_execute=begin,
            extra_arguments=options,
            startup_timeout=300,
        )
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        env = {**os.environ, **env, "PYTHONPATH": path}
        try:
            client.execute(cwd=str(folder), env=env, cleanup_kc=True)
        except CellExecutionError as error:
            if error.ename == "SystemExit" and error.evalue in ("", "0", "None"):
                return None
            return f"{error.ename}: {error.evalue}\n\n{self._traceback()}"
        except DeadKernelError:
            return "its kernel died, as it does when memory runs out."
        return None

    def _traceback(self) -> str:
        outputs = self.executed.cells[self.cell - 1].outputs
        lines = [line for each in outputs for line in each.get("traceback", ())]
        return click.unstyle("\n".join(lines))
