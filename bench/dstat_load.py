"""A steady load for a given number of seconds: half of each core, memory and loopback traffic."""

import os
import socket
import sys
import time
from collections.abc import Iterator
from multiprocessing import Process

MEMORY_BYTES = 512 << 20
BYTES_PER_SECOND = 4 << 20
PERIOD = 0.02


def periods(seconds: float) -> Iterator[float]:
    """Yields each period's start once it has come."""
    began = time.monotonic()
    for index in range(round(seconds / PERIOD)):
        start = began + index * PERIOD
        time.sleep(max(0.0, start - time.monotonic()))
        yield start


def spin_half_the_time(seconds: float) -> None:
    for start in periods(seconds):
        while time.monotonic() < start + PERIOD / 2:
            pass


def send_to_self(seconds: float) -> None:
    piece = bytes(16 << 10)  # fits the socket's buffer, so one thread can be both ends
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as sender,
        server.accept()[0] as receiver,
    ):
        sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in periods(seconds):
            for _ in range(round(BYTES_PER_SECOND * PERIOD / len(piece))):
                sender.sendall(piece)
                receiver.recv(len(piece), socket.MSG_WAITALL)


def main() -> None:
    seconds = float(sys.argv[1])
    for _ in os.sched_getaffinity(0):
        Process(target=spin_half_the_time, args=(seconds,), daemon=True).start()
    ballast = b"x" * MEMORY_BYTES
    send_to_self(seconds)
    del ballast


if __name__ == "__main__":
    main()
