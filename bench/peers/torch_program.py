"""One rank of bench/programs.sh."""

import argparse
import signal
import time
from pathlib import Path

import torch
import torch.distributed

import gradwire
from bench.peers.harness import write_result
from bench.peers.torch_models import mnist_cnn, train_step
from bench.processes import DEADLINE_SECONDS

BATCH_SIZE = 100
WARM_UP_STEPS = 5


def main() -> None:
    signal.alarm(DEADLINE_SECONDS + 10)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wrapper", choices=["gradwire", "ddp"])
    parser.add_argument("steps", type=int)
    parser.add_argument("result", type=Path)
    arguments = parser.parse_args()

    rank, size = gradwire.rank(), gradwire.size()
    torch.manual_seed(rank)
    # Both sides learn these batches by heart, and would then slow down on denormal numbers.
    torch.set_flush_denormal(True)
    model, optimizer = mnist_cnn()
    images, labels = torch.rand(8, BATCH_SIZE, 1, 28, 28), torch.randint(10, (8, BATCH_SIZE))
    if arguments.wrapper == "ddp":
        # The ranks meet through a file: the TCP store would listen on every interface.
        store = torch.distributed.FileStore(f"{arguments.result}.store", size)
        torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=size)
        model = torch.nn.parallel.DistributedDataParallel(
            model, gradient_as_bucket_view=True, static_graph=True
        )
    else:
        optimizer = gradwire.torch.DistributedOptimizer(optimizer, model)

    def train(steps: int) -> float:
        started = time.perf_counter()
        for step in range(steps):
            train_step(model, optimizer, images[step % len(images)], labels[step % len(labels)])
        return time.perf_counter() - started

    train(WARM_UP_STEPS)
    seconds = train(arguments.steps)
    if rank == 0:
        examples = arguments.steps * size * BATCH_SIZE
        write_result(arguments.result, examples, seconds, torch.__version__)
    if arguments.wrapper == "ddp":
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
