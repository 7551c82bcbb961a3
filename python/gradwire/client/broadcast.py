"""Giving every rank one rank's values."""

import copy
import struct
from collections.abc import Mapping, MutableMapping
from typing import Any, TypeVar, cast

from gradwire.client.frameworks import is_a, is_numpy, is_torch, loaded, same_container
from gradwire.client.job import exchange_lock, native, rank, size
from gradwire.client.optimizer_state import broadcast_optimizer

T = TypeVar("T")


def broadcast(value: T, root: int = 0) -> T:
    """Returns the root's `value`, which has the same structure, shapes and types on every rank.

    These are also changed in place: arrays, PyTorch tensors, modules and optimizers, TensorFlow
    variables, Keras models. Also takes numbers, strings, None, and lists, tuples and dicts of all
    these. Only an optimizer may have state on the root that it lacks elsewhere.
    """
    if not 0 <= root < size():
        raise ValueError(f"there is no rank {root}; give a root from 0 to {size() - 1}")
    with exchange_lock:
        return cast(T, _broadcast(value, root, "value"))


def _broadcast(value: Any, root: int, name: str) -> Any:
    if is_numpy(value):
        return _numpy(value, root, name)
    if is_torch(value):
        return _torch(value, root, name)
    if is_a(value, "torch", "nn.Module"):
        for key, tensor in (*value.named_parameters(), *value.named_buffers()):
            _torch(tensor, root, key)
        return value
    if is_a(value, "torch", "optim.Optimizer"):
        broadcast_optimizer(value, root, lambda part, what: _broadcast(part, root, what))
        return value
    if is_a(value, "keras", "layers.Layer"):
        # Weights are matched by position, since Keras may name a layer differently on each rank.
        _broadcast(list(value.weights), root, "weights")
        return value
    if is_a(value, "tensorflow", "Variable") or is_a(value, "keras", "Variable"):
        value.assign(_numpy(loaded("numpy").array(value.numpy()), root, name))
        return value
    if is_a(value, "tensorflow", "Tensor"):
        return _tensorflow(value, root, name)
    if is_a(value, "numpy", "generic") and not isinstance(value, str | bytes):
        return _numpy(loaded("numpy").array(value), root, name)[()]
    if isinstance(value, Mapping):
        _agree(root, f"{name}, a dict of {len(value)}")
        result = copy.copy(value) if isinstance(value, MutableMapping) else {}
        for key, item in value.items():
            result[key] = _broadcast(item, root, f"{name}[{key!r}]")
        return result
    if isinstance(value, list | tuple):
        _agree(root, f"{name}, a list of {len(value)}")
        items = [_broadcast(item, root, f"{name}[{i}]") for i, item in enumerate(value)]
        return same_container(value, items)
    return _plain(value, root, name)


def _agree(root: int, what: str) -> None:
    native().broadcast(bytearray(1), root, what)


def _numpy(array: Any, root: int, name: str) -> Any:
    if array.dtype.hasobject:
        raise TypeError(f"{name} is an array of objects; broadcast numbers, or a list of strings")
    in_place = array.flags.c_contiguous and array.flags.writeable
    dense = array if in_place else array.copy(order="C")
    what = f"{name}, {array.dtype} {list(array.shape)}"
    if dense.size == 0:
        _agree(root, what)
    else:
        native().broadcast(loaded("numpy").asarray(dense).reshape(-1).view("uint8"), root, what)
    if not array.flags.writeable:
        return dense
    if not in_place:
        array[...] = dense
    return array


def _torch(tensor: Any, root: int, name: str) -> Any:
    torch = loaded("torch")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise TypeError(f"{name} is sparse, nested or quantized; broadcast a dense tensor")
    if torch.nn.parameter.is_lazy(tensor):
        raise ValueError(f"{name} has no shape yet; run the model on a batch first")
    target = tensor.detach()
    dense = target.cpu().contiguous()
    what = f"{name}, {str(tensor.dtype).removeprefix('torch.')} {list(tensor.shape)}"
    if dense.numel() == 0:
        _agree(root, what)
        return tensor
    # reshape() would keep the stride of a one-element tensor, which view() then refuses.
    native().broadcast(dense.as_strided([dense.numel()], [1]).view(torch.uint8), root, what)
    if dense.data_ptr() != target.data_ptr() and rank() != root:
        target.copy_(dense)
    return tensor


def _tensorflow(tensor: Any, root: int, name: str) -> Any:
    tf = loaded("tensorflow")
    if not tf.executing_eagerly():
        raise TypeError("broadcast does not work inside tf.function; call it before")
    return tf.constant(_numpy(loaded("numpy").array(tensor), root, name), tensor.dtype)


def _plain(value: Any, root: int, name: str) -> Any:
    """Broadcasts a number, a string or None. Pickle would let another host run code here."""
    if value is None:
        _agree(root, f"{name}, None")
        return None
    what = f"{name}, {type(value).__name__}"
    if isinstance(value, bytes):
        return _bytes(value, root, what)
    if isinstance(value, str):
        return _bytes(value.encode(errors="surrogatepass"), root, what).decode(
            errors="surrogatepass"
        )
    if isinstance(value, bool):
        return _packed("<?", value, root, what)
    if isinstance(value, float):
        return _packed("<d", value, root, what)
    if isinstance(value, int):
        return int(_bytes(hex(value).encode(), root, what), 16)
    raise TypeError(
        f"{name} is a {type(value).__name__}, which cannot be broadcast; "
        "give arrays, tensors, models, numbers or strings, or a list or dict of them"
    )


def _packed(layout: str, value: Any, root: int, what: str) -> Any:
    data = bytearray(struct.pack(layout, value))
    native().broadcast(data, root, what)
    return struct.unpack(layout, data)[0]


def _bytes(value: bytes, root: int, what: str) -> bytes:
    length = _packed("<Q", len(value), root, what)
    data = bytearray(value if rank() == root else length)
    if length:
        native().broadcast(data, root, what)
    return bytes(data)
