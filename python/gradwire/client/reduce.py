"""Averaging gradients over the ranks."""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

from gradwire.client.frameworks import (
    is_a,
    is_array,
    is_numpy,
    is_tensorflow,
    is_torch,
    loaded,
    same_container,
)
from gradwire.client.job import exchange_lock, native

if TYPE_CHECKING:
    from gradwire._client import Table

T = TypeVar("T")
K = TypeVar("K")

_tables: dict[object, "Table"] = {}


@overload
def grads_reduce(grads: Mapping[K, T], average: bool = True) -> dict[K, T]: ...  # type: ignore[overload-overlap]
@overload
def grads_reduce(grads: tuple[T, ...], average: bool = True) -> tuple[T, ...]: ...  # type: ignore[overload-overlap]
@overload
def grads_reduce(grads: Iterable[T], average: bool = True) -> list[T]: ...
def grads_reduce(grads: Any, average: bool = True) -> Any:
    """The mean, or sum, over the ranks of each gradient, as new tensors in the form given.

    Takes a list, tuple, iterator or dict of NumPy, PyTorch or TensorFlow tensors, or of (gradient,
    variable) pairs. A gradient that is None must be so on every rank, and stays None. The sum is
    made in float32: other float types are converted and converted back.
    """
    if is_array(grads) or not isinstance(grads, Iterable):
        raise TypeError("grads_reduce takes a list of gradients; for one, write [gradient]")
    keyed = dict(grads if isinstance(grads, Mapping) else enumerate(grads))
    gradients = {key: item[0] if _is_pair(item) else item for key, item in keyed.items()}
    present = {key: gradient for key, gradient in gradients.items() if gradient is not None}
    names = [f"gradient {key!r}" for key in present]
    reduce = _reduce_in_graph if any(map(_is_symbolic, present.values())) else _reduce
    gradients.update(zip(present, reduce(names, list(present.values()), average), strict=True))
    results = [
        same_container(item, [gradients[key], item[1]]) if _is_pair(item) else gradients[key]
        for key, item in keyed.items()
    ]
    if isinstance(grads, Mapping):
        return dict(zip(keyed, results, strict=True))
    return same_container(grads, results)


def _is_pair(item: object) -> bool:
    if not isinstance(item, tuple | list) or len(item) != 2:
        return False
    if isinstance(item[0], int | float):
        return False
    # Such as a layer's two gradients, of which the second would go unreduced.
    shapes = [tuple(part.shape) for part in item if getattr(part, "ndim", None) is not None]
    if len(shapes) == 2 and shapes[0] != shapes[1] and None not in (*shapes[0], *shapes[1]):
        raise TypeError(
            "a pair is a gradient and its variable, but their shapes differ;"
            " put the gradients in one flat list"
        )
    return True


def _is_symbolic(gradient: object) -> bool:
    return is_tensorflow(gradient) and not loaded("tensorflow").executing_eagerly()


def check_gradient(name: str, gradient: Any) -> str:
    """Returns the name of its type, or raises TypeError unless it is dense and of floats."""
    if is_a(gradient, "tensorflow", "IndexedSlices", "SparseTensor", "RaggedTensor"):
        raise TypeError(
            f"{name} is sparse or ragged ({type(gradient).__name__}); make it dense first"
        )
    if is_torch(gradient):
        if gradient.layout != loaded("torch").strided or gradient.is_nested:
            raise TypeError(f"{name} is sparse or ragged; make it dense first")
        dtype, is_float = str(gradient.dtype).removeprefix("torch."), gradient.is_floating_point()
    elif is_tensorflow(gradient):
        dtype, is_float = gradient.dtype.name, gradient.dtype.is_floating
    elif is_a(gradient, "numpy", "ndarray", "generic"):
        dtype = gradient.dtype.name
        is_float = gradient.dtype.kind == "f" or dtype == "bfloat16"
    else:
        raise TypeError(
            f"{name} is a {type(gradient).__name__}; give a NumPy, PyTorch or TensorFlow tensor"
        )
    if not is_float:
        raise TypeError(f"{name} is of {dtype}, not of floats; convert it to float32")
    return str(dtype)


def _reduce_in_graph(names: list[str], gradients: list[Any], average: bool) -> list[Any]:
    tf = loaded("tensorflow")
    for name, gradient in zip(names, gradients, strict=True):
        check_gradient(name, gradient)
    tensors = [tf.convert_to_tensor(gradient) for gradient in gradients]
    # One stateful operation for all, so that every rank's graph makes its calls in the same order.
    results = tf.py_function(
        tf.autograph.experimental.do_not_convert(
            lambda *eager: _reduce(names, list(eager), average)
        ),
        tensors,
        [tensor.dtype for tensor in tensors],
        name="gradwire_reduce",
    )
    for result, tensor in zip(results, tensors, strict=True):
        result.set_shape(tensor.shape)
    return list(results)


def _reduce(names: list[str], gradients: list[Any], average: bool) -> list[Any]:
    # The type is in the name, so that the servers see where the ranks' types differ.
    form = [
        (f"{name} ({check_gradient(name, gradient)})", tuple(gradient.shape))
        for name, gradient in zip(names, gradients, strict=True)
    ]
    sent = [i for i, (_, shape) in enumerate(form) if math.prod(shape) > 0]
    results = list(gradients)
    if not sent:
        return results
    with exchange_lock:
        table = _table(tuple(form[i] for i in sent), average)
        for tensor, i in reversed(list(enumerate(sent))):
            _write(gradients[i], table.gradient(tensor))
            table.push(tensor)
        table.wait()
        for tensor, i in enumerate(sent):
            results[i] = _read(table.values(tensor), gradients[i])
    return results


def _table(form: tuple[tuple[str, tuple[int, ...]], ...], average: bool) -> "Table":
    if (form, average) not in _tables:
        tensors = [(name, shape or (1,), None) for name, shape in form]
        _tables[form, average] = native().declare_reduction(tensors, bool(average))
    return _tables[form, average]


def _torch_view(memory: memoryview, like: Any) -> Any:
    torch = loaded("torch")
    return torch.frombuffer(memory, dtype=torch.float32).view(like.shape)


def _numpy_view(memory: memoryview, like: Any) -> Any:
    return loaded("numpy").frombuffer(memory, "float32").reshape(tuple(like.shape))


def _write(gradient: Any, memory: memoryview) -> None:
    if is_torch(gradient):
        _torch_view(memory, gradient).copy_(gradient.detach())
        return
    if is_tensorflow(gradient):
        tf = loaded("tensorflow")
        # A buffer shows the tensor's own memory, where numpy() would copy it.
        gradient = loaded("numpy").asarray(memoryview(tf.cast(tf.identity(gradient), tf.float32)))
    _numpy_view(memory, gradient)[...] = gradient


def _read(memory: memoryview, like: Any) -> Any:
    if is_torch(like):
        return loaded("torch").empty_like(like).copy_(_torch_view(memory, like))
    values = _numpy_view(memory, like)
    if is_tensorflow(like):
        tf = loaded("tensorflow")
        return tf.cast(tf.constant(values), like.dtype)
    return values.astype(like.dtype) if is_numpy(like) else like.dtype.type(values)
