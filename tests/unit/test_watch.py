"""What a watch reports of real calls, and what it leaves out."""
# ruff: noqa: E501

from __future__ import annotations

import os
import pickle
import socket
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import pytest

from kedro_steelcap.observing.watch import watching


class Refused(Exception):
    pass


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "d").mkdir()
    for name in "a.csv", "d/b.csv":
        (tmp_path / name).write_text("x\n1\n")
    (tmp_path / "by_name.py").write_text("X = 1\n")
    return tmp_path


@contextmanager
def heard(refusing: str = "") -> Iterator[set[str]]:
    events: set[str] = set()
    here = os.getcwd() + os.sep

    def hear(kind: str, subject: str) -> None:
        if kind == refusing:
            raise Refused(subject)
        events.add(f"{kind} {subject.removeprefix(here).replace(os.sep, '/')}")

    with watching(hear):
        yield events


def run(code: str, refusing: str = "") -> set[str]:
    """What stands before a `|` is the top of the module, and runs before the watch."""
    top, _, body = code.rpartition(" | ")
    module = sys.modules["watched_nodes"] = ModuleType("watched_nodes")
    module.__file__ = os.path.abspath("watched_nodes.py")
    source = (
        f"import os, sys, shutil; from pathlib import Path\n{top}\ndef node(): {body}"
    )
    try:
        exec(compile(source, module.__file__, "exec"), vars(module))
        with heard(refusing) as events:
            module.node()
    finally:
        del sys.modules["watched_nodes"]
        sys.modules.pop("by_name", None)
    return events


EXACTLY = {
    "open('a.csv').close()": "read a.csv",
    "open('a.csv', 'a').close()": "write a.csv",
    "Path('d/../a.csv').read_text()": "read a.csv",
    "Path('new').write_text('')": "write new",
    "os.close(os.open('a.csv', os.O_RDONLY))": "read a.csv",
    "from os.path import exists | exists('none')": "test none",
    "Path('none').is_file()": "test none",
    "Path('a.csv').stat()": "read a.csv",
    "os.path.getsize('a.csv')": "read a.csv",
    "from os import listdir | listdir('d')": "list d",
    "list(Path('d').iterdir())": "list d",
    "import glob | glob.glob('d/*.csv')": "list d",
    "from os import remove | remove('a.csv')": "write a.csv",
    "Path('a.csv').rename('b')": "read a.csv, write a.csv, write b",
    "shutil.rmtree('d')": "write d",
    "import bz2 | bz2.open('z', 'w').close()": "write z",
    "os.makedirs('e/f'); Path('d').mkdir(exist_ok=True); Path('d').resolve()": "",
    "Path('~').expanduser(); open(os.devnull, 'w').close()": "",
    "import logging | logging.FileHandler('log').close()": "",
    "import traceback | traceback.format_stack()": "",
    "from os import getenv | getenv('UNSET')": "variable UNSET",
    "'A' in os.environ; os.path.expandvars('$B')": "variable A, variable B",
    "os.environ['OWN'] = '1'; os.environ.pop('OWN')": "",
    "from omegaconf import OmegaConf as C | C.create({'a': '${oc.env:A,1}'}).a": "variable A",
    "from pydantic_settings import BaseSettings\nclass S(BaseSettings): region: str = '' | S()": "variable REGION",
    "import importlib, by_name | importlib.import_module('by_name')": "module by_name",
    "from kedro.utils import load_obj | load_obj('by_name.X'); load_obj('os.sep')": "module by_name",
    "import subprocess | subprocess.run([sys.executable, '-Sc', ''])": f"program {Path(sys.executable).name}",
    "os.system('echo secret')": "program echo",
    "import platform | platform.processor()": "",
    "import asyncio | asyncio.run(asyncio.to_thread(Path('a.csv').read_text))": "read a.csv",
    "from threading import Thread | t = Thread(target=os.listdir, args='d'); t.start(); t.join()": "list d",
    "from multiprocessing.pool import ThreadPool\np = ThreadPool(1) | p.map(os.listdir, 'd'); p.close()": "list d",
}


@pytest.mark.parametrize("code", EXACTLY)
def test_a_call_gives_just_its_events(code: str) -> None:
    assert ", ".join(sorted(run(code))) == EXACTLY[code]


def test_copying_the_environment_reads_every_variable() -> None:
    assert run("os.environ.copy()") >= {"variable PATH", "variable *"}


def test_a_refused_write_does_not_happen_and_is_refused_again() -> None:
    with heard(refusing="write"):
        for _ in range(2):
            with pytest.raises(Refused):
                Path("a.csv").write_text("")
    assert Path("a.csv").read_text() == "x\n1\n"


def test_a_server_on_this_machine_counts_even_over_an_old_connection() -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        with heard() as first:
            client = socket.create_connection(server.getsockname())
        with client, heard() as second:
            client.sendall(b"?")
    assert first == second == {"machine 127.0.0.1"}


def test_watches_that_share_a_pool_hear_only_their_own_work() -> None:
    both = threading.Barrier(2)

    def node(name: str) -> set[str]:
        with heard() as events:
            both.wait()
            shared.submit(os.path.exists, name).result()
            both.wait()
        return events

    with ThreadPoolExecutor(1) as shared, ThreadPoolExecutor(2) as runner:
        assert list(runner.map(node, "ab")) == [{"test a"}, {"test b"}]


def test_nested_watches_both_hear() -> None:
    with heard() as outer:
        with heard() as inner:
            os.path.exists("a")
        os.path.exists("b")
    assert (outer, inner) == ({"test a", "test b"}, {"test a"})


def test_functions_pass_for_the_real_ones_and_are_put_back() -> None:
    before = open, os.stat, os.environ.__getitem__.__code__, list(sys.meta_path)
    with heard():
        pickled = pickle.dumps((open, os.stat))
        assert os.stat in os.supports_fd
    assert b"steelcap" not in pickled
    assert pickle.loads(pickled) == before[:2]
    after = open, os.stat, os.environ.__getitem__.__code__
    assert list(map(id, after)) == list(map(id, before[:3]))
    assert sys.meta_path == before[3]
