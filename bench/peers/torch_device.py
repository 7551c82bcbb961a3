"""PyTorch's side of the GPU check: AlexNet on the first CUDA device, or else on the CPU."""

import argparse
import itertools
import json
import signal
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from bench.peers.torch_models import plain_alexnet, train_step
from bench.processes import DEADLINE_SECONDS
from bench.workloads import ALEXNET, DeviceWorkload

Batch = tuple[torch.Tensor, torch.Tensor]

LAYOUTS = {"channels_last": torch.channels_last, "contiguous": torch.contiguous_format}
DISTINCT_BATCHES = 4


def host_batch(workload: DeviceWorkload, layout: torch.memory_format) -> Batch:
    side = workload.image_size
    images = torch.rand(workload.batch_size, 3, side, side).contiguous(memory_format=layout)
    return images, torch.randint(ALEXNET.classes, (workload.batch_size,))


def uploaded(batches: Sequence[Batch]) -> Iterator[Batch]:
    """Yields the batches on the GPU without end, each copied while the one before is in use.

    Queue all the work on a batch before asking for the next.
    """
    pinned = [(images.pin_memory(), labels.pin_memory()) for images, labels in batches]
    places = [(images.cuda(), labels.cuda()) for images, labels in pinned[:2]]
    released = [torch.cuda.Event() for _ in places]
    compute, copy = torch.cuda.current_stream(), torch.cuda.Stream()
    for step, batch in enumerate(itertools.cycle(pinned)):
        turn = step % len(places)
        # The host runs ahead of the GPU, so this copy waits only for the step before last.
        copy.wait_event(released[turn])
        with torch.cuda.stream(copy):
            for place, source in zip(places[turn], batch, strict=True):
                place.copy_(source, non_blocking=True)
        compute.wait_stream(copy)
        yield places[turn]
        released[turn].record(compute)


def examples_per_sec(workload: DeviceWorkload, layout: torch.memory_format) -> float:
    on_gpu = workload.device == "cuda"
    torch.manual_seed(0)
    with torch.device("cuda" if on_gpu else "cpu"):
        model = plain_alexnet(workload.image_size, ALEXNET.classes, dropout=0.5)
    model = model.to(memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), ALEXNET.lr, ALEXNET.momentum, fused=True)
    batches = [host_batch(workload, layout) for _ in range(DISTINCT_BATCHES)]
    stream = uploaded(batches) if on_gpu else itertools.cycle(batches)

    def train(steps: int) -> float:
        started = time.perf_counter()
        for images, labels in itertools.islice(stream, steps):
            train_step(model, optimizer, images, labels)
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - started

    train(workload.warm_up_steps)
    return workload.timed_steps * workload.batch_size / train(workload.timed_steps)


def measure(workload: DeviceWorkload) -> dict[str, float]:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = workload.tf32
    torch.backends.cuda.matmul.allow_tf32 = workload.tf32
    return {name: examples_per_sec(workload, layout) for name, layout in LAYOUTS.items()}


def describe(workload: DeviceWorkload) -> str:
    name = f"PyTorch {torch.__version__}"
    if torch.__version__ < "2.4":  # compares as a version
        raise SystemExit(f"{name} lacks fused SGD: install 2.4 or later.")
    if workload.device != "cuda":
        return f"{name} on the CPU, with {torch.get_num_threads()} threads."
    if not torch.cuda.is_available():
        raise SystemExit(f"{name} finds no GPU: install a build for this driver's CUDA version.")
    software = f"CUDA {torch.version.cuda} and cuDNN {torch.backends.cudnn.version()}"
    remark = ", which has no TF32" if torch.cuda.get_device_capability() < (8, 0) else ""
    return f"{name} with {software}, on {torch.cuda.get_device_name()}{remark}."


def main() -> None:
    # Ends the process even if the check is killed.
    signal.alarm(DEADLINE_SECONDS + 10)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", choices=("describe", "measure"))
    parser.add_argument("workload", help="a DeviceWorkload, in JSON")
    parser.add_argument("answer", type=Path, help="where the answer goes, in JSON")
    arguments = parser.parse_args()
    workload = DeviceWorkload(**json.loads(arguments.workload))
    answer = describe(workload) if arguments.question == "describe" else measure(workload)
    arguments.answer.write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
