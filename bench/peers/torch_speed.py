"""One PyTorch process of the speed benchmark: alone, or a rank of DistributedDataParallel."""

import argparse
import itertools
import time

import torch
import torch.distributed

from bench.peers.examples import worker_batches
from bench.peers.harness import start_peer, write_result
from bench.peers.torch_models import make_model, train_step
from bench.workloads import ALEXNET, WORKLOADS


def main() -> None:
    arguments = start_peer(argparse.ArgumentParser(description=__doc__))
    workload = WORKLOADS[arguments.workload]
    recipe = workload.recipe

    torch.manual_seed(arguments.rank)
    model = make_model(recipe.model, recipe.classes, dropout=0.5)
    batches = [
        (torch.from_numpy(inputs), torch.from_numpy(labels))
        for inputs, labels in worker_batches(workload, arguments.data, arguments.rank)
    ]
    if recipe == ALEXNET:
        model = model.to(memory_format=torch.channels_last)
        batches = [(inputs.permute(0, 3, 1, 2), labels) for inputs, labels in batches]
    if workload.workers > 1:
        # The ranks meet through a file: the TCP store would listen on every interface.
        store = torch.distributed.FileStore(f"{arguments.result}.store", workload.workers)
        torch.distributed.init_process_group(
            "gloo", store=store, rank=arguments.rank, world_size=workload.workers
        )
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = torch.optim.SGD(model.parameters(), recipe.lr, recipe.momentum, fused=True)
    stream = itertools.cycle(batches)

    def train(steps: int) -> float:
        started = time.perf_counter()
        for inputs, labels in itertools.islice(stream, steps):
            train_step(model, optimizer, inputs, labels)
        return time.perf_counter() - started

    train(workload.warm_up_steps)
    seconds = train(workload.timed_steps)
    if arguments.rank == 0:
        examples = workload.timed_steps * workload.workers * recipe.batch_size
        write_result(arguments.result, examples, seconds, torch.__version__)
    if workload.workers > 1:
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
