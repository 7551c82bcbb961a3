"""One rank of bench/comparison.sh.

One model takes turns with and without the comparison, since two would differ by more than it costs
in where their memory lies.
"""

import argparse
import itertools
import json
import signal
import time
from pathlib import Path
from statistics import mean
from typing import Any

import torch

import gradwire
from bench.processes import DEADLINE_SECONDS

BATCH_SIZE = 32


def main() -> None:
    signal.alarm(DEADLINE_SECONDS + 10)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("widths")
    parser.add_argument("block", type=int)
    parser.add_argument("seconds", type=float)
    parser.add_argument("result", type=Path)
    arguments = parser.parse_args()

    torch.manual_seed(gradwire.rank())
    torch.set_flush_denormal(True)
    widths = [int(width) for width in arguments.widths.split(":")]
    layers = [(torch.nn.Linear(*pair), torch.nn.ReLU()) for pair in itertools.pairwise(widths)]
    model = torch.nn.Sequential(*itertools.chain(*layers))[:-1]
    inputs, labels = torch.rand(BATCH_SIZE, widths[0]), torch.randint(widths[-1], (BATCH_SIZE,))
    # The cheapest optimizer and a small batch leave the comparison its largest share.
    plain = torch.optim.SGD(model.parameters(), 1e-4)
    optimizer = gradwire.torch.DistributedOptimizer(plain, model)
    training: Any = optimizer._training
    comparison = training._comparison

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

    def seconds_a_step(compares: bool) -> float:
        training._comparison = comparison if compares else None
        started = time.perf_counter()
        for _ in range(arguments.block):
            step()
        return float((time.perf_counter() - started) / arguments.block)

    for _ in range(arguments.block // 3 + 1):  # past the first steps, all of which are compared
        seconds_a_step(True)
    pairs: list[tuple[float, float]] = []
    ends_at = time.perf_counter() + arguments.seconds
    while gradwire.broadcast(time.perf_counter() < ends_at):
        order = (True, False) if len(pairs) % 2 else (False, True)
        times = {compares: seconds_a_step(compares) for compares in order}
        pairs.append((times[True], times[False]))

    calls = []
    training._comparison = None
    for _ in range(2 * arguments.block):
        step()
        started = time.perf_counter()
        comparison.step()
        calls.append(time.perf_counter() - started)
    started = time.perf_counter()
    comparison.finish()
    result = {
        "whole_seconds": time.perf_counter() - started,
        "call_seconds": mean(calls),
        "pairs": pairs,
        "megabytes": sum(parameter.nbytes for parameter in model.parameters()) / 1e6,
        "version": torch.__version__,
    }
    if gradwire.rank() == 0:
        arguments.result.write_text(json.dumps(result))


if __name__ == "__main__":
    main()
