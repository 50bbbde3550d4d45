"""A project of daily data: two per-partition nodes in a chain, and an ordinary one."""

import logging
from fnmatch import fnmatchcase

import yaml

from tests.support.project import opened, parts, text

NODES = """
import logging
from kedro.pipeline import Pipeline, node
from kedro_steelcap import per_partition

def clean(day, factor, partition):
    logging.getLogger("calls").warning("clean " + partition)
    return None if day == "0" else str(int(day) // 2 * factor + {clean})

def score(day, partition):
    logging.getLogger("calls").warning("score " + partition)
    return f"{{partition}}={{day}}/{score}"

def total(days):
    return " ".join(load() for load in days.values())

def register_pipelines():
    return dict(__default__=Pipeline([
        node(per_partition(clean), ["raw", "params:factor"], "cleaned", name="clean"),
        node(per_partition(score), "cleaned", "scored", name="score"),
        node(total, "scored", "summary", name="total"),
    ]))
"""


class Calls(logging.Handler):
    """Hears of each call by its log line, which makes no node stale."""

    def __init__(self):
        super().__init__()
        self.heard, self.failing = [], None

    def emit(self, record):
        if record.msg == self.failing:
            raise ValueError("planned failure")
        self.heard.append(record.msg)

    def during(self, action, *arguments):
        self.heard = []
        logging.getLogger("calls").addHandler(self)
        try:
            action(*arguments)
        finally:
            logging.getLogger("calls").removeHandler(self)
        return sorted(self.heard)


def calls_of(project, *command):
    return Calls().during(project.cli, *command)


def catalog(root="data", overwrite=False, **more):
    made = {
        name: parts(f"{root}/{name}", overwrite=overwrite, **more)
        for name in ("cleaned", "scored")
    }
    raw = parts(f"{root}/raw", **more)
    return made | {"raw": raw, "summary": text(f"{root}/summary.txt", **more)}


def set_code(project, clean=0, score=0, factor=1):
    source = NODES.format(clean=clean, score=score)
    project.write("src/demo/pipeline_registry.py", source)
    project.write("conf/base/parameters.yml", yaml.safe_dump({"factor": factor}))
    project.commit()


def expected(raw, clean=0, score=0, factor=1, sample="*"):
    """Return what a run of these days gives."""
    cleaned = {
        name: str(int(day) // 2 * factor + clean)
        for name, day in sorted(raw.items())
        if day != "0" and fnmatchcase(name, sample)
    }
    scored = {name: f"{name}={day}/{score}" for name, day in cleaned.items()}
    return {"cleaned": cleaned, "scored": scored, "summary": " ".join(scored.values())}


def contents(project):
    catalog = project.catalog()
    found = {name: opened(catalog.load(name)) for name in ("cleaned", "scored")}
    return found | {"summary": catalog.load("summary")}
