"""Measures what stragglers, checkpoints and comings and goings cost, against their targets."""

import argparse
import filecmp
import json
from collections.abc import Callable
from statistics import mean, median

from bench.churn import measure_churn
from bench.command import (
    BenchError,
    Finding,
    parse_with_choices,
    print_findings,
    progress,
    run_command,
)
from bench.processes import scratch_folder
from bench.training import metrics_of, rate_after_first_row, train, trained

PAIRS = 3
ALEXNET = {"model": "alexnet", "data": "synthetic", "lr": 0.001, "eval_examples": 0}


def speed_ratios(job: dict[str, object], change: dict[str, object]) -> list[float]:
    """The job's speed with `change` over its speed without, from runs in turn."""
    ratios = []
    for pair in range(1, PAIRS + 1):
        with trained(**job) as run:
            before = rate_after_first_row(run)
        with trained(**job | change) as run:
            after = rate_after_first_row(run)
        progress(f"{pair}/{PAIRS}: {before:.1f} examples/sec, and {after:.1f} with {change}")
        ratios.append(after / before)
    return ratios


def measure_backup() -> list[Finding]:
    job = ALEXNET | {"workers": 3, "slow_worker": "2:10", "checkpoint_every": 0}
    ratios = speed_ratios(job | {"steps": 7, "log_every": 1}, {"backup_workers": 1})
    return [
        Finding(
            "AlexNet, one of 3 workers 10x slower: speed with a backup worker",
            f"{median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})",
            "at least 3x",
            median(ratios) >= 3,
        )
    ]


def measure_saving() -> list[Finding]:
    """Two runs differ by more than this, so it compares the steps after each save with the rest."""
    every, saves, while_saving = 20, 5, 10
    job = ALEXNET | {"steps": (saves + 1) * every, "log_every": 1, "checkpoint_every": every}
    with trained(**job, histogram_every=0) as run:
        times = [float(row["time"]) for row in metrics_of(run)]
        events = json.loads((run / "summary.json").read_text())["events"]
    if any(event["step"] % every >= while_saving for event in events if event["kind"] == "save"):
        raise BenchError(f"A save took over {while_saving} steps; use a faster disk for $TMPDIR.")
    costs = []
    for cut in range(every - 1, saves * every, every):
        usual = (times[cut + every] - times[cut + while_saving]) / (every - while_saving)
        costs.append(100 * ((times[cut + every] - times[cut]) / (every * usual) - 1))
    return [
        Finding(
            "AlexNet, 2 workers: time added by a save every 20 steps",
            f"{mean(costs):.1f}% ({', '.join(f'{cost:.1f}' for cost in costs)})",
            "under 5%",
            mean(costs) < 5,
        )
    ]


def measure_in_a_row() -> list[Finding]:
    jobs = 200
    completed = 0
    for job in range(jobs):
        mode = ("sync", "async", "ssp")[job % 3]
        with trained(data="synthetic", steps=3, mode=mode, servers=1 + job % 2) as run:
            completed += json.loads((run / "summary.json").read_text())["status"] == "completed"
    return [Finding("tiny jobs in a row that exit 0", str(completed), str(jobs), completed == jobs)]


def measure_huge() -> list[Finding]:
    """One tensor of 2.2 GB through the wire, a checkpoint and a resume. Needs 16 GB of memory."""
    job = {"data": "synthetic", "image_size": 1024, "classes": 520, "batch_size": 2, "workers": 1}
    job |= {"lr": 1e-6, "eval_examples": 0, "keep_checkpoints": 1}
    with scratch_folder() as folder:
        train(**job, steps=2, checkpoint_every=0, run_dir=folder / "straight")
        train(**job, steps=1, run_dir=folder / "resumed")
        train(resume=True, steps=2, servers=2, run_dir=folder / "resumed")
        straight, resumed = (folder / run / "model.safetensors" for run in ("straight", "resumed"))
        same = filecmp.cmp(straight, resumed, shallow=False)
        size = straight.stat().st_size
    outcome = "the same bits" if same else "other bits"
    return [Finding(f"a {size / 1e9:.1f} GB tensor after a resume", outcome, "the same", same)]


MEASURES: dict[str, Callable[[], list[Finding]]] = {
    "backup": measure_backup,
    "saving": measure_saving,
    "churn": measure_churn,
    "in_a_row": measure_in_a_row,
    "huge": measure_huge,
}


def main() -> bool:
    parser = argparse.ArgumentParser(prog="bench/faults.sh", description=__doc__)
    _, measures = parse_with_choices(parser, "measure", MEASURES)
    return print_findings([finding for measure in measures.values() for finding in measure()])


if __name__ == "__main__":
    run_command(main)
