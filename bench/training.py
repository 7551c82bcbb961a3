"""Runs `gradwire train` for a benchmark."""

import contextlib
import csv
import os
from collections.abc import Iterator
from pathlib import Path

from bench.processes import run_together, scratch_folder


def process_flags(mode: str, workers: int) -> dict[str, object]:
    """The flags for one process, or for one parameter server and its workers."""
    if mode == "single":
        return {"mode": mode}
    return {"mode": mode, "workers": workers, "servers": 1}


def train(**flags: object) -> None:
    arguments = [f"--{name}={value}" for name, value in flags.items()]
    run_together([[os.environ["GRADWIRE_PROGRAM"], "train", *arguments]], environment={})


@contextlib.contextmanager
def trained(**flags: object) -> Iterator[Path]:
    """Trains with the flags and yields the finished run's folder, which is removed afterwards."""
    with scratch_folder() as folder:
        train(**flags, run_dir=folder / "run")
        yield folder / "run"


def metrics_of(run_dir: Path) -> list[dict[str, str]]:
    return list(csv.DictReader((run_dir / "metrics.csv").read_text().splitlines()))


def rate_after_first_row(run_dir: Path) -> float:
    """Examples a second, without the warm-up that the first row of metrics.csv covers."""
    warm, *_, last = metrics_of(run_dir)
    examples = float(last["examples"]) - float(warm["examples"])
    return examples / (float(last["time"]) - float(warm["time"]))
