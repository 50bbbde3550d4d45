"""Copy the samples in data/01_raw to the data root, unless it has such files."""

import sys
from pathlib import Path

import fsspec
from kedro.framework.session import KedroSession
from kedro.framework.startup import bootstrap_project

PROJECT = Path(__file__).resolve().parents[1]
SAMPLES = ["companies.csv", "reviews.csv", "shuttles.xlsx"]


def main() -> int | str:
    """Return 0, or the reason why nothing was copied."""
    bootstrap_project(PROJECT)
    context = KedroSession.create(PROJECT).load_context()
    data_root = context.config_loader["globals"]["data_root"]
    url = data_root if "://" in data_root else str(PROJECT / data_root)
    store, root = fsspec.core.url_to_fs(url)
    raw = f"{root}/01_raw"
    # All or none: a sample joined to real data would give a plausible, wrong result.
    if present := [name for name in SAMPLES if store.exists(f"{raw}/{name}")]:
        return f"Copied nothing: {data_root}/01_raw already has {', '.join(present)}."
    if "://" not in data_root:
        store.makedirs(raw, exist_ok=True)
    for name in SAMPLES:
        store.put_file(str(PROJECT / "data/01_raw" / name), f"{raw}/{name}")
        print(f"Copied {name} to {data_root}/01_raw")
    return 0


if __name__ == "__main__":
    sys.exit(main())
