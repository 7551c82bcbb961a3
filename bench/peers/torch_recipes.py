"""PyTorch's side of bench/models.sh: one process, or a rank of DistributedDataParallel."""

import argparse
import itertools
import json
import signal
import time
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.distributed

from bench.peers import torch_models
from bench.peers.examples import read_idx
from bench.processes import DEADLINE_SECONDS
from bench.workloads import CORES, MODEL_TARGETS

# Bytes as (N, H, W, C), and their labels.
Examples = tuple[torch.Tensor, torch.Tensor]

CROP = 24


def read_examples(model: str, data: Path, *, training: bool, most: int | None = None) -> Examples:
    """Of an image folder, only `most` are decoded."""
    if model == "mnist_cnn":
        split = "train" if training else "t10k"
        pixels, labels = (
            torch.tensor(read_idx(data, f"{split}-{n}")) for n in ("images", "labels")
        )
        return pixels[..., None], labels.long()

    import torchvision

    folder = torchvision.datasets.ImageFolder(
        data / ("train" if training else "test"),
        loader=lambda path: torchvision.io.read_image(path, torchvision.io.ImageReadMode.RGB),
    )
    images, classes = zip(*(folder[i] for i in torch.randperm(len(folder))[:most]), strict=True)
    return torch.stack(images).permute(0, 2, 3, 1).contiguous(), torch.tensor(classes)


def as_inputs(model: str, pixels: torch.Tensor, *, training: bool) -> torch.Tensor:
    """Applies the model's augmentation to a whole batch at once."""
    if model == "mnist_cnn":
        return (pixels / 255).permute(0, 3, 1, 2)
    count, slack = len(pixels), pixels.shape[1] - CROP
    if training:
        rows, columns = torch.randint(slack + 1, (2, count, 1)) + torch.arange(CROP)
        columns = torch.where(torch.rand(count, 1) < 0.5, columns, columns.flip(1))
        pixels = pixels[torch.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :]]
    else:
        pixels = pixels.narrow(1, slack // 2, CROP).narrow(2, slack // 2, CROP)
    images = pixels.float()
    deviation, mean = torch.std_mean(images, (1, 2, 3), correction=0, keepdim=True)
    return ((images - mean) / deviation.clamp(min=images[0].numel() ** -0.5)).permute(0, 3, 1, 2)


def shuffled_batches(examples: Examples, size: int) -> Iterator[Examples]:
    pixels, labels = examples
    while True:
        for chosen in torch.randperm(len(labels)).split(size):
            yield pixels[chosen], labels[chosen]


def accuracy_of(network: torch.nn.Module, model: str, examples: Examples) -> float:
    network.eval()
    pixels, labels = examples
    with torch.inference_mode():
        scores = [network(as_inputs(model, part, training=False)) for part in pixels.split(200)]
    return 100 * float((torch.cat(scores).argmax(1) == labels).float().mean())


def main() -> None:
    # Ends the process even if the benchmark is killed and its partner never answers.
    signal.alarm(DEADLINE_SECONDS + 10)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", choices=("accuracy", "speed"))
    parser.add_argument("model", choices=MODEL_TARGETS)
    parser.add_argument("data", type=Path)
    parser.add_argument("answer", type=Path, help="where rank 0 puts the answer, in JSON")
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--rank", type=int, default=0)
    arguments = parser.parse_args()
    model, target = arguments.model, MODEL_TARGETS[arguments.model]
    step_size = CORES * target.batch_size
    timing = arguments.question == "speed"

    torch.manual_seed(arguments.rank)
    network, optimizer = getattr(torch_models, model)()
    if arguments.ranks > 1:
        # The ranks meet through a file: the TCP store would listen on every interface.
        store = torch.distributed.FileStore(f"{arguments.answer}.store", arguments.ranks)
        torch.distributed.init_process_group(
            "gloo", store=store, rank=arguments.rank, world_size=arguments.ranks
        )
        network = torch.nn.parallel.DistributedDataParallel(network, gradient_as_bucket_view=True)
    most = step_size * target.timed_steps if timing else None
    examples = read_examples(model, arguments.data, training=True, most=most)
    batches = shuffled_batches(examples, step_size // arguments.ranks)

    def train(steps: int) -> float:
        started = time.perf_counter()
        for pixels, labels in itertools.islice(batches, steps):
            inputs = as_inputs(model, pixels, training=True)
            torch_models.train_step(network, optimizer, inputs, labels)
        return time.perf_counter() - started

    if timing:
        train(target.warm_up_steps)
        answer = target.timed_steps * step_size / train(target.timed_steps)
    else:
        train(target.steps)
        answer = accuracy_of(network, model, read_examples(model, arguments.data, training=False))
    if arguments.rank == 0:
        arguments.answer.write_text(json.dumps(answer))
    if arguments.ranks > 1:
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
