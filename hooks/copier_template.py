"""Render template/ from copier.yml as Copier would, for users who have only Kedro."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import yaml
from jinja2 import Environment, StrictUndefined

# The filters of Copier's that the template uses.
FILTERS = {
    "realpath": os.path.realpath,
    "regex_replace": lambda text, pattern, new: re.sub(pattern, new, text),
    "regex_search": lambda text, pattern: (re.search(pattern, text) or [None])[0],
    "to_json": json.dumps,
}


class BadAnswerError(Exception):
    """An answer that copier.yml does not accept."""


class Template:
    """The template's checkout, and the values to render it with."""

    def __init__(self, root: Path) -> None:
        """Read copier.yml in `root`."""
        self.root = root
        self.config = yaml.safe_load((root / "copier.yml").read_bytes())
        self.jinja = Environment(**self.config["_envops"], undefined=StrictUndefined)
        self.jinja.filters.update(FILTERS)
        self.values: dict[str, Any] = {"_copier_operation": "copy"}

    def _render(self, text: str) -> str:
        """Render `text` with the values known so far."""
        return self.jinja.from_string(text).render(self.values)

    def answer(self, given: dict[str, Any]) -> dict[str, Any]:
        """Settle each value in order, and return those that Copier remembers."""
        remembered = {}
        for name, question in self.config.items():
            if name.startswith("_"):
                continue
            try:
                self._settle(name, question, given.get(name))
            except (ValueError, yaml.YAMLError) as problem:
                reason = " ".join(str(problem).split())
                raise BadAnswerError(f"Bad answer for {name}: {reason}") from problem
            if yaml.safe_load(self._render(str(question.get("when", True)))):
                remembered[name] = self.values[name]
        return remembered

    def _settle(self, name: str, question: dict[str, Any], value: object) -> None:
        if value is None:
            default = question["default"]
            value = self._render(default) if isinstance(default, str) else default
        if question["type"] == "yaml":
            value = yaml.safe_load(value) if isinstance(value, str) else value
        elif question["type"] == "bool":
            value = yaml.safe_load(value) if isinstance(value, str) else value
            if not isinstance(value, bool):
                raise ValueError("It must be true or false.")
        elif isinstance(value, str | int | float):
            value = str(value)
        else:
            raise ValueError("It must be text. Put it in quotes.")
        if value not in question.get("choices", [value]):
            raise ValueError(f"{value!r} is not in {question['choices']}.")
        self.values[name] = value
        if problem := self._render(question.get("validator", "")).strip():
            raise ValueError(problem)

    def _git(self, *arguments: str) -> str:
        """Return git's output, or nothing if the template is not a git checkout."""
        if not ((self.root / ".git").exists() and shutil.which("git")):
            return ""
        command = ["git", "-C", str(self.root), *arguments]
        return os.fsdecode(subprocess.check_output(command)).strip()

    def _files(self) -> Iterator[tuple[Path, PurePosixPath]]:
        """Yield each file that the project gets, with its path in the project."""
        folder = self.root / self.config["_subdirectory"]
        listed = self._git(
            "ls-files", "-z", "--cached", "--others", "--exclude-standard", folder.name
        )
        not_ignored = {self.root / name for name in listed.split("\0")}
        excluded = " ".join(map(self._render, self.config["_exclude"])).split()
        for source in folder.rglob("*"):
            if source.is_dir() or (listed and source not in not_ignored):
                continue
            name = self._render(source.relative_to(folder).as_posix())
            target = PurePosixPath("/", name.removesuffix(".jinja"))
            levels = [target, *target.parents]
            if not any(path.match(rule) for path in levels for rule in excluded):
                yield source, target.relative_to("/")

    def _write(self, project: Path) -> None:
        """Write the project's files."""
        for source, name in self._files():
            content = source.read_bytes()
            if source.suffix == ".jinja":
                content = self._render(content.decode()).encode()
            target = project / name
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
            shutil.copymode(source, target)

    def generate(self, project: Path, given: dict[str, Any], starter: str) -> str:
        """Write a project that Copier can update, and return the next steps."""
        answers = self.answer(given)
        answers["_src_path"] = _copier_source(starter, self.root)
        if commit := self._git("describe", "--tags", "--always"):
            answers["_commit"] = commit
        self.values["_copier_answers"] = answers
        self.values["_copier_conf"] = {"dst_path": project}
        self._write(project)
        return self._render(self.config["_message_after_copy"])


def _copier_source(starter: str, root: Path) -> str:
    """Spell the starter's address so that `copier update` can fetch it."""
    if not re.match(r"[\w+]+://|\w+@|g[hl]:", starter):
        return str(root)
    known = ("git", "gh:", "gl:", "https://github.com/", "https://gitlab.com/")
    if starter.startswith(known) or starter.endswith(".git"):
        return starter
    return f"git+{starter}"
