"""Sync mode: the servers average the gradients, and every rank's own optimizer applies them."""

from collections.abc import Mapping

import torch

from gradwire.client.job import exchange_lock, native
from gradwire.torch.exchange import Entry, Exchange, describe


class Reduction(Exchange):
    def __init__(self, optimizer: torch.optim.Optimizer, names: Mapping[torch.Tensor, str]) -> None:
        self._optimizer = optimizer
        # Tensor 0, the last to leave, counts the ranks that have a gradient for each parameter.
        tensors: list[tuple[str, tuple[int, ...]]] = [("parameters in use", (len(names),))]
        tensors += [describe(name, parameter) for parameter, name in names.items()]
        self._table = native().declare_reduction([(*tensor, None) for tensor in tensors], True)
        self._used_here = self._table.gradient(0).cast("f")
        self._used_anywhere = self._table.values(0).cast("f")
        self.entries = [
            Entry(name, parameter, self._table, index)
            for index, (parameter, name) in enumerate(names.items(), 1)
        ]
        self._averaged = False  # the gradients are the mean, and no step has used them
        self._in_flight = False

    def send(self, entry: Entry) -> None:
        self._averaged = False
        if not self._in_flight:
            self._in_flight = True
            # As in DistributedDataParallel, backward() then returns with the mean in place.
            torch.autograd.Variable._execution_engine.queue_callback(self.synchronize)
        entry.push()

    def note_gradient(self) -> None:
        self._averaged = False

    def synchronize(self) -> None:
        if self._averaged:
            return
        with exchange_lock, torch.no_grad():
            for position, entry in reversed(list(enumerate(self.entries))):
                self._used_here[position] = float(entry.parameter.grad is not None)
                if not entry.pushed:
                    entry.push()
            self._table.push(0)
            self._table.wait()
            for entry, used in zip(self.entries, self._used_anywhere, strict=True):
                entry.pushed = False
                if used:
                    _take_mean(entry)
        self._averaged, self._in_flight = True, False

    def step(self) -> None:
        self.synchronize()
        self._averaged = False
        self._optimizer.step()

    def refresh(self) -> None:
        """The ranks' parameters never differ."""


def _take_mean(entry: Entry) -> None:
    parameter, mean = entry.parameter, entry.values
    if parameter.is_cpu and parameter.dtype == mean.dtype and parameter.stride() == mean.stride():
        # No copy: the servers next write here after this parameter's next push.
        parameter.grad = mean.detach()
        return
    if parameter.grad is None:
        parameter.grad = torch.empty_like(parameter)
    parameter.grad.copy_(mean)
