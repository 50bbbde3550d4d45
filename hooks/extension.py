"""The part that runs inside `kedro new` itself, before any folder is made.

Answers are checked here, since a hook that fails has its message buried in a traceback.
"""

import re
import sys
from pathlib import Path
from typing import Any

import cookiecutter.prompt  # type: ignore[import-untyped]
from jinja2 import Environment
from jinja2.ext import Extension

from .copier_template import BadAnswerError, Template

# Resolved now: the hook runs in a folder where a relative --starter leads nowhere.
ROOT = Path(__file__).resolve().parents[1]

_choose = cookiecutter.prompt.prompt_choice_for_config


def _keep_lists(
    answers: dict[str, Any], env: Environment, key: str, options: list[Any], *rest: Any
) -> Any:
    """Cookiecutter reads a list as choices: it takes the first, and fails on none."""
    if env.globals.get("template_root") == str(ROOT):
        return options
    return _choose(answers, env, key, options, *rest)


def _checked(answers: dict[str, Any]) -> dict[str, Any]:
    try:
        return Template(ROOT).answer(answers)
    except BadAnswerError as error:
        print(error, file=sys.stderr)
        sys.exit(1)


class CopierAnswers(Extension):
    """Passes answers on as they were given, and adds the `checked` filter."""

    def __init__(self, environment: Environment) -> None:
        """Extend cookiecutter's Jinja environment."""
        super().__init__(environment)
        environment.globals["template_root"] = str(ROOT)
        environment.filters["checked"] = _checked
        # Cookiecutter has no setting for this.
        cookiecutter.prompt.prompt_choice_for_config = _keep_lists

    def preprocess(
        self, source: str, name: str | None, filename: str | None = None
    ) -> str:
        """Keep an answer's braces as text. Only our own templates name cookiecutter."""
        is_ours = re.search(r"\{\{\W*cookiecutter\b", source)
        return source if is_ours else source.replace("{", "{{ '{' }}")
