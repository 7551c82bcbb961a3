"""Spreads slow calls over the cores. Children are forked, so only the results are pickled."""

import contextlib
import multiprocessing
import os
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import TypeVar

T = TypeVar("T")

_MOST_PROCESSES = 8


def results_of(calls: Sequence[Callable[[], T]]) -> list[T]:
    """The calls' results, in order. A call that fails in a child is repeated in this process."""
    count = max(1, min(len(calls), len(os.sched_getaffinity(0)), _MOST_PROCESSES))
    own, *shares = (dict(list(enumerate(calls))[start::count]) for start in range(count))
    context = multiprocessing.get_context("fork")
    with contextlib.ExitStack() as cleanup:
        readers = []
        for share in shares:
            with contextlib.suppress(OSError):
                reader, writer = context.Pipe(duplex=False)
                with writer:
                    child = context.Process(target=_deliver, args=(share, reader, writer))
                    child.start()
                for undo in (reader.close, child.join, child.kill):
                    cleanup.callback(undo)
                readers.append(reader)
        done = {index: call() for index, call in own.items()}
        for reader in readers:
            with contextlib.suppress(EOFError, OSError):
                done |= reader.recv()
    return [done[index] if index in done else call() for index, call in enumerate(calls)]


def _deliver(share: dict[int, Callable[[], T]], reader: Connection, writer: Connection) -> None:
    reader.close()  # or sending would block for ever if the parent were killed
    with contextlib.suppress(Exception, KeyboardInterrupt):
        writer.send({index: call() for index, call in share.items()})
