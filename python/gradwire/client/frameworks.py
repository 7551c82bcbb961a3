"""Tests which framework an object belongs to, without importing any framework."""

import sys
from typing import Any


def is_a(value: object, module: str, *names: str) -> bool:
    """Whether `value` is an instance of one of the module's classes."""
    if module not in sys.modules:
        return False
    for name in names:
        # The module may be an older version, or the script's own of that name.
        kind: object = sys.modules[module]
        for part in name.split("."):
            kind = getattr(kind, part, None)
        if isinstance(kind, type) and isinstance(value, kind):
            return True
    return False


def loaded(module: str) -> Any:
    """A module that is known to be imported, because is_a() has matched one of its classes."""
    return sys.modules[module]


def is_numpy(value: object) -> bool:
    return is_a(value, "numpy", "ndarray")


def is_torch(value: object) -> bool:
    return is_a(value, "torch", "Tensor")


def is_tensorflow(value: object) -> bool:
    return is_a(value, "tensorflow", "Tensor", "Variable")


def is_array(value: object) -> bool:
    return is_numpy(value) or is_torch(value) or is_tensorflow(value)


def same_container(original: Any, items: list[Any]) -> Any:
    """`items` as the kind of tuple that `original` is, or else as a list."""
    if hasattr(original, "_make"):
        return original._make(items)
    return tuple(items) if isinstance(original, tuple) else items
