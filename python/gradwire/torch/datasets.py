"""What gradwire.shard() makes of an IterableDataset."""

from collections.abc import Iterator
from typing import Any

import torch.utils.data

from gradwire.client.job import size
from gradwire.client.shard import shard_stream


class IterableShard(torch.utils.data.IterableDataset):  # type: ignore[misc]
    def __init__(self, whole: torch.utils.data.IterableDataset) -> None:
        self.whole = whole

    def __iter__(self) -> Iterator[Any]:
        return shard_stream(self.whole)

    def __len__(self) -> int:
        return len(self.whole) // size()
