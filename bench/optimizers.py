"""Trains logreg for 20 steps with gradwire and a peer from one start, and compares the weights."""

import argparse
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from bench.command import parse_with_choices, print_table, progress, run_command
from bench.datasets import FASHION_MNIST
from bench.optimizer_cases import BATCH_SIZE, CASES, SLOTS, STEPS, Case
from bench.peers.examples import read_training_set
from bench.processes import run_together, scratch_folder
from bench.training import process_flags, trained

Arrays = Mapping[str, NDArray[Any]]

TOLERANCE = 1e-5
TENSORS = ("weight", "bias")


def write_start(folder: Path) -> Arrays:
    """The first weights, and each step's examples in file order."""
    generator = np.random.default_rng(0)
    weights = {
        name: generator.uniform(-1 / 28, 1 / 28, shape).astype(np.float32)
        for name, shape in zip(TENSORS, ((10, 784), (10,)), strict=True)
    }
    save_file(weights, folder / "start.safetensors")
    images, labels = (
        each[: STEPS * SLOTS * BATCH_SIZE] for each in read_training_set(FASHION_MNIST)
    )
    start: dict[str, Any] = {
        **weights,
        "images": images.reshape(STEPS, -1, 784),
        "labels": labels.reshape(STEPS, -1),
    }
    np.savez(folder / "start.npz", **start)
    return start


def train_gradwire(case: Case, folder: Path) -> Arrays:
    with trained(
        **process_flags("sync", SLOTS),
        **dict(flag.split("=") for flag in case.flags.split()),
        lr=case.rate,
        model="logreg",
        data=FASHION_MNIST,
        init_weights=folder / "start.safetensors",
        shuffle="false",
        batch_size=BATCH_SIZE,
        steps=STEPS,
        eval_examples=0,
    ) as run_dir:
        return dict(load_file(run_dir / "model.safetensors"))


def scheduler_of(case: Case, optimizer: torch.optim.Optimizer) -> Any:
    schedulers = torch.optim.lr_scheduler
    if not case.schedule:
        return schedulers.ConstantLR(optimizer, factor=1)
    scheduler = getattr(schedulers, case.schedule)(optimizer, **case.schedule_arguments)
    if not (steps := case.warmup_steps):
        return scheduler
    warmup = schedulers.LinearLR(optimizer, start_factor=1 / steps, total_iters=steps - 1)
    return schedulers.SequentialLR(optimizer, [warmup, scheduler], [steps])


def train_pytorch(case: Case, start: Arrays) -> Arrays:
    parameters = [torch.nn.Parameter(torch.tensor(start[name])) for name in TENSORS]
    optimizer = getattr(torch.optim, case.optimizer)(parameters, lr=case.rate, **case.arguments)
    scheduler = scheduler_of(case, optimizer)

    def gradient_of(images: torch.Tensor, labels: torch.Tensor) -> list[Any]:
        optimizer.zero_grad()
        logits = torch.nn.functional.linear(images, *parameters)
        torch.nn.functional.cross_entropy(logits, labels).backward()
        if case.clip_norm:
            torch.nn.utils.clip_grad_norm_(parameters, case.clip_norm)
        if case.clip_value:
            torch.nn.utils.clip_grad_value_(parameters, case.clip_value)
        return [parameter.grad for parameter in parameters]

    for step in range(STEPS):
        batches = (torch.tensor(start[name][step]).chunk(SLOTS) for name in ("images", "labels"))
        for parameter, *slots in zip(parameters, *map(gradient_of, *batches), strict=True):
            parameter.grad = torch.stack(slots).mean(0)
        optimizer.step()
        scheduler.step()
    return {name: each.detach().numpy() for name, each in zip(TENSORS, parameters, strict=True)}


def largest_difference(a: Arrays, b: Arrays) -> float:
    return float(np.max([np.abs(a[name] - b[name]).max() for name in TENSORS]))


def main() -> bool:
    parser = argparse.ArgumentParser(prog="bench/optimizers.sh", description=__doc__)
    _, cases = parse_with_choices(parser, "case", CASES)
    rows = []
    with scratch_folder() as folder:
        start = write_start(folder)
        if names := [name for name, case in cases.items() if case.in_tensorflow]:
            progress("Training with TensorFlow")
            python = f"{os.environ['GRADWIRE_CACHE']}/peers-tf/bin/python"
            command = [python, "-m", "bench.peers.tf_optimizers", str(folder), *names]
            run_together([command], environment={})
        for name, case in cases.items():
            progress(f"Comparing {name}")
            if case.in_tensorflow:
                peer = f"TensorFlow {(folder / 'version').read_text()}"
                theirs: Arrays = dict(np.load(folder / f"{name}.npz"))
            else:
                peer, theirs = f"PyTorch {torch.__version__}", train_pytorch(case, start)
            error = largest_difference(train_gradwire(case, folder), theirs)
            change = largest_difference(start, theirs)
            verdict = "ok" if error <= TOLERANCE else "MISS"
            rows.append([name, peer, f"{change:.1e}", f"{error:.1e}", verdict])
    print_table(["Case", "Peer", "Largest change", "Largest difference", "Result"], rows)
    print(f"\nOf any weight after {STEPS} steps on Fashion-MNIST. The limit is {TOLERANCE:.0e}.")
    return all(row[-1] == "ok" for row in rows)


if __name__ == "__main__":
    run_command(main)
