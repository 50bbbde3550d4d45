"""The example of docs/daily.md runs as it is written."""

import logging
import re
import shlex
import subprocess

import pandas as pd

from tests.support.days import Calls
from tests.support.project import REPOSITORY, opened

GUIDE = (REPOSITORY / "docs/daily.md").read_text(encoding="utf-8")


def test_each_command_computes_the_days_that_its_comment_names(
    make_project, monkeypatch
):
    project = make_project(name="shop")
    for name, content in re.findall(r"(?s)```\w+\n# (\S+)\n(.*?)```", GUIDE):
        project.write(name, content)
    for name in ("data/raw_days/2026-03-30", "data/raw_days/2026-03-31", "new"):
        project.write(f"{name}.csv", "amount\n0\n2\n7\n")
    project.write("fixed.csv", "amount\n9\n")
    project.commit()
    assign = pd.DataFrame.assign

    def noting_the_day(frame, day):
        logging.getLogger("calls").warning(day)
        return assign(frame, day=day)

    monkeypatch.setattr(pd.DataFrame, "assign", noting_the_day)
    for line in re.findall(r"(?s)```sh\n(.*?)```", GUIDE)[0].splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "kedro":
            said = re.findall(r"\d{4}-\d\d-\d\d", line.partition("#")[2])
            assert Calls().during(project.cli, *arguments) == said, line
        else:
            subprocess.run(line, shell=True, check=True, cwd=project.path)
    days = opened(project.load("clean_days"))
    assert [list(day.amount) for day in days.values()] == [[9], [7], [7], [7]]
