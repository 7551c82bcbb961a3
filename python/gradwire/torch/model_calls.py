"""Intercepts calls of a model's methods, without affecting copies and pickles of the model."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch


class BeforeCall:
    """Calls `listener`, with the same arguments, before the model's method, until remove()."""

    def __init__(self, model: torch.nn.Module, name: str, listener: Callable[..., None]) -> None:
        self._methods = _Method.standing_in(model, name), _State.standing_in(model, "__getstate__")
        self._listener = listener
        for method in self._methods:
            method.listeners.append(listener)

    def remove(self) -> None:
        for method in self._methods:
            method.remove(self._listener)


class _Method:
    """Shadows a method in the model's attributes. A PyTorch hook would be pickled with it."""

    def __init__(self, model: torch.nn.Module, name: str, replaced: Any) -> None:
        self._model, self._name, self.replaced = weakref.ref(model), name, replaced
        self.listeners: list[Callable[..., None]] = []

    @classmethod
    def standing_in(cls, model: torch.nn.Module, name: str) -> "_Method":
        method = vars(model).get(name)
        if not isinstance(method, _Method):
            method = vars(model)[name] = cls(model, name, method)
        return method

    def remove(self, listener: Callable[..., None]) -> None:
        """The last removal restores the method, since this object holds the model only weakly."""
        self.listeners.remove(listener)
        model = self._model()
        if not self.listeners and model is not None and vars(model).get(self._name) is self:
            del vars(model)[self._name]
            if self.replaced is not None:
                vars(model)[self._name] = self.replaced

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        original = self._original()
        for listener in list(self.listeners):
            listener(*arguments, **options)
        return original(*arguments, **options)

    def _original(self) -> "functools.partial[Any]":
        if self.replaced is not None:
            return functools.partial(self.replaced)
        model = self._model()
        return functools.partial(getattr(type(model), self._name), model)

    # For a model that copies its attributes without asking __getstate__.
    def __reduce__(self) -> tuple[Any, ...]:
        original = self._original()
        return functools.partial, (original.func, *original.args)


class _State(_Method):
    """A __getstate__ that omits the shadowing methods, which would form a cycle in a copy."""

    def __call__(self) -> Any:
        state = self._original()()
        if not isinstance(state, dict):
            return state
        return {
            name: value.replaced if isinstance(value, _Method) else value
            for name, value in state.items()
            if not isinstance(value, _Method) or value.replaced is not None
        }
