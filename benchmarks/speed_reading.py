"""Reading 200 MB of draws, beside `pandas.read_csv`."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import Row, best_times, run_process, table

from exactpost import read_draws

FILE_BYTES = 200_000_000
# What the file is, its columns, and the digits of each value.
FILES = [("CmdStan", 100, 6), ("plain", 4, 17), ("plain", 5000, 8)]


def write_file(path: Path, layout: str, columns: int, digits: int) -> None:
    values = np.random.default_rng(0).normal(size=(200, columns))
    block = "".join(",".join(f"{x:.{digits}g}" for x in row) + "\n" for row in values)
    repeats = FILE_BYTES // len(block)
    stan = f"# stan_version_major = 2\n# num_samples = {repeats * len(values)}\n"
    with path.open("w") as file:
        file.write(stan if layout == "CmdStan" else "")
        file.write(",".join(f"theta.{i + 1}" for i in range(columns)) + "\n")
        file.writelines([block] * repeats)


def measure() -> list[Row]:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "draws.csv"
        reading = [sys.executable, "-c", f"import exactpost; exactpost.read_draws({str(path)!r})"]
        for layout, columns, digits in FILES:
            write_file(path, layout, columns, digits)
            # With `comment="#"`, which a real Stan file needs, pandas is slower still.
            by_pandas = partial(pd.read_csv, path, skiprows=2 if layout == "CmdStan" else None)
            ours, theirs = best_times(partial(read_draws, path), by_pandas)
            job = f"read a 200 MB {layout} CSV of {columns:,} columns"
            peak = run_process(reading)[1]
            rows.append(Row(job, ours, "pandas.read_csv", theirs, "at least 0.67x", peak))
    return rows


if __name__ == "__main__":
    print(table(measure()))
