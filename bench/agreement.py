"""Trains with gradwire and PyTorch from the same weights and examples, and compares the changes."""

import argparse
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import torch
from safetensors.numpy import load_file, save_file

from bench.command import BenchError, parse_with_choices, print_table, progress, run_command
from bench.datasets import FASHION_MNIST
from bench.peers.examples import read_training_set
from bench.peers.torch_models import make_model, train_step
from bench.processes import scratch_folder
from bench.training import process_flags, trained

Tensors = Mapping[str, torch.Tensor]

# Rounding can flip a ReLU or a pool's choice, so a deep network agrees less closely.
TOLERANCE = {"logreg": 1e-4, "alexnet": 2e-2}
OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}
PLAIN_SGD = {"lr": 0.01, "momentum": 0.0, "weight_decay": 0.0}


@dataclass(frozen=True)
class Case:
    """A short job. `settings` are both gradwire's flags and PyTorch's optimizer arguments."""

    model: str = "logreg"
    mode: str = "sync"
    workers: int = 2
    batch_size: int = 100
    steps: int = 50
    optimizer: str = "sgd"
    settings: Mapping[str, float] = field(default_factory=PLAIN_SGD.copy)


CASES = {
    "sgd": Case(),
    "momentum-decay": Case(settings={"lr": 0.01, "momentum": 0.9, "weight_decay": 0.01}),
    "adam": Case(optimizer="adam", settings={"lr": 0.001, "weight_decay": 0.0}),
    "single": Case(mode="single", workers=1),
    "async": Case(mode="async", workers=1),
    # Step 47 ends the epoch with 200 examples, and step 43 of the next case with 700 + 500.
    "epoch-end-one-batch": Case(batch_size=650),
    "epoch-end-uneven": Case(batch_size=700),
    "alexnet": Case(model="alexnet", batch_size=8, steps=1),
}


def step_batches(case: Case) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Each step's examples in file order. An epoch's last step takes what is left."""
    images, labels = map(torch.from_numpy, read_training_set(FASHION_MNIST))
    size = case.workers * case.batch_size
    starts = range(0, len(labels), size)
    for step in range(case.steps):
        start = starts[step % len(starts)]
        inputs = images[start : start + size]
        if case.model == "alexnet":
            inputs = torch.nn.functional.interpolate(
                inputs.view(-1, 1, 28, 28), size=224, mode="bilinear", align_corners=False
            ).repeat(1, 3, 1, 1)
        yield inputs, labels[start : start + size]


def train_pytorch(case: Case, model: torch.nn.Module) -> Tensors:
    optimizer = OPTIMIZERS[case.optimizer](model.parameters(), **case.settings)
    for inputs, labels in step_batches(case):
        train_step(model, optimizer, inputs, labels)
    return dict(model.state_dict())


def train_gradwire(case: Case, start: Tensors) -> Tensors:
    flags = process_flags(case.mode, case.workers) | dict(case.settings)
    if case.model == "alexnet":
        flags["dropout"] = 0
    with scratch_folder() as folder:
        weights = folder / "start.safetensors"
        save_file({name: tensor.numpy() for name, tensor in start.items()}, weights)
        with trained(
            **flags,
            model=case.model,
            data=FASHION_MNIST,
            init_weights=weights,
            shuffle="false",
            batch_size=case.batch_size,
            steps=case.steps,
            optimizer=case.optimizer,
            eval_examples=0,
        ) as run_dir:
            arrays = load_file(run_dir / "model.safetensors")
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def relative_errors(case: Case) -> dict[str, float]:
    """For each tensor, the L2 distance between the two changes over the size of PyTorch's."""
    torch.manual_seed(0)
    model = make_model(case.model, classes=10, dropout=0.0)
    start = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    ours = train_gradwire(case, start)
    theirs = train_pytorch(case, model)
    errors = {}
    for name, expected in theirs.items():
        if name not in ours or ours[name].shape != expected.shape:
            raise BenchError(f"gradwire wrote no tensor {name} of shape {list(expected.shape)}.")
        change = (expected - start[name]).double()
        errors[name] = float((ours[name] - expected).double().norm() / change.norm())
    return errors


def main() -> bool:
    parser = argparse.ArgumentParser(prog="bench/agreement.sh", description=__doc__)
    _, cases = parse_with_choices(parser, "case", CASES)
    rows = []
    for name, case in cases.items():
        progress(f"Comparing {name}")
        limit = TOLERANCE[case.model]
        for tensor, error in relative_errors(case).items():
            verdict = "ok" if error <= limit else "MISS"
            rows.append([name, str(case.steps), tensor, f"{error:.1e}", f"{limit:.0e}", verdict])
    print_table(["Case", "Steps", "Tensor", "Relative L2", "Limit", "Result"], rows)
    print(f"\nEach tensor's change on Fashion-MNIST, against PyTorch {torch.__version__}.")
    return all(row[-1] == "ok" for row in rows)


if __name__ == "__main__":
    run_command(main)
