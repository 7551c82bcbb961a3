"""Hearing of calls of a model's methods, in a way that copies and pickles of it do not keep."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch


class BeforeCall:
    """Calls `listener`, with the same arguments, before the model's method, until remove()."""

    def __init__(self, model: torch.nn.Module, name: str, listener: Callable[..., None]) -> None:
        method = vars(model).get(name)
        if not isinstance(method, _Method):
            method = vars(model)[name] = _Method(model, name, method)
        self._method, self._listener = method, listener
        method.listeners.append(listener)

    def remove(self) -> None:
        self._method.listeners.remove(self._listener)


class _Method:
    """Stands in the model's own attributes. A hook would be pickled with the model."""

    def __init__(self, model: torch.nn.Module, name: str, replaced: Any) -> None:
        self._model, self._name, self._replaced = weakref.ref(model), name, replaced
        self.listeners: list[Callable[..., None]] = []

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        for listener in list(self.listeners):
            listener(*arguments, **options)
        if self._replaced is not None:
            return self._replaced(*arguments, **options)
        model = self._model()
        return getattr(type(model), self._name)(model, *arguments, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._replaced is not None:
            return functools.partial, (self._replaced,)
        model = self._model()
        return functools.partial, (getattr(type(model), self._name), model)
