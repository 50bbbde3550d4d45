"""Check the code's style and types. Every check runs, even after one fails."""

import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
CHECKS = [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]

if __name__ == "__main__":
    codes = [
        subprocess.call([sys.executable, "-m", *check], cwd=PROJECT) for check in CHECKS
    ]
    sys.exit(1 if any(codes) else 0)
