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
from jupyter_core.utils import run_sync
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError


class _ThisPython(KernelSpecManager):
    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        launcher = [sys.executable, "-m", "ipykernel_launcher"]
        options = ["-f", "{connection_file}", "--HistoryManager.enabled=False"]
        return KernelSpec(argv=[*launcher, *options], language="python")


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
        # Not `client.execute`, which takes over the process's signal handlers.
        client = NotebookClient(self.executed, km=self._manager, startup_timeout=300)
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        env = {**os.environ, **env, "PYTHONPATH": path}
        is_idle = False
        try:
            client.start_new_kernel(cwd=str(folder), env=env)
            channels = client.start_new_kernel_client()
            client.wait_for_reply(channels.execute(opening, silent=True))
            failure = self._run_cells(client)
            is_idle = True
        except DeadKernelError:
            return "its kernel died, as it does when memory runs out."
        finally:
            if self._manager.has_kernel:
                run_sync(self._stop)(is_idle)
            if client.kc:
                client.kc.stop_channels()
        return failure

    async def _stop(self, is_idle: bool) -> None:
        """An idle one may close its files first. By default it is polled too slowly."""
        if is_idle:
            await self._manager.request_shutdown()
            await self._manager.finish_shutdown(pollinterval=0.005)
            await self._manager.cleanup_resources()
        else:
            await self._manager.shutdown_kernel(now=True)

    def _run_cells(self, client: NotebookClient) -> str | None:
        for index, cell in enumerate(self.executed.cells):
            self.cell = index + 1
            try:
                client.execute_cell(cell, index, client.code_cells_executed + 1)
            except CellExecutionError as error:
                if error.ename == "SystemExit" and error.evalue in ("", "0", "None"):
                    return None
                lines = (t for each in cell.outputs for t in each.get("traceback", ()))
                traceback = click.unstyle("\n".join(lines))
                return f"{error.ename}: {error.evalue}\n\n{traceback}"
        return None
