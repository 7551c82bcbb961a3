"""A rank's share of the data."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar, cast

from gradwire.client.frameworks import is_a, is_array, loaded, same_container
from gradwire.client.job import rank, size

T = TypeVar("T")


def shard(data: T) -> T:
    """Examples rank, rank + size, ... of `data`, which must be in the same order on every rank.

    Every rank gets the same count, and so makes the same number of steps: up to size - 1 examples
    at the end are left out. Takes arrays, tensors, sequences, iterators, PyTorch and tf.data data
    sets, and tuples or dicts of arrays, which are taken for columns.
    """
    return cast(T, _shard(data))


def _shard(data: Any) -> Any:
    if isinstance(data, Mapping):
        return dict(zip(data, _columns(list(data.values())), strict=True))
    if isinstance(data, tuple) and data and all(map(is_array, data)):
        return same_container(data, _columns(list(data)))
    if is_a(data, "tensorflow", "data.Dataset"):
        return _tensorflow_dataset(data)
    if is_a(data, "torch.utils.data", "DataLoader"):
        raise TypeError("a DataLoader cannot be sharded; give it gradwire.shard(dataset)")
    if is_a(data, "torch.utils.data", "IterableDataset"):
        from gradwire.torch.datasets import IterableShard

        return IterableShard(data)
    if is_a(data, "torch.utils.data", "Dataset"):
        return loaded("torch.utils.data").Subset(data, range(len(data))[_share(len(data))])
    if isinstance(data, Iterator):
        return shard_stream(data)
    if hasattr(data, "__len__") and hasattr(data, "__getitem__"):
        return getattr(data, "iloc", data)[_share(len(data))]
    raise TypeError(
        f"a {type(data).__name__} cannot be sharded; give an array, a sequence or a data set"
    )


def _share(count: int) -> slice:
    if count < size():
        raise ValueError(f"{count} examples are too few for {size()} ranks; use fewer workers")
    return slice(rank(), count - count % size(), size())


def _columns(columns: list[Any]) -> list[Any]:
    counts = sorted({len(column) for column in columns})
    if len(counts) > 1:
        raise ValueError(
            f"the columns have from {counts[0]} to {counts[-1]} examples; make them equally long"
        )
    return [column[_share(counts[0])] for column in columns]


def shard_stream(examples: Iterable[T]) -> Iterator[T]:
    stream, mine, ranks = iter(examples), rank(), size()
    while len(group := list(itertools.islice(stream, ranks))) == ranks:
        yield group[mine]


def _tensorflow_dataset(data: Any) -> Any:
    tf = loaded("tensorflow")
    count = int(data.cardinality())
    if count >= 0:
        return data.take(_share(count).stop).shard(size(), rank())
    if count == tf.data.INFINITE_CARDINALITY or rank() == size() - 1:
        return data.shard(size(), rank())
    # The length is unknown. The last rank's share is the shortest, and so ends this one.
    shares = data.shard(size(), rank()), data.shard(size(), size() - 1)
    return tf.data.Dataset.zip(shares).map(lambda mine, _last: mine)
