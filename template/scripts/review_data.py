"""Build this branch, and report how its data differs from the trunk's."""

from pathlib import Path

import click
from kedro_steelcap.ci.review import review

PROJECT = Path(__file__).resolve().parents[1]


@click.command()
@click.option(
    "--base",
    metavar="COMMIT",
    help="With a data root inside the project, the commit that stands for the trunk. "
    "By default, the one that this branch builds on.",
)
def main(base: str | None) -> None:
    """Build this branch, and write its diff and lineage to build/review.

    With a data root inside the project, the trunk's code and then the branch's run in
    a temporary copy, so your own data stays as it is.
    """
    review(PROJECT, base)


if __name__ == "__main__":
    main()
