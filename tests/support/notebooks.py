"""Notebooks in a test's project."""

import json

OPENING = "from kedro_steelcap import step"


def notebook(*sources, outputs=()):
    """A source that starts with `md:` is a Markdown cell."""
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": source[3:]}
        if source.startswith("md:")
        else {
            "cell_type": "code",
            "execution_count": None,
            "metadata": {},
            "outputs": list(outputs),
            "source": source.splitlines(keepends=True),
        }
        for source in sources
    ]
    kernel = {"name": "someone-elses", "display_name": "Theirs", "language": "python"}
    metadata = {"kernelspec": kernel}
    return json.dumps(
        {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}
    )


def set_steps(project, source):
    project.set_nodes(source)
    registry = f"src/{project.name}/pipeline_registry.py"
    project.write(
        registry, "from kedro_steelcap import notebook_node\n" + project.read(registry)
    )
