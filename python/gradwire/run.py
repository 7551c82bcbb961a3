"""One run directory, in whatever state it is."""

import math
import shlex
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from gradwire import run_files
from gradwire.run_files import Columns, Setting

Record = Mapping[str, Any]

SUMMARY_FORMAT_VERSION = 1
METRICS = (
    "step",
    "time",
    "examples",
    "train_loss",
    "test_loss",
    "test_accuracy",
    "learning_rate",
    "examples_per_sec",
)
MOST_LOGGED = 1000
RESOURCES = ("epoch", "usr", "sys", "used", "recv", "send", "net/lo:send")
GPUS = ("epoch", "gpu", "util", "used", "total")


_BOOKKEEPING = ("step", "time", "examples", "examples_per_sec")


def is_run(path: Path) -> bool:
    return any((path / name).is_file() for name in ("config.pbtxt", "summary.json", "metrics.csv"))


def finite(value: object) -> float:
    """A JSON value as a number; NaN unless it is a finite one."""
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300:
        return float(value)
    return math.nan


def number(record: Record, *keys: str) -> float:
    """The finite number at `record[keys[0]][keys[1]]...`, or NaN."""
    return finite(_at(record, keys))


def text(record: Record, *keys: str) -> str:
    """The string there, or an empty one."""
    value = _at(record, keys)
    return value if isinstance(value, str) else ""


def items(record: Record, *keys: str) -> list[Any]:
    """The list there, or an empty one."""
    value = _at(record, keys)
    return value if isinstance(value, list) else []


def records(record: Record, *keys: str) -> list[Record]:
    """The objects in the list there."""
    return [item for item in items(record, *keys) if isinstance(item, dict)]


def _object(record: Record, key: str) -> Record:
    value = record.get(key)
    return value if isinstance(value, dict) else {}


def _at(value: object, keys: tuple[str, ...]) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


