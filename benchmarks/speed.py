"""Prints the table of docs/speed.md. Name topics (`run`, `suite`, ...) to measure only those."""

import subprocess
import sys
from pathlib import Path

from timing import table

if __name__ == "__main__":
    scripts = {p.stem.removeprefix("speed_"): p for p in Path(__file__).parent.glob("speed_*.py")}
    print(table([]), flush=True)
    for topic in sys.argv[1:] or sorted(scripts):
        # A process each, so that no topic finds another's imports or memory.
        done = subprocess.run(
            [sys.executable, scripts[topic]], stdout=subprocess.PIPE, text=True, check=True
        )
        rows = [line for line in done.stdout.splitlines() if line.startswith("|")]
        print(*rows[2:], sep="\n", flush=True)
