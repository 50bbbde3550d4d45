"""How commands print."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

import click


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        click.secho("  ".join(cells).rstrip(), bold=line is header or None)


def count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"
