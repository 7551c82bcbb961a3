"""What the ranks compare of a PyTorch optimizer."""

import operator
from collections.abc import Mapping
from typing import Any

import torch

from gradwire.client.comparison import Comparison, is_comparable


class OptimizerComparison(Comparison):
    """Compares the parameters, and the numbers in the parameter groups that each step used."""

    def __init__(self, optimizer: torch.optim.Optimizer, device: torch.device) -> None:
        gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else ""
        super().__init__([], [], f"{torch.__version__} {torch.get_num_threads()} {gpu}")
        self._optimizer = optimizer
        self._described: list[Any] = []

    def watch_parameters(self, names: Mapping[torch.Tensor, str]) -> None:
        parameters = [parameter for parameter in names if is_comparable(parameter)]
        self.watch([names[parameter] for parameter in parameters], parameters)

    def _follow_settings(self) -> None:
        groups = self._optimizer.param_groups
        values = [value for group in groups for value in group.values()]
        if len(values) != len(self._described) or any(
            map(operator.is_not, values, self._described)
        ):
            self._describe(groups, values)

    def _describe(self, groups: list[dict[str, Any]], values: list[Any]) -> None:
        lines = [
            f"{name}={number}" + (f" in group {index}" if len(groups) > 1 else "")
            for index, group in enumerate(groups)
            for name in sorted(group, key=str)
            if (number := _number(group[name])) is not None
        ]
        self.set_settings("\n".join(lines))
        # A tensor can change and yet be the same object.
        self._described = [] if any(isinstance(v, torch.Tensor) for v in values) else values


def _number(value: Any) -> Any:
    """The value as a number or a tuple, or None if it is not a setting, as `params` is not."""
    if isinstance(value, bool):
        return value
    if isinstance(value, int | float) or (isinstance(value, torch.Tensor) and value.numel() == 1):
        return float(value)
    return tuple(map(_number, value)) if isinstance(value, tuple) else None
