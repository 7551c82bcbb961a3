"""What gradwire.shard() makes of an IterableDataset."""

from collections.abc import Callable, Iterator
from typing import Any

import torch.utils.data

from gradwire.client.job import size


class IterableShard(torch.utils.data.IterableDataset):  # type: ignore[misc]
    def __init__(self, whole: Any, take_share: Callable[[Any], Iterator[Any]]) -> None:
        self.whole, self._take_share = whole, take_share

    def __iter__(self) -> Iterator[Any]:
        return self._take_share(self.whole)

    def __len__(self) -> int:
        return len(self.whole) // size()
