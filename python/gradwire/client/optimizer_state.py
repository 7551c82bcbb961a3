"""Broadcasts a PyTorch optimizer's state, which the other ranks may not have yet."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from gradwire.client.frameworks import is_a, is_torch, loaded
from gradwire.client.job import rank


def broadcast_optimizer(optimizer: Any, root: int, broadcast: Callable[[Any, str], Any]) -> None:
    """`broadcast(value, name)` sends a string or a tensor from the root."""
    own, tensors = optimizer.state_dict(), list[Any]()
    own_outline = json.dumps(_outline(own, tensors))
    outline = broadcast(own_outline, "optimizer")
    if outline == own_outline and not tensors:
        return
    if rank() != root:
        tensors = []
        own = _filled(json.loads(outline), own, tensors)
    for index, tensor in enumerate(tensors):
        broadcast(tensor, f"tensor {index} of the optimizer")
    groups = optimizer.param_groups
    optimizer.load_state_dict(own)
    # Loading makes new groups, but the script may hold the old.
    for group, loaded_group in zip(groups, list(optimizer.param_groups), strict=True):
        group.update(loaded_group)
    optimizer.param_groups = groups


def _outline(value: Any, tensors: list[Any]) -> Any:
    """The state's structure as JSON; its tensors are appended to `tensors`. Pickle is unsafe."""
    if is_torch(value):
        tensors.append(value)
        return "tensor", [str(value.dtype).removeprefix("torch."), list(value.shape)]
    if isinstance(value, Mapping):
        return "dict", [[_outline(key, tensors), _outline(value[key], tensors)] for key in value]
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return kind, [_outline(item, tensors) for item in value]
    if is_a(value, "numpy", "number", "bool_"):
        value = value.item()
    if value is None or isinstance(value, int | float | str):
        return "plain", value
    return "object", type(value).__name__


def _filled(outline: Any, own: Any, tensors: list[Any]) -> Any:
    """Builds the state that the outline describes. Opaque objects are taken from `own`."""
    kind, content = outline
    if kind == "tensor":
        torch = loaded("torch")
        dtype, shape = getattr(torch, content[0]), tuple(content[1])
        fits = is_torch(own) and (own.dtype, own.shape) == (dtype, shape)
        tensors.append(own if fits else torch.empty(shape, dtype=dtype, device="cpu"))
        return tensors[-1]
    if kind == "dict":
        known = own if isinstance(own, Mapping) else {}
        keyed = {_filled(key, None, tensors): item for key, item in content}
        return {key: _filled(item, known.get(key), tensors) for key, item in keyed.items()}
    if kind in ("list", "tuple"):
        known = dict(enumerate(own)) if isinstance(own, list | tuple) else {}
        items = [_filled(item, known.get(i), tensors) for i, item in enumerate(content)]
        return items if kind == "list" else tuple(items)
    if kind == "plain":
        return content
    if type(own).__name__ != content:
        raise TypeError(
            f"the optimizer's state holds a {content}, which cannot be broadcast; "
            "load the state on every rank"
        )
    return own
