"""What the tests of sweep, compare and the scripts share."""

import csv
import time
from pathlib import Path

TINY = ("--data", "synthetic", "--steps", "5", "--eval_examples", "100")


def results(folder):
    with Path(folder, "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def column(folder, *names):
    rows = [tuple(row[name] for name in names) for row in results(folder)]
    return rows if len(names) > 1 else [value for (value,) in rows]


def unwrapped(text):
    return " ".join(text.split())


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the wait has timed out"
        time.sleep(0.02)


def processes_with(variable):
    """The ids of the live processes that have NAME=VALUE in their environment."""
    found = []
    for file in Path("/proc").glob("[0-9]*/environ"):
        try:
            if variable.encode() in file.read_bytes().split(b"\0"):
                found.append(int(file.parent.name))
        except OSError:
            continue
    return found
