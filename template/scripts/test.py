"""Run the tests. Any arguments go to pytest."""

import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]

if __name__ == "__main__":
    command = [sys.executable, "-m", "pytest", *sys.argv[1:]]
    sys.exit(subprocess.call(command, cwd=PROJECT))
