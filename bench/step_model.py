"""Predicts a sync step of AlexNet from its bytes and FLOPs, for one ps beside the first worker."""

import argparse

from bench.command import print_table
from bench.workloads import ALEXNET

DENSE_LAYERS = ((9216, 4096), (4096, 4096), (4096, 1000))
PARAMETERS = 61_100_840
DENSE_WEIGHTS = sum(inputs * outputs for inputs, outputs in DENSE_LAYERS)
FACTOR_FLOATS = ALEXNET.batch_size * sum(inputs + outputs for inputs, outputs in DENSE_LAYERS)
GOODPUT = 0.955  # the share of an Ethernet link that is TCP's payload


def busier_direction_bytes(nodes: int, *, factors: bool) -> float:
    """What the ps sends the other nodes in a step: weights, or for some all slots' factors."""
    floats = PARAMETERS - DENSE_WEIGHTS + nodes * FACTOR_FLOATS if factors else PARAMETERS
    return 4 * floats * (nodes - 1)


def link_seconds(nodes: int, bits_per_second: float, *, factors: bool) -> float:
    return 8 * busier_direction_bytes(nodes, factors=factors) / (GOODPUT * bits_per_second)


def compute_seconds(nodes: int, alone: float, flops: float, *, factors: bool) -> float:
    """On the first node, where ps and worker each multiply every slot's factors."""
    product = 2 * ALEXNET.batch_size * DENSE_WEIGHTS / flops
    return alone + ((2 * nodes - 1) * product if factors else 0)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.step_model", description=__doc__)
    parser.add_argument("alone", type=float, help="seconds of a step in single mode on one node")
    parser.add_argument("gflops", type=float, help="a node's speed in a matrix product")
    given = parser.parse_args()
    cases = [(bits, factors) for bits in (1e9, 10e9) for factors in (True, False)]
    rows = []
    for nodes in (2, 3, 4, 8, 16, 32, 64):
        seconds = (
            max(
                compute_seconds(nodes, given.alone, given.gflops * 1e9, factors=factors),
                link_seconds(nodes, bits, factors=factors),
            )
            for bits, factors in cases
        )
        rows.append([str(nodes), *(f"{step:.2f}" for step in seconds)])
    names = [f"{bits / 1e9:g} Gbit/s, {'factors' if on else 'dense'}" for bits, on in cases]
    print_table(["Nodes", *names], rows)


if __name__ == "__main__":
    main()
