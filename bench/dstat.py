"""Runs gradwire stat and Debian's dstat side by side under one load, and compares their means."""

import argparse
import csv
import os
import re
import sys
from collections.abc import Sequence
from statistics import fmean

from bench.command import BenchError, print_table, progress, run_command
from bench.processes import run_together, scratch_folder

FLAGS = ["-c", "-m", "-n", "-N", "lo"]
CPU_COLUMNS = ["usr", "sys", "idl", "wai", "stl"]
COLUMNS = [*CPU_COLUMNS, "used", "free", "buff", "cach", "recv", "send"]
CPU_LIMIT_POINTS = 3
AMOUNT_LIMIT_PERCENT = 5
# The first row is the average since boot, and the load takes a moment to settle.
SKIPPED_ROWS = 3

Rows = Sequence[Sequence[float]]


def screen_row(line: str) -> list[float]:
    """The figures in a line such as ' 44 8.0| 846M 22.1G'."""
    cells = re.findall(r"([\d.]+)([BkMGT]?)", line)
    return [float(number) * 1024 ** "BkMGT".index(unit or "B") for number, unit in cells]


def measure(seconds: int) -> tuple[Rows, Rows]:
    """The rows of gradwire and of dstat for the same seconds."""
    count = SKIPPED_ROWS + seconds
    with scratch_folder() as folder:
        ours, theirs = folder / "gradwire.csv", folder / "dstat.txt"
        # Debian 12's dstat fails on the first row of --output, so its screen is read.
        dstat = ["dstat", *FLAGS, "--float", "1", str(count)]
        run_together(
            [
                ["sh", "-c", 'exec "$@" >"$0"', str(theirs), *dstat],
                [os.environ["GRADWIRE_PROGRAM"], "stat", *FLAGS, f"--output={ours}"],
                [sys.executable, "-m", "bench.dstat_load", str(count + 5)],
            ],
            {},
        )
        our_rows = [list(map(float, row)) for row in csv.reader(ours.read_text().splitlines()[6:])]
        their_rows = [screen_row(line) for line in theirs.read_text().splitlines()[2:]]
    for name, rows in (("gradwire stat", our_rows), ("dstat", their_rows)):
        if len(rows) < count - 1 or any(len(row) != len(COLUMNS) for row in rows):
            raise BenchError(f"{name} did not give {count} rows of {' '.join(COLUMNS)}.")
    both = slice(SKIPPED_ROWS, min(len(our_rows), len(their_rows)))
    return our_rows[both], their_rows[both]


def compare(column: str, ours: float, theirs: float) -> list[str]:
    """A row of the table; its last cell is the verdict."""
    if column in CPU_COLUMNS:
        difference = abs(ours - theirs)
        limit, unit = CPU_LIMIT_POINTS, " points"
        means = [f"{mean:.1f}%" for mean in (ours, theirs)]
    else:
        difference = 100 * abs(ours - theirs) / (theirs or 1)
        limit, unit = AMOUNT_LIMIT_PERCENT, "%"
        means = [f"{mean / 2**20:.2f} MiB" for mean in (ours, theirs)]
    verdict = "ok" if difference <= limit else "MISS"
    return [column, *means, f"{difference:.2f}{unit}", f"{limit}{unit}", verdict]


def main() -> bool:
    parser = argparse.ArgumentParser(prog="bench/dstat.sh", description=__doc__)
    parser.add_argument("--seconds", type=int, default=20, help="how long to compare (default: 20)")
    seconds = parser.parse_args().seconds
    if not 2 <= seconds <= 500:
        parser.error("--seconds must be from 2 to 500")
    progress(f"Watching half-busy cores, held memory and loopback traffic for {seconds} s")
    ours, theirs = measure(seconds)
    table = [
        compare(column, fmean(row[index] for row in ours), fmean(row[index] for row in theirs))
        for index, column in enumerate(COLUMNS)
    ]
    print_table(["Column", "gradwire", "dstat", "Difference", "Limit", "Verdict"], table)
    return all(row[-1] == "ok" for row in table)


if __name__ == "__main__":
    run_command(main)
