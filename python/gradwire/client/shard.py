"""A rank's share of the data."""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any, TypeVar, cast

from gradwire.client.example_order import report_order
from gradwire.client.frameworks import is_a, is_array, loaded, same_container
from gradwire.client.job import rank, size

T = TypeVar("T")

# A longer list is always taken for a list of examples.
_MOST_COLUMNS_IN_A_LIST = 8


def shard(data: T, *, compare_ranks: bool = True) -> T:
    """Examples rank, rank + size, ... of `data`, which must be in the same order on every rank.

    Every rank gets the same count, and so makes the same number of steps: up to size - 1 examples
    at the end are left out. Takes arrays, tensors, data frames, sequences, iterators, PyTorch and
    tf.data data sets, and tuples or dicts of columns, however nested. With `compare_ranks`, the job
    fails if a sample of the examples differs between ranks.
    """
    compare_ranks = compare_ranks and size() > 1
    if is_a(data, "tensorflow", "data.Dataset"):
        if compare_ranks:
            _refuse_unseeded_shuffle(data)
        return cast(T, _tensorflow_dataset(data))
    if is_a(data, "torch.utils.data", "DataLoader"):
        raise TypeError("a DataLoader cannot be sharded; give it gradwire.shard(dataset)")
    if is_a(data, "torch.utils.data", "IterableDataset"):
        from gradwire.client.iterable_shard import IterableShard  # which imports PyTorch

        return cast(T, IterableShard(data, _shard_stream))
    if isinstance(data, Iterator):
        return cast(T, _shard_stream(data))

    columns: list[Any] = []
    _map_columns(columns.append, data)
    count = _common_length(columns)
    if compare_ranks:
        caller = sys._getframe(1)
        place = f"{PurePath(caller.f_code.co_filename).name}:{caller.f_lineno}"
        report_order(place, columns, count)
    return cast(T, _map_columns(lambda column: _rows(column, _share(count)), data))


def _map_columns(function: Callable[[Any], Any], data: Any) -> Any:
    """`data` with the function's result for each column. One sequence is one column."""
    if isinstance(data, list) and _looks_like_columns(data):
        raise TypeError(
            f"a list of {len(data)} equally long items may hold columns or examples; "
            "give a tuple, such as (x, y), for columns, or iter() of the list for examples"
        )
    if isinstance(data, Mapping) or (isinstance(data, tuple) and _lengths(data)):
        return _map_parts(function, data, None)
    return function(data)


def _map_parts(function: Callable[[Any], Any], data: Any, rows: int | None) -> Any:
    """Maps a container of columns. `rows` is the count of examples, if an array has shown it."""
    parts = list(data.values() if isinstance(data, Mapping) else data)
    rows = next((_length(part) for part in parts if _is_table(part)), rows)

    def is_nested(part: Any) -> bool:
        if not isinstance(part, list | tuple):
            return isinstance(part, Mapping)
        if rows is None:
            return _looks_like_columns(part)
        return _lengths(part) == {rows} and (isinstance(part, tuple) or len(part) != rows)

    def mapped(part: Any) -> Any:
        return _map_parts(function, part, rows) if is_nested(part) else function(part)

    results = [None if part is None else mapped(part) for part in parts]
    if isinstance(data, Mapping):
        return dict(zip(data, results, strict=True))
    return same_container(data, results)


def _is_table(data: Any) -> bool:
    """Whether its type alone shows that it is a column of examples."""
    if is_array(data) or is_a(data, "scipy.sparse", "spmatrix", "sparray"):
        return len(data.shape) > 0
    return (
        is_a(data, "pandas", "DataFrame", "Series", "Index")
        or is_a(data, "torch.utils.data", "Dataset")
        or is_a(data, "datasets", "Dataset")
        or isinstance(data, range)
    )


def _lengths(container: Any) -> set[int]:
    """The lengths of its parts as columns. Empty if a part, such as a number, cannot be one."""
    lengths: set[int] = set()
    for part in container.values() if isinstance(container, Mapping) else container:
        if part is None:
            continue
        if isinstance(part, tuple | Mapping) and (inner := _lengths(part)):
            lengths |= inner
        elif isinstance(part, list) and _looks_like_columns(part):
            lengths |= _lengths(part)
        elif isinstance(part, list) or _is_table(part):
            lengths.add(_length(part))
        elif isinstance(part, tuple) and any(map(_is_table, container)):
            lengths.add(len(part))  # such as labels from zip(*examples)
        else:
            return set()
    return lengths


def _looks_like_columns(items: list[Any] | tuple[Any, ...]) -> bool:
    """A few equally long arrays or lists, with more rows than there are of them."""
    if len(items) > _MOST_COLUMNS_IN_A_LIST:
        return False
    if not any(isinstance(item, list) or _is_table(item) for item in items):
        return False
    lengths = _lengths(items)
    return len(lengths) == 1 and min(lengths) > len(items)


def _length(column: Any) -> int:
    if is_a(column, "scipy.sparse", "spmatrix", "sparray"):
        return int(column.shape[0])
    if hasattr(column, "__len__") and hasattr(column, "__getitem__"):
        return len(column)
    raise TypeError(
        f"a {type(column).__name__} cannot be sharded; give an array, a sequence or a data set"
    )


def _common_length(columns: list[Any]) -> int:
    counts = sorted({_length(column) for column in columns}) or [0]
    if len(counts) > 1:
        raise ValueError(
            f"the columns have from {counts[0]} to {counts[-1]} examples; make them equally long"
        )
    return counts[0]


def _share(count: int) -> slice:
    if count < size():
        raise ValueError(f"{count} examples are too few for {size()} ranks; use fewer workers")
    return slice(rank(), count - count % size(), size())


def _rows(column: Any, share: slice) -> Any:
    indices = range(share.start, share.stop, share.step)
    if is_a(column, "datasets", "Dataset"):
        return column.select(indices)
    if is_a(column, "torch.utils.data", "Dataset"):
        return loaded("torch.utils.data").Subset(column, indices)
    if is_a(column, "scipy.sparse", "spmatrix", "sparray"):
        return column.tocsr()[share].asformat(column.format)
    rows = getattr(column, "iloc", column)[share]
    if _length(rows) != len(indices):
        raise TypeError(
            f"a slice of a {type(column).__name__} is not its examples; "
            "shard the arrays that it holds, or range(len(data))"
        )
    return rows


def _shard_stream(examples: Iterable[T]) -> Iterator[T]:
    stream, mine, ranks = iter(examples), rank(), size()
    while len(group := list(itertools.islice(stream, ranks))) == ranks:
        yield group[mine]


def _refuse_unseeded_shuffle(data: Any) -> None:
    # A shuffle keeps two seeds, which are 0 if neither it nor the program was given one.
    seeds = [getattr(data, name, None) for name in ("_seed", "_seed2")]
    if all(seed is not None and loaded("tensorflow").get_static_value(seed) == 0 for seed in seeds):
        raise ValueError(
            "the data set is shuffled without a seed, so the ranks' shares would overlap; give "
            "shuffle() or list_files() a seed, or shuffle after gradwire.shard()"
        )
    for source in data._inputs():
        _refuse_unseeded_shuffle(source)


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
