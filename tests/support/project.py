"""A small real Kedro project in a real git repository, driven in this process."""

import copy
import importlib
import json
import linecache
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import kedro
import yaml
from click.testing import CliRunner
from dynaconf.loaders import py_loader
from dynaconf.utils import files
from kedro.framework.project import LOGGING, pipelines
from kedro.framework.session import KedroSession
from kedro.framework.session import session as session_module
from kedro.framework.startup import bootstrap_project
from kedro.pipeline import Pipeline

from kedro_steelcap.cli import commands

REPOSITORY = Path(__file__).parents[2]

# Kedro's settings library reads the source of each frame, only to learn the script's
# name. Under pytest's deep stack, that is most of a project's time to open.
py_loader.inspect = files.inspect = SimpleNamespace(
    stack=lambda: [SimpleNamespace(filename=sys.argv[0])]
)
# And each session starts git twice, for a store of Kedro's that nothing here reads.
session_module._describe_git = lambda project_path: {}


def text(path, **more):
    return {"type": "text.TextDataset", "filepath": str(path), **more}


def csv(path, **more):
    return {"type": "pandas.CSVDataset", "filepath": str(path), **more}


def custom(name, **arguments):
    return {"type": f"tests.support.datasets.{name}", **arguments}


def parts(path, kind="Partitioned", **more):
    entry = {
        "path": str(path),
        "dataset": "text.TextDataset",
        "filename_suffix": ".txt",
    }
    return {"type": f"partitions.{kind}Dataset", **entry, **more}


def opened(partitions):
    return {name: load() for name, load in partitions.items()}


def tree(folder, branches=False):
    """Every file's bytes; by default only the trunk's side."""
    return {
        file.relative_to(folder).as_posix(): file.read_bytes()
        for file in sorted(Path(folder).rglob("*"))
        if file.is_file()
        and file.name != ".gitignore"
        and (branches or "_branches" not in file.parts)
    }


def without_node_records(files):
    """A tree, less the record that a failed node leaves and its entry in the index."""
    return {
        name: content
        for name, content in files.items()
        if "/_nodes/" not in name and not ("index.d/" in name and b'"_nodes' in content)
    }


class Project:
    def __init__(
        self, path, monkeypatch, catalog, hook, git=True, credentials=None, name="demo"
    ):
        self.path, self.name = path, name
        self.data = path / "data"
        self._monkeypatch = monkeypatch
        self.write(
            "pyproject.toml",
            f'[tool.kedro]\npackage_name = "{name}"\nproject_name = "{name}"\n'
            f'kedro_init_version = "{kedro.__version__}"\n',
        )
        self.write(f"src/{name}/__init__.py", "")
        self.write("conf/base/parameters.yml", "")
        self.write("conf/local/credentials.yml", yaml.safe_dump(credentials or {}))
        self.write(".gitignore", "data\n__pycache__\n*.log\n")
        self.set_nodes("")
        self.set_catalog(catalog)
        self.set_hook(hook)
        if git:
            self.git("init", "-b", "main")
            self.commit()

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content, encoding="utf-8")
        return file

    def edit(self, name, old, new):
        assert old in self.read(name)
        self.write(name, self.read(name).replace(old, new))

    def read(self, name):
        return (self.path / name).read_text(encoding="utf-8")

    def set_catalog(self, catalog):
        self.write("conf/base/catalog.yml", yaml.safe_dump(catalog))

    def set_hook(self, arguments, others=""):
        self.write(
            f"src/{self.name}/settings.py",
            "from kedro_steelcap import *\nfrom tests.support import datasets\n"
            f"HOOKS = (Steelcap({arguments}), {others})\n",
        )

    def set_nodes(self, source):
        """The pipeline of `kedro` run as a process, as source text."""
        self.write(
            f"src/{self.name}/pipeline_registry.py",
            "from kedro.pipeline import Pipeline, node\n"
            "from tests.support import nodes\n"
            "def register_pipelines():\n"
            f"    return dict(__default__=Pipeline([{source}]))\n",
        )

    def git(self, *arguments):
        return subprocess.run(
            ["git", *arguments],
            cwd=self.path,
            check=True,
            capture_output=True,
            text=True,
        ).stdout.strip()

    def clone(self, remote, folder, *options):
        self.git("clone", *options, remote.as_uri(), str(folder))
        other = copy.copy(self)
        other.path, other.data = folder, folder / "data"
        (folder / "conf/local").mkdir(exist_ok=True)
        return other

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", "Work")

    def switch(self, branch):
        self.git("checkout", "-B", branch)

    def activate(self):
        self._monkeypatch.chdir(self.path)
        self._monkeypatch.setattr(sys, "path", list(sys.path))
        self._monkeypatch.setattr(sys, "dont_write_bytecode", True)
        self._monkeypatch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
        sys.path.insert(0, str(self.path / "src"))
        for module in [m for m in sys.modules if m.partition(".")[0] == self.name]:
            del sys.modules[module]
        importlib.invalidate_caches()
        linecache.clearcache()
        LOGGING.configure(
            {"version": 1, "disable_existing_loggers": False, "loggers": {}}
        )
        bootstrap_project(self.path)

    def context(self):
        self.activate()
        return KedroSession.create(self.path).load_context()

    def catalog(self):
        return self.context().catalog

    def load(self, name, **options):
        return self.catalog().load(name, **options)

    def save(self, name, data):
        self.catalog().save(name, data)

    def run(self, *nodes, **options):
        self.activate()
        pipelines["__default__"] = Pipeline(nodes)
        with KedroSession.create(self.path) as session:
            return session.run(**options)

    def run_registered(self, **options):
        self.activate()
        with KedroSession.create(self.path) as session:
            return session.run(**options)

    def cli(self, *arguments, fails=False):
        self.activate()
        result = CliRunner().invoke(commands, arguments, catch_exceptions=False)
        assert result.exit_code == int(fails), result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    def status(self):
        datasets = self.cli("branch", "status", "--json")["datasets"]
        return {dataset["name"]: dataset["reads"] for dataset in datasets}

    def start(self, *arguments, env=None, inside=(), **options):
        """`kedro` in a process of its own."""
        return subprocess.Popen(
            [*inside, sys.executable, "-m", "kedro", *arguments],
            cwd=self.path,
            env={**os.environ, "PYTHONPATH": str(REPOSITORY), **(env or {})},
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **options},
        )

    def kedro(self, *arguments, code=0, **options):
        process = self.start(*arguments, **options)
        output = process.communicate(timeout=300)[0]
        assert process.returncode == code, output
        return output
