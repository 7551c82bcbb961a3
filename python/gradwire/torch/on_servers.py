"""Async and SSP mode: the servers hold the parameters and run the optimizer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from gradwire.client.job import barrier, exchange_lock, native
from gradwire.torch.exchange import Entry, Exchange, describe, laid_out_as
from gradwire.torch.settings import server_settings

if TYPE_CHECKING:
    from gradwire._client import Table


@dataclass
class _Group:
    options: dict[str, Any]  # the optimizer's own, which schedulers change
    settings: str
    table: "Table"


class OnServers(Exchange):
    """Each parameter group is a table."""

    def __init__(
        self, optimizer: torch.optim.Optimizer, names: Mapping[torch.Tensor, str], mode: str
    ) -> None:
        if any(float(state.get("step", 1)) > 0 for state in optimizer.state.values() if state):
            raise ValueError(
                "the optimizer has made steps, and the servers cannot take over its state; "
                "wrap a new one, or use sync mode"
            )
        self._optimizer = optimizer
        self._groups: list[_Group] = []
        self.entries = []
        for options in optimizer.param_groups:
            members = set(options["params"])
            self._declare(options, {p: name for p, name in names.items() if p in members}, mode)
        self._rates_are_set = False
        self._sent: list[tuple[Entry, torch.Tensor, int]] = []  # with the gradient and its version
        self._take_values()

    def _declare(self, options: dict[str, Any], names: dict[torch.Tensor, str], mode: str) -> None:
        if not names:
            return
        settings = server_settings(self._optimizer, options)
        tensors = [(*describe(name, p), _in_table_order(p)) for p, name in names.items()]
        table = native().declare(tensors, f"{mode} {settings}")
        self._groups.append(_Group(options, settings, table))
        self.entries += [Entry(name, p, table, i) for i, (p, name) in enumerate(names.items())]

    def _begin_step(self) -> None:
        if self._rates_are_set:
            return
        for entry, version in zip(self.entries, self._versions, strict=True):
            if entry.parameter._version != version:
                raise RuntimeError(
                    f"{entry.name} was changed here, but the servers hold it; "
                    "load weights before making the DistributedOptimizer, or use sync mode"
                )
        for group in self._groups:
            if (settings := server_settings(self._optimizer, group.options)) != group.settings:
                raise RuntimeError(
                    f"the optimizer went from ({group.settings}) to ({settings}), but on the "
                    "servers only lr can change; keep the rest fixed, or use sync mode"
                )
            group.table.set_learning_rate(float(group.options["lr"]))
        self._rates_are_set = True

    def send(self, entry: Entry) -> None:
        self._begin_step()
        entry.push()
        self._sent.append((entry, entry.parameter.grad, entry.parameter.grad._version))

    def note_gradient(self) -> None:
        """step() sends it."""

    def synchronize(self) -> None:
        """There is no mean to wait for."""

    def step(self) -> None:
        for entry, gradient, version in self._sent:
            if entry.parameter.grad is not gradient or gradient._version != version:
                raise RuntimeError(
                    f"the gradient of {entry.name} was changed after it left for the servers; "
                    "to clip or scale gradients, give DistributedOptimizer overlap=False"
                )
        self._begin_step()
        with exchange_lock:
            for entry in reversed(self.entries):
                if not entry.pushed:
                    entry.push()
                entry.pushed = False
            self._sent, self._rates_are_set = [], False
            self._take_values()
        self._optimizer._opt_called = True  # or a scheduler of it warns that it has made no step

    def refresh(self) -> None:
        with exchange_lock:
            barrier()
            for group in self._groups:
                group.table.pull()
            self._take_values()
            barrier()  # or a quick rank's next push would reach a slow one's pull

    def _take_values(self) -> None:
        for group in self._groups:
            group.table.wait()
        # Copies, since new values arrive while the backward pass still needs the old.
        for entry in self.entries:
            entry.parameter.detach().copy_(entry.values)
        self._versions = [entry.parameter._version for entry in self.entries]


def _in_table_order(parameter: torch.Tensor) -> object:
    memory = memoryview(bytearray(4 * parameter.numel()))
    laid_out_as(parameter, memory).copy_(parameter.detach())
    return memory.cast("f")
