"""After a merge, build the trunk's data without taking anything from a branch."""

from pathlib import Path

import click
from kedro_steelcap.ci.trunk import update_trunk

PROJECT = Path(__file__).resolve().parents[1]


@click.command()
@click.option("--yes", is_flag=True, help="Do not ask before cleaning.")
def main(yes: bool) -> None:
    """Build what is stale on the trunk. In a CI job, then clean the merged branches.

    Unlike promote_data.py, it never uses a branch's results, among which anyone who can
    push may plant a pickle. It leaves, and lists, each node that may repeat an effect
    or whose result was made with --params: see `kedro plan --cautious`.
    """
    update_trunk(PROJECT, yes=yes, trust_branches=False)


if __name__ == "__main__":
    main()
