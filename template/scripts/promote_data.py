"""After a merge, bring the trunk's data up to date with its code."""

from pathlib import Path

import click
from kedro_steelcap.ci.trunk import update_trunk

PROJECT = Path(__file__).resolve().parents[1]


@click.command()
@click.option(
    "--branch",
    "branches",
    multiple=True,
    metavar="NAME",
    help="A merged branch; repeat it for several. A CI job finds them itself.",
)
@click.option("--yes", is_flag=True, help="Do not ask before cleaning.")
def main(branches: tuple[str, ...], yes: bool) -> None:
    """Promote what merged branches built, build the rest, and clean those branches.

    It leaves, and lists, each node that may repeat an effect or whose result was made
    with --params: see `kedro plan --cautious`.

    Copies that no node produced are kept, as is all of a branch that has moved on.
    """
    update_trunk(PROJECT, branches, yes)


if __name__ == "__main__":
    # On Windows, click would expand a $NAME or %NAME% in the branch's name.
    main(windows_expand_args=False)
