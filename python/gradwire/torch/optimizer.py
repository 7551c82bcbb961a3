"""The wrapper that makes a PyTorch optimizer train with the job's other ranks."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch

from gradwire.client.broadcast import broadcast
from gradwire.client.config import config
from gradwire.torch.exchange import Exchange
from gradwire.torch.on_servers import OnServers
from gradwire.torch.reduction import Reduction


class DistributedOptimizer(torch.optim.Optimizer):  # type: ignore[misc]
    """Use it in place of `optimizer`. Every rank starts from rank 0's parameters.

    With `model`, so do its buffers, and errors give the parameters' names. `mode` and `staleness`
    default to the job's. In sync mode backward() leaves the ranks' mean in each `grad`, and step()
    is the optimizer's own. In async and ssp mode the servers run the optimizer, and step() fetches
    their parameters. With `overlap`, each gradient leaves as soon as the backward pass has made it;
    without, in synchronize() or step().
    """

    # Optimizer.__init__ is not called: the groups, the state and the hooks are the wrapped one's.
    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        model: torch.nn.Module | None = None,
        *,
        mode: str | None = None,
        staleness: int | None = None,
        overlap: bool = True,
    ) -> None:
        if not isinstance(optimizer, torch.optim.Optimizer) or isinstance(optimizer, type(self)):
            raise TypeError(f"a {type(optimizer).__name__} cannot be wrapped; give an optimizer")
        if isinstance(optimizer, torch.optim.LBFGS):
            raise TypeError("LBFGS would follow each rank's own loss; use another optimizer")
        job = config(mode="sync", staleness=3)
        self.optimizer = optimizer
        self.mode = (mode or job.mode).lower()
        if self.mode not in ("sync", "async", "ssp"):
            raise ValueError(f"there is no mode '{self.mode}'; use sync, async or ssp")
        if staleness is not None and self.mode != "ssp":
            raise ValueError(f"{self.mode} mode takes no staleness; leave it out, or use ssp")
        self._staleness = job.staleness if staleness is None else staleness
        self._model = model
        self._overlaps = overlap
        self._accumulates = False
        self._hooks: list[Any] = []
        weakref.finalize(self, _remove, self._hooks)

        owned = set(model.parameters()) if model is not None else set()
        broadcast([model, [parameter for parameter in self._all() if parameter not in owned]])
        self._connect()

    def __getattr__(self, name: str) -> Any:
        if "optimizer" not in vars(self):
            raise AttributeError(name)
        return getattr(self.optimizer, name)

    def __repr__(self) -> str:
        return f"DistributedOptimizer({self.optimizer!r}, mode={self.mode!r})"

    def __getstate__(self) -> dict[str, Any]:
        raise TypeError("a DistributedOptimizer belongs to its job; save its state_dict()")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        self._follow_parameters()
        self._exchange.step()
        return loss

    def synchronize(self) -> None:
        """In sync mode, makes sure that the gradients are the ranks' mean."""
        self._follow_parameters()
        self._exchange.synchronize()

    def refresh(self) -> None:
        """Waits for all ranks, and gives them the same parameters. For async and ssp mode."""
        self._exchange.refresh()

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Backward passes inside it only add to this rank's gradients."""
        before, self._accumulates = self._accumulates, True
        try:
            yield
        finally:
            self._accumulates = before

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.optimizer.zero_grad(set_to_none)
        if self.mode == "sync":
            self._exchange.note_gradient()  # whatever is assigned next has not been averaged

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self._require_sync("take another parameter group")
        self.optimizer.add_param_group(param_group)
        broadcast(self.optimizer.param_groups[-1]["params"])
        self._follow_parameters()

    def state_dict(self) -> Any:
        """In async and ssp mode it has no moments, since they are on the servers."""
        return self.optimizer.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._require_sync("load an optimizer's state")
        self.optimizer.load_state_dict(state_dict)

    def _require_sync(self, action: str) -> None:
        if self.mode != "sync":
            raise RuntimeError(f"in {self.mode} mode the servers cannot {action}; use sync mode")

    def _all(self) -> list[torch.Tensor]:
        return [parameter for group in self.optimizer.param_groups for parameter in group["params"]]

    def _trained(self) -> list[torch.Tensor]:
        return [p for p in self._all() if p.requires_grad and p.numel() > 0]

    def _follow_parameters(self) -> None:
        """Takes in parameters that were added or unfrozen."""
        if not self._exchanged.issuperset(self._trained()):
            self._require_sync("take more parameters")
            self._connect()

    def _connect(self) -> None:
        trained = self._trained()
        if not trained:
            raise ValueError("no parameter of the optimizer requires a gradient; unfreeze one")
        self._exchanged = set(trained)
        # The model's order is nearer to that of the backward pass than the groups' is.
        named = self._model.named_parameters() if self._model is not None else ()
        names = {parameter: name for name, parameter in named if parameter in self._exchanged}
        for index, parameter in enumerate(trained):
            names.setdefault(parameter, f"parameter {index}")

        self._exchange: Exchange
        if self.mode == "sync":
            self._exchange = Reduction(self.optimizer, names)
        else:
            staleness = f" staleness: {self._staleness}" if self.mode == "ssp" else ""
            self._exchange = OnServers(self.optimizer, names, f"mode: '{self.mode}'{staleness}")
        _remove(self._hooks)
        # Weakly, so that an optimizer that the script has replaced stops exchanging.
        weak_self: Any = weakref.proxy(self)
        for index, entry in enumerate(self._exchange.entries):
            hook = functools.partial(type(self)._on_gradient, weak_self, index)
            self._hooks.append(entry.parameter.register_post_accumulate_grad_hook(hook))

    def _on_gradient(self, index: int, _parameter: torch.Tensor) -> None:
        if self._overlaps and not self._accumulates:
            self._exchange.send(self._exchange.entries[index])
        else:
            self._exchange.note_gradient()


def _remove(hooks: list[Any]) -> None:
    while hooks:
        hooks.pop().remove()
