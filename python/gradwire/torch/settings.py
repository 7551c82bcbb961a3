"""A PyTorch optimizer's parameter group as the settings of the servers' optimizer."""

from collections.abc import Mapping
from typing import Any

import torch

# For each optimizer, the servers' names of its options.
_OPTIONS = {
    torch.optim.SGD: {"momentum": "momentum"},
    torch.optim.Adam: {"eps": "epsilon"},
    torch.optim.AdamW: {"eps": "epsilon"},
    torch.optim.Adagrad: {"eps": "epsilon", "initial_accumulator_value": "initial_accumulator"},
    torch.optim.Adadelta: {"eps": "epsilon", "rho": "rho"},
    torch.optim.RMSprop: {"eps": "epsilon", "alpha": "rho", "momentum": "momentum"},
}
# And PyTorch's names of the arrays that the servers keep, in their order.
_STATE = {
    torch.optim.SGD: [],
    torch.optim.Adam: ["exp_avg", "exp_avg_sq"],
    torch.optim.AdamW: ["exp_avg", "exp_avg_sq"],
    torch.optim.Adagrad: ["sum"],
    torch.optim.Adadelta: ["square_avg", "acc_delta"],
    torch.optim.RMSprop: ["square_avg"],
}
_MISSING_ON_SERVERS = ("amsgrad", "centered", "dampening", "differentiable", "lr_decay", "maximize")


def state_names(optimizer: torch.optim.Optimizer, group: Mapping[str, Any]) -> list[str]:
    return _STATE[type(optimizer)] + (["momentum_buffer"] if group.get("momentum") else [])


def server_settings(optimizer: torch.optim.Optimizer, group: Mapping[str, Any]) -> str:
    """The settings but for mode and rate, as text. Raises ValueError for what the servers lack."""
    kind = type(optimizer)  # a subclass may have another formula
    if kind not in _OPTIONS:
        known = ", ".join(known.__name__ for known in _OPTIONS)
        raise ValueError(f"the servers have no {kind.__name__}; use sync mode, or one of {known}")
    for option in _MISSING_ON_SERVERS:
        if group.get(option):
            raise ValueError(
                f"the servers' {kind.__name__} has no {option}; leave it out, or use sync mode"
            )
    name = kind.__name__.lower()
    if group.get("nesterov"):
        name = "nesterov"
    if group.get("decoupled_weight_decay"):
        name = "adamw"
    numbers = {flag: group[option] for option, flag in _OPTIONS[kind].items()}
    numbers["weight_decay"] = group["weight_decay"]
    if "betas" in group:
        numbers["beta1"], numbers["beta2"] = group["betas"]
    return " ".join([f"optimizer: '{name}'", *(f"{k}: {float(v)!r}" for k, v in numbers.items())])
