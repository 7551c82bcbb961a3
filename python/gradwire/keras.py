"""gradwire for Keras 3, on its TensorFlow or PyTorch back end."""

import functools
import inspect
from typing import Any, TypeVar

import keras
import numpy as np

from gradwire.client.broadcast import broadcast
from gradwire.client.config import config
from gradwire.client.frameworks import is_a, loaded
from gradwire.client.job import log
from gradwire.client.reduce import grads_reduce

__all__ = ["distribute"]

Model = TypeVar("Model")

_FIT_ARGUMENTS = list(inspect.signature(keras.Model.fit).parameters)[1:]


def distribute(model: Model, log_every: int = 100) -> Model:
    """Makes the model's fit() train with the job's other ranks, in sync mode. Returns the model.

    Each fit() starts from rank 0's weights and averages the gradients before the optimizer clips
    and applies them. Callbacks see an epoch's metrics as the mean over the ranks, and so decide
    alike. Those are logged, and so are the running ones every `log_every` steps, unless that is 0.
    """
    if not isinstance(model, keras.Model):
        raise TypeError(f"a {type(model).__name__} cannot be distributed; give a Keras model")
    if keras.backend.backend() not in ("tensorflow", "torch"):
        raise ValueError(
            f"Keras runs on {keras.backend.backend()}; set KERAS_BACKEND to tensorflow or torch"
        )
    if (mode := config(mode="sync").mode.lower()) != "sync":
        raise ValueError(f"Keras models train in sync mode only; leave out --mode {mode}")
    target: Any = model
    fit = type(target).fit

    @functools.wraps(fit)
    def distributed_fit(*arguments: Any, **options: Any) -> Any:
        named = dict(zip(_FIT_ARGUMENTS, arguments, strict=False), **options)
        named["callbacks"] = [_Metrics(log_every), *_listed(named.get("callbacks"))]
        _prepare(target)
        return fit(target, **named)

    target.fit = distributed_fit
    return model


def _listed(callbacks: Any) -> list[Any]:
    if isinstance(callbacks, keras.callbacks.CallbackList):
        return list(callbacks.callbacks)
    return [] if callbacks is None else list(keras.tree.flatten(callbacks))


def _prepare(model: Any) -> None:
    if not model.built:
        raise ValueError("the model has no weights yet; give it a keras.Input, or call it once")
    optimizer = getattr(model, "optimizer", None)
    if optimizer is None:
        raise ValueError("the model has no optimizer; give one to compile() before fit()")
    broadcast(model)
    model.jit_compile = False  # XLA cannot call out to the exchange
    if "apply" in vars(optimizer):
        return
    apply = optimizer.apply

    def apply_mean(grads: Any, trainable_variables: Any = None) -> Any:
        return apply(grads_reduce([_dense(gradient) for gradient in grads]), trainable_variables)

    optimizer.apply = apply_mean
    model.train_function = None  # a step that was traced before would not call the exchange


def _dense(gradient: Any) -> Any:
    """An Embedding's gradient comes as the rows that the batch touched."""
    if is_a(gradient, "tensorflow", "IndexedSlices"):
        return loaded("tensorflow").convert_to_tensor(gradient)
    return gradient


class _Metrics(keras.callbacks.Callback):  # type: ignore[misc]
    def __init__(self, log_every: int) -> None:
        super().__init__()
        self._log_every = log_every
        self._logged_at = 0

    def on_train_batch_end(self, batch: int, logs: dict[str, Any]) -> None:
        # The epoch's own row takes the place of its last step's.
        if not self._log_every or batch + 1 == self.params.get("steps"):
            return
        if (step := int(self.model.optimizer.iterations)) >= self._logged_at + self._log_every:
            self._log(step, _scalars(logs))

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        means = grads_reduce({name: np.float32(value) for name, value in _scalars(logs).items()})
        logs.update(_scalars(means))
        self._log(int(self.model.optimizer.iterations), _scalars(means))

    def _log(self, step: int, metrics: dict[str, float]) -> None:
        self._logged_at = step
        # Under the count of exchanges, which goes on where a new optimizer starts again from 0.
        log(None, **{_run_name(name): value for name, value in metrics.items() if name != "step"})


def _scalars(logs: dict[str, Any]) -> dict[str, float]:
    numbers = int | float | np.number
    return {name: float(value) for name, value in logs.items() if isinstance(value, numbers)}


def _run_name(name: str) -> str:
    return f"validation_{name.removeprefix('val_')}" if name.startswith("val_") else name
