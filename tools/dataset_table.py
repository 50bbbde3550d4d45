"""Write the table in docs/datasets.md from the verdicts that Steelcap acts on."""

from collections import defaultdict
from pathlib import Path

from kedro_steelcap.adapters.base import Adapter, Private
from kedro_steelcap.adapters.files import Files
from kedro_steelcap.adapters.known import FAMILIES
from kedro_steelcap.adapters.partitions import Partitions
from kedro_steelcap.adapters.refused import ReadOnly, Refused
from kedro_steelcap.adapters.tables import Tables

PAGE = Path(__file__).resolve().parents[1] / "docs" / "datasets.md"
MARKER = "<!-- The rest is written by tools/dataset_table.py. -->\n"


def verdict(family: Adapter) -> tuple[str, str]:
    """What a branch can do with the family, and how or why."""
    if isinstance(family, Partitions):
        return "isolated", "Its partitions lie over the trunk's."
    if isinstance(family, Files):
        return "isolated", "It gets its own file or folder."
    if isinstance(family, Tables):
        return "isolated", f"It gets its own table in {', '.join(family.writable)}."
    if isinstance(family, Private):
        return "isolated", "Each run writes to its own MLflow run."
    if isinstance(family, ReadOnly):
        return "read-only", "It loads as on the trunk."
    if isinstance(family, Refused):
        what = "Saving is" if family.loads else "Loading and saving are"
        return "refused", f"{what} refused: {family.reason}."
    return "read-only", "The query is made to read the branch's tables."


def table() -> str:
    """One row for each verdict and reason."""
    rows = defaultdict(list)
    for name, family in sorted(FAMILIES.items()):
        rows[verdict(family)].append(f"`{name}`")
    lines = ["| Verdict | On a branch | Classes |", "|---|---|---|"]
    lines += [f"| {v} | {how} | {', '.join(rows[v, how])} |" for v, how in sorted(rows)]
    return "\n".join(lines) + "\n"


def page() -> str:
    """The page as it should be."""
    text = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    return f"{text}{MARKER}\n{table()}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
