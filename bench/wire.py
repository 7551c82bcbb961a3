"""Measures the exchange, the server's memory, how both grow, and what --compress costs."""

import argparse
import json
import os
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median
from typing import Any

from bench.command import Finding, parse_with_choices, print_findings, print_table, run_command
from bench.processes import run_together, scratch_folder
from bench.training import rate_after_first_row, trained

Summary = dict[str, Any]

PAIRS = 3
BASE = {"data": "synthetic", "lr": 1e-4, "eval_examples": 0, "checkpoint_every": 0, "threads": 1}
BASE |= {"histogram_every": 0, "factors": "off"}


def run(**flags: object) -> Summary:
    """The summary, with the seconds of a step after the first row of metrics.csv."""
    with trained(**flags) as folder:
        summary: Summary = json.loads((folder / "summary.json").read_text())
        examples = summary["slots"] * summary["batch_size"]
        return summary | {"step": examples / rate_after_first_row(folder)}


def peak_mb(summary: Summary, role: str) -> float:
    return float(max(p["peak_rss_mb"] for p in summary["processes"] if p["role"] == role))


def measure_exchange() -> list[Finding]:
    micro = Path(os.environ["GRADWIRE_PROGRAM"]).with_name("gradwire-micro")
    pairs = []
    with scratch_folder() as folder:
        result = folder / "result.json"
        for _ in range(PAIRS):
            run_together(
                [[str(micro), "--benchmark_filter=Exchange", f"--benchmark_out={result}"]], {}
            )
            pairs.append(
                [case["real_time"] for case in json.loads(result.read_text())["benchmarks"]]
            )
    ratio = median(tcp / shared for tcp, shared in pairs)
    tcp, shared = (median(side) for side in zip(*pairs, strict=True))
    measured = f"{ratio:.2f}x ({tcp:.0f} ms, {shared:.0f} ms)"
    return [
        Finding(
            "61 M floats, 2 workers: shared memory against TCP",
            measured,
            "at least 2.5x",
            ratio >= 2.5,
        )
    ]


def measure_server_memory() -> list[Finding]:
    findings = []
    for transport in ("tcp", "auto"):
        for every, most in ((0, 7), (2, 9)):
            job = BASE | {"model": "alexnet", "steps": 7, "log_every": 1, "checkpoint_every": every}
            summary = run(**job, transport=transport)
            times = peak_mb(summary, "ps") * 2**20 / (4 * summary["shard_parameters"][0])
            what = f"ps's peak over AlexNet's size, transport {transport}{', saving' * bool(every)}"
            findings.append(Finding(what, f"{times:.1f}x", f"at most {most}x", times <= most))
    return findings


def measure_growth() -> list[Finding]:
    job = BASE | {"image_size": 64, "classes": 100, "batch_size": 50, "workers": 2}
    job |= {"steps": 330, "log_every": 30}
    findings = []
    for flag, tenfold in (("batch_size", 500), ("classes", 1000), ("workers", 20)):
        pairs = [(run(**job), run(**job | {flag: tenfold})) for _ in range(PAIRS)]
        time = median(large["step"] / small["step"] for small, large in pairs)
        small, large = pairs[0]
        memory = max(peak_mb(large, role) / peak_mb(small, role) for role in ("ps", "worker"))
        measured = f"{time:.1f}x the time, {memory:.1f}x the memory"
        findings.append(
            Finding(f"ten times --{flag}", measured, "at most 10x", max(time, memory) <= 10)
        )
    return findings


def measure_lossy() -> list[Finding]:
    """Logreg with its defaults on Fashion-MNIST, three seeds."""
    rows = []
    whole = 0.0
    options: list[dict[str, object]] = [{"compress": "none"}, {"compress": "bf16"}]
    options += [{"compress": "topk", "topk": share} for share in (0.1, 0.01)]
    for option in options:
        runs = [run(**option, seed=seed, transport="tcp") for seed in range(3)]
        ps = runs[0]["processes"][0]
        pushed, pulled = ps["bytes_received"] / 1e6, ps["bytes_sent"] / 1e6
        whole = whole or pushed + pulled
        accuracy = 100 * mean(summary["test_accuracy"] for summary in runs)
        saved = 100 * (1 - (pushed + pulled) / whole)
        name = " ".join(f"--{flag} {value}" for flag, value in option.items())
        rows.append([name, f"{accuracy:.2f}", f"{pushed:.1f}", f"{pulled:.1f}", f"{saved:.0f}%"])
    print_table(["Option", "Accuracy, %", "Pushed, MB", "Pulled, MB", "Saved"], rows)
    print()
    return []


MEASURES: dict[str, Callable[[], list[Finding]]] = {
    "exchange": measure_exchange,
    "server_memory": measure_server_memory,
    "growth": measure_growth,
    "lossy": measure_lossy,
}


def main() -> bool:
    parser = argparse.ArgumentParser(prog="bench/wire.sh", description=__doc__)
    _, measures = parse_with_choices(parser, "measure", MEASURES)
    return print_findings([finding for measure in measures.values() for finding in measure()])


if __name__ == "__main__":
    run_command(main)
