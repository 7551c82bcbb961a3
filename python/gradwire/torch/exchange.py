"""What the two ways of training share: parameters as tensors of a table, and pushing them."""

import abc
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch

from gradwire.client.reduce import check_gradient

if TYPE_CHECKING:
    from gradwire._client import Table


def laid_out_as(parameter: torch.Tensor, memory: memoryview) -> torch.Tensor:
    """A view with the parameter's own strides, which fused optimizers expect of a gradient."""
    flat = torch.frombuffer(memory, dtype=torch.float32)
    return flat.as_strided(parameter.shape, _strides(parameter))


def _strides(parameter: torch.Tensor) -> tuple[int, ...]:
    return tuple(torch.empty_like(parameter, device="meta").stride())


def describe(name: str, parameter: torch.Tensor) -> tuple[str, tuple[int, ...]]:
    """Its name and shape in a table. The name holds all else that the ranks must agree on."""
    dtype = check_gradient(name, parameter)
    layout = "" if parameter.is_contiguous() else f", strides {_strides(parameter)}"
    return f"{name} ({dtype}{layout})", tuple(parameter.shape) or (1,)


@dataclass
class Entry:
    """A parameter's place in a table."""

    name: str
    parameter: torch.Tensor
    table: "Table"
    index: int
    pushed: bool = False

    def __post_init__(self) -> None:
        self.gradient = laid_out_as(self.parameter, self.table.gradient(self.index))
        self.values = laid_out_as(self.parameter, self.table.values(self.index))

    def push(self) -> None:
        """A parameter without a gradient sends zeros."""
        if self.pushed:
            raise RuntimeError(
                f"{self.name} has a second gradient while its first is on its way; accumulate "
                "under optimizer.no_sync(), or give DistributedOptimizer overlap=False"
            )
        gradient = self.parameter.grad
        if gradient is None:
            self.gradient.zero_()
        else:
            if gradient.layout != torch.strided:
                check_gradient(f"the gradient of {self.name}", gradient)
            self.gradient.copy_(gradient.detach())
        self.table.push(self.index)
        self.pushed = True


class Exchange(abc.ABC):
    """One way to get from the ranks' gradients to new parameters."""

    entries: list[Entry]

    @abc.abstractmethod
    def send(self, entry: Entry) -> None:
        """Called in the backward pass, when the entry's gradient is complete."""

    @abc.abstractmethod
    def note_gradient(self) -> None:
        """Called instead of send() for a gradient that stays here for now."""

    @abc.abstractmethod
    def synchronize(self) -> None: ...

    @abc.abstractmethod
    def step(self) -> None: ...

    @abc.abstractmethod
    def refresh(self) -> None: ...
