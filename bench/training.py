"""Runs `gradwire train` for a benchmark."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from bench.processes import run_together, scratch_folder


def process_flags(mode: str, workers: int) -> dict[str, object]:
    """The flags for one process, or for one parameter server and its workers."""
    if mode == "single":
        return {"mode": mode}
    return {"mode": mode, "workers": workers, "servers": 1}


@contextlib.contextmanager
def trained(**flags: object) -> Iterator[Path]:
    """Trains with the flags and yields the finished run's folder, which is removed afterwards."""
    with scratch_folder() as folder:
        run_dir = folder / "run"
        arguments = [f"--{name}={value}" for name, value in {**flags, "run_dir": run_dir}.items()]
        run_together([[os.environ["GRADWIRE_PROGRAM"], "train", *arguments]], environment={})
        yield run_dir
