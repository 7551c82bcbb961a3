"""The base class of the sync and async implementations of a DistributedOptimizer."""

import abc
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch


class Training(abc.ABC):
    """Turns the ranks' gradients into new parameters. Its hooks are removed when it is freed."""

    def __init__(self, optimizer: torch.optim.Optimizer, model: torch.nn.Module | None) -> None:
        self._optimizer, self._model = optimizer, model
        self.accumulates = False
        self._hooks: list[Any] = []
        weakref.finalize(self, remove_hooks, self._hooks)
        if not self._trained():
            raise ValueError("no parameter of the optimizer requires a gradient; unfreeze one")

    @abc.abstractmethod
    def step(self, closure: Callable[[], Any] | None) -> Any: ...

    @abc.abstractmethod
    def add_group(self, group: dict[str, Any]) -> None: ...

    # Each of these is overridden by one mode only.
    def synchronize(self) -> None: ...  # noqa: B027
    def refresh(self) -> None: ...  # noqa: B027
    def after_clearing_gradients(self) -> None: ...  # noqa: B027
    def before_reading_state(self) -> None: ...  # noqa: B027
    def after_replacing_state(self) -> None: ...  # noqa: B027

    def _held(self) -> list[torch.Tensor]:
        return [p for group in self._optimizer.param_groups for p in group["params"]]

    def _trained(self) -> list[torch.Tensor]:
        return [p for p in self._held() if p.requires_grad and p.numel() > 0]

    def _named(self, parameters: Iterable[torch.Tensor]) -> dict[torch.Tensor, str]:
        """Names the parameters, in the model's order, which the backward pass roughly reverses."""
        wanted = dict.fromkeys(parameters)
        named = self._model.named_parameters() if self._model is not None else ()
        names = {parameter: name for name, parameter in named if parameter in wanted}
        for index, parameter in enumerate(wanted):
            names.setdefault(parameter, f"parameter {index}")
        return names


def weakly(method: Callable[..., None]) -> Callable[..., None]:
    """Wraps a method as a hook that holds its object weakly, and does nothing once it is freed."""
    reference = weakref.WeakMethod(method)

    def hook(*arguments: Any, **options: Any) -> None:
        if (alive := reference()) is not None:
            alive(*arguments, **options)

    return hook


def remove_hooks(hooks: list[Any]) -> None:
    while hooks:
        hooks.pop().remove()
