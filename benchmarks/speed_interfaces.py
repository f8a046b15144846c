"""The same checks as whole processes through Python, the command and pytest, at two sizes."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from timing import Row, best_times, run_process, table

PYTHON = sys.executable
PYTEST = [PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
OURS = """
from scipy import stats
from exactpost import assert_agrees, read_draws

def test_draws():
    assert_agrees(read_draws({file!r}), {{"theta": stats.gamma([7.0] * 20)}})

if __name__ == "__main__":
    test_draws()
"""
SUMMARY = """
import arviz, pandas, xarray
frame = pandas.read_csv({file!r}).drop(columns="chain")
theta = ("chain", "draw", "k"), frame.values.reshape(4, -1, 20)
arviz.summary(xarray.Dataset({{"theta": theta}}))
"""
PROBLEM = """
family = "normal-inverse-gamma"
data = "{file}"
[prior]
mean = [0, 0, 0, 0, 0]
relative_sd = 10
shape = 2
scale = 2
"""


def process_row(job: str, command: list, peer: str = "", theirs: list | None = None) -> Row:
    seconds, peak = min(run_process(command) for _ in range(2))
    peer_seconds = min(run_process(theirs)[0] for _ in range(2)) if theirs else None
    return Row(job, seconds, peer, peer_seconds, peak_mb=peak)


def comparing(folder: Path, draws: int) -> list[Row]:
    file, script = folder / "draws.csv", folder / "test_draws.py"
    values = np.random.default_rng(0).gamma(7, size=(4 * draws, 20))
    frame = pd.DataFrame(values, columns=[f"theta[{at}]" for at in range(20)])
    frame.assign(chain=np.repeat(np.arange(4), draws)).to_csv(file, index=False)
    script.write_text(OURS.format(file=str(file)))
    job, summary = f"a CSV of 4 x {draws:,} x 20", [PYTHON, "-c", SUMMARY.format(file=str(file))]
    command = [PYTHON, "-m", "exactpost", "compare", file, "--exact", f"theta=gamma({[7] * 20})"]
    return [
        process_row(f"{job}, Python", [PYTHON, script], "pandas and az.summary", summary),
        process_row(f"{job}, command", command),
        process_row(f"{job}, pytest", [*PYTEST, script]),
    ]


def running(folder: Path, rows: int) -> Row:
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["a", "b", "c", "d"])
    frame.assign(y=frame.a + rng.normal(size=rows)).to_csv(folder / "data.csv", index=False)
    (folder / "my.toml").write_text(PROBLEM.format(file="data.csv"))
    command = [PYTHON, "-m", "exactpost", "run", folder / "my.toml", "--out", folder / "out"]
    return process_row(f"`run` on a regression of {rows:,} rows", command)


def unused_plugin(folder: Path) -> Row:
    (folder / "test_other.py").write_text("def test_sum():\n    assert 1 + 1 == 2\n")
    command = [*PYTEST, folder / "test_other.py"]
    times = best_times(
        lambda: run_process(command),
        lambda: run_process([*command, "-p", "no:exactpost"]),
        repeats=5,
    )
    return Row("pytest, not using the plugin", times[0], "without the plugin", times[1], "about 1")


def measure() -> list[Row]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        rows = [row for draws in (1000, 10_000) for row in comparing(folder, draws)]
        return [*rows, *(running(folder, count) for count in (150, 1500)), unused_plugin(folder)]


if __name__ == "__main__":
    print(table(measure()))
