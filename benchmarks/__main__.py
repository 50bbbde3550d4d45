"""What Steelcap costs, beside plain Kedro in the same run: `python -m benchmarks`."""

import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    build,
    commands,
    diff,
    everything,
    history,
    observing,
    operations,
    partitions,
    requests,
    saving,
    steps,
    tables,
)


def main() -> None:
    """Print each benchmark's table."""
    parts = {
        "commands": commands,
        "everything": everything,
        "operations": operations,
        "requests": requests,
        "saving": saving,
        "partitions": partitions,
        "build": build,
        "history": history,
        "observing": observing,
        "diff": diff,
        "steps": steps,
        "tables": tables,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--raw", type=Path, help="a folder of spaceflights raw files")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--dvc", default="dvc", help="the DVC program to compare with")
    parser.add_argument(
        "--snakemake", default="snakemake", help="the Snakemake program to compare with"
    )
    parser.add_argument(
        "--days", type=int, nargs="*", default=[5000], help="partitions to build"
    )
    parser.add_argument(
        "--nodes", type=int, nargs="*", default=[1000, 10000], help="sizes to plan"
    )
    parser.add_argument(
        "--datacompy", default=sys.executable, help="a Python that has datacompy"
    )
    parser.add_argument(
        "--ours", default=sys.executable, help="the Python whose diff is beside it"
    )
    parser.add_argument(
        "--rows",
        type=int,
        nargs=2,
        default=[5_000_000, 50_000_000],
        help="rows to compare: beside datacompy, and under a memory limit (or 0)",
    )
    parser.add_argument(
        "--shapes", nargs="+", choices=diff.SHAPES, default=["plain"], help="to compare"
    )
    parser.add_argument(
        "--datasets", type=int, nargs="*", default=[3, 30], help="for every command"
    )
    parser.add_argument("--megabytes", type=int, default=1024, help="to save")
    parser.add_argument("--partitions", type=int, default=20_000, help="to save")
    parser.add_argument("--table-rows", type=int, default=10_000_000)
    parser.add_argument("--postgres", help="the URL of a scratch PostgreSQL database")
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(DO_NOT_TRACK="1", AWS_EC2_METADATA_DISABLED="true")
    machine = f"{os.cpu_count()} {platform.machine()} cores"
    print(f"Python {platform.python_version()}, {machine}")
    for name, part in parts.items():
        if arguments.only in (None, name):
            with tempfile.TemporaryDirectory() as folder:
                print(f"\n{part.__doc__}")
                part.run(Path(folder).resolve(), arguments)


if __name__ == "__main__":
    main()
