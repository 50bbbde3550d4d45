"""Fill the new project's folder. Cookiecutter renders this file, then runs it there."""

import json
import sys
from pathlib import Path

CONTEXT = r"""{{ [cookiecutter, template_root] | tojson }}"""


def main() -> None:
    """Replace the placeholder with the project."""
    answers, root = json.loads(CONTEXT)
    sys.path.insert(0, root)
    from hooks.copier_template import Template  # found only through that path

    Path(".placeholder").unlink()
    template = Template(Path(root))
    print(template.generate(Path.cwd(), answers, answers["_template"]), file=sys.stderr)


if __name__ == "__main__":
    main()
