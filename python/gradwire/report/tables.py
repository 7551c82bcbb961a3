"""The page's tables about runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gradwire.report.content import Entry
from gradwire.report.events import fair_sample, kind_of, notable
from gradwire.report.labels import setting_text
from gradwire.report.markup import MOST_ROWS
from gradwire.report.results import logged_names, only_programs, result
from gradwire.report.words import ABSENT, amount, counted, figure, listed, loss, percent
from gradwire.run import Record, number, records, text

_MOST_METRIC_COLUMNS = 24


@dataclass(frozen=True)
class RunTable:
    """Each row is about one run, whose label the page puts before the cells."""

    title: str
    header: Sequence[str]
    rows: Sequence[tuple[Entry, Sequence[str]]]
    note: str = ""


def results_table(entries: Sequence[Entry]) -> RunTable:
    if only_programs(entry.run for entry in entries):
        return _program_results(entries)
    untested = all(entry.run.tested_on_training_data for entry in entries)
    scores = ["Test accuracy", "Test loss"]
    if untested:
        scores = ["Accuracy on the training data", "Loss on the training data"]
    header = ["Status", *scores, "Baseline", "Training loss", "Steps", "Time (s)"]
    header += ["Examples/s", "Mean staleness", "Bottleneck"]
    rows = []
    for entry in entries:
        run = entry.run
        mark = " (on the training data)" * (run.tested_on_training_data and not untested)
        cells = [run.status, percent(result(run, "test_accuracy")) + mark]
        cells += [loss(result(run, "test_loss")) + mark]
        cells += [
            percent(number(run.summary, "baseline_accuracy")),
            loss(result(run, "train_loss")),
        ]
        cells += [
            amount(result(run, key)) for key in ("steps", "train_seconds", "examples_per_sec")
        ]
        cells += [amount(number(run.summary, "staleness", "mean")), text(run.summary, "bottleneck")]
        rows.append((entry, cells))
    return RunTable("Results", header, rows)


def _program_results(entries: Sequence[Entry]) -> RunTable:
    names = logged_names(entry.run for entry in entries)
    shown = names[:_MOST_METRIC_COLUMNS]
    work = {"Steps": "steps", "Time (s)": "train_seconds", "Examples/s": "examples_per_sec"}
    rows = [
        (
            entry,
            [
                entry.run.status,
                *(figure(entry.run.logged.get(name, math.nan)) for name in shown),
                *(amount(result(entry.run, key)) for key in work.values()),
            ],
        )
        for entry in entries
    ]
    note = f"summary.json has {len(names) - len(shown):,} more metrics." if names != shown else ""
    return RunTable("Results", ["Status", *shown, *work], rows, note)


def processes_table(entries: Sequence[Entry]) -> RunTable:
    header = ["Process", "Host", "CPU time (s)", "Peak memory (MiB)", "Sent (MB)", "Received (MB)"]
    processes = [(entry, p) for entry in entries for p in records(entry.run.summary, "processes")]
    # Older runs do not record devices.
    with_devices = any(text(process, "device") for _, process in processes)
    rows = [
        (
            entry,
            [
                process_name(process),
                text(process, "host"),
                amount(number(process, "cpu_seconds")),
                amount(number(process, "peak_rss_mb")),
                amount(number(process, "bytes_sent") / 1e6),
                amount(number(process, "bytes_received") / 1e6),
                *([text(process, "device")] if with_devices else []),
            ],
        )
        for entry, process in processes
    ]
    return RunTable("Processes", [*header, "Device"] if with_devices else header, rows)


def gpus_table(entries: Sequence[Entry]) -> RunTable:
    header = ["Host", "GPU", "Name", "Mean use (%)", "Peak memory (GiB)", "Memory (GiB)"]
    rows = [
        (
            entry,
            [
                text(host, "name"),
                amount(number(gpu, "index")),
                text(gpu, "name"),
                amount(number(gpu, "mean_util_percent")),
                amount(number(gpu, "peak_memory_mb") / 1024),
                amount(number(gpu, "memory_mb") / 1024),
            ],
        )
        for entry in entries
        for host in records(entry.run.summary, "hosts")
        for gpu in records(host, "gpus")
    ]
    return RunTable("GPUs", header, rows)


def events_table(entries: Sequence[Entry]) -> RunTable:
    """Empty if the runs only started and ended."""
    events = [(entry, event) for entry in entries for event in notable(entry.run)]
    shown = fair_sample(events, lambda pair: kind_of(pair[1]), MOST_ROWS)
    rows = [
        (
            entry,
            [
                amount(number(event, "time")),
                amount(number(event, "step")),
                text(event, "kind"),
                text(event, "text"),
            ],
        )
        for entry, event in shown
    ]
    left_out = len(events) - len(shown)
    note = f"{left_out:,} of the commonest events are left out; events.jsonl has them all."
    header = ["Training time (s)", "Step", "Kind", "What happened"]
    return RunTable("Events", header, rows, note if left_out else "")


def settings_table(entries: Sequence[Entry], keys: Sequence[str]) -> RunTable:
    rows = [(entry, [setting_text(entry.run, key) for key in keys]) for entry in entries]
    return RunTable("Settings that differ", keys, rows if keys else [])


def hardware_rows(entries: Sequence[Entry]) -> tuple[list[str], list[list[str]]]:
    """The header, and a row for each distinct host."""
    users: dict[tuple[str, ...], list[str]] = {}
    for entry in entries:
        for host in records(entry.run.summary, "hosts"):
            cells = (
                text(host, "name"),
                text(host, "processor"),
                amount(number(host, "cores")),
                amount(number(host, "memory_mb") / 1024),
                text(host, "system"),
            )
            users.setdefault(cells, []).append(entry.label)
    rows = [
        [*cells, counted(len(labels), "run") if len(labels) > 2 else listed(labels)]
        for cells, labels in users.items()
    ]
    return ["Host", "Processor", "Cores", "Memory (GiB)", "System", "Used by"], rows


def process_name(process: Record) -> str:
    return f"{text(process, 'role')} {amount(number(process, 'rank'))}".removesuffix(ABSENT)