class Run:
    """A run that may have completed, failed, been stopped or still be going.

    Each file is read once, on first use. Nothing raises for what is in the folder or not: a part
    that cannot be read is empty, and `missing` says so.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._complaints: list[str] = []

    @classmethod
    def load(cls, path: Path | str) -> "Run":
        return cls(Path(path))

    @cached_property
    def summary(self) -> dict[str, Any]:
        path = self.path / "summary.json"
        if not path.exists():
            self._complain("summary.json is missing: the run is still going, or it was killed.")
            return {}
        summary = run_files.read_object(path, self._complain)
        version = number(summary, "format_version")
        if version > SUMMARY_FORMAT_VERSION:
            self._complain(
                f"summary.json has format {version:g}, newer than this gradwire's "
                f"{SUMMARY_FORMAT_VERSION}: only the keys that it knows are shown."
            )
        return summary

    @cached_property
    def is_program(self) -> bool:
        """Whether `gradwire run` made it, of a user's own program."""
        return (self.path / "program.json").exists() or bool(items(self.summary, "command"))

    @property
    def tested_on_training_data(self) -> bool:
        """Whether its test scores are scores on the training data, which was its test data too."""
        return self.summary.get("test_is_training_data") is True

    @cached_property
    def config(self) -> dict[str, Setting]:
        """A program's has its command, and whatever --set gave."""
        if not self.is_program:
            return run_files.read_settings(self.path / "config.pbtxt", self._complain)
        program = run_files.read_object(self.path / "program.json", self._complain)
        settings = {
            "command": shlex.join(map(str, items(program, "command"))),
            "framework": text(program, "framework"),
            **_object(program, "config"),
        }
        return {k: v for k, v in settings.items() if isinstance(v, Setting) and v != ""}

    @cached_property
    def logged(self) -> dict[str, float]:
        """The last value of each metric that a program has logged; NaN if that was no number."""
        if not self.is_program:
            return {}
        last = {
            "train_loss" if name == "loss" else name: finite(value)
            for name, value in _object(self.summary, "metrics").items()
        } or {
            name: known[-1]
            for name, values in self.metrics.items()
            if (known := list(filter(math.isfinite, values)))
        }
        return {name: value for name, value in last.items() if name not in _BOOKKEEPING}

    @cached_property
    def metrics(self) -> Columns:
        """Every column of METRICS, in the order of training, with NaN where there is no value.

        A program's own columns follow. The steps go back wherever the job returned to a checkpoint.
        """
        path = self.path / "metrics.csv"
        found = self._read_columns(path, "step", METRICS, MOST_LOGGED if self.is_program else 0)
        steps = found.get("step", [])
        if found and not steps and not self.is_program:
            self._complain("metrics.csv has no rows.")
        if found and (absent := [name for name in METRICS if name not in found]):
            self._complain(f"metrics.csv has no column {', '.join(absent)}.")
        columns = {name: found.get(name) or [math.nan] * len(steps) for name in METRICS} | found
        went_back = any(text(event, "kind") in ("resume", "recovery") for event in self.events)
        return columns if went_back or len(set(steps)) < len(steps) else _sorted_by("step", columns)

    @cached_property
    def resources(self) -> dict[str, Columns]:
        """For each host with samples, those columns of RESOURCES that its file has."""
        paths = sorted((self.path / "resources").glob("*.csv"))
        hosts = {path.stem: self._read_columns(path, "epoch", RESOURCES) for path in paths}
        hosts = {
            host: _sorted_by("epoch", rows) for host, rows in hosts.items() if rows.get("epoch")
        }
        for host, rows in hosts.items():
            # dstat's own files have no loopback columns.
            if absent := [name for name in RESOURCES if name not in rows and ":" not in name]:
                self._complain(f"{host}.csv has no column {', '.join(absent)}.")
        if not hosts:
            self._complain("resources/ has no samples of CPU, memory and network.")
        return hosts

    @cached_property
    def gpus(self) -> dict[str, Columns]:
        """For each GPU that told anything, such as "node0 GPU 1", its columns of GPUS.

        Runs on the CPU have none, and nothing is said of that.
        """
        gpus = {}
        for path in sorted((self.path / "gpus").glob("*.csv")):
            rows = self._read_columns(path, "epoch", GPUS)
            indices = rows.get("gpu", [])
            for index in sorted(set(filter(math.isfinite, indices))):
                own = [row for row, gpu in enumerate(indices) if gpu == index]
                columns = {name: [values[row] for row in own] for name, values in rows.items()}
                if any(map(math.isfinite, columns.get("util", []) + columns.get("used", []))):
                    gpus[f"{path.stem} GPU {index:g}"] = _sorted_by("epoch", columns)
        return gpus

    @cached_property
    def events(self) -> list[Record]:
        """Older runs have none, and nothing is said of that."""
        path = self.path / "events.jsonl"
        if not path.is_file() or path.stat().st_size == 0:
            return []
        return list(run_files.read_objects(path, self._complain))

    @property
    def diagnoses(self) -> list[Record]:
        found = [event.get("diagnosis") for event in self.events]
        return records(self.summary, "diagnoses") or [d for d in found if isinstance(d, dict)]

    @property
    def status(self) -> str:
        """The summary's, or `unfinished`."""
        return text(self.summary, "status") or "unfinished"

    @property
    def missing(self) -> list[str]:
        """A sentence for each thing that is absent or damaged. Reads every file."""
        if not self.path.is_dir():
            return ["The run's folder does not exist: the job ended before it began to train."]
        _ = self.summary, self.config, self.metrics, self.resources, self.gpus, self.events
        return sorted(self._complaints)

    def _complain(self, sentence: str) -> None:
        self._complaints.append(sentence)

    def _read_columns(
        self, path: Path, key: str, names: tuple[str, ...], most_others: int = 0
    ) -> Columns:
        finished = self.status == "completed"
        return run_files.read_columns(
            path, key, names, self._complain, finished=finished, most_others=most_others
        )


def _sorted_by(key: str, columns: Columns) -> Columns:
    """Undoes a spreadsheet's sorting."""
    keys = columns[key]
    if keys == sorted(keys):
        return columns
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return {name: [values[row] for row in order] for name, values in columns.items()}
