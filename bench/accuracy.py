"""Trains logistic regression in sync and async mode and checks its test accuracy."""

import argparse
import itertools
import json
from pathlib import Path
from statistics import mean

from bench.command import parse_with_choices, print_table, progress, run_command
from bench.datasets import local_mnist
from bench.training import process_flags, trained

SEEDS = (0, 1, 2)
MODES = ("sync", "async")

# Percent, for 1, 2 and 3 workers, from a student group's report: github.com/chakshuahuja/CS744.
PUBLISHED = {"sync": (90.30, 89.10, 88.43), "async": (90.31, 90.25, 90.19)}
COURSE_RECIPE = {"optimizer": "sgd", "lr": 0.01, "epochs": 10, "batch_size": 100}
COURSE_TOLERANCE = 0.5

MOST_WORKERS = 8


def mean_accuracy(data: str, mode: str, workers: int, **recipe: object) -> float:
    """Test accuracy in percent, over the seeds."""
    flags = {"model": "logreg", "data": data, **process_flags(mode, workers), **recipe}
    accuracies: list[float] = []
    for seed in SEEDS:
        with trained(**flags, seed=seed) as run_dir:
            summary = json.loads((run_dir / "summary.json").read_text())
        accuracies.append(100 * summary["test_accuracy"])
    progress(f"{data}, {mode} x {workers}: {' '.join(f'{each:.2f}' for each in accuracies)}")
    return mean(accuracies)


def check_course(mnist: str) -> bool:
    rows = []
    for mode in MODES:
        for workers, published in enumerate(PUBLISHED[mode], start=1):
            accuracy = mean_accuracy(mnist, mode, workers, **COURSE_RECIPE)
            verdict = "ok" if abs(accuracy - published) <= COURSE_TOLERANCE else "MISS"
            rows.append([mode, str(workers), f"{accuracy:.2f}", f"{published:.2f}", verdict])
    recipe = " ".join(f"--{flag} {value}" for flag, value in COURSE_RECIPE.items())
    print(f"MNIST, {recipe}, mean of {len(SEEDS)} seeds,")
    print("beside the figures that a student group of UW-Madison's CS744 published")
    print("(chakshuahuja/CS744).\n")
    print_table(["Mode", "Workers", "gradwire %", "Published %", f"±{COURSE_TOLERANCE}"], rows)
    return all(row[-1] == "ok" for row in rows)


def check_defaults(mnist: str) -> bool:
    datasets = [("MNIST", mnist, 91), ("Fashion-MNIST", "fashion-mnist", 82)]
    worker_counts = range(1, MOST_WORKERS + 1)
    rows = []
    for (title, data, floor), mode in itertools.product(datasets, MODES):
        accuracies = [mean_accuracy(data, mode, workers) for workers in worker_counts]
        verdict = "ok" if min(accuracies) >= floor else "MISS"
        rows.append([title, mode, *(f"{each:.2f}" for each in accuracies), str(floor), verdict])
    print(f"Default settings by number of workers, percent, mean of {len(SEEDS)} seeds.\n")
    print_table(["Data", "Mode", *map(str, worker_counts), "Floor", "Result"], rows)
    return all(row[-1] == "ok" for row in rows)


def main() -> bool:
    parser = argparse.ArgumentParser(prog="bench/accuracy.sh", description=__doc__)
    parser.add_argument(
        "--mnist",
        type=Path,
        default=local_mnist(),
        help="MNIST's folder (default: $GRADWIRE_TEST_DATA/mnist, or gradwire finds or fetches it)",
    )
    tables = {"course": check_course, "defaults": check_defaults}
    arguments, checks = parse_with_choices(parser, "table", tables)
    if arguments.mnist and not arguments.mnist.is_dir():
        parser.error(f"--mnist {arguments.mnist} is not a folder")
    mnist = str(arguments.mnist.resolve()) if arguments.mnist else "mnist"

    passed = True
    for check in checks.values():
        passed &= check(mnist)
        print()
    return passed


if __name__ == "__main__":
    run_command(main)
